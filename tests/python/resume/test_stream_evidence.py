"""A stream that cannot be shown to repeat itself raises."""

import dataclasses
import multiprocessing
import os
import random
import signal
import tempfile
import threading

import datasets.distributed
import numpy as np
import pytest
import torch
from PIL import Image
from resuming import through_a_file
from stream_resuming import (
    InBoth,
    KeepsItsStart,
    hugging_face,
    resumed_after,
    warnings_in,
)
from support import Split, is_first_time
from torch.utils.data import IterableDataset

import pinfeed


def hugging_face_of_rank_0():
    return datasets.distributed.split_dataset_by_node(hugging_face(48), 0, 2)


class FromTheClock(IterableDataset):
    def __iter__(self):
        return iter(random.Random().sample(range(1000), 1000))


class SeedLeftOut(InBoth):
    def __init__(self):
        self.seed = os.urandom(8)

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", [FromTheClock, SeedLeftOut])
def test_a_stream_that_cannot_repeat_itself_raises_unless_told_to_go_on(kind, workers, caplog):
    resumed = resumed_after(2, lambda: pinfeed.DataLoader(kind(), 8, num_workers=workers))
    with pytest.raises(pinfeed.Error, match="(?s)does not repeat.*strict_resume=False"):
        list(resumed)
    with pytest.raises(pinfeed.Error):
        list(resumed)
    options = {"num_workers": workers, "strict_resume": False}
    whole = len(list(pinfeed.DataLoader(kind(), 8, **options)))
    assert (
        len(list(resumed_after(2, lambda: pinfeed.DataLoader(kind(), 8, **options)))) == whole - 2
    )
    assert sum("does not repeat" in text for text in warnings_in(caplog)) == 1


def in_the_middle(value):
    row = torch.zeros(9001, dtype=torch.int64)
    row[4321] = value
    return row


@dataclasses.dataclass(slots=True)
class Slotted:
    value: int


HIDING_PLACES = {
    "one number of many": in_the_middle,
    "a set": lambda value: frozenset({value, "a"}),
    "a picture": lambda value: Image.new("I", (4, 4), value),
    "slots": Slotted,
    "a long list": lambda value: [*[0] * 77, value, *[0] * 99],
    "deep down": lambda value: [[[[[[[[{"a": value}]]]]]]]],
    "a key": lambda value: {value: 0},
    "bfloat16": lambda value: torch.tensor([value % 128, value // 128], dtype=torch.bfloat16),
    "sparse": lambda value: in_the_middle(value + 1).to_sparse(),
    "objects in an array": lambda value: np.array([None, value]),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_all_of_a_batchs_content_is_compared(place):
    def loader(rows):
        return pinfeed.DataLoader(
            rows, 4, collate_fn=lambda rows: list(map(HIDING_PLACES[place], rows))
        )

    assert len(list(resumed_after(2, lambda: loader(Split(24))))) == 4
    with pytest.raises(pinfeed.Error, match="does not repeat"):
        iter(resumed_after(2, lambda: loader(FromTheClock())))


def test_a_stream_that_differs_only_between_its_first_and_last_batches_is_refused():
    orders = iter([range(40), [*range(10), 39, *range(11, 39), 10]])
    with pytest.raises(pinfeed.Error, match="does not repeat"):
        iter(resumed_after(8, lambda: pinfeed.DataLoader(Listed(next(orders)), 4)))


class Listed(IterableDataset):
    def __init__(self, numbers):
        self.numbers = numbers

    def __iter__(self):
        return iter(self.numbers)


@pytest.mark.parametrize("opaque", [object, threading.Lock])
def test_what_cannot_be_compared_is_not_proven(opaque):
    loader = resumed_after(
        2, lambda: pinfeed.DataLoader(Split(24), 4, collate_fn=lambda _: opaque())
    )
    with pytest.raises(pinfeed.Error, match="cannot be compared"):
        iter(loader)


class Dies(IterableDataset):
    def __init__(self, numbers, at, marker):
        self.numbers, self.at, self.marker = numbers, at, marker

    def __iter__(self):
        for count, number in enumerate(self.numbers()):
            if count == self.at and is_first_time(self.marker):
                signal.raise_signal(signal.SIGKILL)
            yield number


@pytest.mark.parametrize("at", [2, 37])
def test_a_replaced_worker_gives_each_sample_once_or_raises(at, tmp_path):
    def load(numbers, **options):
        rows = Dies(numbers, at, tempfile.mktemp(dir=tmp_path))
        return torch.cat(list(pinfeed.DataLoader(rows, 4, num_workers=1, **options))).tolist()

    assert sorted(load(lambda: random.sample(range(60), 60))) == list(range(60))
    queue = multiprocessing.get_context("fork").SimpleQueue()
    for number in range(200):
        queue.put(number)
    for numbers in (FromTheClock().__iter__, lambda: iter(queue.get, 199)):
        with pytest.raises(pinfeed.Error, match="a worker died"):
            load(numbers)
    assert len(load(FromTheClock().__iter__, strict_resume=False)) == 1000


@pytest.mark.parametrize("is_strict", [True, False])
@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_during_a_replay_is_raised_and_ends_nothing_quietly(workers, is_strict):
    makers = iter([int, lambda number: 1 // (number - 5) * 0 + number])
    options = {"num_workers": workers, "strict_resume": is_strict}
    resumed = resumed_after(3, lambda: pinfeed.DataLoader(Split(24, next(makers)), 4, **options))
    with pytest.raises(ZeroDivisionError):
        batches = iter(resumed)
        with pytest.raises(ZeroDivisionError):
            next(batches)
        next(batches)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_that_the_loop_went_on_from_does_not_stop_a_resume(workers):
    def collate(rows):
        return rows[0] + 0 // (rows[0] - 4)

    first, second = (
        pinfeed.DataLoader(Split(24), 4, collate_fn=collate, num_workers=workers) for _ in "12"
    )
    batches = iter(first)
    with pytest.raises(ZeroDivisionError):
        next(batches), next(batches)
    assert next(batches) == 8
    second.load_state_dict(through_a_file(first.state_dict()))
    assert list(second) == [12, 16, 20]


@pytest.mark.parametrize("variables", [{"RANK": "1"}, {"WORLD_SIZE": "3"}])
def test_a_streams_state_serves_other_ranks_only_between_epochs(variables, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    # Beside the rank that saved it, which goes on from it, a state of its own would be refused.
    make = hugging_face_of_rank_0 if "RANK" in variables else KeepsItsStart
    first, second = pinfeed.DataLoader(make(), 4), pinfeed.DataLoader(make(), 4)
    states = [first.state_dict() for _ in first][2], first.state_dict()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(pinfeed.Error, match="from rank 0 of 2, and this is rank"):
        second.load_state_dict(states[0])
    second.load_state_dict(states[1])
    assert second.current_epoch == 1 and len(list(second)) == 6


def test_another_ranks_state_is_refused_where_ranks_would_then_shuffle_apart(monkeypatch):
    class Sliced(IterableDataset):
        def __init__(self):
            self.own = random.Random(0)

        def __iter__(self):
            return iter(self.own.sample(range(24), 24)[int(os.environ.get("RANK", 0)) :: 2])

    monkeypatch.setenv("WORLD_SIZE", "2")
    first, second = (pinfeed.DataLoader(Sliced(), 4) for _ in range(2))
    list(first)
    state = first.state_dict()
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(pinfeed.Error, match="from rank 0 of 2, and this is rank 1 of 2"):
        second.load_state_dict(state)
