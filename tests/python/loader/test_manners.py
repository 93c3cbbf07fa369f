"""What a Python programmer expects of any package."""

import copy
import io
import logging
import os
import pickle
import signal
import subprocess
import sys
import tarfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, Made, assert_same, is_first_time, parent_of, signal_descendant
from torch.utils.data import IterableDataset, SubsetRandomSampler
from torchdata.stateful_dataloader import StatefulDataLoader

import pinfeed
from pinfeed import vision
from pinfeed.loader.keys import pickle_keys
from pinfeed.loader.readers import IndexedOrder


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(12))
    np.arange(99, dtype=np.uint16).tofile("tokens.bin")
    for name in "ab":
        with tarfile.open(f"{name}.tar", "w") as archive:
            member = tarfile.TarInfo(f"{name}.txt")
            member.size = 1
            archive.addfile(member, io.BytesIO(name.encode()))
    return tmp_path


def batches(dataset, **options):
    return list(pinfeed.Loader(dataset, 5, num_workers=0, **options))


NATIVE = {
    "array": lambda: pinfeed.open_array("x.npy"),
    "arrays": lambda: pinfeed.open_arrays({"x": "x.npy"}, as_int64="x"),
    "tokens": lambda: pinfeed.open_tokens("tokens.bin", 8, targets=True, dtype="uint16"),
    "shards": lambda: pinfeed.tar_members("{a,b}.tar"),
    "subset": lambda: pinfeed.subset(pinfeed.open_array("x.npy"), [3, 1]),
    "joined": lambda: pinfeed.concatenate([pinfeed.open_array("x.npy")] * 2),
    "split": lambda: pinfeed.random_split(pinfeed.open_array("x.npy"), [0.25, 0.75], seed=3)[1],
}


@pytest.mark.parametrize("kind", NATIVE)
def test_a_native_data_set_can_be_pickled_and_copied(kind, data, monkeypatch):
    dataset = NATIVE[kind]()
    monkeypatch.chdir("/")
    for twin in (pickle.loads(pickle.dumps(dataset)), copy.deepcopy(dataset), copy.copy(dataset)):
        assert isinstance(twin, pinfeed.Dataset)
        assert_same(batches(twin), batches(dataset))


