"""What all trials of one run share: the machine, the programs and the files."""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Figures = dict[str, Any]

IMAGE_SIZE = 224
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
SMALL_ROW_BYTES = 64
SMALL_ROW_COUNT = 1 << 20
SMALL_ROW_BATCH = 4096
LARGE_ROW_BYTES = 1 << 20
LARGE_ROW_BATCH = 64
MEMORY_WORKERS = 16
#: Timed of a loader whose workers each make a whole batch, after one wave of warm-up.
WAVES = 5
SYNC_POINTS_BYTES = 128 << 20
#: Holds the whole epoch of the sample photos.
CACHE_BYTES = 8 << 30


class Unavailable(Exception):
    """A trial cannot run on this machine."""


@dataclass(frozen=True)
class Setting:
    programs: Path
    scratch: Path
    output: Path
    device: str
    batch_size: int
    cpus: list[int]

    @property
    def has_gpu(self) -> bool:
        return self.device == "cuda"

    def require_gpu(self) -> None:
        if not self.has_gpu:
            raise Unavailable("it needs a GPU")


def output_of(command: list[Any]) -> str:
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        name = Path(command[0]).name
        raise RuntimeError(f"{name} ended with {done.returncode}: {done.stderr.strip()[-600:]}")
    return done.stdout


def usable_cpus() -> list[int]:
    """Those of the affinity mask, with each physical core's first thread before any second one."""

    def thread_number(cpu: int) -> int:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return int(siblings.exists() and re.split(r"\D", siblings.read_text())[0] != str(cpu))

    return sorted(os.sched_getaffinity(0), key=lambda cpu: (thread_number(cpu), cpu))


def gpu_name() -> str | None:
    """Asks another process, since one that has started CUDA cannot use it in its forks."""
    try:
        names = output_of(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"])
    except (OSError, RuntimeError):
        return None
    return names.partition("\n")[0].strip() or None


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else os.uname().machine
