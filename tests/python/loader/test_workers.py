"""Errors, crashes, signals and memory, with a Python data set in real workers."""

import copy
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import pytest
import torch
from support import (
    Made,
    Split,
    assert_same,
    draws,
    is_first_time,
    is_running,
    run_python,
    wait_until,
)

import pinfeed


def raising(error, at=7):
    def open_sample(index):
        if index == at:
            raise error
        return index

    return open_sample


def error_of(error):
    with pytest.raises(Exception) as caught:
        list(pinfeed.DataLoader(Made(9, raising(error)), 2, num_workers=2))
    return caught.value


class Picky(Exception):
    def __init__(self, path, line):
        super().__init__(f"{path}:{line}")
        self.line = line


@pytest.mark.parametrize("dataset_type", [Made, Split])
def test_an_exception_comes_in_batch_order_with_the_workers_traceback(dataset_type):
    batches = iter(pinfeed.DataLoader(dataset_type(12, raising(KeyError("cat"))), 2, num_workers=1))
    assert [next(batches).tolist() for _ in range(3)] == [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(KeyError, match=r"(?s)^cat\n.*worker 0.*in open_sample\n"):
        next(batches)
    # As in PyTorch. A generator has ended once it has raised.
    assert [batch.tolist() for batch in batches] == (
        [[8, 9], [10, 11]] if dataset_type is Made else []
    )


def test_an_exception_keeps_its_type_and_attributes_however_it_is_made():
    class Local(Picky):
        pass

    missing = error_of(FileNotFoundError(2, "No such file", "a.jpg"))
    assert (type(missing), missing.errno, missing.filename) == (FileNotFoundError, 2, "a.jpg")
    assert "loading sample 7" in "".join(traceback.format_exception(missing))
    for kind in (Picky, Local):
        error = error_of(kind("a.csv", 3))
        assert (type(error), error.line) == (kind, 3)
        assert str(error).startswith("a.csv:3") and "in open_sample" in str(error)
    assert type(error_of(ValueError(threading.Lock()))) is ValueError


@pytest.mark.parametrize("error", [StopIteration(), SystemExit(0)])
def test_a_data_set_cannot_end_the_epoch_quietly(error):
    assert f"raised {type(error).__name__}" in str(error_of(error))


def test_without_workers_the_exception_is_the_original():
    error = Picky("a", 1)
    with pytest.raises(Picky) as caught:
        list(pinfeed.DataLoader(Made(9, raising(error))))
    assert caught.value is error
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(pinfeed.DataLoader(Made(9, raising(StopIteration()))))


def test_errors_of_worker_init_fn_collation_and_pickling_reach_the_caller():
    with pytest.raises(ZeroDivisionError, match="worker_init_fn"):
        list(pinfeed.DataLoader(range(4), num_workers=2, worker_init_fn=lambda i: 1 / i))
    with pytest.raises(RuntimeError, match="equal size"):
        list(pinfeed.DataLoader(Made(4, lambda i: torch.ones(i + 1)), 2, num_workers=1))
    with pytest.raises(TypeError, match="pickle"):
        list(pinfeed.DataLoader(range(4), num_workers=1, collate_fn=lambda _: threading.Lock()))


@pytest.mark.parametrize("dataset_type", [Made, Split])
def test_the_batches_are_the_same_after_a_worker_is_killed(dataset_type, tmp_path, capfd):
    def sample(index):
        if index == 9 and is_first_time(tmp_path / "killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        return draws(index)

    def batches():
        torch.manual_seed(0)
        return list(pinfeed.DataLoader(dataset_type(20, sample), 2, num_workers=2))

    assert_same(batches(), batches())
    assert capfd.readouterr().err.count("It has been replaced") == 1


def test_a_sample_that_crashes_its_worker_is_named():
    dataset = Made(9, lambda index: os._exit(3) if index == 5 else index)
    batches = iter(pinfeed.DataLoader(dataset, 4, num_workers=2))
    next(batches)
    with pytest.raises(pinfeed.WorkerError, match=r"code 3 while loading sample 5 \(in batch 1\)"):
        next(batches)
    assert next(batches).tolist() == [8]


def test_a_time_out_names_the_sample_and_loses_nothing(tmp_path):
    def sample(index):
        (tmp_path / "reached").touch()
        wait_until((tmp_path / "go").exists)
        return index

    batches = iter(pinfeed.DataLoader(Made(2, sample), num_workers=1, timeout=0.2))
    wait_until((tmp_path / "reached").exists)
    with pytest.raises(pinfeed.WorkerError, match="timed out.*sample 0"):
        next(batches)
    (tmp_path / "go").touch()
    time.sleep(0.5)
    assert [int(batch) for batch in batches] == [0, 1]


def test_other_threads_run_during_a_wait_and_ctrl_c_ends_it():
    loader = pinfeed.DataLoader(Made(4, lambda _: time.sleep(600)), num_workers=2, timeout=30)
    batches = iter(loader)
    pids = loader.worker_pids()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    loader.close()
    assert not any(map(is_running, pids))


def test_an_early_break_lets_a_worker_finish_the_sample_in_hand(tmp_path):
    def sample(index):
        if index == 1:
            (tmp_path / "begun").touch()
            time.sleep(1)
            (tmp_path / "finished").touch()
        return index

    loader = pinfeed.DataLoader(Made(4, sample), num_workers=1)
    for _ in loader:
        wait_until((tmp_path / "begun").exists)
        break
    loader.close()
    assert (tmp_path / "finished").exists()


def test_a_signal_handler_can_save_the_state_during_a_wait():
    loader = pinfeed.DataLoader(Made(2, lambda index: time.sleep(index) or index), num_workers=1)
    saved = []
    before = signal.signal(signal.SIGUSR1, lambda *_: saved.append(loader.state_dict()))
    batches = iter(loader)
    next(batches)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    assert int(next(batches)) == 1
    signal.signal(signal.SIGUSR1, before)
    assert saved[0]["progress"]["batches"] == 1


def test_workers_end_with_their_iterator_and_see_changes_in_the_next_epoch():
    dataset = Made(40, lambda index: torch.full((200_000,), index))
    loader = pinfeed.DataLoader(dataset, 2, num_workers=2)
    gc.disable()
    try:
        for _ in loader:
            pids = loader.worker_pids()
            break
        assert not any(map(is_running, pids))
    finally:
        gc.enable()
    dataset.make = lambda index: -index
    assert torch.cat(list(loader)).tolist() == [-index for index in range(40)]


def test_a_sampler_is_not_advanced_before_iter():
    keys = iter([2, 0, 1])
    loader = pinfeed.DataLoader(range(3), sampler=keys, num_workers=1)
    assert next(keys) == 2
    assert [int(batch) for batch in loader] == [0, 1]


def test_kept_batches_stay_intact_and_outlive_the_loader():
    loader = pinfeed.DataLoader(Made(60, lambda i: torch.full((50_000,), i)), num_workers=2)
    kept = [batch for _ in range(2) for batch in loader]
    del loader
    gc.collect()
    assert [batch.unique().tolist() for batch in kept] == [[i] for i in range(60)] * 2


def test_dropped_batches_are_delivered_in_the_ring_without_a_copy():
    gc.disable()
    try:
        loader = pinfeed.DataLoader(Made(30, lambda i: torch.ones(50_000)), num_workers=2)
        for batch in loader:
            assert "s" in permissions_at(batch.data_ptr())
    finally:
        gc.enable()


def permissions_at(address):
    with open("/proc/self/maps") as maps:
        for line in maps:
            span, permissions = line.split()[:2]
            start, end = (int(number, 16) for number in span.split("-"))
            if start <= address < end:
                return permissions
    return ""


@pytest.mark.parametrize("persistent", [False, True])
def test_memory_and_descriptors_are_flat_over_epochs_that_are_left_early(persistent):
    dataset = Made(24, lambda i: torch.ones(500_000))
    loader = pinfeed.DataLoader(dataset, 2, num_workers=2, persistent_workers=persistent)
    readings = []
    for epoch in range(12):
        for number, _ in enumerate(loader):
            if epoch % 2 == 1 and number == 2:
                break
        readings.append((loader.stats()["ring_bytes"], len(os.listdir("/proc/self/fd"))))
    assert readings[-1] == readings[0]


def test_a_data_set_may_use_a_manager_and_a_queue():
    with multiprocessing.get_context("fork").Manager() as manager:
        table, queue = manager.dict({i: i * i for i in range(200)}), multiprocessing.Queue()
        dataset = Made(200, lambda index: queue.put(index) or table[index])
        squares = torch.cat(list(pinfeed.DataLoader(dataset, 10, num_workers=3)))
    assert squares.tolist() == [i * i for i in range(200)]
    assert sorted(queue.get(timeout=10) for _ in range(200)) == list(range(200))


def test_a_loader_can_be_copied_and_iterated_from_a_thread():
    loader = pinfeed.DataLoader(range(6), 3, num_workers=1, persistent_workers=True)
    expected, got = list(loader), []
    thread = threading.Thread(target=lambda: got.extend(copy.deepcopy(loader)))
    thread.start()
    thread.join()
    assert_same(got, expected)


def test_a_new_iterator_takes_over_persistent_workers():
    loader = pinfeed.DataLoader(range(9), num_workers=2, persistent_workers=True)
    first = iter(loader)
    next(first)
    assert [int(batch) for batch in loader] == list(range(9))
    with pytest.raises(pinfeed.Error, match="iterator is over"):
        next(first)


def test_a_program_may_end_while_daemon_threads_iterate():
    code = """
        import itertools, threading, time, pinfeed

        def read(collate):
            for _ in pinfeed.DataLoader([0], sampler=itertools.repeat(0), num_workers=1,
                                        collate_fn=collate):
                pass

        for collate in (lambda _: time.sleep(600), lambda _: time.sleep(0.01)):
            threading.Thread(target=read, args=[collate], daemon=True).start()
        unfinished = iter(pinfeed.DataLoader(range(99), num_workers=1, persistent_workers=True))
        time.sleep(1)
        print(int(next(unfinished)))
    """
    assert run_python(code, timeout=120) == "0\n"


SCRIPT = """
import torch
from {module} import DataLoader
from torch.utils.data import default_collate

print("begun")
samples = [torch.full((3, 224, 224), float(i)) for i in range(64)] * 2
for collate in (None, lambda rows: default_collate(rows)):
    loader = DataLoader(samples, batch_size=64, num_workers=2, collate_fn=collate, timeout=60)
    print([int(batch[:, 2, 223, 223].sum()) for batch in loader])
"""


def test_a_script_that_dies_in_a_small_dev_shm_finishes_with_only_its_import_changed():
    mount = 'mount -t tmpfs -o size=16m tmpfs /dev/shm && exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*confined, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a private mount namespace")

    def outcome(module):
        command = [*confined, sys.executable, "-c", SCRIPT.format(module=module)]
        return subprocess.run(command, capture_output=True, text=True, timeout=200)

    theirs, ours = outcome("torch.utils.data"), outcome("pinfeed")
    assert theirs.returncode != 0
    assert any(words in theirs.stderr for words in ("Bus error", "shared memory", "No space left"))
    assert (ours.returncode, ours.stdout) == (0, "begun\n" + "[2016, 2016]\n" * 2), ours.stderr
    assert "--shm-size=" in ours.stderr


@pytest.mark.parametrize("dataset", [range(40), Split(40)], ids=["map-style", "stream"])
def test_persistent_workers_end_with_their_loader_without_a_collection(dataset):
    loader = pinfeed.DataLoader(dataset, 2, num_workers=1, persistent_workers=True)
    gc.disable()
    try:
        next(iter(loader))
        pids = loader.worker_pids()
        del loader
        assert pids and not any(map(is_running, pids))
    finally:
        gc.enable()


def test_no_child_finalises_the_parents_garbage_and_all_go_on_collecting():
    printed = run_python("""
        import gc, os, pinfeed

        class Garbage:
            def __del__(self, parent=os.getpid()):
                if os.getpid() != parent:
                    os._exit(1)

        def allocate():
            gc.set_threshold(1)
            [[] for _ in range(1000)]

        loader = pinfeed.DataLoader([0], num_workers=1, collate_fn=lambda _: gc.isenabled())
        gc.set_threshold(10**9)
        os.register_at_fork(after_in_child=allocate)
        garbage = Garbage()
        garbage.itself = garbage
        del garbage
        print(list(loader), gc.isenabled())
    """)
    assert printed.strip() == "[True] True"
