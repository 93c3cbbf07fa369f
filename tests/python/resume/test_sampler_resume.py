"""Samplers that are iterables with a state of their own."""

import itertools

import pytest
import torch
from resuming import Epochs, make, through_a_file, train
from support import assert_same
from torch.utils.data import (
    IterableDataset,
)

import pinfeed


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
