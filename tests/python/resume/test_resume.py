import io
import itertools
import json
import random

import datasets
import numpy as np
import pytest
import torch
from support import Made, Split, assert_same, draws, seed_all
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    get_worker_info,
)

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


def make(dataset=None, batch_size=3, **arguments):
    dataset = Made(14, draws) if dataset is None else dataset
    return pinfeed.DataLoader(dataset, batch_size, **arguments)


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


@pytest.mark.parametrize("has_batch_sampler", [False, True])
def test_one_ranks_state_resumes_any_number_of_ranks(has_batch_sampler):
    def rank_of(rank, ranks):
        sampler = DistributedSampler(range(48), ranks, rank)
        if has_batch_sampler:
            return pinfeed.DataLoader(range(48), batch_sampler=BatchSampler(sampler, 3, False))
        return make(range(48), sampler=sampler)

    seen = []
    for rank in range(2):
        loader = rank_of(rank, 2)
        loader.batch_sampler.sampler.set_epoch(4)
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


@pytest.mark.parametrize("before, after", [(0, 2), (2, 0), (3, 2)])
def test_a_shuffled_epoch_goes_on_with_or_without_a_distributed_sampler(before, after):
    def ranks(count, size):
        samplers = [DistributedSampler(range(48), count, rank) for rank in range(count)]
        options = [{"sampler": each} for each in samplers] or [{"shuffle": True}]
        return [pinfeed.DataLoader(range(48), size, **each) for each in options]

    seen, loaders = [], ranks(before, 2)
    for count, size in ((after, 3), (before, 1), (after, 2)):
        seen += [batch for loader in loaders for batch in itertools.islice(loader, 3)]
        state, loaders = through_a_file(loaders[0].state_dict()), ranks(count, size)
        for loader in loaders:
            loader.load_state_dict(state)
    seen += [batch for loader in loaders for batch in loader]
    numbers = torch.cat(seen).tolist()
    assert set(numbers) == set(range(48)) and len(numbers) < 48 + max(1, after)


def test_ranks_without_a_distributed_sampler_share_a_state_only_if_seeded_alike(monkeypatch):
    def on_rank(rank, seed):
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("RANK", str(rank))
        return started_with(seed, LOADERS["shuffled"])

    first = on_rank(0, 0)
    batches = iter(first)
    next(batches)
    state, rest = first.state_dict(), [batch[0] for batch in batches]
    alike = on_rank(1, 0)
    alike.load_state_dict(state)
    assert_same([batch[0] for batch in alike], rest)
    with pytest.raises(pinfeed.Error, match="from rank 0 of 2, and this is rank 1 of 2"):
        on_rank(1, 1).load_state_dict(state)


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


@pytest.mark.parametrize("kind", ["shuffled", "workers", "numpy sampler", "iterable"])
@pytest.mark.parametrize("batches", [2, None])
def test_ranks_that_are_seeded_alike_stay_alike_from_rank_0s_state(kind, batches, monkeypatch):
    def on_rank(rank, state=None):
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("RANK", str(rank))
        loader = started_with(0, LOADERS[kind])
        if state is not None:
            loader.load_state_dict(state)
        return loader

    first = on_rank(0)
    list(first), list(itertools.islice(first, batches))
    state = first.state_dict()
    unbroken = list(first)
    if kind == "iterable" and batches:
        with pytest.raises(pinfeed.Error, match="from rank 0 of 2"):
            on_rank(1, state)
        return
    for rank in range(2):
        resumed = on_rank(rank, state)
        assert_same([list(resumed) for _ in range(1 + bool(batches))][-1], unbroken)


class ShufflesThenDivides:
    def __init__(self, rank):
        self.rank, self.num_replicas = rank, 2

    def __iter__(self):
        return iter(torch.randperm(14)[self.rank :: 2].tolist())


def test_a_sampler_that_shuffles_alike_on_all_ranks_does_so_from_rank_0s_state():
    def on_rank(rank):
        return started_with(0, lambda: make(range(14), sampler=ShufflesThenDivides(rank)))

    list(first := on_rank(0))
    state, seen = first.state_dict(), []
    for rank in range(2):
        (resumed := on_rank(rank)).load_state_dict(state)
        seen += resumed
    assert sorted(torch.cat(seen).tolist()) == list(range(14))


def test_a_distributed_samplers_state_is_refused_by_a_sampler_that_divides_otherwise():
    first = make(sampler=DistributedSampler(range(14), 2, 0))
    next(iter(first))
    (second := make(sampler=ShufflesThenDivides(0))).load_state_dict(first.state_dict())
    with pytest.raises(pinfeed.Error, match="does not repeat the 1 batches"):
        iter(second)
