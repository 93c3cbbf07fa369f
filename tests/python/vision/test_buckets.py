"""Aspect buckets, and the order in which each batch has one of them."""

import itertools
import pickle
import random
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from support import Made

import pinfeed
from pinfeed import vision

BUCKETS = [(8, 8), (4, 16), (16, 4), (6, 12)]
COUNTS = [23, 1, 12, 9]
BUCKET_OF = random.Random(0).sample(range(4), sum(COUNTS), counts=COUNTS)
SIZES = [(3 * BUCKETS[bucket][0], 3 * BUCKETS[bucket][1] + 1) for bucket in BUCKET_OF]


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "numbers.npy"
    np.save(path, np.arange(len(SIZES)))
    return pinfeed.open_array(path)


def ranks(numbers, world_size, batch_size, sizes=SIZES, **options):
    sampler = pickle.loads(pickle.dumps(vision.AspectBucketSampler(np.array(sizes), BUCKETS)))
    options |= {"sampler": sampler, "world_size": world_size, "num_workers": 0}
    return [pinfeed.Loader(numbers, batch_size, rank=r, **options) for r in range(world_size)]


def take(loader, count=None, epoch=0):
    """Each batch's samples without its padding. All, padding too, must be of one bucket."""
    batches, taken = loader.epoch(epoch), []
    for batch in itertools.islice(batches, count):
        indices = batch["data"].tolist()
        (bucket,) = {BUCKET_OF[index] for index in indices}
        taken.append((bucket, indices[: len(indices) - batches.padding]))
    return taken


def samples_of(*runs):
    return sorted(index for run in runs for _, indices in run for index in indices)


def test_the_buckets_of_1024_hold_sdxls_and_fill_the_area():
    buckets = vision.aspect_buckets(1024)
    assert {(1024, 1024), (896, 1152), (832, 1216), (1344, 768), (512, 2048)} < set(buckets)
    assert len(set(buckets)) == len(buckets) and set(buckets) == {b[::-1] for b in buckets}
    for short, long in map(sorted, buckets):
        assert short % 64 == long % 64 == 0 and short >= 256 and long <= 2048
        assert short * long <= 1024**2 and (
            long == 2048 or (short + 64) * long > 1024**2 or short * (long + 64) > 1024**2
        )
    assert vision.aspect_buckets(8, 4, 4, 12) == [(12, 4), (8, 8), (4, 12)]


@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 1), (1, 5), (2, 2), (3, 4), (4, 50)])
@pytest.mark.parametrize("uneven", ["pad", "exact", "drop"])
@pytest.mark.parametrize("drop_last", [False, True])
def test_each_bucket_ends_as_an_epoch_does(numbers, world_size, batch_size, uneven, drop_last):
    options = {"uneven": uneven, "drop_last": drop_last}
    loaders = ranks(numbers, world_size, batch_size, **options)
    runs = [take(loader) for loader in loaders]
    assert [len(run) for run in runs] == [len(loader) for loader in loaders]
    if uneven != "exact":
        assert len({tuple(bucket for bucket, _ in run) for run in runs}) == 1
    samples = samples_of(*runs)
    assert len(set(samples)) == len(samples)
    if not drop_last and uneven != "drop":
        assert samples == list(range(len(SIZES)))
    options |= {"world_size": world_size, "num_workers": 0}
    for (bucket, count), rank in itertools.product(enumerate(COUNTS), range(world_size)):
        alone = pinfeed.Loader(
            pinfeed.subset(numbers, range(count)), batch_size, rank=rank, **options
        )
        assert sum(own == bucket for own, _ in runs[rank]) == len(alone)


def test_epochs_and_seeds_shuffle_the_batches_and_their_samples(numbers):
    runs = [take(*ranks(numbers, 1, 4, seed=s), epoch=e) for s in range(2) for e in range(3)]
    assert runs[0] == take(*ranks(numbers, 1, 4))
    assert len({tuple(bucket for bucket, _ in run) for run in runs}) == 6
    assert len({frozenset(frozenset(indices) for _, indices in run) for run in runs}) == 6


@pytest.mark.parametrize("drop_last", [False, True])
def test_any_ranks_state_resumes_all_after_any_batch(numbers, drop_last):
    whole = [take(loader) for loader in ranks(numbers, 2, 3, drop_last=drop_last)]
    for count in range(len(whole[0]) + 1):
        before = ranks(numbers, 2, 3, drop_last=drop_last)[count % 2]
        take(before, count)
        for loader, run in zip(ranks(numbers, 2, 3, drop_last=drop_last), whole, strict=True):
            loader.load_state_dict(before.state_dict())
            assert loader.current_epoch == (count == len(run))
            assert loader.current_epoch or take(loader) == run[count:]
        assert before._as_dict(before._core.state_at(0, count)) == before.state_dict()


