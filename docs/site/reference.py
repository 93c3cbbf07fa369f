"""Writes the reference's pages, from the headers, the docstrings and the command's --help."""

import importlib
import inspect
import re
import subprocess
import textwrap
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]

CPP_SECTIONS = {
    "pipeline": "Loader",
    "sources": "Sources",
    "storage": "Sources",
    "vision": "Images",
    "video": "Video",
    "tuning": "Tuning",
    "allocator": "Allocator",
    "interop": "libtorch and DLPack",
    "base": "Errors and logging",
    "cli": "The command as a function",
}
PYTHON_MODULES = [
    "pinfeed",
    "pinfeed.vision",
    "pinfeed.video",
    "pinfeed.annotated",
    "pinfeed.accelerate",
]
PYTHON_HEADINGS = ["Loaders", "Classes", "Functions", "Steps", "Constants", "Errors"]

# The page that shows each source file's names, relative to the site.
Pages = dict[Path, str]


def write_page(file: Path, title: str, parts: Iterable[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n\n".join([f"{title}\n{'=' * len(title)}", *parts]) + "\n")


def contents(entries: Iterable[str]) -> str:
    return ".. toctree::\n   :maxdepth: 2\n\n" + "\n".join(f"   {entry}" for entry in entries)


def run_doxygen(headers: list[Path], folder: Path) -> None:
    settings = Path(__file__).with_name("Doxyfile").read_text()
    settings += f'OUTPUT_DIRECTORY = "{folder}"\n'
    settings += "".join(f'INPUT += "{header}"\n' for header in headers)
    subprocess.run(["doxygen", "-"], input=settings, text=True, check=True, cwd=ROOT)


def cpp_directives(xml: Path) -> dict[Path, list[str]]:
    """Breathe's directive for each name at namespace level, by header and in the header's order."""
    found = []
    compounds = [
        compound
        for file in xml.glob("*.xml")
        for compound in ElementTree.parse(file).iter("compounddef")
    ]
    namespaces = {c.findtext("compoundname") for c in compounds if c.get("kind") == "namespace"}
    for compound in compounds:
        kind, name = compound.get("kind"), compound.findtext("compoundname", "")
        if kind in ("class", "struct", "concept") and name.rpartition("::")[0] in namespaces:
            found.append((compound, f".. doxygen{kind}:: {name}"))
        elif kind == "namespace":
            for member in compound.iter("memberdef"):
                target = f"{name}::{member.findtext('name')}"
                if member.get("kind") == "function":
                    # The parameters tell overloads apart.
                    types = ("".join(each.itertext()) for each in member.iterfind("param/type"))
                    target += f"({', '.join(types)})"
                found.append((member, f".. doxygen{member.get('kind')}:: {target}"))
    places = []
    for element, directive in found:
        (place,) = element.findall("location")
        places.append((ROOT / place.attrib["file"], int(place.attrib["line"]), directive))
    directives: dict[Path, list[str]] = {}
    for header, _, directive in sorted(places):
        directives.setdefault(header, []).append(directive)
    return directives


def write_cpp(source: Path, doxygen: Path) -> Pages:
    headers = sorted(ROOT.glob("*/include/pinfeed/**/*.hpp"))
    run_doxygen([header for header in headers if header.parent.name != "detail"], doxygen)
    pages: Pages = {}
    sections: dict[str, list[str]] = {title: [] for title in CPP_SECTIONS.values()}
    for header, directives in cpp_directives(doxygen / "xml").items():
        library, _, _, *names = header.relative_to(ROOT).parts
        name = "/".join(names)
        pages[header] = f"reference/cpp/{name}.rst"
        include = f".. code-block:: cpp\n\n   #include <pinfeed/{name}>"
        write_page(source / pages[header], name, [include, *directives])
        sections[CPP_SECTIONS[library]].append(name)
    for number, (title, names) in enumerate(sections.items()):
        write_page(source / f"reference/cpp/section-{number}.rst", title, [contents(names)])
    entries = (f"section-{number}" for number in range(len(sections)))
    write_page(source / "reference/cpp/index.rst", "C++", [contents(entries)])
    return pages


def is_bound(value: object) -> bool:
    """Sphinx takes nanobind's functions for plain values."""
    return type(value).__name__ in ("nb_func", "nb_method")


def bound_function(kind: str, name: str, function: object) -> str:
    signature, _, text = str(function.__doc__).partition("\n")
    signature = re.sub(r"\bself(, )?|collections\.abc\.|pinfeed\._core\.", "", signature)
    return f".. {kind}:: {name}({signature.partition('(')[2]}\n" + textwrap.indent(text, "   ")


def python_directive(name: str, value: object) -> str:
    if not callable(value):
        return f".. autodata:: {name}"
    if not value.__module__.startswith("pinfeed"):
        return f".. function:: {name}()\n\n   The same as in `{value.__module__}`."
    if is_bound(value):
        return bound_function("function", name, value)
    if not inspect.isclass(value):
        return f".. autofunction:: {name}"
    bound = {key: each for key, each in vars(value).items() if is_bound(each) and key[0] != "_"}
    options = [":members:", ":undoc-members:", f":exclude-members: {', '.join(bound)}"]
    methods = [
        bound_function("staticmethod" if type(each).__name__ == "nb_func" else "method", key, each)
        for key, each in bound.items()
    ]
    body = "\n\n".join(["\n".join(options), *methods])
    return f".. autoclass:: {name}\n" + textwrap.indent(body, "   ")


def python_heading(name: str, value: object) -> str:
    if not inspect.isclass(value):
        return "Functions" if callable(value) else "Constants"
    if issubclass(value, Exception):
        return "Errors"
    if value.__module__ == "pinfeed.vision.steps":
        return "Steps"
    return "Loaders" if name.endswith("Loader") else "Classes"


def write_python(source: Path) -> Pages:
    pages: Pages = {}
    for module_name in PYTHON_MODULES:
        module = importlib.import_module(module_name)
        groups: dict[str, list[str]] = {heading: [] for heading in PYTHON_HEADINGS}
        for name in sorted([*module.__all__, *vars(module).get("_MODULES_THAT_NEED_TORCH", ())]):
            if not inspect.ismodule(value := getattr(module, name)):
                groups[python_heading(name, value)].append(python_directive(name, value))
        parts = [f".. automodule:: {module_name}"]
        for heading, directives in groups.items():
            parts += [f"{heading}\n{'-' * len(heading)}", *directives] if directives else []
        file = Path(inspect.getfile(module)).resolve()
        pages[file] = f"reference/python/{module_name}.rst"
        write_page(source / pages[file], module_name, parts)
    write_page(source / "reference/python/index.rst", "Python", [contents(PYTHON_MODULES)])
    return pages


def write_commands(source: Path, program: Path) -> None:
    def help_of(*words: str) -> str:
        return subprocess.check_output([program, *words, "--help"], text=True)

    names = re.findall(r"^  (\w+)  ", help_of().partition("Subcommands:")[2], re.MULTILINE)
    for name in names:
        write_page(
            source / f"reference/command/{name}.rst", f"pinfeed {name}", flags(help_of(name))
        )
    entries = contents(f"command/{name}" for name in names)
    write_page(source / "reference/commands.rst", "Command flags", [entries])


def flags(text: str) -> list[str]:
    """--help as a summary, a usage line, and a definition list for each group of flags."""

    def plain(words: str) -> str:
        return re.sub(r"([\\*`_|-])", r"\\\1", " ".join(words.split()))

    summary, usage, rest = text.split("\n", 2)
    parts = [plain(summary) + ".", f".. code-block:: text\n\n   {usage.removeprefix('Usage: ')}"]
    for entry in re.findall(r"^(\S.*|  \S.*(?:\n {3,}\S.*)*)", rest, re.MULTILINE):
        if entry.startswith(" "):
            flag, *meaning = re.split(r"\s{2,}", entry.strip(), maxsplit=1)
            parts.append(f"`{flag}`\n   {plain(' '.join(meaning))}")
        else:
            parts.append(f"{entry.rstrip(':')}\n{'-' * len(entry)}")
    return parts
