"""Streams resume exactly, with their draws."""

import io
import random
import tarfile

import numpy as np
import pytest
import torch
import webdataset
from stream_resuming import (
    INLINE,
    PERSISTENT,
    WORKERS,
    assert_each_epoch_is_whole,
    assert_it_resumes,
    every_mode_if_slow,
    hugging_face,
    share,
)
from support import assert_same, draws, seed_all
from torch.utils.data import IterableDataset

import pinfeed

every_mode = pytest.mark.parametrize(
    "arguments", [INLINE, WORKERS, PERSISTENT], ids=["inline", "workers", "persistent"]
)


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