@pytest.mark.parametrize(("world_size", "batch_size"), [(3, 2), (1, 4), (4, 5)])
def test_a_resume_with_other_sizes_gives_each_sample_once(numbers, world_size, batch_size):
    before, after = ranks(numbers, 2, 3), ranks(numbers, world_size, batch_size)
    runs = [take(loader, 3) for loader in before]
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
    assert samples_of(*runs, *map(take, after)) == list(range(len(SIZES)))


def test_a_resume_that_would_lose_samples_or_has_other_buckets_is_refused(numbers):
    (before,), (after,) = (ranks(numbers, 1, size, drop_last=True) for size in (4, 5))
    take(before, 2)
    after.load_state_dict(before.state_dict())
    with pytest.raises(pinfeed.Error, match="batches of 5 would drop some"):
        take(after)
    with pytest.raises(pinfeed.Error, match="another order"):
        ranks(numbers, 1, 4, SIZES[::-1])[0].load_state_dict(before.state_dict())


def test_a_skipped_sample_gets_a_substitute_from_its_bucket(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(len(SIZES))]
    for index, (path, size) in enumerate(zip(paths, SIZES, strict=True)):
        Image.new("RGB", size[::-1]).save(path)
        if index % 4 == 0 or BUCKET_OF[index] == 1:
            path.write_text("no image")
    photos = vision.ImageFolder(
        pinfeed.FileList.from_paths(paths), [vision.ResizeToBucket(BUCKETS)]
    )
    sampler = vision.AspectBucketSampler(SIZES, BUCKETS)
    batches = list(pinfeed.Loader(photos, 4, sampler=sampler, on_error="skip", num_workers=2))
    assert sum(int((~batch["valid"]).sum()) for batch in batches) >= 12
    for batch in batches:
        (bucket,) = {BUCKET_OF[index] for index in batch["index"].tolist()}
        assert batch["image"].shape[2:] == BUCKETS[bucket]


def test_a_data_loader_gets_the_batches_of_a_loader(numbers):
    sampler = vision.AspectBucketSampler(SIZES, BUCKETS)
    for rank, loader in enumerate(ranks(numbers, 2, 3)):
        batches = sampler.batches(3, rank=rank, num_replicas=2)
        batches.set_epoch(4)
        own = pinfeed.DataLoader(Made(len(SIZES), int), batch_sampler=batches)
        assert [b.tolist() for b in own] == [b["data"].tolist() for b in loader.epoch(4)]
        assert len(own) == len(loader)
    with pytest.raises(ValueError, match=r"batch_sampler=sampler.batches"):
        pinfeed.DataLoader(Made(len(SIZES), int), 3, sampler=sampler)


def test_a_data_loader_shuffles_each_epoch_and_resumes():
    def make():
        batches = vision.AspectBucketSampler(SIZES, BUCKETS).batches(4)
        return pinfeed.DataLoader(Made(len(SIZES), int), batch_sampler=batches)

    loader, resumed = make(), make()
    first, batches = torch.cat(list(loader)).tolist(), iter(loader)
    begun = list(itertools.islice(batches, 5))
    resumed.load_state_dict(loader.state_dict())
    rest = list(batches)
    assert [batch.tolist() for batch in resumed] == [batch.tolist() for batch in rest]
    second = torch.cat(begun + rest).tolist()
    assert second != first and Counter(second) == Counter(first)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: vision.AspectBucketSampler([(1, 1)], []), "number of buckets is 0"),
        (lambda: vision.AspectBucketSampler([(1, 1)], [(4, 0)]), "side is 0"),
        (lambda: vision.AspectBucketSampler([(1, 1), (0, 5)], BUCKETS), "image 1 has"),
        (lambda: vision.AspectBucketSampler([1.5], BUCKETS), "pairs of integers"),
        (lambda: vision.AspectBucketSampler([], BUCKETS).batches(0), "batch_size is 0"),
        (lambda: vision.aspect_buckets(512, 0), "the step 0"),
        (lambda: vision.aspect_buckets(512, max_side=500), "to 500"),
        (lambda: vision.ResizeToBucket([512]), "pairs of integers"),
    ],
)
def test_wrong_arguments_are_refused(make, words):
    with pytest.raises((pinfeed.Error, ValueError), match=words):
        make()


def test_sizes_for_another_data_set_are_refused(numbers):
    with pytest.raises(pinfeed.Error, match="44 sizes, and the data set 45"):
        ranks(numbers, 1, 4, SIZES[1:])
    batches = vision.AspectBucketSampler(SIZES[1:], BUCKETS).batches(4)
    with pytest.raises(ValueError, match="44 sizes, and the data set 45"):
        pinfeed.DataLoader(Made(len(SIZES), int), batch_sampler=batches)
    with pytest.raises(ValueError, match="sampler itself to pinfeed.Loader"):
        pinfeed.DataLoader(numbers, batch_sampler=batches)
