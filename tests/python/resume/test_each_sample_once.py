"""Draws streams, wrappers, workers, ranks and moments, and counts what a resumed job delivers."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
import torch
from resuming import through_a_file
from support import seed_all
from torch.utils.data import ChainDataset, IterableDataset, get_worker_info

import pinfeed

SIZE = 48
# Each gives a number below its argument. The last cannot be repeated.
PICKERS = {
    "none": lambda rows: lambda count: 0,
    "python": lambda rows: random.randrange,
    "numpy": lambda rows: np.random.randint,
    "torch": lambda rows: lambda count: int(torch.randint(count, ())),
    "own": lambda rows: rows.own.randrange,
    "clock": lambda rows: random.Random().randrange,
}


class Rows(IterableDataset):
    """One rank's numbers, split among the workers, through a shuffle buffer."""

    def __init__(self, numbers, picker, buffer):
        self.numbers, self.picker, self.buffer, self.own = numbers, picker, buffer, random.Random()
        self.start = self.read = 0

    def __iter__(self):
        info, pick, held = get_worker_info(), PICKERS[self.picker](self), []
        self.read, self.start = self.start, 0
        numbers = self.numbers[info.id :: info.num_workers] if info else self.numbers
        for number in numbers[self.read :]:
            self.read += 1
            held.append(number)
            if len(held) >= self.buffer:
                yield held.pop(pick(len(held)))
        while held:
            yield held.pop(pick(len(held)))


class WithState(Rows):
    """It leaves its buffer out, as most do."""

    def state_dict(self):
        return {"read": self.read}

    def load_state_dict(self, state):
        self.start = self.read = state["read"]


class Noisy(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return (number + 0 * np.random.randint(9) for number in self.rows)


class PassesStateOn(Noisy):
    def state_dict(self):
        return getattr(self.rows, "state_dict", dict)()

    def load_state_dict(self, state):
        getattr(self.rows, "load_state_dict", len)(state)


class Buckets(PassesStateOn):
    """Keeps the rare numbers back for long, and leaves them out of its state."""

    def __iter__(self):
        buckets = {True: [], False: []}
        for number in self.rows:
            (bucket := buckets[number % 11 == 0]).append(number)
            if len(bucket) == 4:
                yield from bucket
                bucket.clear()
        yield from itertools.chain(*buckets.values())


class BucketInAnAttribute(PassesStateOn):
    def __iter__(self):
        self.rare = []
        for number in self.rows:
            if number % 11 == 0:
                self.rare.append(number)
            else:
                yield number
        yield from self.rare


WRAPPERS = [
    lambda make, numbers: Buckets(make(numbers)),
    lambda make, numbers: make(numbers),
    lambda make, numbers: Noisy(make(numbers)),
    lambda make, numbers: PassesStateOn(make(numbers)),
    lambda make, numbers: ChainDataset([make(numbers[:7]), make(numbers[7:])]),
]


def run_job(rng, monkeypatch):
    """Whether the job can repeat itself, and the numbers of each epoch, or None if it raised."""
    kind, wrap = rng.choice([Rows, WithState]), rng.choice(WRAPPERS)
    picker, buffer = rng.choice(list(PICKERS)), rng.choice([1, 1, 2, 5, 16])
    size, has_dropout = rng.choice([1, 3, 4]), rng.random() < 0.7
    setup = rng.choice([0, 0, 0, 0, 1, 2]), rng.choice([1, 1, 2])
    is_persistent = rng.random() < 0.5
    epochs, states = [[], []], None
    can_repeat = picker != "clock" or buffer == 1

    def run_rank(rank, state, steps):
        workers, ranks = setup
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(ranks))
        seed_all(rng.randrange(1000))
        rows = wrap(lambda numbers: kind(numbers, picker, buffer), range(rank, SIZE, ranks))
        options = {"num_workers": workers, "persistent_workers": is_persistent and workers > 0}
        loader = pinfeed.DataLoader(rows, size, **options)
        if state is not None:
            loader.load_state_dict(state)

        def moments():
            for epoch in range(loader.current_epoch, 2):
                batches = iter(loader)
                yield
                for batch in batches:
                    epochs[epoch] += batch.tolist()
                    torch.rand(int(has_dropout)), random.sample(range(9), has_dropout)
                    yield
                yield

        # The iterator lives until the state is taken, as in a loop.
        training = moments()
        list(itertools.islice(training, steps))
        return through_a_file(loader.state_dict())

    try:
        for steps in (rng.randrange(SIZE // size + 4), rng.randrange(8), None):
            ranks = range(setup[1])
            states = [run_rank(r, states and states[r % len(states)], steps) for r in ranks]
            if steps is not None and rng.random() < 0.15:
                setup, can_repeat = (rng.randrange(3), rng.randrange(1, 4)), False
    except pinfeed.Error:
        return can_repeat, None
    return can_repeat, epochs


@pytest.mark.parametrize("steps", range(1, 12))
@pytest.mark.parametrize("kind", [Buckets, BucketInAnAttribute])
def test_a_sample_that_waits_in_a_bucket_from_the_start_survives_a_resume(kind, steps):
    first, second = (
        pinfeed.DataLoader(kind(WithState(range(SIZE), "none", 1)), 4) for _ in range(2)
    )
    batches = iter(first)
    seen = list(itertools.islice(batches, steps))
    second.load_state_dict(first.state_dict())
    assert sorted(torch.cat([*seen, *second]).tolist()) == list(range(SIZE))


@pytest.mark.parametrize("block", range(4))
def test_a_resumed_job_gives_each_sample_once_or_raises(block, monkeypatch, request):
    jobs, outcomes = 400 if request.config.getoption("--slow") else 25, Counter()
    for seed in range(block * jobs, (block + 1) * jobs):
        can_repeat, epochs = run_job(random.Random(seed), monkeypatch)
        outcomes[epochs is None] += 1
        if epochs is None:
            assert not can_repeat, f"the job with the seed {seed} raised"
        else:
            assert list(map(sorted, epochs)) == [list(range(SIZE))] * 2, f"with the seed {seed}"
    assert outcomes[False] > outcomes[True] > 0
