"""usage, in data/: commands.py PINFEED FOLDER. Prints what each line of commands.txt gives."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

PINFEED, SCRATCH = sys.argv[1], Path(sys.argv[2])
# Their figures and findings depend on the machine.
MEASURING = ("bench", "tune", "doctor")


def run(*words):
    done = subprocess.run([PINFEED, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0 or (words[0], done.returncode) == ("doctor", 1), (
        words,
        done.stderr,
    )
    return done.stdout


for line in Path(__file__).with_suffix(".txt").read_text().splitlines()[1:]:
    name, command = line.split(": ")
    out = SCRATCH / "commands" / name
    out.mkdir(parents=True)
    words = [word.replace("OUT", str(out)) for word in command.split()]
    printed = run(*words)
    print(f"{name}: ran")
    for file in sorted(out.iterdir()):
        content = "there"
        if file.suffix == ".npy":
            array = np.load(file)
            content = f"{array.dtype} {array.shape} {hashlib.sha256(array).hexdigest()[:16]}"
        print(f"{name}, {file.name}: {content}")
    for key, value in (json.loads(printed) if "--json" in words else {}).items():
        is_fixed = isinstance(value, int) and words[0] not in MEASURING
        print(f"{name}, {key}: {value if is_fixed else 'there'}")
