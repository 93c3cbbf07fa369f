"""A map-style loader's state resumes it exactly, or is refused."""

import itertools
import random

import datasets
import numpy as np
import pytest
import torch
from resuming import LOADERS, make, started_with, through_a_file, train
from support import Made, assert_same
from torch.utils.data import (
    DistributedSampler,
)

import pinfeed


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


def test_a_state_saved_after_an_exception_has_the_failed_batch_again():
    loader = make(Made(14, lambda index: index // (index - 4)), num_workers=1)
    with pytest.raises(ZeroDivisionError):
        list(loader)
    repaired = make(range(14))
    repaired.load_state_dict(loader.state_dict())
    assert torch.cat(list(repaired)).tolist() == list(range(3, 14))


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
        (lambda s: s.update(version=4), "version 4"),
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


def rest_after(batches, first, second):
    head = list(itertools.islice(first, batches))
    second.load_state_dict(through_a_file(first.state_dict()))
    return head, second


class Files(Made):
    def __init__(self, folder, seed):
        super().__init__(20, int)
        self.paths = [f"{folder}/{n}.jpg" for n in random.Random(seed).sample(range(20), 20)]


def split_of(seed):
    return torch.utils.data.random_split(range(25), [20, 5], torch.Generator().manual_seed(seed))[0]


OTHER_DATA = {
    "a split": split_of,
    "joined splits": lambda seed: split_of(0) + split_of(seed),
    "tensors": lambda seed: torch.utils.data.TensorDataset(torch.arange(20).roll(seed)),
    "a list": lambda seed: list(np.roll(range(20), seed)),
    "files in another order": lambda seed: Files("photos", seed),
    "a table's split": lambda seed: datasets.Dataset.from_dict({"id": range(20)}).shuffle(seed),
}


@pytest.mark.parametrize("kind", OTHER_DATA)
def test_a_state_from_other_data_of_the_same_size_is_refused(kind, caplog):
    data = OTHER_DATA[kind]
    rest_after(2, make(data(0)), make(data(0)))
    with pytest.raises(pinfeed.Error, match="(?s)from other data.*strict_resume=False"):
        rest_after(2, make(data(0)), make(data(1)))
    assert len(list(rest_after(2, make(data(0)), make(data(1), strict_resume=False))[1])) >= 5
    assert "from other data" in caplog.text


def test_another_split_is_refused_between_epochs_but_moved_or_reordered_files_are_not():
    with pytest.raises(pinfeed.Error, match="dataset.indices differs"):
        rest_after(None, make(split_of(0)), make(split_of(1)))
    rest_after(2, make(Files("here", 0)), make(Files("there", 0)))
    assert rest_after(None, make(Files("a", 0)), make(Files("a", 1)))[1].current_epoch == 1


def test_a_native_data_set_with_other_rows_is_refused(tmp_path):
    for name, rows in (("a", np.arange(20)), ("b", np.arange(20)[::-1])):
        np.save(tmp_path / f"{name}.npy", rows)
    first, second = (make(pinfeed.open_array(tmp_path / f"{name}.npy")) for name in "ab")
    with pytest.raises(pinfeed.Error, match="from other data"):
        rest_after(1, first, second)


def test_a_sampler_that_differs_after_each_batchs_first_key_is_refused():
    first, second = make(sampler=[0, 1, 2, 3]), make(sampler=[0, 3, 2, 1])
    with pytest.raises(pinfeed.Error, match="does not repeat"):
        iter(rest_after(1, first, second)[1])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_sampler_that_draws_as_it_goes_resumes_beside_dropout(workers):
    class Lazy:
        def __iter__(self):
            left = list(range(14))
            while left:
                yield left.pop(int(torch.randint(len(left), ())))

    def run(loader):
        for batch in loader:
            torch.rand(3)
            yield batch, loader.state_dict()

    steps = list(run(make(sampler=Lazy(), num_workers=workers)))
    resumed = make(sampler=Lazy(), num_workers=workers)
    resumed.load_state_dict(through_a_file(steps[2][1]))
    assert_same([batch for batch, _ in run(resumed)], [batch for batch, _ in steps[3:]])


@pytest.mark.parametrize("is_native", [False, True])
def test_a_peek_after_loading_makes_the_next_iter_raise(is_native, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(48))

    def loader():
        rows = pinfeed.open_array(tmp_path / "rows.npy")
        return (pinfeed.Loader if is_native else pinfeed.DataLoader)(rows, 2, num_workers=0)

    first = loader()
    _, second = rest_after(4, first, loader())
    for peeked in (1, 3):
        list(itertools.islice(second, peeked))
        for _ in range(2):
            with pytest.raises(pinfeed.Error, match="load the state again"):
                iter(second)
        second.load_state_dict(first.state_dict())
    assert len(list(second)) == 20 and len(list(second)) == 24

    def save_after_one(loader):
        next(iter(loader))
        loader.state_dict()

    for leave in (iter, save_after_one, lambda loader: list(itertools.islice(loader, 12))):
        second.load_state_dict(first.state_dict())
        leave(second)
        assert len(list(second)) == 24


def test_a_look_at_the_loader_in_mid_epoch_leaves_the_state_to_the_loop():
    loader = make(range(14))
    batches = iter(loader)
    next(batches), next(iter(loader)), next(batches)
    resumed = make(range(14))
    resumed.load_state_dict(loader.state_dict())
    assert torch.cat(list(resumed)).tolist() == list(range(6, 14))


@pytest.mark.parametrize("sets_epochs", [False, True])
def test_a_loop_with_a_step_limit_is_not_taken_for_a_peek(sets_epochs):
    def train(state=None, steps=0):
        sampler = DistributedSampler(range(14), 1, 0) if sets_epochs else None
        loader, seen = started_with(0, lambda: make(sampler=sampler)), []
        if state is not None:
            loader.load_state_dict(state)
        for epoch in range(loader.current_epoch, 3):
            if sets_epochs:
                sampler.set_epoch(epoch)
            for batch in itertools.islice(loader, 3 - steps):
                seen.append((batch, state or loader.state_dict()))
            steps = 0
        return zip(*seen, strict=True)

    unbroken, states = train()
    done = 1 if sets_epochs else 4
    assert_same(next(train(states[done - 1], steps=1)), unbroken[done:])
