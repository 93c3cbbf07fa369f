"""Plays rounds in the process that loads, and compares each batch with an undisturbed run's."""

import ctypes
import gc
import os
import random
import time
import warnings
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import processes
import torch
from photos import Photos
from plans import PYTHON_SOURCES, RECIPES, Leg, Plan
from signals import Signals
from workloads import Batch, Run, open_dataset, unbroken_order

import pinfeed

# One failed request may have held the bytes of several batches.
_MOST_ERRORS_A_BATCH = 10
_COUNTED_STATS = {
    "memory_cache_hits": "memory cache hits",
    "fetched_bytes": "bytes fetched",
    "disk_cache_hits": "disk cache hits",
    "decoded_gpu": "images decoded on the GPU",
    "recorded_images": "images that offload made",
}


class Failure(Exception):
    pass


class Player:
    def __init__(self, photos: Photos, url: str, device: str) -> None:
        torch.set_num_threads(1)
        warnings.filterwarnings("ignore", "This DataLoader will create")
        self._photos, self._device = photos, device
        self._counts: Counter[str] = Counter()
        self._signals = Signals(self._counts)
        self._dataset = cache(lambda *kind: open_dataset(photos, url, *kind))
        # Now, since indexing shards in a round would fill the disk cache before the loader does.
        for recipe in RECIPES:
            for dtype in ("float32", "bfloat16"):
                self._dataset("shards over HTTP", recipe, dtype)
        for source in PYTHON_SOURCES:
            self._dataset(source, "train", "float32")
        # Makes each round's collection cheap.
        gc.freeze()

    def play(self, plan: Plan) -> Counter[str]:
        """What has landed. Raises Failure, or the loader's own error."""
        os.environ["PINFEED_NETWORK_RETRIES"] = str(plan.retries)
        draw, state, previous = random.Random(plan.seed), "", None
        for leg, expected in zip(plan.legs, self._undisturbed(plan), strict=True):
            state = self._play_leg(plan, leg, state, expected, draw)
            if previous is not None:
                self._counts["resumes"] += 1
                self._counts["resumes on another world size"] += leg.world_size != previous
            previous = leg.world_size
        self._signals.finish_round()
        gc.collect()
        _require_no_children()
        landed = self._counts.copy()
        self._counts.clear()
        return landed

    def levels(self) -> dict[str, float]:
        ctypes.CDLL(None).malloc_trim(0)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        levels = {
            "descriptors": len(os.listdir("/proc/self/fd")),
            "threads": len(os.listdir("/proc/self/task")),
            "resident MiB": pages * os.sysconf("SC_PAGE_SIZE") / 2**20,
        }
        if self._device != "cpu":
            stats = pinfeed.memory_stats()
            reserved = stats["reserved_bytes.all.current"] + torch.cuda.memory_reserved()
            levels["reserved device MiB"] = reserved / 2**20
            levels["device blocks in use"] = stats["allocation.all.current"]
        return levels

    def _undisturbed(self, plan: Plan) -> list[list[Batch]]:
        """Each leg's batches from local files, on the CPU, without caches or offload.

        This run resumes only where the rank or the world size changes, since mixing and the draws
        of a Python data set depend on those. So its order is checked against an unbroken one.
        """
        is_python = plan.source in PYTHON_SOURCES
        dataset = self._dataset(plan.source if is_python else "folder", plan.recipe, plan.dtype)
        plain = dataset if is_python else self._dataset("folder", "train", "float32")
        run, shard, epoch, position = Run(dataset, plan, plan.legs[0], ""), None, -1, 0
        legs: list[list[Batch]] = []
        for leg in plan.legs:
            if shard not in (None, (leg.rank, leg.world_size)):
                run = Run(dataset, plan, leg, run.state())
            shard = leg.rank, leg.world_size
            legs.append([])
            for event in leg.events:
                if event == "exit":
                    run.leave_epoch()
                legs[-1].append(run.take())
                if event == "exit" or epoch < 0 or position >= len(dataset):
                    epoch, position = epoch + 1, 0
                    order = unbroken_order(plain, plan, epoch)
                stretch = plan.batch_size * leg.world_size
                # Rows past the order's end are padding.
                due = order[position + leg.rank : position + stretch : leg.world_size]
                got = legs[-1][-1]["index"].tolist()
                if (run.epoch, got[: len(due)]) != (epoch, due):
                    raise Failure(f"wrong order: {got} of epoch {run.epoch}, not {due} of {epoch}")
                position += stretch
        return legs

    def _play_leg(
        self, plan: Plan, leg: Leg, state: str, expected: list[Batch], draw: random.Random
    ) -> str:
        options: dict[str, Any] = {"num_workers": leg.workers, "device": self._device}
        if plan.source == "offload":
            options["offload"] = True
        if plan.cache_share:
            options["cache_bytes"] = int(plan.cache_share * self._photos.size_bytes)
        run = Run(self._dataset(plan.source, plan.recipe, plan.dtype), plan, leg, state, **options)
        for number, (event, due) in enumerate(zip(leg.events, expected, strict=True)):
            if event == "kill":
                self._signals.kill(run.loader, draw)
            elif event == "stop":
                self._signals.stop(run.loader, draw)
            elif event == "exit":
                run.leave_epoch()
                self._counts["early exits"] += 1
            batch = self._take(run, plan)
            _require_same(batch, due, f"batch {number} of {leg}")
            self._counts["batches compared"] += 1
        state, stats = run.state(), run.loader.stats()
        for key, name in _COUNTED_STATS.items():
            self._counts[name] += int(stats.get(key, 0))
        if leg.is_closed:
            run.loader.close()
        del run
        _require_same(batch, due, f"the batch that outlived the loader of {leg}")
        return state

    def _take(self, run: Run, plan: Plan) -> Batch:
        for _ in range(_MOST_ERRORS_A_BATCH if plan.server_faults and plan.retries == 0 else 0):
            try:
                return run.take()
            except pinfeed.RemoteError:
                self._counts["server errors that reached the loop"] += 1
        return run.take()


def _require_same(batch: Batch, due: Batch, place: str) -> None:
    if batch.keys() != due.keys():
        raise Failure(f"changed batch: {place} has {list(batch)}, not {list(due)}")
    for name, field in batch.items():
        if field.dtype != due[name].dtype or not torch.equal(field.cpu(), due[name]):
            raise Failure(f"changed batch: {name} differs in {place}")


def _require_no_children() -> None:
    deadline = time.monotonic() + 3
    while processes.has_children():
        if time.monotonic() > deadline:
            raise Failure(f"leftover processes, with their states: {processes.descendants()}")
        time.sleep(0.005)
