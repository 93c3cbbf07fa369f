"""Loads under a seeded mix of faults, and compares every batch with an undisturbed run.

Workers are killed and stopped, epochs are left early, runs resume on other world sizes, the disk
cache's disk fills up, and the server fails. It exits with 1 on a changed batch, an error, a hang, a
leftover process, or descriptors or memory that grow.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import time
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from typing import cast

import levels
import processes
from plans import SERVER_FAULTS, plan_of
from supervisor import Result, supervise

_MOST_JOBS = 4
_FAULTS = (
    "kills",
    "kills inside a batch",
    "stops",
    "early exits",
    "resumes",
    "resumes on another world size",
    "full disks",
    *(f"server: {fault}" for fault in SERVER_FAULTS),
)


def play(arguments: argparse.Namespace, numbers: list[int]) -> list[Result]:
    """Gives each job a stretch of the rounds."""

    def job(pipe: Connection, share: list[int]) -> None:
        pipe.send(supervise(arguments, share))

    cores = len(os.sched_getaffinity(0))
    count = arguments.jobs or max(1, min(cores, _MOST_JOBS, len(numbers) // levels.FEWEST_ROUNDS))
    jobs = []
    try:
        for i in range(count):
            ours, theirs = multiprocessing.Pipe()
            share = numbers[len(numbers) * i // count : len(numbers) * (i + 1) // count]
            process = multiprocessing.get_context("fork").Process(target=job, args=(theirs, share))
            process.start()
            theirs.close()
            jobs.append((process, ours))
        return [_result_in(pipe) for _, pipe in jobs]
    except SystemExit:
        for process, _ in jobs:
            processes.send(process.pid or 0, signal.SIGTERM)
        raise
    finally:
        for process, _ in jobs:
            process.join()


def _result_in(pipe: Connection) -> Result:
    try:
        return cast(Result, pipe.recv())
    except EOFError:
        return Result(failure="in the soak's own code")


def report(results: list[Result]) -> bool:
    """Whether it has passed."""
    counts = sum((result.counts for result in results), Counter[str]())
    failures = [result.failure for result in results if result.failure]
    print("faults that landed:", *(f"{name}: {counts[name]}" for name in _FAULTS), sep="\n  ")
    work = sorted(counts.keys() - _FAULTS)
    print("work:", *(f"{name}: {counts[name]}" for name in work), sep="\n  ")
    print("what each job held between rounds, in its second and its last quarter:")
    for result in results:
        figures, grown = levels.judge(result.levels)
        print(f"  {'; '.join(figures)}")
        failures += [f"by growth in {name}" for name in grown]
    for failure in failures:
        print(f"FAILED {failure}")
    if not failures:
        print("passed: no changed batch, hang or leftover process")
    for refusal in {result.disk_refusal for result in results} - {None}:
        print(f"A FULL DISK WAS NOT TESTED, since {refusal}")
    return not failures


def _unwind(number: int, _frame: object) -> None:
    """The jobs inherit it, and so end their processes and remove their folders."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("photos", nargs="?", type=Path, help="a folder of images, in place of made-up ones")
    add("--video", action="store_true", help="make a video of each, with PyAV, and load clips")
    add("--rounds", type=_count, help="200, or 1 with --replay")
    add("--seed", type=int, default=0)
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--replay", type=int, metavar="ROUND", help="play only this round, --rounds times")
    add("--jobs", type=_count, help=f"loading processes: one a core, up to {_MOST_JOBS}")
    add("--patience", type=float, default=60, metavar="SECONDS", help="a longer round is a hang")
    arguments = parser.parse_args()
    numbers = list(range(arguments.rounds or 200))
    if arguments.replay is not None:
        numbers = [arguments.replay] * (arguments.rounds or 1)
        print(plan_of(arguments.seed, arguments.replay), flush=True)

    signal.signal(signal.SIGTERM, _unwind)
    start = time.monotonic()
    results = play(arguments, numbers)
    rounds, seconds = sum(len(result.levels) for result in results), time.monotonic() - start
    print(f"{rounds} rounds on {arguments.device} in {seconds:.0f} s, with seed {arguments.seed}")
    return 0 if report(results) else 1


if __name__ == "__main__":
    sys.exit(main())
