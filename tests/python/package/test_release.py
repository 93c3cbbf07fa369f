"""What earlier releases promised of the Python package. See tests/release/README.md."""

import os
import runpy
import sys

import pytest
from support import OFFLINE, ROOT, code_blocks, run_python
from test_docs import folder as folder

recording = runpy.run_path(ROOT / "tests/release/recording.py")
names = runpy.run_path(ROOT / "tests/release/names.py")
MANUAL = recording["RECORDED_LATER"] / "manual"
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


def test_every_name_and_parameter_of_the_recorded_reference_is_there():
    assert names["missing_from"](names["python_names"](), "python") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", sorted(page.name for page in MANUAL.iterdir() if "```python" in page.read_text())
)
def test_the_recorded_manuals_examples_run(page, folder):
    blocks = [block for block in code_blocks(MANUAL / page, "python") if "allocator()" not in block]
    program = "".join(blocks) + "print('ran')"
    assert run_python(program, cwd=folder, env=os.environ | OFFLINE).endswith("ran\n")
