"""Takes a DataLoader's state, and decides whether a loader can resume from one."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import Any

import torch
from torch.utils.data import IterableDataset

from pinfeed import _core
from pinfeed.integrations.splitting import is_known_to_split
from pinfeed.integrations.wrappers import parts_of
from pinfeed.loader import samplers
from pinfeed.loader.options import EpochOptions
from pinfeed.loader.turns import batch_size_of
from pinfeed.resume.digest import digest
from pinfeed.resume.generators import GLOBALS, read_all
from pinfeed.resume.identity import identity_of
from pinfeed.resume.own_state import (
    COUNTERS,
    holds_position,
    snapshot_of,
    take_snapshot,
    with_later_epochs,
)
from pinfeed.resume.place import Place
from pinfeed.resume.position import Position, SavedState
from pinfeed.resume.seeding import current_salts
from pinfeed.resume.strictness import doubt
from pinfeed.vision.pillow_version import followed_pillow

_SAME = "Resume with the same, or without the state."


def save(loader: Any, position: Position) -> SavedState:
    dataset, is_stream = loader.dataset, isinstance(loader.dataset, IterableDataset)
    is_inline_stream = is_stream and loader.num_workers == 0
    if not position.is_under_way:
        position.samplers = samplers.save(loader)
    snapshots = [*position.workers, *(place.newest() for place in position.streams)]
    if position.dataset is None and not (is_inline_stream and position.is_under_way):
        snapshot = take_snapshot(dataset, None, parts_of(dataset) if is_stream else None)
        position.dataset = snapshot.state()
        # With workers, this copy of the data set may never have been opened.
        snapshots += [snapshot] * (loader.num_workers == 0)
    for failure in {each.failure for each in snapshots} - {None}:
        cause = f"the data set's state could not be taken: {failure}"
        doubt(loader._pinfeed.is_strict, cause, "Mend its state_dict(), or remove it.")
    generators = samplers.generators_of(loader)
    log = position.draws
    # Nobody knows yet what a sampler will draw from, and a stream may draw at any time.
    is_known = log.steps > (0 if is_stream else 1) and not is_inline_stream
    names = log.shared_names() if is_known else generators.keys() - log.private_names()
    drawn = read_all({name: generators[name] for name in sorted(names)})
    epochs, moment = loader._pinfeed, (position.epoch, position.is_under_way)
    if epochs.identity[0] != moment and not is_stream:
        epochs.identity = moment, identity_of(dataset, position.is_under_way)
    return SavedState(position, _setup(loader) | {"data": dict(epochs.identity[1])}, drawn)


def _setup(loader: Any) -> dict[str, Any]:
    dataset, is_stream = loader.dataset, isinstance(loader.dataset, IterableDataset)
    rank, ranks = samplers.rank_of(loader)
    setup = {
        "kind": "iterable" if is_stream else "map-style",
        "batch_size": batch_size_of(loader),
        "rank": rank,
        "ranks": ranks,
        "seed": (loader.generator or torch.default_generator).initial_seed(),
    }
    if is_stream:
        return setup | {"num_workers": int(loader.num_workers)}
    if isinstance(dataset, _core.Dataset) and (pillow := followed_pillow(dataset)):
        setup["pillow"] = loader._pinfeed.pillow or pillow
    if (sampler := samplers.distributed(loader)) is not None:
        setup["sampler's seed"] = sampler.seed if sampler.shuffle else None
    return setup | {
        "size": len(dataset) if isinstance(dataset, Sized) else None,
        "sampler": type(samplers.owners_of(loader)["sampler"]).__name__,
    }


def check(loader: Any, state: Mapping[str, Any], options: EpochOptions) -> SavedState:
    """The state as this loader and rank can use it. The data set and samplers get theirs now, so
    that it does not undo a set_epoch() before the next iter().
    """
    saved = SavedState.from_dict(state)
    resume = _Resume(loader, saved, options)
    resume.compare("kind", is_fatal=True)
    position = saved.position
    names = {*(event.name for event in position.draws.events), *saved.generators}
    if not names <= {*samplers.generators_of(loader), *position.draws.private_names()}:
        raise _core.Error("this state is from a loader with a generator. Give this one too.")
    if isinstance(loader.dataset, IterableDataset):
        resume.fit_stream()
    else:
        resume.fit_indexed()
    loader._pinfeed.states.load_between_epochs(loader.dataset, position.dataset)
    samplers.restore(loader, position.samplers)
    position.dataset = None
    if not isinstance(loader.dataset, IterableDataset):
        resume.compare_data()
    return saved


class _Resume:
    def __init__(self, loader: Any, saved: SavedState, options: EpochOptions) -> None:
        self._loader, self._saved, self._position = loader, saved, saved.position
        self._was, self._is = saved.setup, _setup(loader)
        self._is_strict = loader._pinfeed.is_strict
        # A trainer that shares the batches out gives all ranks the same position.
        self._is_shared = options.is_shared
        place = self._was["rank"], self._was.get("ranks", self._is["ranks"])
        self._is_own = place == (self._is["rank"], self._is["ranks"])
        if self._was["rank"] != self._is["rank"]:
            self._keep_ranks_alike_or_apart()

    def _has_same_seed(self) -> bool:
        return bool(self._was.get("seed", self._is["seed"]) == self._is["seed"])

    def _keep_ranks_alike_or_apart(self) -> None:
        """Another rank's global generators serve only where this rank was seeded as that one."""
        position, generators = self._position, self._saved.generators
        own = dict(zip(GLOBALS, current_salts(), strict=True))
        theirs = dict(zip(GLOBALS, position.first_states or (), strict=False))
        if "torch" in theirs and self._loader.generator is None and self._has_same_seed():
            # A resumed program need not draw what the first drew for its weights.
            own["torch"] = theirs["torch"]
        for name in GLOBALS:
            if own[name] != theirs.get(name):
                generators.pop(name, None)
        position.first_states = list(own.values()) if theirs else None
        position.salts = position.salts and position.first_states

    def compare(self, name: str, is_fatal: bool = False) -> bool:
        was = self._was.get(name, self._is.get(name))
        if was != self._is.get(name):
            cause = f"this state is from another loader: its {name} was {was}, and this one's is "
            if is_fatal:
                raise _core.Error(f"{cause}{self._is.get(name)}.\n  {_SAME}")
            doubt(self._is_strict, f"{cause}{self._is.get(name)}", _SAME)
        return bool(was == self._is.get(name))

    def compare_data(self) -> None:
        now = identity_of(self._loader.dataset, self._position.is_under_way)
        for part, value in self._was.get("data", {}).items():
            if None not in (value, now.get(part)) and now[part] != value:
                cause = (
                    f"this state is from other data: {part.replace('data', 'dataset', 1)} differs"
                )
                return doubt(self._is_strict, cause, "Make the same data set, with the same seeds.")

    def fit_indexed(self) -> None:
        position, was, now = self._position, self._was, self._is
        self.compare("size")
        # Whether a DistributedSampler, or Lightning's wrapper, deals one order out to the ranks.
        was_dealt, is_dealt = ("sampler's seed" in each for each in (was, now))
        is_plain = "DistributedSampler" in (was["sampler"], now["sampler"])
        is_swapped = is_plain and was_dealt != is_dealt
        # A state of version 2 names Lightning's wrapper, and not the sampler inside.
        if not is_swapped and was["sampler"] != "DistributedSamplerWrapper":
            self.compare("sampler")
        if was_dealt and is_dealt:
            self.compare("sampler's seed")
        if position.batches > 0 and position.order is None:
            is_same = self._is_own and was_dealt == is_dealt and not is_plain
            # Any other way of dividing the samples among ranks can only be repeated.
            knows_start = was_dealt or ("ranks" in was and was["sampler"] != "DistributedSampler")
            knows_rest = is_dealt or (was_dealt and samplers.share_of(self._loader) is None)
            if knows_start and knows_rest and not is_same:
                position.order = self._order_of_state()
            elif not self._is_shared:
                self.compare("batch_size")
        if not (self._is_own or was_dealt or is_dealt or self._is_shared or position.order):
            self._fit_other_rank()
        self._fit_worker_states()

    def _fit_worker_states(self) -> None:
        position, workers = self._position, self._loader.num_workers
        has_states = any(each.pickled for each in position.workers)
        has_states = has_states or (position.dataset is not None and position.batches > 0)
        if has_states and (len(position.workers) != workers or not self._is_own):
            cause = "each worker's copy of the data set had a state of its own"
            remedy = f"Resume with num_workers={len(position.workers)}, and each rank's own state."
            doubt(self._is_strict, cause, remedy)
            position.workers = []

    def _order_of_state(self) -> dict[str, Any]:
        position, was = self._position, self._was
        owner = position.samplers.get("wrapper") or position.samplers.get("sampler", {})
        is_dealt = "sampler's seed" in was
        return {
            "sampler": was["sampler"],
            "shuffle_seed": was.get("sampler's seed"),
            "epoch": owner.get("epoch", 0),
            "rank": was["rank"] if is_dealt else 0,
            "ranks": was.get("ranks") if is_dealt else 1,
            "samples": position.samples,
            # A DistributedSampler's order follows from its seed and epoch.
            "checksum": None if was["sampler"] == "DistributedSampler" else position.checksum,
        }

    def _fit_other_rank(self) -> None:
        """Where no DistributedSampler deals. Ranks that are seeded alike read the same samples."""
        if self._has_same_seed():
            return
        if self._position.is_under_way and samplers.share_of(self._loader) is None:
            self._doubt_rank()
        self._saved.generators = {}
        if not self._position.is_under_way:
            self._position.base_seed = -1

    def _doubt_rank(self) -> None:
        was, now = (
            f"rank {s['rank']} of {s.get('ranks', 'its job')}" for s in (self._was, self._is)
        )
        remedy = "Save each rank's state, and resume on as many ranks."
        doubt(self._is_strict, f"this state is from {was}, and this is {now}", remedy)

    def fit_stream(self) -> None:
        position, workers = self._position, self._loader.num_workers
        if workers == 0 and not position.is_under_way and self._was.get("num_workers", 0) == 0:
            # Version 1 kept it there.
            position.dataset = (
                position.streams[0].origin.state() if position.streams else position.dataset
            )
            position.streams = []
        has_begun, dataset = position.batches > 0, self._loader.dataset
        if not position.is_under_way:
            position.dataset = with_later_epochs(dataset, position.dataset)
            origins = (with_later_epochs(dataset, each.origin.state()) for each in position.streams)
            position.streams = [Place(origin=snapshot_of(each)) for each in origins]
        if not (self._is_own or self._is_shared):
            self._fit_other_ranks_stream()
        is_kept = has_begun or any(holds_position(p.origin.state()) for p in position.streams)
        is_alike = (
            self.compare("num_workers") if is_kept else self._was.get("num_workers") == workers
        )
        if not (is_alike and (not has_begun or self.compare("batch_size"))):
            position.streams, position.batches, position.samples, position.turn = [], 0, 0, 0

    def _fit_other_ranks_stream(self) -> None:
        """Ranks may shuffle alike and then divide the samples, so all must go on in one way."""
        position, dataset = self._position, self._loader.dataset
        own = [position.dataset or {}, *(each.origin.state() or {} for each in position.streams)]
        has_begun, goes_on = position.batches > 0, position.left_at >= 0
        # The rank that saved the state goes on exactly. On a new number of ranks, none does.
        follows = self._was.get("ranks", self._is["ranks"]) == self._is["ranks"]
        now = take_snapshot(dataset, None, parts_of(dataset)).state() or {}
        is_changed = any(
            digest(each[name]) != digest(now.get(name))
            for each in own
            for name in each.keys() - COUNTERS
        )
        may_part = follows and is_changed and not is_known_to_split(dataset)
        if has_begun or may_part or (goes_on and any(map(holds_position, own))):
            self._doubt_rank()
        counters = [{n: each[n] for n in each.keys() & COUNTERS if follows} for each in own]
        position.dataset = counters[0] or None
        position.streams = [
            Place(place.batches, digest=None) if has_begun else Place(origin=snapshot_of(each))
            for place, each in zip(position.streams, counters[1:], strict=True)
        ]
        if not (has_begun or (follows and self._has_same_seed())):
            position.is_under_way, position.base_seed = False, -1
            kept = self._saved.generators.items() if follows else ()
            self._saved.generators = {name: each for name, each in kept if name in GLOBALS}
