"""Runs a program of programs/, and compares what it prints with what it printed on the release."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
RECORDED = HERE / "recorded"
RECORDED_LATER = HERE / "recorded-6affad5"
# They would set the rank, change the allocator or lead to a real bucket.
IGNORED_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "SLURM_", "OMPI_", "PINFEED_", "AWS_")


def run(scratch, *command, **variables):
    env = {k: v for k, v in os.environ.items() if not k.startswith(IGNORED_VARIABLES)}
    env["PINFEED_CACHE"] = str(scratch / "cache")
    if "PYTHONPATH" in env:
        env["PYTHONPATH"] = ":".join(map(os.path.abspath, env["PYTHONPATH"].split(":")))
    done = subprocess.run(
        list(map(str, command)),
        cwd=HERE / "data",
        env=env | variables,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_prints_as_recorded(name, printed, changed_on_purpose=()):
    """Later releases may print more, such as new statistics."""
    then, now = (
        dict(line.split(": ", 1) for line in text.splitlines())
        for text in ((RECORDED / f"{name}.txt").read_text(), printed)
    )
    changed = [
        f"{key}: was {then[key]}, is {now.get(key)}"
        for key in then
        if now.get(key) != then[key] and key not in changed_on_purpose
    ]
    assert then and not changed, "\n".join(changed)
