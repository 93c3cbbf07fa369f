"""Summed proportional set size, in which a page that processes share counts once."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path

from setting import MEMORY_WORKERS, Figures

#: Runs a loader for about that many seconds.
Action = Callable[[float], object]


def bytes_of(pid: int, kind: str) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(
            rf"^{kind}:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M
        ):
            return 1024 * int(found[1])
    return 0


def descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = list(children.get(root, []))
    for pid in found:
        found += children.get(pid, [])
    return found


def pss_of(pids: list[int]) -> list[int]:
    return [size for pid in pids if (size := bytes_of(pid, "Pss"))]


def peak_during(action: Action, pids: Callable[[], list[int]]) -> int:
    """A reading counts only if all workers were there throughout, as their shares change."""
    least_processes = len(pss_of(pids())) + MEMORY_WORKERS
    sums: list[int] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            before = pids()
            reading = pss_of(before)
            if len(reading) >= least_processes and set(before) == set(pids()):
                sums.append(sum(reading))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        # With fewer cores than workers, one reading can take seconds.
        for seconds in (1.3, 5, 20):
            if not sums:
                action(seconds)
    finally:
        done.set()
        watcher.join()
    if not sums:
        raise RuntimeError("the loader ended before its memory was read")
    return max(sums)


def of_program(action: Action) -> Figures:
    """For an action that runs another program."""
    return {"bytes": peak_during(action, lambda: descendants(os.getpid()))}


def of_loader(action: Action) -> Figures:
    """For an action that runs a loader in this process, as though no other shared its pages."""

    def everyone() -> list[int]:
        return [os.getppid(), *descendants(os.getppid())]

    alone, before = bytes_of(os.getpid(), "Rss"), sum(pss_of(everyone()))
    added = peak_during(action, everyone) - before
    return {"bytes": alone + added, "added_bytes": added}
