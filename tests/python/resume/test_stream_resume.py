"""Streams, and data sets with a state of their own, resume exactly or raise."""

import dataclasses
import io
import itertools
import logging
import multiprocessing
import os
import random
import signal
import tarfile
import tempfile
import threading

import datasets.distributed
import numpy as np
import pytest
import torch
import webdataset
from PIL import Image
from support import Made, Split, assert_same, draws, is_first_time, seed_all
from test_resume import Epochs, through_a_file
from torch.utils.data import IterableDataset, get_worker_info
from torchdata.stateful_dataloader import sampler as torchdata_samplers

import pinfeed

INLINE, WORKERS = {}, {"num_workers": 2}
PERSISTENT = WORKERS | {"persistent_workers": True}
every_mode = pytest.mark.parametrize(
    "arguments", [INLINE, WORKERS, PERSISTENT], ids=["inline", "workers", "persistent"]
)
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


def hugging_face_of_rank_0():
    return datasets.distributed.split_dataset_by_node(hugging_face(48), 0, 2)


class Wrapper(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)

    def state_dict(self):
        return {"rows": self.rows.state_dict()}

    def load_state_dict(self, state):
        self.rows.load_state_dict(state["rows"])


@every_mode
@pytest.mark.parametrize("kind", ["shuffled", "wrapped"])
def test_a_hugging_face_stream_resumes_with_its_draws(kind, arguments, request):
    def make_loader():
        rows = hugging_face()
        if kind == "shuffled":
            rows = rows.shuffle(seed=1, buffer_size=6, max_buffer_input_shards=1)
        rows = rows.map(lambda row: {"pixels": torch.rand(2), "flip": random.random()})
        return pinfeed.DataLoader(rows if kind == "shuffled" else Wrapper(rows), 4, **arguments)

    run = assert_it_resumes(make_loader, request)
    epochs = assert_each_epoch_is_whole([batch["id"] for batch in run], 24)
    assert (epochs[0] != epochs[1]) == (kind == "shuffled")


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for shard in range(4):
        with tarfile.open(folder / f"{shard}.tar", "w") as archive:
            for number in range(6 * shard, 6 * shard + 6):
                member = tarfile.TarInfo(f"{number}.txt")
                member.size = 1
                archive.addfile(member, io.BytesIO(b"x"))
    return f"{folder}/{{0..3}}.tar"


@every_mode
@pytest.mark.parametrize("kind", ["shuffled", "detshuffle", "resampled"])
def test_a_webdataset_resumes_with_its_draws(kind, arguments, shards, request):
    def make_loader():
        if kind == "resampled":
            rows = webdataset.WebDataset(shards, shardshuffle=False, resampled=True).with_epoch(12)
        else:
            rows = webdataset.WebDataset(shards, shardshuffle=4, detshuffle=kind == "detshuffle")
        rows = rows.shuffle(8).map(lambda row: draws(int(row["__key__"])))
        return pinfeed.DataLoader(rows, 4, **arguments)

    run = assert_it_resumes(make_loader, request)
    if kind != "resampled":
        epochs = assert_each_epoch_is_whole([batch[0] for batch in run], 24)
        assert epochs[0] != epochs[1]


def test_ranks_with_one_seed_shuffle_a_webdataset_differently(shards, monkeypatch):
    def keys(rank):
        monkeypatch.setenv("RANK", str(rank))
        seed_all(0)
        rows = webdataset.WebDataset(shards, shardshuffle=False).shuffle(24).to_tuple("__key__")
        return list(pinfeed.DataLoader(rows, None))

    assert keys(0) == keys(0) != keys(1)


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


class InItsIterator(IterableDataset):
    def __init__(self, size=24, on_read=int):
        self.size, self.on_read = size, on_read

    def __iter__(self):
        return Cursor(share(self.size), self.on_read)


