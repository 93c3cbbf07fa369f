"""Builds the manual's website, and looks for every public name in its reference.

The names come from ctags and from the imported modules, not from what generates the reference.
"""

import importlib
import inspect
import json
import os
import pkgutil
import re
import sys
from pathlib import Path

import pytest
from support import ROOT, run

import pinfeed

COMMAND = Path(os.environ.get("PINFEED_BUILD", ROOT / "build/default"), "bin/pinfeed")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A warning fails the build."""
    folder = tmp_path_factory.mktemp("site")
    run(sys.executable, ROOT / "docs/site/build_site.py", COMMAND, folder, timeout=900)
    return folder


@pytest.fixture(scope="module")
def entries(site):
    """The names that the site defines, by language."""
    # Not at the top, so that the other tests can be collected without the manual's tools.
    from sphinx.util.inventory import InventoryFile

    inventory = InventoryFile.loads((site / "objects.inv").read_bytes(), uri="").data
    return {
        language: {
            name for kind in inventory if kind.startswith(language) for name in inventory[kind]
        }
        for language in ("cpp", "py")
    }


def parse(page):
    from bs4 import BeautifulSoup

    return BeautifulSoup(page.read_text(), "html.parser")


def cpp_names(folder, addition):
    """The names in the headers outside detail/, and in the source text `addition`."""
    headers = [file for file in ROOT.glob("*/include/**/*.hpp") if file.parent.name != "detail"]
    for number, text in enumerate([*map(Path.read_text, headers), addition]):
        # ctags does not know concepts, and the site lists a friend function as a member.
        text = re.sub(r"^concept (\w+) .*?^};", r"struct \1 {};", text, flags=re.M | re.S)
        (folder / f"{number}.hpp").write_text(text.replace("friend constexpr", "static"))
    flags = ["--output-format=json", "--kinds-c++=cefgmpstuv", "--extras=-{anonymous}"]
    output = run("ctags", *flags, "--fields=+a", *folder.glob("*.hpp"))
    public, hidden = set(), []
    for tag in map(json.loads, output.splitlines()):
        name = f"{tag.get('scope')}::{tag['name'].replace('operator ', 'operator')}"
        if tag.get("access", "public") != "public":
            hidden.append(f"{name}::")
        elif name.startswith("pinfeed::") and "::detail::" not in name:
            public.add(name)
    return {name for name in public if not name.startswith(tuple(hidden))}


def python_names():
    found = pkgutil.iter_modules(pinfeed.__path__, "pinfeed.")
    modules = ["pinfeed", *(each.name for each in found)]
    for module in [name for name in modules if hasattr(importlib.import_module(name), "__all__")]:
        names = importlib.import_module(module).__all__
        for name in [*names, *(pinfeed._MODULES_THAT_NEED_TORCH if module == "pinfeed" else ())]:
            yield f"{module}.{name}"
            if inspect.isclass(value := getattr(sys.modules[module], name)):
                members = [*vars(value), *inspect.get_annotations(value)]
                yield from (f"{module}.{name}.{each}" for each in members if each[0] != "_")


def test_every_public_cpp_name_is_in_the_reference_and_a_new_one_would_be_missed(entries, tmp_path):
    addition = "namespace pinfeed { class Batch { int hidden_; public: void added(); }; }"
    names = cpp_names(tmp_path, addition)
    assert {"pinfeed::Dataset", "pinfeed::Uneven::pad", "pinfeed::vision::Pad::fill"} < names
    known = {name.replace("operator ", "operator") for name in entries["cpp"]}
    assert names - known == {"pinfeed::Batch::added"}


def test_every_public_python_name_is_in_the_reference(entries):
    names = set(python_names())
    assert {
        "pinfeed.DataLoader.state_dict",
        "pinfeed.FileList.load",
        "pinfeed.vision.defer",
    } < names
    assert names - entries["py"] == set()


def test_every_flag_of_every_command_is_in_the_reference(site):
    commands = [file.stem for file in ROOT.glob("cli/src/commands/*.cpp")]
    assert "bench" in commands
    for command in commands:
        page = parse(site / f"reference/command/{command}.html")
        shown = re.findall(r"--[\w-]+", " ".join(term.text for term in page.select("dt")))
        offered = re.findall(r"^  (?:-h,)?(--[\w-]+)", run(COMMAND, command, "--help"), re.M)
        assert shown == offered


def test_every_class_function_and_loader_option_has_a_description(site):
    bare = []
    for file in [*site.glob("reference/cpp/**/*.html"), *site.glob("reference/python/*.html")]:
        page = parse(file)
        entries = page.select("section > dl.cpp, section > dl.py")
        if file.name == "options.hpp.html":
            entries += page.select("dl.cpp.var")
        bare += [entry.dt.text for entry in entries if not entry.select(":scope > dd > p")]
    assert bare == []
