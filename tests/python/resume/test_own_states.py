"""Data sets and samplers with a state of their own."""

import itertools
import random
import signal

import pytest
import torch
from resuming import Epochs
from stream_resuming import (
    PERSISTENT,
    Cursor,
    InBoth,
    KeepsItsStart,
    assert_each_epoch_is_whole,
    assert_it_resumes,
    every_mode_if_slow,
    hugging_face,
    resumed_after,
    share,
    warnings_in,
)
from support import Made, Split, draws, is_first_time
from torch.utils.data import IterableDataset
from torchdata.stateful_dataloader import sampler as torchdata_samplers

import pinfeed


class InItsIterator(IterableDataset):
    def __init__(self, size=24, on_read=int):
        self.size, self.on_read = size, on_read

    def __iter__(self):
        return Cursor(share(self.size), self.on_read)


class ItsOwnIterator(Cursor, IterableDataset):
    def __init__(self):
        super().__init__([])

    def __iter__(self):
        self.numbers, self.next = share(24), 0
        return self


class LeavesOutItsBuffer(KeepsItsStart):
    def __iter__(self):
        rows = super().__iter__()
        while buffer := list(itertools.islice(rows, 7)):
            yield from random.sample(buffer, len(buffer))


class IgnoresItsState(KeepsItsStart):
    def load_state_dict(self, state):
        pass


HONEST = [InItsIterator, InBoth, ItsOwnIterator, KeepsItsStart]


@every_mode_if_slow
@pytest.mark.parametrize("kind", HONEST)
def test_every_way_of_keeping_a_state_resumes_without_a_replay(kind, arguments, request, caplog):
    run = assert_it_resumes(lambda: pinfeed.DataLoader(kind(), 4, **arguments), request)
    assert_each_epoch_is_whole([batch[0] for batch in run], 24)
    assert not warnings_in(caplog)


@pytest.mark.parametrize("kind", [LeavesOutItsBuffer, IgnoresItsState])
def test_a_state_that_lands_elsewhere_gives_way_to_a_replay(kind, request, caplog):
    run = assert_it_resumes(lambda: pinfeed.DataLoader(kind(), 2, **PERSISTENT), request)
    assert_each_epoch_is_whole([batch[0] for batch in run], 24)
    assert "again from its start" in warnings_in(caplog)[0]


def test_a_true_state_costs_one_batch_of_reading_again():
    read = []
    rows = InItsIterator(400, lambda number: read.append(number) or number)
    resumed = resumed_after(30, lambda: pinfeed.DataLoader(rows, 10))
    read.clear()
    assert next(iter(resumed))[0].tolist() == list(range(300, 310))
    assert read == list(range(290, 310))


def test_a_plain_hugging_face_stream_is_not_read_again(caplog):
    resumed = resumed_after(30, lambda: pinfeed.DataLoader(hugging_face(400), 10, num_workers=1))
    assert torch.cat([batch["id"] for batch in resumed]).tolist() == list(range(300, 400))
    assert not warnings_in(caplog)


def test_a_state_dict_that_takes_arguments_is_left_to_its_own_loader(request):
    class ForAnotherLoader(Split):
        def state_dict(self, samples, batch_size):
            raise AssertionError

        load_state_dict = state_dict

    assert_it_resumes(lambda: pinfeed.DataLoader(ForAnotherLoader(24), 4), request)


def test_a_large_state_is_taken_seldom_and_still_spares_most_of_the_reading():
    class Large(KeepsItsStart):
        taken = read = 0

        def __iter__(self):
            for number in range(self.start, 4000):
                self.read, self.next = self.read + 1, number + 1
                yield number

        def state_dict(self):
            self.taken += 1
            return {"next": self.next, "names": [str(number) for number in range(500)]}

    rows = [Large(), Large()]
    resumed = resumed_after(3000, map(pinfeed.DataLoader, rows).__next__)
    assert torch.cat(list(resumed)).tolist() == list(range(3000, 4000))
    assert rows[0].taken < 1500 and rows[1].read < 4000


class CountsItsReads(Made):
    def __init__(self):
        super().__init__(24, int)
        self.reads = 0

    def __getitem__(self, index):
        self.reads += 1
        return index, self.reads

    def state_dict(self):
        return {"reads": self.reads}

    def load_state_dict(self, state):
        self.reads = state["reads"]


@every_mode_if_slow
def test_a_map_style_data_set_gets_its_state_back(arguments, request):
    assert_it_resumes(lambda: pinfeed.DataLoader(CountsItsReads(), 4, True, **arguments), request)


@pytest.mark.parametrize("counts", [(1, 0), (0, 1), (1, 2)])
def test_a_map_style_data_sets_states_need_as_many_workers(counts):
    workers = iter(counts)
    with pytest.raises(pinfeed.Error, match=f"Resume with num_workers={counts[0]}"):
        resumed_after(2, lambda: pinfeed.DataLoader(CountsItsReads(), 4, num_workers=next(workers)))


def test_a_worker_that_dies_with_a_map_style_data_sets_state_raises(tmp_path):
    class Dying(CountsItsReads):
        def __getitem__(self, index):
            if index == 13 and is_first_time(tmp_path / "died"):
                signal.raise_signal(signal.SIGKILL)
            return super().__getitem__(index)

    with pytest.raises(pinfeed.Error, match="latest state of its copy"):
        list(pinfeed.DataLoader(Dying(), 4, num_workers=1))


@pytest.mark.parametrize(
    "make_sampler",
    [
        lambda: torchdata_samplers.RandomSampler(range(24)),
        lambda: torchdata_samplers.StatefulDistributedSampler(range(24), 1, 0),
        lambda: torch.utils.data.RandomSampler(range(24)),
    ],
)
def test_pytorchs_and_torchdatas_samplers_resume_at_every_moment(make_sampler, request):
    def make_loader():
        return pinfeed.DataLoader(Made(24, draws), 4, sampler=make_sampler())

    run = assert_it_resumes(make_loader, request)
    assert_each_epoch_is_whole([batch[0] for batch in run], 24)


def test_a_streams_state_of_version_1_goes_on_from_the_streams_own():
    place = {"batches": 2, "state": {"epoch": 1, "next": 6}, "state_batches": 2, "has_ended": False}
    progress = {"epoch": 1, "is_under_way": True, "batches": 2, "checksum": 0, "position": 6}
    progress |= {"base_seed": 5, "draws_seed": False, "openings": 1, "draws": {}, "samplers": {}}
    state = {"format": "pinfeed.DataLoader", "version": 1, "generators": {}, "rank": 0}
    state["setup"] = {"kind": "iterable", "batch_size": 3, "num_workers": 0}
    state["progress"] = progress | {"streams": [place], "turn": 0}
    loader = pinfeed.DataLoader(Epochs(), 3)
    loader.load_state_dict(state)
    assert torch.cat([*loader, *loader]).tolist() == [*range(106, 113), *range(200, 213)]
