import io
import itertools
import json
import random

import numpy as np
import pytest
import torch
from support import Made, Split, assert_same, draws, seed_all
from torch.utils.data import DistributedSampler, IterableDataset, RandomSampler, get_worker_info

import pinfeed


class NumPyShuffle:
    def __iter__(self):
        return iter(np.random.permutation(14).tolist())


class Rotating:
    """Has a counter of its own, and the hooks for it."""

    turn = 0

    def __iter__(self):
        self.turn += 1
        yield from np.roll(np.arange(14), self.turn).tolist()

    def state_dict(self):
        return {"turn": self.turn}

    def load_state_dict(self, state):
        self.turn = state["turn"]


class Shuffled(IterableDataset):
    def __iter__(self):
        return iter(random.sample(range(14), 14))


def make(dataset=None, **arguments):
    return pinfeed.DataLoader(Made(14, draws) if dataset is None else dataset, 3, **arguments)


LOADERS = {
    "shuffled": lambda: make(shuffle=True),
    "workers": lambda: make(shuffle=True, num_workers=2),
    "persistent": lambda: make(shuffle=True, num_workers=2, persistent_workers=True),
    "generator": lambda: make(shuffle=True, num_workers=1, generator=seeded_generator()),
    "sampler's generator": lambda: make(
        sampler=RandomSampler(range(14), True, 40, seeded_generator())
    ),
    "numpy sampler": lambda: make(sampler=NumPyShuffle()),
    "sampler with hooks": lambda: make(sampler=Rotating(), num_workers=1),
    "distributed": lambda: make(sampler=DistributedSampler(range(14), 1, 0)),
    "iterable": lambda: make(Shuffled()),
    "iterable in workers": lambda: make(Split(14, draws), num_workers=2),
    "persistent iterable": lambda: make(Split(14, draws), num_workers=2, persistent_workers=True),
}


def seeded_generator():
    return torch.Generator().manual_seed(random.randrange(1000))


def started_with(seed, make_loader):
    seed_all(seed)
    return make_loader()


def train(loader, epochs=3):
    """Yields each batch, and None after each epoch."""
    for epoch in range(loader.current_epoch, epochs):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        yield from loader
        yield None


