"""The calls with which the Python loaders move the C++ loader."""

import json

import numpy as np
import pytest

import pinfeed
from pinfeed import _core


@pytest.fixture
def make(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(23))
    dataset = pinfeed.open_array(tmp_path / "a.npy")
    usual = {"batch_size": 3, "shuffle": True, "num_workers": 0, "rank": 0, "world_size": 1}
    return lambda **settings: _core.Loader(dataset, usual | settings, None)


def batches_of(loader, ticket):
    while (batch := loader.next_batch(ticket, 0)) is not None:
        yield np.asarray(batch.fields[0]).tolist()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_given_order_replaces_the_samplers(make, workers):
    loader = make(num_workers=workers)
    ticket = loader.begin_order([5, 5, 22, 0, 7], 2**47, 10**9)
    assert list(batches_of(loader, ticket)) == [[5, 5, 22], [0, 7]]
    assert list(batches_of(loader, loader.begin_order([], 1, 4))) == []
    with pytest.raises(pinfeed.Error, match="index 23"):
        list(batches_of(loader, loader.begin_order([23], 1, 0)))


@pytest.mark.parametrize("uneven", ["pad", "drop", "exact"])
@pytest.mark.parametrize("drop_last", [False, True])
def test_the_state_at_a_batch_is_the_one_that_reading_up_to_it_gives(make, uneven, drop_last):
    reader, other = (make(world_size=2, uneven=uneven, drop_last=drop_last) for _ in range(2))
    for count, _ in enumerate(batches_of(reader, reader.begin(4)), 1):
        assert other.state_at(4, count) == reader.state()
    assert json.loads(other.state_at(4, 2**63))["epoch"] == 5
