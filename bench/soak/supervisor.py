"""Plays rounds on one loading process, with a server and a disk of its own."""

import argparse
import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import processes
from disk import Disk
from photos import Photos, write_photos
from plans import Plan, plan_of
from server import Server

# Importing PyTorch and starting CUDA.
_START_SECONDS = 300
_PROGRESS_SECONDS = 30


@dataclass
class Result:
    counts: Counter[str] = field(default_factory=Counter)
    # What the loading process held after each round.
    levels: list[dict[str, float]] = field(default_factory=list)
    disk_refusal: str | None = None
    failure: str | None = None


class Ended(Exception):
    """The loading process has failed, for the reason in the text."""


def load(pipe: Connection, photos: Photos, url: str, device: str) -> None:
    """The loading process, which answers each plan. It alone imports pinfeed and PyTorch."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    processes.adopt_orphans()
    try:
        from player import Player

        player = Player(photos, url, device)
        pipe.send(None)
        while (plan := pipe.recv()) is not None:
            pipe.send((player.play(plan), player.levels()))
    except Exception:
        with suppress(OSError):
            pipe.send(Ended(traceback.format_exc().rstrip()))


class _Supervisor:
    def __init__(self, arguments: argparse.Namespace, stack: ExitStack) -> None:
        self.result = Result()
        self._patience = arguments.patience
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pinfeed-soak-")))
        self._photos = write_photos(folder / "photos", arguments.photos, arguments.video)
        self._disk = Disk(folder / "disk", 3 * self._photos.size_bytes + 2**19)
        stack.callback(self._disk.close)
        self.result.disk_refusal = self._disk.refusal
        self._server = stack.enter_context(Server(self._photos.root))
        # The limit is above the disk's size, so that it is the disk that refuses.
        os.environ.update(PINFEED_CACHE=str(self._disk.cache), PINFEED_CACHE_BYTES="64GiB")
        os.environ["no_proxy"] = "127.0.0.1"

        processes.adopt_orphans()
        stack.callback(processes.end_descendants)
        self._pipe, theirs = multiprocessing.Pipe()

        def start() -> None:
            self._pipe.close()
            self._server.socket.close()
            load(theirs, self._photos, self._server.url, arguments.device)

        self._loader = multiprocessing.get_context("fork").Process(target=start)
        self._loader.start()
        theirs.close()
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(self._server.shutdown)

    def wait_until_ready(self) -> None:
        self._answer(_START_SECONDS)

    def play(self, plan: Plan) -> None:
        share = plan.disk_share
        room_bytes = None if share is None else int(share * self._photos.size_bytes) + 8192
        self._disk.reset(room_bytes)
        self._server.fail_at(plan.server_faults)
        self._pipe.send(plan)
        counts, figures = self._answer(self._patience)
        self.result.counts.update(counts)
        self.result.counts.update(f"server: {fault}" for fault in self._server.landed)
        if room_bytes is not None and self._disk.refusal is None:
            self.result.counts["full disks"] += counts["bytes fetched"] > room_bytes
        self.result.levels.append(figures)

    def finish(self) -> None:
        self._pipe.send(None)
        self._loader.join(self._patience)
        if self._loader.exitcode is None:
            raise self._hang()
        if self._loader.exitcode != 0:
            raise Ended(f"the loading process ended with code {self._loader.exitcode}")
        if processes.has_children():
            raise Ended(f"leftover processes, with their states: {processes.descendants()}")

    def _answer(self, seconds: float) -> Any:
        if not self._pipe.poll(seconds):
            raise self._hang()
        try:
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._loader.join(self._patience)
            raise Ended(f"the loading process ended with code {self._loader.exitcode}") from None
        if isinstance(answer, Ended):
            raise answer
        return answer

    def _hang(self) -> Ended:
        states = processes.descendants()
        # It then prints where its threads are.
        processes.send(self._loader.pid or 0, signal.SIGUSR1)
        time.sleep(0.2)
        return Ended(f"a hang. The processes, with their states: {states}")


def supervise(arguments: argparse.Namespace, numbers: list[int]) -> Result:
    """Plays these rounds, up to the first that fails."""
    with ExitStack() as stack:
        supervisor = _Supervisor(arguments, stack)
        place, shown_at = "the start", time.monotonic()
        try:
            supervisor.wait_until_ready()
            for number in numbers:
                place = f"round {number} (repeat it with --seed {arguments.seed} --replay {number})"
                supervisor.play(plan_of(arguments.seed, number))
                if time.monotonic() - shown_at > _PROGRESS_SECONDS:
                    shown_at = time.monotonic()
                    print(f"at round {number} of {numbers[0]} to {numbers[-1]}", file=sys.stderr)
            place = "the end"
            supervisor.finish()
        except Ended as failure:
            supervisor.result.failure = f"at {place}: {failure}"
        return supervisor.result
