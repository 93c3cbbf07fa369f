"""Keeps the forked workers of a stream from all reading the same rows of a file that was open."""

from __future__ import annotations

from typing import Any

from torch.utils.data._utils import worker as torch_worker

from pinfeed import _core

_knows_worker_count = False


class WorkerInfo(torch_worker.WorkerInfo):
    """Notes whether the data set asks for the number of workers, as it must to split its rows."""

    def __getattribute__(self, name: str) -> Any:
        global _knows_worker_count
        _knows_worker_count |= name == "num_workers"
        return super().__getattribute__(name)


def refuse_repeated_rows() -> None:
    """For one of a stream's several workers, after it has read a batch."""
    if _knows_worker_count or (path := _core.inherited_file_in_use()) is None:
        return
    raise _core.Error(
        f"the stream reads {str(path)!r}, which was opened before its workers started, so each of "
        "them would give the same rows.\n  Split the rows by the id and num_workers of "
        "get_worker_info(), or use at most one worker. If every worker is to read all of it, open "
        "it in __iter__."
    )
