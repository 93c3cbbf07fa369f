"""Workers that are started by spawn and forkserver."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
from functools import partial

import pytest
import torch
from support import (
    Made,
    Split,
    assert_same,
    draws,
    is_first_time,
    is_running,
    run,
    signal_descendant,
    wait_until,
)

import pinfeed


@pytest.fixture(scope="module")
def context():
    """Its server imports PyTorch once, where spawn would for each worker."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "pinfeed.loader.worker"])
    return context


@pytest.fixture
def loader_of(context):
    return partial(pinfeed.DataLoader, batch_size=None, multiprocessing_context=context)


class Reconnecting:
    """Like a client of a server: a forked copy is of no use."""

    def __init__(self):
        self.pid = os.getpid()

    def __reduce__(self):
        return Reconnecting, ()

    def __call__(self, index):
        return self.pid == os.getpid()


class FailsToLoad:
    def __reduce__(self):
        return int, ("no number",)


def growing(index):
    return torch.full((index**3 * 1000 + 1,), index), str(index)


def tell(queue, lock, total, seen, shared, index):
    queue.put(index)
    with lock:
        total.value += index
    seen[index] = os.getpid()
    shared[index] += 1
    return index


def die_once_at_5(marker, index):
    if index == 5 and is_first_time(marker):
        os._exit(7)
    return index


def script(tmp_path, code):
    (path := tmp_path / "train.py").write_text(textwrap.dedent(code))
    return [sys.executable, path]


@pytest.mark.parametrize("dataset", [Made(12, growing), Split(12, growing)], ids=type)
def test_batches_are_pytorchs_in_each_epoch(dataset, loader_of):
    ours, theirs = loader_of(dataset, num_workers=2), torch.utils.data.DataLoader
    for _ in range(2):
        assert_same(list(ours), list(theirs(dataset, None, num_workers=2)))


def test_random_draws_are_those_of_forked_workers(loader_of):
    def batches(**more):
        generator = torch.Generator().manual_seed(1)
        return list(loader_of(Made(6, draws), num_workers=2, generator=generator, **more))

    assert_same(batches(), batches(multiprocessing_context="fork"))


def test_each_worker_unpickles_its_own_copy(loader_of):
    assert list(loader_of(Made(4, Reconnecting()), num_workers=2)) == [True] * 4


def test_queues_locks_values_managers_and_tensors_are_shared(loader_of, context):
    queue, total, shared = context.Queue(), context.Value("i", lock=False), torch.zeros(6)
    with context.Manager() as manager:
        seen = manager.dict()
        dataset = Made(6, partial(tell, queue, context.Lock(), total, seen, shared))
        assert list(loader_of(dataset, num_workers=2)) == list(range(6))
        assert len(seen) == 6 and len(set(seen.values())) == 2
    assert sorted(queue.get(timeout=20) for _ in range(6)) == list(range(6))
    assert total.value == 15 and shared.tolist() == [1] * 6


def test_a_data_set_that_cannot_be_pickled_gives_pytorchs_error(loader_of, context):
    dataset = Made(2, threading.Lock())
    with pytest.raises(TypeError) as theirs:
        iter(torch.utils.data.DataLoader(dataset, num_workers=1, multiprocessing_context=context))
    loader = loader_of(dataset, num_workers=1)
    with pytest.raises(TypeError) as ours:
        iter(loader)
    assert str(ours.value) == str(theirs.value)
    dataset.make = int
    assert list(loader) == [0, 1]
    dataset.make = threading.Lock()
    with pytest.raises(TypeError):
        iter(loader)
    dataset.make = int
    assert list(loader) == [0, 1]


def test_an_error_in_unpickling_reaches_the_loop(loader_of):
    with pytest.raises(pinfeed.WorkerError, match=r"(?s)could not start.*no number"):
        list(loader_of(Made(2, FailsToLoad()), num_workers=1))


@pytest.mark.parametrize("kind", [Made, Split])
def test_a_dead_worker_is_replaced_and_no_sample_is_lost(kind, loader_of, tmp_path):
    dataset = kind(12, partial(die_once_at_5, tmp_path / "died"))
    loader = loader_of(dataset, num_workers=2, persistent_workers=True)
    assert sorted(loader) == list(range(12))
    assert loader.stats()["worker_restarts"] == 1


def test_a_sample_that_always_crashes_is_named(loader_of):
    with pytest.raises(pinfeed.WorkerError, match=r"code 0 while loading sample 0.*twice"):
        list(loader_of(Made(2, os._exit), num_workers=1))


def test_persistent_workers_survive_a_kill_and_end_with_a_loader_in_a_cycle(loader_of):
    loader = loader_of(Made(4, int), num_workers=2, persistent_workers=True)
    assert list(loader) == [0, 1, 2, 3]
    victim, other = loader.worker_pids()
    signal_descendant(victim, signal.SIGKILL)
    assert list(loader) == [0, 1, 2, 3]
    pids = loader.worker_pids()
    assert pids[0] != victim and pids[1] == other
    loader.dataset.owner = loader
    del loader
    gc.collect()
    assert not any(map(is_running, pids))


def test_set_start_method_is_honoured_and_workers_end_with_a_killed_program(tmp_path):
    command = script(
        tmp_path,
        """
        import multiprocessing, os, time
        import pinfeed

        class Names:
            def __len__(self):
                return 2

            def __getitem__(self, index):
                time.sleep(600 * index)
                return f"{__name__} {os.getpid()}"

        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            for name in pinfeed.DataLoader(Names(), None, num_workers=1):
                print(name, flush=True)
        """,
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            name, pid = program.stdout.readline().split()
        finally:
            signal_descendant(program.pid, signal.SIGKILL)
    assert name == "__mp_main__"
    wait_until(lambda: not is_running(int(pid)))


def test_a_missing_main_guard_is_named_after_one_try(tmp_path):
    command = script(
        tmp_path,
        """
        import pinfeed

        print("imported", flush=True)
        larger_than_a_pipe = list(range(100_000))
        list(pinfeed.DataLoader(larger_than_a_pipe, num_workers=1, multiprocessing_context="spawn"))
        """,
    )
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout.count("imported") == 2
    assert "if __name__ == '__main__'" in done.stderr.rpartition("WorkerError")[2]
    assert done.returncode == 1


def test_batches_larger_than_dev_shm_arrive(tmp_path):
    mount = 'mount -t tmpfs -o size=4m tmpfs /dev/shm && exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*confined, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a private mount namespace")
    code = """
        import pinfeed, torch

        def collate(numbers):
            return torch.full((1 << 20,), numbers[0])

        if __name__ == "__main__":
            options = {"num_workers": 1, "multiprocessing_context": "spawn"}
            loader = pinfeed.DataLoader(range(3), collate_fn=collate, **options)
            print([int(batch.sum()) >> 20 for batch in loader])
        """
    assert run(*confined, *script(tmp_path, code)) == "[0, 1, 2]\n"


def doubled_on_gpu(table, index):
    return (table[index] * 2).cpu()


@pytest.mark.gpu
def test_a_data_set_may_use_cuda(loader_of):
    dataset = Made(4, partial(doubled_on_gpu, torch.arange(4, device="cuda")))
    loader = loader_of(dataset, num_workers=1, multiprocessing_context="spawn", device="cuda")
    assert torch.stack(list(loader)).tolist() == [0, 2, 4, 6]
