"""A batch behaves as any other tensor: on other streams, in a forked child, beside a graph."""

import gc
import multiprocessing
import time

import numpy as np
import pytest
import torch
from support import ROOT, Made, run_python

import pinfeed

SLOW_KERNEL_CYCLES = 10_000_000
ROWS, WIDTH = 24, 1 << 18
gpu = pytest.mark.gpu
KINDS = ["python", "native", "Loader"]


def row(index):
    return torch.full((WIDTH,), index, dtype=torch.int32)


@pytest.fixture(scope="module")
def rows_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "rows.npy"
    np.save(path, torch.stack([row(index) for index in range(ROWS)]).numpy())
    return path


@pytest.fixture(params=KINDS)
def batches(request, rows_file):
    """Makes a loader with these options, and iterates over it. Batch i is full of i."""

    def open_loader(**options):
        if request.param == "python":
            return iter(pinfeed.DataLoader(Made(ROWS, row), num_workers=2, **options))
        kind = pinfeed.Loader if request.param == "Loader" else pinfeed.DataLoader
        loader = kind(pinfeed.open_arrays({"x": rows_file}), num_workers=2, **options)
        return (batch["x"] for batch in loader)

    return open_loader


def values_in_a_child(batches, kept):
    """The least and greatest value of each kept batch, as read after the parent's epoch."""
    context = multiprocessing.get_context("fork")
    is_over, seen, children = context.Event(), context.SimpleQueue(), []

    def read_later(array):
        is_over.wait(60)
        seen.put((int(array.min()), int(array.max())))

    for number, batch in enumerate(batches):
        if number in kept:
            children.append(context.Process(target=read_later, args=(np.asarray(batch),)))
            children[-1].start()
    del batch, batches
    gc.collect()
    is_over.set()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * len(kept)
    return sorted(seen.get() for _ in kept)


@pytest.mark.parametrize("pins", [False, pytest.param(True, marks=gpu)])
def test_a_forked_child_keeps_the_values_of_its_batch(batches, pins):
    assert values_in_a_child(batches(pin_memory=pins), (2, 5)) == [(2, 2), (5, 5)]


@pytest.mark.parametrize("pins", [False, pytest.param(True, marks=gpu)])
def test_a_forked_child_keeps_the_values_of_a_numpy_batch(rows_file, pins):
    dataset = pinfeed.open_arrays({"x": rows_file})
    loader = pinfeed.Loader(dataset, num_workers=1, output="numpy", pin_memory=pins)
    assert values_in_a_child((batch["x"] for batch in loader), (3,)) == [(3, 3)]
    arrays = Made(ROWS, lambda index: row(index).numpy())
    loader = pinfeed.DataLoader(arrays, num_workers=1, collate_fn=np.stack, pin_memory=pins)
    assert values_in_a_child(iter(loader), (3,)) == [(3, 3)]


@pytest.mark.parametrize("width", [20_000, WIDTH])
def test_a_worker_keeps_the_batch_that_its_data_set_took_from_the_last_epoch(width):
    held = [torch.zeros(1, width)]
    loader = pinfeed.DataLoader(Made(12, lambda index: held[0][0] + index), num_workers=1)
    for epoch in range(3):
        for number, batch in enumerate(loader):
            assert batch.unique().tolist() == [11 * epoch + number]
            held[0] = batch


def external_stream():
    """One that PyTorch has not made."""
    from cuda.bindings import runtime

    _, stream = runtime.cudaStreamCreateWithFlags(runtime.cudaStreamNonBlocking)
    return torch.cuda.ExternalStream(int(stream))


streams = pytest.mark.parametrize("make_stream", [torch.cuda.Stream, external_stream])


@gpu
@streams
def test_record_stream_keeps_a_batch_for_a_second_stream(batches, make_stream):
    side, seen = make_stream(), []
    for batch in batches(device="cuda"):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLOW_KERNEL_CYCLES)
            seen.append(batch.max())
        batch[0, :5].record_stream(side)
    torch.cuda.synchronize()
    assert list(map(int, seen)) == list(range(ROWS))