def test_a_file_list_can_be_pickled(photos, monkeypatch):
    monkeypatch.chdir(photos)
    files = pinfeed.FileList.scan_classes(".")
    monkeypatch.chdir("/")
    twin = pickle.loads(pickle.dumps(files))
    assert twin.classes == ["a", "b", "c"]
    assert [twin.label(i) for i in range(24)] == [i // 8 for i in range(24)]
    assert all(twin.path(i).samefile(files.path(i)) for i in range(24))


@pytest.mark.parametrize("make", [pinfeed.weighted_sampler, pinfeed.bucketed_sampler])
def test_a_loader_can_be_pickled_with_its_sampler_and_its_epoch(make, data):
    loader = pinfeed.Loader(NATIVE["array"](), 5, sampler=make(range(1, 13)), num_workers=1)
    list(loader)
    assert_same(list(pickle.loads(pickle.dumps(loader))), list(loader))


@pytest.mark.parametrize("is_native", [False, True])
@pytest.mark.parametrize("make", [pinfeed.weighted_sampler, pinfeed.bucketed_sampler])
def test_our_samplers_give_a_data_loader_the_order_of_a_loader(make, is_native, data):
    def order(loader):
        return torch.cat([batch["data"] for batch in loader]).tolist()

    sampler, array = make([1, 2] * 6), NATIVE["array"]()
    dataset = array if is_native else Made(12, lambda index: {"data": index})
    loader = pinfeed.DataLoader(dataset, 4, sampler=sampler)
    torch.manual_seed(0)
    first, second = order(loader), order(loader)
    torch.manual_seed(0)
    assert order(loader) == first != second and len(loader) == 3
    loader.sampler.set_epoch(2)
    assert order(loader) == order(pinfeed.Loader(array, 4, sampler=sampler, num_workers=0).epoch(2))


def test_both_loaders_choose_as_many_workers_by_themselves(data):
    ours = pinfeed.DataLoader(range(4), num_workers="auto", persistent_workers=1)
    native = pinfeed.Loader(NATIVE["array"](), num_workers="auto")
    assert [int(batch) for batch in ours] == [0, 1, 2, 3]
    assert ours.num_workers == len(ours.worker_pids()) == len(native.worker_pids()) > 0


def test_arguments_may_be_numpys_pytorchs_or_merely_true(data):
    array = NATIVE["array"]()
    loose = {"shuffle": 1, "drop_last": np.True_, "seed": np.uint8(3), "pin_memory": 0}
    assert_same(batches(array, **loose), batches(array, shuffle=True, drop_last=True, seed=3))
    for dtype in (np.uint16, np.dtype("uint16"), torch.uint16):
        tokens = pinfeed.open_tokens(Path("tokens.bin"), np.int64(8), dtype=dtype)
        assert batches(tokens)[0]["tokens"][1].tolist() == list(range(8, 16))
    assert batches(pinfeed.subset(array, torch.tensor([-1, 2])))[0]["data"].tolist() == [11, 2]
    assert [len(part) for part in pinfeed.random_split(array, [5, 7])] == [5, 7]
    assert len(pinfeed.tar_members([Path("a.tar"), "b.tar"], "txt")) == 2
    loader = pinfeed.DataLoader(range(4), num_workers=np.int64(1), prefetch_factor=np.int32(2))
    assert len(list(loader)) == 4


def test_an_epoch_has_a_length(data):
    assert len(pinfeed.Loader(NATIVE["array"](), 5, num_workers=0).epoch(0)) == 3


def test_a_saved_shard_index_opens():
    release = ROOT / "tests/release"
    (index,) = [
        file
        for file in (release / "recorded").rglob("*")
        if file.is_file() and file.read_bytes().startswith(b"pinfeed tar index ")
    ]
    shards = sorted((release / "data").rglob("*.tar"))
    saved = pinfeed.tar_members(index, "cls", root=shards[0].parent)
    assert_same(batches(saved), batches(pinfeed.tar_members(shards, "cls")))


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (
            lambda photos: vision.ImageFolder(photos, [vision.Resize(8, max_size=4)]),
            "max_size is 4",
        ),
        (lambda photos: vision.ImageFolder(photos, [vision.RandomVerticalFlip(2)]), ": p is 2"),
        (lambda _: batches(NATIVE["array"](), decode="gpu"), "device='cuda'"),
        (lambda _: pinfeed.Loader(NATIVE["array"](), num_workers="many"), "None or 'auto'"),
        (lambda _: pinfeed.Loader(NATIVE["array"]()).load_state_dict({}), r"state_dict\(\)"),
        (lambda _: pinfeed.DataLoader([0], num_workers=None), "or 'auto'"),
        (lambda _: list(torch.utils.data.DataLoader(NATIVE["array"]())), "pinfeed.accelerate"),
    ],
)
def test_a_message_names_what_python_has(action, words, photos, data):
    with pytest.raises((pinfeed.Error, ValueError, TypeError), match=words):
        action(photos)


def test_the_cores_warnings_reach_logging_on_the_callers_thread(tmp_path, caplog):
    def sample(index):
        if is_first_time(tmp_path / "died"):
            os._exit(1)
        return index

    thread = threading.Thread(
        target=list, args=[pinfeed.DataLoader(Made(2, sample), num_workers=1)]
    )
    thread.start()
    thread.join()
    (record,) = caplog.records
    assert (record.name, record.levelno, record.thread) == (
        "pinfeed",
        logging.WARNING,
        thread.ident,
    )
    assert "It has been replaced" in record.getMessage()


def test_a_warning_is_printed_once_and_nothing_at_exit(tmp_path):
    code = """
import logging, sys, webdataset, pinfeed
pinfeed.FileList.scan_classes(".")
logging.basicConfig(format="mine: %(message)s")
pinfeed.FileList.scan_classes(".")
logging.getLogger("pinfeed").setLevel(logging.ERROR)
pinfeed.FileList.scan_classes(".")
make = lambda: pinfeed.DataLoader(range(48), 4, num_workers=1)
loader = make()
unfinished = iter(loader)
next(unfinished)
sys.exit(0)
"""
    for name in ("full", "empty%s"):
        (tmp_path / name).mkdir()
    (tmp_path / "full/0.jpg").touch()
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    first, second = [line for line in done.stderr.splitlines() if not line.startswith(" ")]
    assert first.removeprefix("pinfeed: warning: ") == second.removeprefix("mine: ") != second
    assert "empty%s" in first and done.returncode == 0


@pytest.fixture
def set_handler():
    before = {}
    yield lambda number, handler: before.setdefault(number, signal.signal(number, handler))
    for number, handler in before.items():
        signal.signal(number, handler)


