"""Streams, and data sets with a state of their own, resume exactly or say that they do not."""

import io
import itertools
import logging
import os
import random
import signal
import tarfile

import datasets
import numpy as np
import pytest
import torch
import webdataset
from support import Made, assert_same, draws, is_first_time, seed_all
from test_resume import Epochs, through_a_file
from torch.utils.data import IterableDataset, get_worker_info
from torchdata.stateful_dataloader import sampler as torchdata_samplers

import pinfeed
from pinfeed.resume.seeding import numpy_state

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


def assert_it_resumes(make_loader, request, caplog):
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
    assert not [text for text in warnings_in(caplog) if "exact" in text]
    return batches_of(steps)


def assert_each_epoch_is_whole(columns, size):
    numbers = torch.cat(columns).tolist()
    epochs = [numbers[start : start + size] for start in range(0, 3 * size, size)]
    assert len(numbers) == 3 * size
    assert all(sorted(epoch) == list(range(size)) for epoch in epochs)
    return epochs


def hugging_face(size=24):
    return datasets.Dataset.from_dict({"id": range(size)}).to_iterable_dataset(num_shards=4)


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
def test_a_hugging_face_stream_resumes_with_its_draws(kind, arguments, request, caplog):
    def make_loader():
        rows = hugging_face()
        if kind == "shuffled":
            rows = rows.shuffle(seed=1, buffer_size=6, max_buffer_input_shards=1)
        rows = rows.map(lambda row: {"pixels": torch.rand(2), "flip": random.random()})
        return pinfeed.DataLoader(rows if kind == "shuffled" else Wrapper(rows), 4, **arguments)

    run = assert_it_resumes(make_loader, request, caplog)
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
def test_a_webdataset_resumes_with_its_draws(kind, arguments, shards, request, caplog):
    def make_loader():
        if kind == "resampled":
            rows = webdataset.WebDataset(shards, shardshuffle=False, resampled=True).with_epoch(12)
        else:
            rows = webdataset.WebDataset(shards, shardshuffle=4, detshuffle=kind == "detshuffle")
        rows = rows.shuffle(8).map(lambda row: draws(int(row["__key__"])))
        return pinfeed.DataLoader(rows, 4, **arguments)

    run = assert_it_resumes(make_loader, request, caplog)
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
    run = assert_it_resumes(lambda: pinfeed.DataLoader(kind(), 4, **arguments), request, caplog)
    assert_each_epoch_is_whole([batch[0] for batch in run], 24)
    assert not warnings_in(caplog)


@pytest.mark.parametrize("kind", [LeavesOutItsBuffer, IgnoresItsState])
def test_a_state_that_lands_elsewhere_gives_way_to_a_replay(kind, request, caplog):
    run = assert_it_resumes(lambda: pinfeed.DataLoader(kind(), 2, **PERSISTENT), request, caplog)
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
def test_a_stream_that_cannot_repeat_itself_says_so_once(kind, workers, caplog):
    list(resumed_after(2, lambda: pinfeed.DataLoader(kind(), 8, num_workers=workers)))
    assert sum("not exact" in text for text in warnings_in(caplog)) == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_a_resume_says_so_if_it_cannot_look_into_the_batches(workers, caplog):
    options = {"num_workers": workers, "collate_fn": frozenset}
    list(resumed_after(2, lambda: pinfeed.DataLoader(FromTheClock(), 100, **options)))
    assert sum("may not be exact" in text for text in warnings_in(caplog)) == 1


def test_a_replaced_worker_whose_stream_differs_says_so(tmp_path, caplog):
    class Dies(FromTheClock):
        def __iter__(self):
            for count, number in enumerate(super().__iter__()):
                if count == 900 and is_first_time(tmp_path / "died"):
                    signal.raise_signal(signal.SIGKILL)
                yield number

    list(pinfeed.DataLoader(Dies(), 100, num_workers=1))
    assert "does not repeat that worker's batches" in warnings_in(caplog)[-1]


def test_another_ranks_state_is_not_given_to_this_ranks_stream(monkeypatch, caplog):
    class Files(KeepsItsStart):
        def __init__(self, name):
            self.name = name

        def __iter__(self):
            return (f"{self.name}{row[0]}" for row in super().__iter__())

        def state_dict(self):
            return dict(vars(self))

        def load_state_dict(self, state):
            vars(self).update(state, start=state.get("next", 0))

    first, second = pinfeed.DataLoader(Files("a"), 4), pinfeed.DataLoader(Files("b"), 4)
    list(itertools.islice(first, 3))
    state = first.state_dict()
    monkeypatch.setenv("RANK", "1")
    second.load_state_dict(state)
    assert next(iter(second)) == ["b12", "b13", "b14", "b15"]
    assert "may not be exact" in warnings_in(caplog)[0]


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
def test_a_map_style_data_set_gets_its_state_back(arguments, request, caplog):
    assert_it_resumes(
        lambda: pinfeed.DataLoader(CountsItsReads(), 4, True, **arguments), request, caplog
    )


def test_a_map_style_data_sets_states_need_as_many_workers(caplog):
    workers = iter([1, 0])
    resumed_after(2, lambda: pinfeed.DataLoader(CountsItsReads(), 4, num_workers=next(workers)))
    assert "not exact" in warnings_in(caplog)[0]


@pytest.mark.parametrize(
    "make_sampler",
    [
        lambda: torchdata_samplers.RandomSampler(range(24)),
        lambda: torchdata_samplers.StatefulDistributedSampler(range(24), 1, 0),
        lambda: torch.utils.data.RandomSampler(range(24)),
    ],
)
def test_pytorchs_and_torchdatas_samplers_resume_at_every_moment(make_sampler, request, caplog):
    def make_loader():
        return pinfeed.DataLoader(Made(24, draws), 4, sampler=make_sampler())

    run = assert_it_resumes(make_loader, request, caplog)
    assert_each_epoch_is_whole([batch[0] for batch in run], 24)


@pytest.mark.parametrize("gaussians", [0, 1])
def test_the_quick_copy_of_numpys_state_equals_numpys_own(gaussians):
    seed_all(0)
    np.random.rand(700), np.random.randn(gaussians)
    np.testing.assert_equal(numpy_state(), np.random.get_state(legacy=False))


def test_a_streams_state_of_version_1_goes_on_from_the_streams_own(caplog):
    place = {"batches": 2, "state": {"epoch": 1, "next": 6}, "state_batches": 2, "has_ended": False}
    progress = {"epoch": 1, "is_under_way": True, "batches": 2, "checksum": 0, "position": 6}
    progress |= {"base_seed": 5, "draws_seed": False, "openings": 1, "draws": {}, "samplers": {}}
    state = {"format": "pinfeed.DataLoader", "version": 1, "generators": {}, "rank": 0}
    state["setup"] = {"kind": "iterable", "batch_size": 3, "num_workers": 0}
    state["progress"] = progress | {"streams": [place], "turn": 0}
    loader = pinfeed.DataLoader(Epochs(), 3)
    loader.load_state_dict(state)
    assert torch.cat([*loader, *loader]).tolist() == [*range(106, 113), *range(200, 213)]
    assert "may not be exact" in warnings_in(caplog)[0]
