"""Keeps the README and docs/ true to the code.

Every ```cpp block is compiled. A page's blocks follow each other in one function, so a block sees
those before it and the names in context.hpp. One that defines a function stands outside it.
"""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
LIBRARIES = ["base", "allocator", "workers", "pipeline", "vision", "cli"]

BLOCK = re.compile(r"^```cpp\n(.*?)^```", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include.*", re.MULTILINE)
DEFINITION = re.compile(r"^template|^[\w:<>]+ \w+\([^;{}]*\) (try )?\{$", re.MULTILINE)
# tests/python builds against libtorch, and nothing here has the CUDA Toolkit's headers.
FOREIGN = re.compile(r"^#include <(pinfeed/torch|torch/|cuda|thrust/)", re.MULTILINE)


def translate(number, page):
    text = page.read_text()
    includes, outside, inside = [], [], []
    for block in BLOCK.finditer(text):
        if FOREIGN.search(block[1]):
            continue
        includes += INCLUDE.findall(block[1])
        line = text.count("\n", 0, block.start(1)) + 1
        code = f'#line {line} "{page}"\n{INCLUDE.sub("", block[1])}'
        (outside if DEFINITION.search(block[1]) else inside).append(code)
    nested = "".join("{\n" + code for code in inside) + "}" * len(inside)
    body = [*outside, f"void blocks() {{{nested}}}"]
    return "\n".join([*includes, f"namespace page_{number} {{", *body, "}\n"])


def compile_errors(pages):
    source = '#include "context.hpp"\n' + "".join(map(translate, range(len(pages)), pages))
    folders = [Path(__file__).parent, *(ROOT / name / "include" for name in LIBRARIES)]
    flags = ["-std=c++20", "-fsyntax-only", "-Wall", "-Werror", "-Wno-unused", "-xc++", "-"]
    flags.append("-Wno-return-type")  # main() is an ordinary function in a page's namespace
    command = [os.environ.get("CXX", "c++"), *(f"-I{folder}" for folder in folders), *flags]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=False).stderr


def library_source():
    """With adjacent string literals joined."""
    files = [file for name in LIBRARIES for file in (ROOT / name / "src").rglob("*.[ch]pp")]
    return re.sub(r'"\s*\n\s*"', "", "".join(file.read_text() for file in files))


def test_every_cpp_block_compiles_and_a_wrong_one_would_not(tmp_path):
    wrong = tmp_path / "wrong.md"
    wrong.write_text("Text.\n\n```cpp\nloader.no_such_member();\n```\n")
    errors = compile_errors([*PAGES, wrong])
    assert re.findall(r"(\S+):\d+: (?:fatal )?error", errors) == [f"{wrong}:4"], errors


def test_the_options_page_lists_every_loader_option_in_order():
    header = (ROOT / "pipeline/include/pinfeed/options.hpp").read_text()
    struct = header.split("struct LoaderOptions {")[1].split("\n};")[0]
    fields = re.findall(r"^  [^/ ].* (\w+)(?: = .*|\{.*\});$", struct, re.MULTILINE)
    table = (ROOT / "docs/options.md").read_text().split("\n## ")[1]
    assert len(fields) > 9
    assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE) == fields


def test_the_options_page_lists_every_environment_variable():
    pattern = r'"((?:PINFEED|SLURM|OMPI|CUDA|XDG|LOCAL|WORLD)_[A-Z_]+)"'
    names = set(re.findall(pattern, library_source()))
    page = (ROOT / "docs/options.md").read_text()
    assert "PINFEED_ALLOC_CONF" in names
    assert [name for name in names if f"`{name}`" not in page] == []


def test_the_troubleshooting_page_quotes_messages_that_exist():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    places = re.findall(r"^### .*|^\| `[^`]* [^`]*`", page, re.MULTILINE)
    quotes = re.findall(r"`(.*?)`", "\n".join(places))
    source = library_source()
    assert len(quotes) > 30
    assert [
        part for quote in quotes for part in quote.split("…") if part.strip() not in source
    ] == []


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