@gpu
@streams
def test_a_prefetcher_may_fetch_on_a_second_stream(batches, make_stream):
    side, source, seen = make_stream(), batches(device="cuda"), []
    for _ in range(ROWS):
        with torch.cuda.stream(side):
            batch = next(source)
        torch.cuda.current_stream().wait_stream(side)
        batch.record_stream(torch.cuda.current_stream())
        torch.cuda._sleep(SLOW_KERNEL_CYCLES)
        seen.append(batch.max())
    assert list(map(int, seen)) == list(range(ROWS))


@gpu
@streams
def test_a_pinned_batch_may_be_dropped_while_any_stream_copies_it(batches, make_stream):
    side, seen = make_stream(), []
    for batch in batches(pin_memory=True):
        assert batch.is_pinned()
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLOW_KERNEL_CYCLES)
            seen.append(batch.cuda(non_blocking=True).max())
    torch.cuda.synchronize()
    assert list(map(int, seen)) == list(range(ROWS))


@gpu
def test_pytorch_counts_a_batch_and_frees_it_at_once(batches):
    gc.collect()
    before = torch.cuda.memory_allocated()
    kept = list(batches(device="cuda"))
    assert kept[3].resize_(2 * WIDTH)[:WIDTH].unique().tolist() == [3]
    assert torch.cuda.memory_allocated() - before >= ROWS * WIDTH * 4
    del kept
    assert torch.cuda.memory_allocated() == before


@gpu
def test_the_memory_limit_counts_the_batches_that_are_kept(rows_file):
    dataset, limit = pinfeed.open_arrays({"x": rows_file}), 5 * WIDTH * 4
    loader = pinfeed.Loader(dataset, device="cuda", device_memory_limit_bytes=limit)
    assert [int(batch["x"].max()) for batch in loader] == list(range(ROWS))
    with pytest.raises(pinfeed.OutOfMemoryError, match="device_memory_limit_bytes"):
        list(loader)


@gpu
@pytest.mark.parametrize("pins", [False, True])
def test_the_loaders_threads_do_not_break_a_graph_capture(pins):
    def late_row(index):
        time.sleep(0.03)
        # Ever larger, so that the allocator has to call the driver.
        return torch.full(((index + 1) << 22,), index, dtype=torch.int32)

    options = {"pin_memory": True} if pins else {"device": "cuda"}
    source = iter(pinfeed.DataLoader(Made(6, late_row), num_workers=1, **options))
    static = torch.zeros(4, device="cuda")
    for number in range(6):
        batch, graph = next(source).cuda(non_blocking=True), torch.cuda.CUDAGraph()
        static.copy_(batch[0, -4:])
        with torch.cuda.graph(graph):
            doubled = static * 2
            del batch
            time.sleep(0.15)
        graph.replay()
        assert doubled.tolist() == [2 * number] * 4


@gpu
def test_a_full_gpu_is_an_error_that_loses_no_batch_and_pytorchs_cache_is_no_obstacle(photos):
    folder = pinfeed.vision.ImageFolder(photos, pinfeed.vision.eval_transform(512))
    expected = [batch["image"] for batch in pinfeed.Loader(folder, 4)]
    loader, hoard = pinfeed.Loader(folder, 4, device="cuda", num_workers=1), []
    # Loads the kernels, which takes memory too.
    next(iter(loader))
    loader.close()
    loader = pinfeed.Loader(folder, 4, device="cuda", num_workers=1)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    pinfeed.empty_cache()
    for size in (1 << 30, 1 << 25, 1 << 20):
        with pytest.raises(torch.OutOfMemoryError):
            while True:
                hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    epoch = iter(loader)
    with pytest.raises(pinfeed.OutOfMemoryError):
        next(epoch)
    hoard.clear()
    assert torch.cuda.mem_get_info()[0] < 1 << 25
    assert torch.cat([batch["image"].cpu() for batch in epoch]).equal(torch.cat(expected))
    torch.cuda.empty_cache()


@gpu
def test_all_of_this_holds_with_our_allocator_as_pytorchs():
    chosen = "(second_stream or capture or counts_a_batch) and not native"
    code = f"""
        import pinfeed, pytest, sys
        pinfeed.use_as_torch_allocator()
        sys.exit(pytest.main(["-q", "-k", {chosen!r}, {str(ROOT / __file__)!r}]))
    """
    assert " passed" in run_python(code)