def test_a_signal_handler_works_in_the_workers(set_handler):
    calls = []
    set_handler(signal.SIGALRM, lambda *_: calls.append(1))
    rows = Made(3, lambda _: signal.raise_signal(signal.SIGALRM) or len(calls))
    assert list(pinfeed.DataLoader(rows, None, num_workers=1)) == [1, 2, 3]


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_handler_of_a_job_signal_does_not_run_in_the_workers(number, set_handler, tmp_path):
    def sample(index):
        if is_first_time(tmp_path / "sent"):
            signal.raise_signal(number)
        return index

    set_handler(number, lambda *_: (tmp_path / "handled").touch())
    assert list(pinfeed.DataLoader(Made(2, sample), None, num_workers=1)) == [0, 1]
    assert (tmp_path / "sent").exists() and not (tmp_path / "handled").exists()


def test_the_fork_server_outlives_a_signal_that_the_program_handles(set_handler):
    set_handler(signal.SIGALRM, lambda *_: None)
    loader = pinfeed.DataLoader(range(20), None, num_workers=1)
    rows = iter(loader)
    server = parent_of(loader.worker_pids()[0])
    assert parent_of(server) == os.getpid()
    signal_descendant(server, signal.SIGALRM)
    time.sleep(0.1)
    assert list(rows) == list(range(20))


def test_tensors_as_keys_arrive_as_tensors_without_the_indices_behind_them():
    indices = torch.arange(100_000)
    for keys in (list(indices[:64]), indices[:64]):
        assert len(pickle_keys(IndexedOrder(0, keys, None))) < 1000
    rows = Made(100_000, lambda key: (key, type(key).__name__))
    for arguments in (
        {"batch_size": 2, "sampler": SubsetRandomSampler(indices[:4].int())},
        {"batch_size": None, "sampler": indices[:4].view(2, 2)},
        {"batch_sampler": indices[:4].view(2, 2)},
    ):
        results = []
        for kind in (pinfeed.DataLoader, torch.utils.data.DataLoader):
            torch.manual_seed(0)
            results.append(list(kind(rows, num_workers=1, **arguments)))
        assert_same(*results)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_a_stream_that_is_longer_than_its_length_is_warned_of(batch_size):
    class Unsplit(IterableDataset):
        def __len__(self):
            return 10

        def __iter__(self):
            return iter(range(10))

    for workers in (1, 2):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            list(pinfeed.DataLoader(Unsplit(), batch_size, num_workers=workers))
        assert sum("was reported to be 10" in str(each.message) for each in seen) == workers - 1


@pytest.mark.parametrize("persistent", [False, True])
def test_a_subclass_that_calls_pytorchs_iter_stays_on_our_workers(persistent, caplog):
    class Direct(pinfeed.DataLoader):
        def __iter__(self):
            return torch.utils.data.DataLoader.__iter__(self)

    loader = Direct(range(4), None, num_workers=1, persistent_workers=persistent)
    assert [*loader, *loader] == [0, 1, 2, 3] * 2
    assert loader.stats()["batches"] >= 8 and not caplog.records


def test_a_subclass_on_another_iterator_says_so_once(caplog):
    class Own(pinfeed.DataLoader):
        def _get_iterator(self):
            return torch.utils.data.dataloader._SingleProcessDataLoaderIter(self)

    class Mixed(StatefulDataLoader, pinfeed.DataLoader):
        pass

    for loader in (Own(range(2), None), Mixed(range(2), None)):
        assert [*loader, *loader] == [0, 1] * 2
    assert [text.partition(",")[0] for text in caplog.messages] == [
        f"{name} runs on PyTorch's own iterator" for name in ("Own", "Mixed")
    ]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("is_stream", [False, True])
def test_stats_tell_fetching_from_collating_and_waiting(is_stream, workers):
    class Stream(IterableDataset):
        def __iter__(self):
            return map(rows.__getitem__, range(8))

    def timed(seconds):
        start = time.perf_counter()
        time.sleep(seconds)
        return time.perf_counter() - start

    rows = Made(8, lambda _: timed(0.01))
    loader = pinfeed.DataLoader(
        Stream() if is_stream else rows,
        4,
        num_workers=workers,
        collate_fn=lambda times: (sum(times), timed(0.1)),
    )
    fetching, collating = map(sum, zip(*loader, strict=True))
    stats = loader.stats()
    assert stats["samples"] == 8
    assert stats["fetch_seconds"] >= fetching and stats["collate_seconds"] >= collating
    assert stats["fetch_seconds"] + stats["collate_seconds"] <= stats["worker_seconds"]
    assert 0 < stats["read_seconds"] <= stats["fetch_seconds"]
    assert 0 < stats["wait_seconds"] <= stats["elapsed_seconds"]
