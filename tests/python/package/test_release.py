"""The Python programs that were written against the release. See tests/release/README.md."""

import runpy
import sys

import pytest
from support import ROOT

recording = runpy.run_path(ROOT / "tests/release/recording.py")


@pytest.mark.parametrize("name", ["package", "package_torch"])
def test_a_program_written_against_the_release_prints_the_same(name, tmp_path):
    program = ROOT / f"tests/release/programs/{name}.py"
    printed = recording["run"](tmp_path, sys.executable, program, tmp_path)
    recording["assert_prints_as_recorded"](name, printed)
