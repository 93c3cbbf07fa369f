"""What the manual of commit 6affad5 shows of C++ and of the command is still there."""

import os
import runpy
import subprocess

import names
from recording import HERE, RECORDED_LATER

ROOT = HERE.parents[1]
manual = runpy.run_path(ROOT / "tests/docs/pages.py")


def test_every_header_gives_the_names_of_its_reference():
    assert names.missing_from(names.cpp_names(ROOT), "cpp") == []


def test_every_command_has_its_flags_and_their_choices():
    assert names.missing_from(names.command_names(os.environ["PINFEED_BIN"]), "commands") == []


def test_a_lost_name_and_swapped_fields_are_noticed_but_a_new_field_is_allowed():
    now = names.cpp_names(ROOT)
    now["pinfeed::Batch"].remove("size/0")
    now["pinfeed::WorkerInfo{}"].reverse()
    now["pinfeed::LoaderOptions{}"].insert(1, "novel")
    assert names.missing_from(now, "cpp") == [
        "pinfeed::Batch has lost size/0",
        "pinfeed::WorkerInfo{} was id count, and is count id",
    ]


def test_the_manuals_cpp_examples_compile(tmp_path):
    pages = sorted(RECORDED_LATER.glob("manual/*.md"))
    source = manual["program_of"](pages)
    for number, page in enumerate(pages):
        code = "".join(block.code for block in manual["blocks_of"](page, "cpp"))
        if "int main(" in code:
            includes, rest = manual["INCLUDE"].findall(code), manual["INCLUDE"].sub("", code)
            source += "\n".join([*includes, f"namespace program{number} {{", rest, "}\n"])
    assert source.count("int main(") == 2 and "struct Page" in source
    (tmp_path / "blocks.cpp").write_text(source)
    folders = [ROOT / "tests/docs", ROOT / "include", *ROOT.glob("*/include")]
    flags = ["-std=c++20", "-fsyntax-only", "-w", *(f"-I{folder}" for folder in folders)]
    subprocess.run([os.environ["CXX"], *flags, tmp_path / "blocks.cpp"], check=True)
