"""Lists the names that the manual's reference shows, and compares them with a recorded list.

usage: names.py cpp CHECKOUT | commands PINFEED | python. Prints the list, to record it.

A list maps each scope to its names. Callers rely on the order of a struct's fields, whose scope
ends in {}, and on the places of positional parameters, whose scope ends in ().
"""

import importlib
import inspect
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
MODULES = ["pinfeed", "pinfeed.vision", "pinfeed.annotated", "pinfeed.accelerate"]


def missing_from(now, kind):
    """What the recorded list has, and `now` lacks."""
    missing = []
    for line in (HERE / f"recorded-6affad5/names-{kind}.txt").read_text().splitlines():
        scope, _, text = line.partition(": ")
        then, names = text.split(), now.get(scope, [])
        if lost := [name for name in then if name not in names]:
            missing.append(f"{scope} has lost {' '.join(lost)}")
        elif (scope.endswith("()") and names[: len(then)] != then) or (
            scope.endswith("{}") and [name for name in names if name in then] != then
        ):
            missing.append(f"{scope} was {text}, and is {' '.join(names)}")
    return missing


def declarations_in(checkout, headers):
    with tempfile.TemporaryDirectory() as folder:
        settings = (checkout / "docs/site/Doxyfile").read_text()
        settings += f'OUTPUT_DIRECTORY = "{folder}"\n'
        settings += "".join(f'INPUT += "{header}"\n' for header in headers)
        subprocess.run(["doxygen", "-"], input=settings, text=True, check=True, cwd=checkout)
        trees = map(ElementTree.parse, sorted(Path(folder).glob("xml/*.xml")))
        return [compound for tree in trees for compound in tree.iter("compounddef")]


def spellings_of(member):
    """A function has one for each number of arguments that it takes: `epoch/1`."""
    name = member.findtext("name").replace(" ", "")
    if member.get("kind") != "function":
        return [name, *(f"{name}::{each.findtext('name')}" for each in member.iter("enumvalue"))]
    most = len(member.findall("param"))
    return [
        f"{name}/{count}" for count in range(most - len(member.findall("param/defval")), most + 1)
    ]


def is_offered(member):
    text = "".join(member.itertext())
    return member.get("prot") == "public" and "=delete" not in text and "detail::" not in text


def cpp_names(checkout, with_included=True):
    """`with_included` also gives a header the names of those that it includes."""
    files = [*checkout.glob("*/include/pinfeed/**/*.hpp"), *checkout.glob("include/pinfeed/*.hpp")]
    headers = {file: f"<{str(file).rpartition('/include/')[2]}>" for file in sorted(files)}
    headers = {file: name for file, name in headers.items() if "/detail/" not in name}
    names, declared = defaultdict(list), defaultdict(list)

    def declare(element, spellings):
        declared[headers[checkout / element.find("location").get("file")]] += spellings

    for compound in declarations_in(checkout, headers):
        kind, scope = compound.get("kind"), compound.findtext("compoundname")
        if kind not in ("namespace", "class", "struct", "concept"):
            continue
        if kind != "namespace":
            declare(compound, [scope])
        for member in compound.iter("memberdef"):
            if kind == "namespace":
                declare(member, [f"{scope}::{each}" for each in spellings_of(member)])
            elif is_offered(member):
                is_field = member.get("kind") == "variable" and member.get("static") == "no"
                names[scope + "{}" * is_field] += spellings_of(member)

    texts = {name: file.read_text() for file, name in headers.items()}

    def given_by(header):
        # A header that declares nothing exists to include others.
        includes = re.findall(r"#include (<.*>)", texts[header])
        others = [
            each for each in includes if each in texts and (with_included or not declared[header])
        ]
        return declared[header] + [name for other in others for name in given_by(other)]

    return {header: given_by(header) for header in texts} | names


def command_names(program):
    def help_of(*words):
        return subprocess.check_output([program, *words, "--help"], text=True)

    commands = re.findall(r"^  (\w+)  ", help_of().partition("Subcommands:")[2], re.MULTILINE)
    names = {}
    for command in commands:
        flags = re.findall(r"^  (-.*?)(?:  |$)", help_of(command), re.MULTILINE)
        names[command] = [name for flag in flags for name in flag.split()[0].split(",")]
        for flag, choices in re.findall(r"^(\S+) (\w+(?:\|\w+)+)", "\n".join(flags), re.MULTILINE):
            names[f"{command} {flag}"] = choices.split("|")
    return names


def parameters_of(scope, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        # nanobind's functions have none. programs/package.py calls them with keywords.
        return {}
    named = [each for each in parameters if each.name != "self"]
    return {
        f"{scope}()": [each.name for each in named if each.kind == each.POSITIONAL_OR_KEYWORD],
        f"{scope}(**)": [
            each.name
            for each in named
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        ],
    }


def python_names(with_inherited=True):
    """`with_inherited` also gives a class the members of other libraries' classes."""
    names = {}
    for module in map(importlib.import_module, MODULES):
        public = [*module.__all__, *vars(module).get("_MODULES_THAT_NEED_TORCH", ())]
        names[module.__name__] = sorted(public)
        for name in sorted(public):
            scope, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.ismodule(value) or not value.__module__.startswith("pinfeed"):
                continue
            names |= parameters_of(scope, value)
            if not inspect.isclass(value):
                continue
            ours = [base for base in value.__mro__ if base.__module__.startswith("pinfeed")]
            bases = value.__mro__ if with_inherited else ours
            members = {key for base in bases for key in vars(base) if key[0] != "_"}
            names[scope] = sorted(members)
            for key in names[scope]:
                if callable(member := getattr(value, key)):
                    names |= parameters_of(f"{scope}.{key}", member)
    return names


if __name__ == "__main__":
    found = {
        "cpp": lambda: cpp_names(Path(sys.argv[2]).resolve(), with_included=False),
        "commands": lambda: command_names(sys.argv[2]),
        "python": lambda: python_names(with_inherited=False),
    }[sys.argv[1]]()
    for scope, names in found.items():
        if names:
            print(f"{scope}:", *dict.fromkeys(names))
