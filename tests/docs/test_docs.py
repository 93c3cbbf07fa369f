"""Keeps the README and docs/ true to the code.

Every ```cpp block is compiled. A page's blocks follow each other in one function, so a block sees
those before it and the names in context.hpp. One that defines a function stands outside it.
Those that include libtorch are left to tests/python, which installs it.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
LIBRARIES = [folder.parent.name for folder in ROOT.glob("*/include")]

BLOCK = re.compile(r"^```cpp\n(.*?)^```", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include.*", re.MULTILINE)
DEFINITION = re.compile(r"^template|^[\w:<>]+ \w+\([^;{}]*\) (try )?\{$", re.MULTILINE)
NEEDS_CUDA = re.compile(r"^#include <(cuda|thrust/)", re.MULTILINE)
NEEDS_LIBTORCH = re.compile(r"^#include <(pinfeed/torch|torch/)", re.MULTILINE)


def translate(number, page, with_cuda):
    text = page.read_text()
    includes, outside, inside = [], [], []
    for block in BLOCK.finditer(text):
        if NEEDS_LIBTORCH.search(block[1]) or (NEEDS_CUDA.search(block[1]) and not with_cuda):
            continue
        includes += INCLUDE.findall(block[1])
        line = text.count("\n", 0, block.start(1)) + 1
        code = f'#line {line} "{page}"\n{INCLUDE.sub("", block[1])}'
        (outside if DEFINITION.search(block[1]) else inside).append(code)
    nested = "".join("{\n" + code for code in inside) + "}" * len(inside)
    body = [*outside, f"void blocks() {{{nested}}}"]
    return "\n".join([*includes, f"namespace page_{number} {{", *body, "}\n"])


def compile_blocks(command, pages, file):
    parts = [translate(number, page, file.suffix == ".cu") for number, page in enumerate(pages)]
    file.write_text('#include "context.hpp"\n' + "".join(parts))
    headers = [Path(__file__).parent, ROOT / "include", *ROOT.glob("*/include")]
    folders = [f"-I{folder}" for folder in headers]
    command = [*command, "-std=c++20", *folders, file]
    return subprocess.run(command, cwd=file.parent, capture_output=True, text=True, check=False)


def library_source():
    """With adjacent string literals joined."""
    files = [file for name in LIBRARIES for file in (ROOT / name / "src").rglob("*.[ch]pp")]
    return re.sub(r'"\s*\n\s*"', "", "".join(file.read_text() for file in files))


def test_every_cpp_block_compiles_and_a_wrong_one_would_not(tmp_path):
    wrong = tmp_path / "wrong.md"
    wrong.write_text("Text.\n\n```cpp\nloader.no_such_member();\n```\n")
    # In a page's namespace main() is an ordinary function, which would have to return.
    flags = ["-fsyntax-only", "-Wall", "-Werror", "-Wno-unused", "-Wno-return-type"]
    command = [os.environ.get("CXX", "c++"), *flags]
    errors = compile_blocks(command, [*PAGES, wrong], tmp_path / "blocks.cpp").stderr
    assert re.findall(r"(\S+):\d+: (?:fatal )?error", errors) == [f"{wrong}:4"], errors


@pytest.mark.skipif(not os.environ.get("CUDACXX"), reason="needs the CUDA Toolkit")
def test_the_blocks_that_need_cuda_compile(tmp_path):
    pages = [page for page in PAGES if NEEDS_CUDA.search(page.read_text())]
    command = [os.environ["CUDACXX"], "--ptx", "-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"]
    result = compile_blocks(command, pages, tmp_path / "blocks.cu")
    assert result.returncode == 0, result.stderr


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