def through_a_file(state):
    file = io.BytesIO()
    torch.save(json.loads(json.dumps(state)), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("kind", LOADERS)
def test_the_rest_equals_an_unbroken_run(kind):
    loader = started_with(0, LOADERS[kind])
    steps = [(batch, loader.state_dict()) for batch in train(loader)]
    per_epoch = len(steps) // 3
    # In the second epoch: after 1 and 3 batches, after the last, and once the loop has ended.
    for done in (per_epoch + 1, per_epoch + 3, 2 * per_epoch - 1, 2 * per_epoch):
        state = through_a_file(steps[done - 1][1])
        resumed = started_with(1, LOADERS[kind])
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert_same(list(train(resumed)), [batch for batch, _ in steps[done:]])


def test_a_resumed_epoch_can_be_saved_again_and_go_on_with_other_workers():
    expected = list(started_with(0, LOADERS["shuffled"]))
    loader, got = started_with(0, LOADERS["workers"]), []
    for workers in (0, 3, 1, 2):
        got.append(next(iter(loader)))
        state = loader.state_dict()
        loader = started_with(workers, lambda n=workers: make(shuffle=True, num_workers=n))
        loader.load_state_dict(state)
    assert_same(got + list(loader), expected)


def test_resuming_reads_no_sample_again():
    loader = make(range(14))
    list(itertools.islice(loader, 2))
    read = []
    resumed = make(Made(14, lambda index: read.append(index) or index))
    resumed.load_state_dict(loader.state_dict())
    list(resumed)
    assert read == list(range(6, 14))


class Counting(IterableDataset):
    def __init__(self, first_allowed=0):
        self.next, self.first_allowed = 0, first_allowed

    def __iter__(self):
        while self.next < 14:
            assert self.next >= self.first_allowed
            self.next += 1
            yield self.next - 1

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


@pytest.mark.parametrize("workers", [0, 1])
def test_an_iterable_with_hooks_is_not_read_again(workers, caplog):
    """But for its last two batches, which hold the four samples that a resume checks."""
    loader = make(Counting(), num_workers=workers)
    list(itertools.islice(loader, 4))
    resumed = make(Counting(first_allowed=6), num_workers=workers)
    resumed.load_state_dict(loader.state_dict())
    assert torch.cat(list(resumed)).tolist() == [12, 13]
    assert not [text for text in caplog.messages if "resume" in text]


class Epochs(IterableDataset):
    """Counts its epochs, and moves to the next one's start when it runs out."""

    def __init__(self):
        self.epoch = self.next = 0

    def share(self):
        info = get_worker_info()
        return range(13)[info.id :: info.num_workers] if info else range(13)

    def __iter__(self):
        for number in self.share()[self.next :]:
            self.next += 1
            yield 100 * self.epoch + number
        self.epoch, self.next = self.epoch + 1, 0

    def state_dict(self):
        return {"epoch": self.epoch, "next": self.next}

    def load_state_dict(self, state):
        vars(self).update(state)


class StaysAtItsEnd(Epochs):
    """Starts from 0, but for the first pass after a load."""

    start = 0

    def __iter__(self):
        self.next, self.start = self.start, 0
        for number in self.share()[self.next :]:
            self.next += 1
            yield number

    def load_state_dict(self, state):
        self.next = self.start = state["next"]


@pytest.mark.parametrize("kind", [Epochs, StaysAtItsEnd])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"drop_last": True}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}],
    ids=str,
)
def test_an_iterable_with_hooks_resumes_from_every_step(kind, arguments):
    loader = make(kind(), **arguments)
    steps = [(batch, loader.state_dict()) for batch in train(loader)]
    theirs = torch.utils.data.DataLoader(kind(), 3, **arguments)
    expected = [batch for _ in range(3) for batch in (*theirs, None)]
    assert_same([batch for batch, _ in steps], expected)
    for done in range(len(steps) // 3 - 2, 2 * len(steps) // 3 + 1):
        resumed = make(kind(), **arguments)
        resumed.load_state_dict(through_a_file(steps[done - 1][1]))
        assert_same(list(train(resumed)), expected[done:])


def test_a_state_from_before_an_epochs_first_batch_has_the_iterables_own():
    loader = make(Epochs())
    list(loader)
    batches = iter(loader)
    resumed = make(Epochs())
    resumed.load_state_dict(loader.state_dict())
    assert_same(list(resumed), list(batches))


@pytest.mark.parametrize("workers", [0, 1])
def test_an_iterables_failing_state_dict_fails_only_the_loaders(workers):
    class Unsaved(Epochs):
        def state_dict(self):
            raise NotImplementedError("no checkpoints")

    loader, got = make(Unsaved(), num_workers=workers), []
    for batch in loader:
        got += batch.tolist()
        with pytest.raises(pinfeed.Error, match="NotImplementedError.*no checkpoints"):
            loader.state_dict()
    assert got == list(range(13))


@pytest.mark.parametrize("kind", ["shuffled", "persistent", "distributed", "iterable in workers"])
def test_an_epoch_ends_when_an_iterator_is_dropped_after_its_last_batch(kind):
    count = len(list(LOADERS[kind]()))
    loader = started_with(0, LOADERS[kind])
    list(zip(range(count), loader, strict=False))
    state, expected = loader.state_dict(), list(loader)
    resumed = started_with(1, LOADERS[kind])
    resumed.load_state_dict(state)
    assert resumed.current_epoch == 1
    assert_same(list(resumed), expected)

    list(zip(range(count - 1), loader, strict=False))
    resumed.load_state_dict(loader.state_dict())
    assert (resumed.current_epoch, len(list(resumed))) == (2, 1)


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


def test_a_state_saved_after_an_exception_has_the_failed_batch_again():
    loader = make(Made(14, lambda index: index // (index - 4)), num_workers=1)
    with pytest.raises(ZeroDivisionError):
        list(loader)
    repaired = make(range(14))
    repaired.load_state_dict(loader.state_dict())
    assert torch.cat(list(repaired)).tolist() == list(range(3, 14))


def test_one_ranks_state_resumes_any_number_of_ranks():
    def rank_of(rank, ranks):
        return make(range(48), sampler=DistributedSampler(range(48), ranks, rank))

    seen = []
    for rank in range(2):
        loader = rank_of(rank, 2)
        loader.sampler.set_epoch(4)
        seen += itertools.islice(loader, 3)
    for rank in range(3):
        resumed = rank_of(rank, 3)
        resumed.load_state_dict(loader.state_dict())
        seen += resumed
    assert sorted(torch.cat(seen).tolist()) == list(range(48))


def test_a_sampler_that_does_not_repeat_itself_is_refused():
    loader = make(sampler=list(range(14)))
    next(iter(loader))
    other = make(sampler=list(range(13, -1, -1)))
    other.load_state_dict(loader.state_dict())
    with pytest.raises(pinfeed.Error, match="does not repeat the 1 batches"):
        iter(other)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda s: s["setup"].update(size=15), "its size was 15, and this one's is 14"),
        (lambda s: s["setup"].update(batch_size=2), "batch_size was 2"),
        (lambda s: s.update(version=3), "version 3"),
        (lambda s: s["progress"].update(batches=-1), "damaged"),
        (lambda s: s.pop("progress"), "damaged"),
        (lambda s: s.clear(), "not a state_dict"),
    ],
)
def test_another_loaders_or_a_damaged_state_is_refused(change, words):
    loader = make()
    next(iter(loader))
    state = loader.state_dict()
    change(state)
    with pytest.raises(pinfeed.Error, match=words):
        loader.load_state_dict(state)


def test_a_state_of_version_1_gives_the_same_batches_for_ever():
    loader = make()
    loader.load_state_dict(
        {
            "format": "pinfeed.DataLoader",
            "version": 1,
            "setup": {
                "kind": "map-style",
                "size": 14,
                "sampler": "SequentialSampler",
                "batch_size": 3,
            },
            "generators": {},
            "rank": 0,
            "progress": {
                "epoch": 2,
                "is_under_way": True,
                "batches": 4,
                "checksum": 559637769,
                "position": 0,
                "base_seed": 5,
                "draws_seed": False,
                "openings": 1,
                "draws": {},
                "samplers": {},
                "streams": [],
                "turn": 0,
            },
        }
    )
    ((indices, *columns),) = loader
    assert indices.tolist() == [12, 13]
    assert [float(column[0]) for column in columns] == [
        0.06134948240973137,
        0.5665228562652717,
        0.1255151629447937,
    ]
