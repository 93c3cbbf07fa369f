import numpy as np
import pytest
import torch
from support import Made, assert_same, draws, seed_all
from torch.utils.data import DistributedSampler

import pinfeed


def epochs(seed=0, **arguments):
    torch.manual_seed(seed)
    loader = pinfeed.DataLoader(Made(12, draws), batch_size=3, **arguments)
    return [list(loader), list(loader)]


def values(batches):
    return [value for batch in batches for column in batch[1:] for value in column.tolist()]


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_draws_do_not_depend_on_the_worker_count(workers):
    assert_same(epochs(shuffle=True, num_workers=workers), epochs(shuffle=True))


@pytest.mark.parametrize("persistent", [False, True])
def test_draws_differ_between_samples_generators_epochs_ranks_and_seeds(persistent):
    seen = []
    for seed, rank in [(0, 0), (0, 1), (1, 0)]:
        sampler = DistributedSampler(range(12), 2, rank, shuffle=False)
        for batches in epochs(seed, sampler=sampler, num_workers=2, persistent_workers=persistent):
            seen += values(batches)
    assert len(set(seen)) == len(seen) == 3 * 2 * 6 * 3


def test_loading_without_workers_leaves_the_callers_generators_alone():
    def draws_after(action):
        seed_all(1)
        action()
        return draws(0)

    loader = pinfeed.DataLoader(Made(4, draws), generator=torch.Generator())
    assert_same(draws_after(lambda: list(loader)), draws_after(lambda: None))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_may_seed_itself(workers):
    def sample(index):
        np.random.seed(index)
        return np.random.rand()

    loader = pinfeed.DataLoader(Made(3, sample), batch_size=None, num_workers=workers)
    assert list(loader) == [np.random.RandomState(index).rand() for index in range(3)]


@pytest.mark.parametrize("workers", [0, 1])
def test_the_same_generator_state_gives_the_same_draws_in_any_epoch(workers):
    def new_loader():
        return pinfeed.DataLoader(Made(6, draws), 3, shuffle=True, num_workers=workers)

    loader, state, seen = new_loader(), torch.get_rng_state(), []
    for each in (loader, loader, new_loader()):
        torch.set_rng_state(state)
        seen.append(list(each))
    assert_same(seen[1:], [seen[0]] * 2)


def test_loading_without_workers_keeps_numpys_second_gaussian():
    np.random.seed(0)
    got = [np.random.randn() for _ in pinfeed.DataLoader(Made(4, lambda _: np.random.randn()))]
    assert got == np.random.RandomState(0).randn(4).tolist()
