"""One rank's state, loaded on others."""

import itertools

import pytest
import torch
from resuming import LOADERS, make, started_with, through_a_file
from support import assert_same, seed_all
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
)

import pinfeed


@pytest.mark.parametrize("batches", [0, 1, None])
@pytest.mark.parametrize("workers", [0, 1])
def test_another_ranks_state_leaves_the_global_generators_alone(workers, batches):
    def rank_of(rank):
        seed_all(rank)
        return make(sampler=DistributedSampler(range(14), 2, rank), num_workers=workers)

    def draws_after(state, rank):
        loader = rank_of(rank)
        loader.load_state_dict(state)
        list(loader)
        return float(torch.rand(()))

    saver = rank_of(0)
    torch.rand(5)
    list(itertools.islice(saver, batches))
    state = saver.state_dict()
    if batches is None:
        list(saver)
    unbroken = float(torch.rand(()))
    assert draws_after(state, 0) == unbroken

    other = rank_of(1)
    if batches is None:
        list(other)
    own = float(torch.rand(()))
    assert draws_after(state, 1) == own != unbroken


@pytest.mark.parametrize("has_batch_sampler", [False, True])
def test_one_ranks_state_resumes_any_number_of_ranks(has_batch_sampler):
    def rank_of(rank, ranks):
        sampler = DistributedSampler(range(48), ranks, rank)
        if has_batch_sampler:
            return pinfeed.DataLoader(range(48), batch_sampler=BatchSampler(sampler, 3, False))
        return make(range(48), sampler=sampler)

    seen = []
    for rank in range(2):
        loader = rank_of(rank, 2)
        loader.batch_sampler.sampler.set_epoch(4)
        seen += itertools.islice(loader, 3)
    for rank in range(3):
        resumed = rank_of(rank, 3)
        resumed.load_state_dict(loader.state_dict())
        seen += resumed
    assert sorted(torch.cat(seen).tolist()) == list(range(48))


@pytest.mark.parametrize("before, after", [(0, 2), (2, 0), (3, 2)])
def test_a_shuffled_epoch_goes_on_with_or_without_a_distributed_sampler(before, after):
    def ranks(count, size):
        samplers = [DistributedSampler(range(48), count, rank) for rank in range(count)]
        options = [{"sampler": each} for each in samplers] or [{"shuffle": True}]
        return [pinfeed.DataLoader(range(48), size, **each) for each in options]

    seen, loaders = [], ranks(before, 2)
    for count, size in ((after, 3), (before, 1), (after, 2)):
        seen += [batch for loader in loaders for batch in itertools.islice(loader, 3)]
        state, loaders = through_a_file(loaders[0].state_dict()), ranks(count, size)
        for loader in loaders:
            loader.load_state_dict(state)
    seen += [batch for loader in loaders for batch in loader]
    numbers = torch.cat(seen).tolist()
    assert set(numbers) == set(range(48)) and len(numbers) < 48 + max(1, after)


def test_ranks_without_a_distributed_sampler_share_a_state_only_if_seeded_alike(monkeypatch):
    def on_rank(rank, seed):
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("RANK", str(rank))
        return started_with(seed, LOADERS["shuffled"])

    first = on_rank(0, 0)
    batches = iter(first)
    next(batches)
    state, rest = first.state_dict(), [batch[0] for batch in batches]
    alike = on_rank(1, 0)
    alike.load_state_dict(state)
    assert_same([batch[0] for batch in alike], rest)
    with pytest.raises(pinfeed.Error, match="from rank 0 of 2, and this is rank 1 of 2"):
        on_rank(1, 1).load_state_dict(state)


@pytest.mark.parametrize("kind", ["shuffled", "workers", "numpy sampler", "iterable"])
@pytest.mark.parametrize("batches", [2, None])
def test_ranks_that_are_seeded_alike_stay_alike_from_rank_0s_state(kind, batches, monkeypatch):
    def on_rank(rank, state=None):
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("RANK", str(rank))
        loader = started_with(0, LOADERS[kind])
        if state is not None:
            loader.load_state_dict(state)
        return loader

    first = on_rank(0)
    list(first), list(itertools.islice(first, batches))
    state = first.state_dict()
    unbroken = list(first)
    if kind == "iterable" and batches:
        with pytest.raises(pinfeed.Error, match="from rank 0 of 2"):
            on_rank(1, state)
        return
    for rank in range(2):
        resumed = on_rank(rank, state)
        assert_same([list(resumed) for _ in range(1 + bool(batches))][-1], unbroken)


class ShufflesThenDivides:
    def __init__(self, rank):
        self.rank, self.num_replicas = rank, 2

    def __iter__(self):
        return iter(torch.randperm(14)[self.rank :: 2].tolist())


def test_a_sampler_that_shuffles_alike_on_all_ranks_does_so_from_rank_0s_state():
    def on_rank(rank):
        return started_with(0, lambda: make(range(14), sampler=ShufflesThenDivides(rank)))

    list(first := on_rank(0))
    state, seen = first.state_dict(), []
    for rank in range(2):
        (resumed := on_rank(rank)).load_state_dict(state)
        seen += resumed
    assert sorted(torch.cat(seen).tolist()) == list(range(14))


def test_a_distributed_samplers_state_is_refused_by_a_sampler_that_divides_otherwise():
    first = make(sampler=DistributedSampler(range(14), 2, 0))
    next(iter(first))
    (second := make(sampler=ShufflesThenDivides(0))).load_state_dict(first.state_dict())
    with pytest.raises(pinfeed.Error, match="does not repeat the 1 batches"):
        iter(second)
