"""What the tests of resuming streams share."""

import itertools
import logging
import random

import datasets.distributed
import pytest
import torch
from resuming import through_a_file
from support import assert_same, draws, seed_all
from torch.utils.data import IterableDataset, get_worker_info

INLINE, WORKERS = {}, {"num_workers": 2}
PERSISTENT = WORKERS | {"persistent_workers": True}
# Forking workers for each epoch is most of these tests' time.
every_mode_if_slow = pytest.mark.parametrize(
    "arguments",
    [INLINE, pytest.param(WORKERS, marks=pytest.mark.slow), PERSISTENT],
    ids=["inline", "workers", "persistent"],
)


def warnings_in(caplog):
    return [
        r.getMessage()
        for r in caplog.records
        if (r.name, r.levelno) == ("pinfeed", logging.WARNING)
    ]


def share(size):
    info = get_worker_info()
    return list(range(size)[info.id :: info.num_workers] if info else range(size))


def moments(loader, epochs=3, is_resumed=False):
    """Yields each batch, and a word at every other moment at which a state can be saved."""
    for epoch in range(loader.current_epoch, epochs):
        for owner in (loader.dataset, loader.sampler):
            if hasattr(owner, "set_epoch") and not is_resumed:
                owner.set_epoch(epoch)
        is_resumed = False
        yield "before"
        batches = iter(loader)
        yield "opened"
        for batch in batches:
            torch.rand(())  # as dropout does
            yield batch


def batches_of(steps):
    return [step for step in steps if not isinstance(step, str)]


def assert_it_resumes(make_loader, request):
    """From each kind of moment, and with --slow from every one. Returns the unbroken run."""
    seed_all(0)
    loader = make_loader()
    steps, states = zip(*[(step, loader.state_dict()) for step in moments(loader)], strict=True)
    _, second, third = [n for n, step in enumerate(steps) if step is steps[0]]
    chosen = (0, second, second + 1, second + 4, third - 1)
    for done in range(third + 1) if request.config.getoption("--slow") else chosen:
        seed_all(1)
        resumed = make_loader()
        resumed.load_state_dict(through_a_file(states[done]))
        rest = batches_of(moments(resumed, is_resumed=True))
        assert_same(rest, batches_of(steps[done + 1 :]))
    return batches_of(steps)


def assert_each_epoch_is_whole(columns, size):
    numbers = torch.cat(columns).tolist()
    epochs = [numbers[start : start + size] for start in range(0, 3 * size, size)]
    assert len(numbers) == 3 * size
    assert all(sorted(epoch) == list(range(size)) for epoch in epochs)
    return epochs


def hugging_face(size=24):
    return datasets.Dataset.from_dict({"id": range(size)}).to_iterable_dataset(num_shards=4)


class Cursor:
    """An iterator with a state."""

    def __init__(self, numbers, on_read=int):
        self.numbers, self.next, self.on_read = numbers, 0, on_read

    def __iter__(self):
        return self

    def __next__(self):
        if self.next == len(self.numbers):
            raise StopIteration
        self.next += 1
        return draws(self.on_read(self.numbers[self.next - 1]))

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


class InBoth(IterableDataset):
    def __init__(self):
        self.seed = random.randrange(1000)

    def __iter__(self):
        return Cursor(random.Random(self.seed).sample(share(24), len(share(24))))

    def state_dict(self):
        return {"seed": self.seed}

    def load_state_dict(self, state):
        self.seed = state["seed"]


class KeepsItsStart(IterableDataset):
    """Starts every pass from the state that it was last given."""

    start = next = 0

    def __iter__(self):
        self.next = self.start
        for number in share(24)[self.start :]:
            self.next += 1
            yield draws(number)

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.start = self.next = state["next"]


def resumed_after(batches, make_loader):
    first, second = make_loader(), make_loader()
    list(itertools.islice(first, batches))
    second.load_state_dict(first.state_dict())
    return second
