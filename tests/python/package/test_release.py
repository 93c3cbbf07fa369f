"""The Python programs that were written against the release. See tests/release/README.md."""

import runpy
import sys

import pytest
from support import ROOT

recording = runpy.run_path(ROOT / "tests/release/recording.py")
# A new run of a map-style data set has other draws now, since the release's seeds could collide.
# The runs that resume from its states keep theirs.
NEW_SEEDS = ("map", "distributed")


@pytest.mark.parametrize("name", ["package", "package_torch"])
def test_a_program_written_against_the_release_prints_the_same(name, tmp_path, monkeypatch):
    # Native steps follow the installed Pillow, and the release followed 12.
    monkeypatch.setenv("PYTHONPATH", f"{sys.prefix}/pillow-12", prepend=":")
    program = ROOT / f"tests/release/programs/{name}.py"
    printed = recording["run"](tmp_path, sys.executable, program, tmp_path)
    recording["assert_prints_as_recorded"](
        name, printed, NEW_SEEDS if name == "package_torch" else ()
    )
