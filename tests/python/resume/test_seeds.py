"""The random numbers that a data set draws."""

import os
import random

import numpy as np
import pytest
import torch
from support import Made, Split, assert_same, draws, seed_all

import pinfeed
from pinfeed.resume.generators import GLOBALS, from_texts, read_all, to_texts, write_all

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def next_draws():
    normal = random.gauss(0, 1), np.random.randn(), float(torch.randn(()))
    return [*draws(0)[1:3], float(torch.rand(())), *normal]


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
@pytest.mark.parametrize("count", [0, 1, 701])
def test_a_state_is_the_librarys_own_and_a_batch_leaves_it_alone(count, bits):
    before = np.random.get_bit_generator()
    np.random.set_bit_generator(bits(1))
    try:
        for _ in range(count):
            next_draws()
        own = random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
        texts, wanted = to_texts(read_all()), next_draws()
        write_all(from_texts(texts))
        list(pinfeed.DataLoader(Made(2, lambda _: next_draws()), generator=torch.Generator()))
        assert random.getstate() == own[0] and torch.get_rng_state().equal(own[2])
        np.testing.assert_equal(np.random.get_state(legacy=False), own[1])
        assert next_draws() == wanted and type(np.random.get_bit_generator()) is bits
    finally:
        np.random.set_bit_generator(before)


def test_seeds_that_share_32_bits_give_other_draws_which_are_uniform():
    rows = []
    for number in range(4000):
        for offset, generator in enumerate(GLOBALS.values()):
            generator.fill(number << 32 | offset)
        rows.append(next_draws())
    columns = np.array(rows).T
    assert all(len(set(column)) > 3990 for column in columns)
    assert np.abs(columns.mean(1) - [0.5, 0.5, 0.5, 0, 0, 0]).max() < 0.06
    assert np.abs(np.corrcoef(columns) - np.eye(6)).max() < 0.08


def test_batches_that_differ_in_any_key_draw_differently():
    def first_draws(keys):
        seed_all(0)
        return next(iter(pinfeed.DataLoader(Made(9, draws), batch_sampler=[keys])))[1].tolist()

    assert first_draws([0, 1]) == first_draws([0, 1]) != first_draws([0, 2])


SEEDERS = {"python": random.seed, "numpy": np.random.seed, "torch": torch.manual_seed}


@pytest.mark.parametrize("rows", [Made(4, draws), Split(4, draws)], ids=["map-style", "stream"])
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("name", SEEDERS)
def test_ranks_draw_apart_or_alike_as_under_pytorchs_loader(name, workers, rows, monkeypatch):
    set_seed = SEEDERS[name]

    def epochs(kind, rank, seed):
        monkeypatch.setenv("WORLD_SIZE", "2")
        monkeypatch.setenv("RANK", str(rank))
        seed_all(0)
        options = {"worker_init_fn": lambda _: set_seed(seed), "persistent_workers": True}
        if workers == 0:
            options = {"generator": torch.Generator().manual_seed(0)}
            set_seed(seed)
        loader = kind(rows, 4, num_workers=workers, **options)
        return [column.tolist() for _ in range(2) for column in next(iter(loader))]

    def alike(kind, seed):
        return [a == b for a, b in zip(epochs(kind, 0, 1), epochs(kind, 1, seed), strict=True)]

    assert alike(pinfeed.DataLoader, 2) == alike(torch.utils.data.DataLoader, 2) != [True] * 8
    assert alike(pinfeed.DataLoader, 1) == [True] * 8


def test_on_one_rank_torchs_seed_alone_decides_the_draws():
    def epoch(workers):
        random.seed(), np.random.seed(), torch.manual_seed(0)
        return list(pinfeed.DataLoader(Made(6, draws), 2, num_workers=workers))

    assert_same(epoch(0), epoch(2))


PICTURE = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)


def crops(seed=None):
    import albumentations as A

    return A.Compose(
        [A.OneOf([A.RandomCrop(4, 4), A.RandomCrop(4, 4)], 1), A.GaussNoise()], seed=seed
    )


def augmented(transform):
    return transform(image=PICTURE)["image"].copy()


@pytest.mark.parametrize("kind", ["seeded", "unseeded", "made for each sample"])
def test_albumentations_draws_follow_the_batch(kind):
    def loader(workers, seed=0):
        torch.manual_seed(seed)
        kept = crops(7 if kind == "seeded" else None)
        rows = Made(8, lambda _: augmented(crops() if kind == "made for each sample" else kept))
        return pinfeed.DataLoader(rows, 2, num_workers=workers)

    first = loader(0)
    steps = [(batch, first.state_dict()) for batch in first]
    batches = [batch for batch, _ in steps]
    assert len({batch.numpy().tobytes() for batch in [*batches, *loader(0, seed=1)]}) == 8
    assert_same(list(loader(2)), batches)
    resumed = loader(1, seed=1)
    resumed.load_state_dict(steps[1][1])
    assert_same(list(resumed), batches[2:])


def test_albumentations_own_seeds_keep_their_meaning():
    left, right, outside = crops(7), crops(7), crops(3)
    rows = Made(4, lambda index: (augmented(left), augmented(right), augmented(crops(index))))
    wanted = augmented(crops(3))
    ((lefts, rights, by_index),) = pinfeed.DataLoader(rows, 4)
    assert lefts.equal(rights) and np.array_equal(by_index[3], wanted)
    assert np.array_equal(augmented(outside), wanted)


def test_a_seeded_compose_follows_the_epoch_and_not_what_torch_has_drawn():
    kept = crops(7)
    rows = Made(8, lambda _: augmented(kept))
    first, second = pinfeed.DataLoader(rows, 8), pinfeed.DataLoader(rows, 8, num_workers=1)
    epochs = [*first, *first]
    assert not epochs[0].equal(epochs[1])
    assert_same([*second, *second], epochs)


def test_a_stream_with_albumentations_resumes():
    def loader():
        unseeded, seeded = crops(), crops(7)
        return pinfeed.DataLoader(Split(12, lambda _: (augmented(unseeded), augmented(seeded))), 2)

    first, second = loader(), loader()
    steps = [(batch, first.state_dict()) for batch in first]
    second.load_state_dict(steps[2][1])
    assert_same(list(second), [batch for batch, _ in steps[3:]])