class InBoth(IterableDataset):
    def __init__(self):
        self.seed = random.randrange(1000)

    def __iter__(self):
        return Cursor(random.Random(self.seed).sample(share(24), len(share(24))))

    def state_dict(self):
        return {"seed": self.seed}

    def load_state_dict(self, state):
        self.seed = state["seed"]


class ItsOwnIterator(Cursor, IterableDataset):
    def __init__(self):
        super().__init__([])

    def __iter__(self):
        self.numbers, self.next = share(24), 0
        return self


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


def resumed_after(batches, make_loader):
    first, second = make_loader(), make_loader()
    list(itertools.islice(first, batches))
    second.load_state_dict(first.state_dict())
    return second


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


class Buffered(IterableDataset):
    def __init__(self, pick):
        self.pick = pick

    def __iter__(self):
        buffer = []
        for number in share(24):
            buffer.append(number)
            if len(buffer) > 6:
                yield draws(buffer.pop(self.pick(self, len(buffer))))
        yield from map(draws, buffer)


@pytest.mark.parametrize(
    "pick",
    [
        lambda _, count: int(torch.randint(count, ())),
        lambda rows, count: int(rows.own.integers(count)),
        lambda rows, count: rows.more[0].randrange(count),
    ],
    ids=["torch's, beside dropout", "NumPy's own", "Python's own"],
)
def test_a_shuffle_buffer_resumes_whatever_it_draws_from(pick, request):
    def make_loader():
        rows = Buffered(pick)
        rows.own, rows.more = np.random.default_rng(), [random.Random()]
        return pinfeed.DataLoader(rows, 4)

    run = assert_it_resumes(make_loader, request)
    epochs = assert_each_epoch_is_whole([batch[0] for batch in run], 24)
    assert epochs[0] != epochs[1] != epochs[2]


@every_mode_if_slow
@pytest.mark.parametrize(
    "join", [lambda parts: webdataset.RandomMix(parts, longest=True), torch.utils.data.ChainDataset]
)
def test_mixed_and_chained_webdatasets_resume(join, arguments, shards, request):
    def make_loader():
        halves = [shards.replace("0..3", numbers) for numbers in ("0..1", "2..3")]
        parts = [webdataset.WebDataset(half, shardshuffle=2).shuffle(8) for half in halves]
        parts = [part.map(lambda row: draws(int(row["__key__"]))) for part in parts]
        return pinfeed.DataLoader(join(parts), 4, **arguments)

    run = assert_it_resumes(make_loader, request)
    epochs = assert_each_epoch_is_whole([batch[0] for batch in run], 24)
    assert epochs[0] != epochs[1]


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


class CountsEpochs(IterableDataset):
    def __init__(self, epoch=0):
        self.epoch = epoch

    def __iter__(self):
        self.epoch += 1
        return iter(random.Random(self.epoch).sample(numbers := share(24), len(numbers)))


@every_mode_if_slow
def test_a_stream_that_counts_its_own_epochs_resumes(arguments, request):
    assert_it_resumes(lambda: pinfeed.DataLoader(CountsEpochs(), 4, **arguments), request)


def test_a_stream_that_was_made_for_the_next_epoch_keeps_its_number():
    first, second = (pinfeed.DataLoader(CountsEpochs(epoch), 4) for epoch in (0, 5))
    list(first)
    second.load_state_dict(first.state_dict())
    assert second.dataset.epoch == 5


def test_a_stream_whose_persistent_workers_never_hear_of_set_epoch_resumes():
    class Told(CountsEpochs):
        def set_epoch(self, epoch):
            self.epoch = epoch

    first, second = (pinfeed.DataLoader(Told(), 4, **PERSISTENT) for _ in range(2))
    list(first)
    first.dataset.set_epoch(7)
    batches, states = zip(*[(batch, first.state_dict()) for batch in first], strict=True)
    second.load_state_dict(states[2])
    assert_same(tuple(second), batches[3:])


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
