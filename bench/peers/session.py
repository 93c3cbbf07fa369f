"""Runs trials in a fork, which has PyTorch imported already and may hang or crash on its own."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from setting import Figures, Unavailable


def outcome_of(trial: Callable[[], Figures]) -> Figures:
    try:
        return trial()
    except Unavailable as reason:
        return {"error": str(reason)}
    except ModuleNotFoundError as error:
        return {"error": f"{error.name} is not installed"}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"}


class Session:
    """One process and all that it starts. If it hangs or dies, the next trial gets another."""

    def __init__(self, run_trial: Callable[[str], Figures]) -> None:
        self._run_trial = run_trial
        self._child: tuple[int, Connection] | None = None

    def run(self, name: str, limit_seconds: float) -> Figures:
        if self._child is None:
            self._child = self._fork()
        pipe = self._child[1]
        try:
            pipe.send(name)
            if pipe.poll(limit_seconds):
                figures: Figures = pipe.recv()
                if "CUDA error" in figures.get("error", ""):
                    self.close()  # it would fail every later call
                return figures
            reason = f"it took over {limit_seconds:.0f} s"
        except (EOFError, OSError):
            reason = "its process died"
        self.close()
        return {"error": reason}

    def close(self) -> None:
        if self._child is None:
            return
        (pid, pipe), self._child = self._child, None
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        pipe.close()
        os.waitpid(pid, 0)

    def _fork(self) -> tuple[int, Connection]:
        ours, theirs = multiprocessing.Pipe()
        if pid := os.fork():
            os.setpgid(pid, pid)
            theirs.close()
            return pid, ours
        try:
            ours.close()
            while True:
                theirs.send(outcome_of(functools.partial(self._run_trial, theirs.recv())))
        finally:
            os._exit(1)
