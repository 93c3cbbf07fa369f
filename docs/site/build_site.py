"""Builds the manual as a website, with warnings as errors.

usage: build_site.py PINFEED_COMMAND OUTPUT_FOLDER

The package pinfeed must be importable. `./dev docs` builds both and runs this.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import reference
from reference import ROOT
from sphinx.cmd.build import build_main

NAVIGATION = {
    "Getting started": "install getting-started-python getting-started-cpp",
    "Guides": """from-pytorch offload opencv defer resume-python python lightning hugging-face
        embedding libtorch datasets data remote images transforms annotations video resume clusters
        docker tuning caching allocator command-line troubleshooting""",
    "Reference": """/reference/python/index /reference/cpp/index /reference/commands
        options glossary""",
    "About": "performance architecture /CHANGELOG /CONTRIBUTING",
}


def navigation() -> str:
    text = ""
    for caption, names in NAVIGATION.items():
        entries = [name if name.startswith("/") else f"docs/{name}" for name in names.split()]
        text += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```\n"])
    return text


def copy_page(page: Path, copy: Path, source: Path, references: reference.Pages) -> None:
    """A link to a header or module leads to its reference. Other files are shown as listings."""

    def relink(link: re.Match[str]) -> str:
        target = (page.parent / link[1]).resolve()
        if target.suffix in (".md", ".svg"):
            return link[0]
        if (name := references.get(target)) is None:
            title = str(target.relative_to(ROOT))
            name = f"listings/{title}.rst"
            language = {".py": "python", ".cpp": "cpp", ".hpp": "cpp"}.get(target.suffix, "text")
            listing = f".. literalinclude:: /{target}\n   :language: {language}"
            reference.write_page(source / name, title, [listing])
            (source / name).write_text(":orphan:\n:nosearch:\n\n" + (source / name).read_text())
        return f"](/{name})"

    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(re.sub(r"\]\(([\w./-]+)\)", relink, page.read_text()))


def build(command: Path, output: Path, scratch: Path) -> int:
    source = scratch / "source"
    references = reference.write_cpp(source, scratch) | reference.write_python(source)
    reference.write_commands(source, command)
    for page in [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]:
        copy_page(page, source / page.relative_to(ROOT), source, references)
    copy_page(ROOT / "README.md", source / "index.md", source, references)
    with (source / "index.md").open("a") as home:
        home.write(navigation())
    for chart in ROOT.glob("docs/*.svg"):
        shutil.copy(chart, source / "docs")

    os.environ["PINFEED_DOXYGEN_XML"] = str(scratch / "xml")
    folders = ["-c", Path(__file__).parent, "-d", scratch / "doctrees", source, output]
    return build_main(["--quiet", "--fail-on-warning", *map(str, folders)])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(build(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder)))
