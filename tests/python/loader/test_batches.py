"""What a batch keeps on its way to the caller, and what a subclass of the loader may do."""

import multiprocessing
import time

import numpy as np
import pytest
import torch
from support import Made, Split, assert_same, wait_until
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import Subset

import pinfeed
from pinfeed.loader.packing import move_tensors


def packed(samples):
    return pack_sequence([torch.ones(2), torch.zeros(3)], enforce_sorted=False)


def test_moving_a_packed_sequence_leaves_its_batch_sizes_on_the_host():
    (moved,) = move_tensors([packed(None)], torch.device("meta"))
    assert [part.device.type for part in moved] == ["meta", "cpu", "meta", "meta"]
    assert_same(moved.batch_sizes, packed(None).batch_sizes)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_packed_sequence_arrives_as_its_own_method_would_move_it(workers, device):
    (batch,) = pinfeed.DataLoader([0], collate_fn=packed, num_workers=workers, device=device)
    assert_same(batch, packed(None).to(device))


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_keeps_its_order(order):
    array = np.arange(60_000.0).reshape((20, 30, 100), order=order)
    ((got,),) = pinfeed.DataLoader([array], num_workers=1, collate_fn=list)
    assert_same(got, array)
    assert got.strides == array.strides


@pytest.mark.parametrize("name", ["device", "_device", "native", "current_epoch", "_progress"])
def test_a_subclass_may_have_attributes_named_as_our_additions(name):
    class Before(pinfeed.DataLoader):
        def __init__(self):
            setattr(self, name, "meta")
            super().__init__(range(2), 2)

    after = pinfeed.DataLoader(range(2), 2)
    setattr(after, name, "meta")
    for loader in (Before(), after):
        assert_same(list(loader), [torch.arange(2)])
        assert getattr(loader, name) == "meta"


@pytest.mark.parametrize("kind", [Made, Split, lambda *both: Subset(Made(*both), range(400))])
def test_a_worker_drops_an_unwanted_batch_between_samples(kind):
    count = multiprocessing.Value("i", 0, lock=False)

    def sample(index):
        count.value += 1
        if 100 <= index < 200:
            time.sleep(0.05)
        return index

    # Nothing ends a persistent worker, so only its own check can cut the second batch short.
    loader = pinfeed.DataLoader(kind(400, sample), 100, num_workers=1, persistent_workers=True)
    batches = iter(loader)
    next(batches)
    wait_until(lambda: count.value > 100)
    del batches
    assert next(iter(loader)).tolist() == list(range(100))
    assert count.value < 290
    loader.close()


def test_small_arrays_arrive_with_their_values_and_may_be_written():
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [grid, grid.T, grid[:, ::2], grid[:0], np.array(3), np.broadcast_to(1j, (2, 2))]
    arrays += [grid.astype(">i2"), grid > 3, np.array(["a", "bc"]), np.frombuffer(b"ab", "u1")]
    (batch,) = pinfeed.DataLoader(arrays, len(arrays), num_workers=1, collate_fn=list)
    for got, array in zip(batch, arrays, strict=True):
        assert (got.shape, got.tolist()) == (array.shape, array.tolist())
        assert got.dtype.name == array.dtype.name and got.flags.writeable


def test_the_ring_does_not_grow_for_each_batch_that_is_larger_than_the_last():
    mebibytes = [36, 20, 24, 36, 30, 34, 36, 40, 44]
    rows = Made(9, lambda index: torch.full((mebibytes[index] << 17,), index))
    loader = pinfeed.DataLoader(rows, None, num_workers=1)
    assert [int(batch[-1]) for batch in loader] == list(range(9))
    assert loader.stats()["ring_bytes"] < 3 * 50 << 20
