"""with_mixing against torchvision's MixUp and CutMix and timm's Mixup, given the same draws."""

import pickle
import shutil
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import stats
from support import hook
from timm.data import Mixup
from torchvision.transforms import v2

import pinfeed
from pinfeed import vision

CLASSES = 5
SEED = 7
BOTH = {"mixup_alpha": 0.8, "cutmix_alpha": 1.0}


def drawer(size=(21, 30), mixup_alpha=0.0, cutmix_alpha=0.0, p=1.0, switch_p=0.5):
    """The draws of the last stage (key 1) for the batch that starts at a position."""
    draw = partial(hook("draws_of_mixing"), mixup_alpha, cutmix_alpha, p, switch_p)
    stage_draws = 2
    return lambda position, epoch=0: draw(*size, SEED, [epoch, stage_draws, position, 1])


def folder(photos, dtype="float32", layout="nchw", size=(21, 30)):
    steps = [vision.RandomResizedCrop(size), vision.RandomHorizontalFlip(), vision.Normalize()]
    return vision.ImageFolder(photos, vision.Transform(steps, dtype, layout))


def loader(dataset, batch_size=4, **options):
    return pinfeed.Loader(dataset, batch_size, shuffle=True, seed=SEED, num_workers=0, **options)


def by_torchvision(images, labels, draws):
    kind, lam, x, y = draws
    step = (v2.CutMix if kind == "cutmix" else v2.MixUp)(num_classes=CLASSES)
    step._dist = mock.Mock(sample=lambda _: torch.tensor([lam]))
    with mock.patch("torch.randint", side_effect=[torch.tensor([x]), torch.tensor([y])]):
        return step(images, labels)


def by_timm(images, labels, draws, smoothing=0.0):
    kind, lam, x, y = draws
    step = Mixup(0.8, 1.0, prob=0.5, label_smoothing=smoothing, num_classes=CLASSES)
    with (
        mock.patch("numpy.random.rand", side_effect=[kind == "none", kind != "cutmix"]),
        mock.patch("numpy.random.beta", return_value=lam),
        mock.patch("numpy.random.randint", side_effect=[y, x]),
    ):
        return step(images.clone(), labels)


def assert_same_bits(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert ours.cpu().float().numpy().tobytes() == theirs.float().numpy().tobytes()


def compare(plain, mixed, reference, draw, layout="nchw", batch_size=4, epochs=3, **options):
    """Returns the kinds of mixing that occurred."""
    kinds = set()
    device = options.pop("device", "cpu")
    loaders = (
        loader(plain, batch_size, **options),
        loader(mixed, batch_size, device=device, **options),
    )
    for epoch in range(epochs):
        for number, (before, after) in enumerate(zip(*loaders, strict=True)):
            draws = draw(number * batch_size, epoch)
            images, labels = reference(before["image"], before["label"], draws)
            ours = after["image"] if layout == "nchw" else after["image"].permute(0, 3, 1, 2)
            assert_same_bits(ours, images.to(ours.dtype))
            assert_same_bits(after["label"], labels)
            kinds.add(draws[0])
    return kinds


DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_default_pairing_gives_torchvisions_bits(photos, dtype, layout, device):
    mixed = vision.with_mixing(folder(photos, dtype, layout), **BOTH, classes=CLASSES)
    assert next(iter(loader(mixed)))["image"].dtype == getattr(torch, dtype)
    kinds = compare(folder(photos), mixed, by_torchvision, drawer(**BOTH), layout, device=device)
    assert kinds == {"mixup", "cutmix"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_timms_pairing_gives_timms_bits(photos, dtype, layout, device):
    options = {**BOTH, "p": 0.8}
    mixed = vision.with_mixing(
        folder(photos, dtype, layout, 32),
        **options,
        classes=CLASSES,
        label_smoothing=0.1,
        pairing="timm",
    )
    kinds = compare(
        folder(photos, size=32),
        mixed,
        lambda *given: by_timm(*given, smoothing=0.1),
        drawer((32, 32), **options),
        layout,
        device=device,
    )
    assert kinds == {"none", "mixup", "cutmix"}


@pytest.mark.parametrize("side", [1, 2, 3])
@pytest.mark.parametrize(
    ("pairing", "reference"), [("torchvision", by_torchvision), ("timm", by_timm)]
)
def test_the_smallest_images_are_mixed_as_by_the_references(photos, pairing, reference, side):
    mixed = vision.with_mixing(
        folder(photos, layout="nhwc", size=side), **BOTH, classes=CLASSES, pairing=pairing
    )
    compare(folder(photos, size=side), mixed, reference, drawer((side, side), **BOTH), "nhwc")


def test_a_batch_of_one_is_mixed_with_itself_as_in_torchvision(photos):
    mixed = vision.with_mixing(folder(photos), **BOTH, classes=CLASSES)
    compare(folder(photos), mixed, by_torchvision, drawer(**BOTH), batch_size=1, epochs=1)


def test_timms_pairing_leaves_the_middle_row_of_an_odd_batch(photos):
    def around_the_middle(images, labels, draws):
        outer = by_timm(images[::2], labels[::2], draws, 0.1)
        whole = by_timm(images[[1, 1]], labels[[1, 1]], ("none", 1, 0, 0), 0.1)
        return [torch.stack([a[0], b[0], a[1]]) for a, b in zip(outer, whole, strict=True)]

    mixed = vision.with_mixing(
        folder(photos), **BOTH, classes=CLASSES, label_smoothing=0.1, pairing="timm"
    )
    compare(folder(photos), mixed, around_the_middle, drawer(**BOTH), batch_size=3)


def test_images_are_rounded_once_through_subsets_and_concatenations(photos):
    def joined(dtype):
        parts = [pinfeed.subset(folder(photos, dtype), range(start, 24, 2)) for start in (0, 1)]
        return pinfeed.concatenate(parts)

    mixed = vision.with_mixing(joined("bfloat16"), **BOTH, classes=CLASSES)
    assert next(iter(loader(mixed)))["image"].dtype == torch.bfloat16
    compare(joined("float32"), mixed, by_torchvision, drawer(**BOTH))


def test_a_substitute_is_mixed_with_its_own_label(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    for file in (root / "a").iterdir():
        file.write_bytes(b"no image")
    mixed = vision.with_mixing(folder(root), **BOTH, classes=CLASSES)
    compare(folder(root), mixed, by_torchvision, drawer(**BOTH), epochs=1, on_error="skip")
    assert all((batch["label"][:, 0] == 0).all() for batch in loader(mixed, on_error="skip"))


def test_arrays_of_images_are_mixed_and_the_data_set_pickles(tmp_path):
    files = {"image": tmp_path / "x.npy", "label": tmp_path / "y.npy"}
    np.save(files["image"], np.random.default_rng(0).normal(size=(12, 2, 21, 30)).astype("f4"))
    np.save(files["label"], np.arange(12) % CLASSES)
    plain = pinfeed.open_arrays(files)
    mixed = pickle.loads(pickle.dumps(vision.with_mixing(plain, **BOTH, classes=CLASSES)))
    compare(plain, mixed, by_torchvision, drawer(**BOTH))


@pytest.mark.parametrize("alpha", [0.2, 0.5, 0.8, 1, 4, 300])
@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_the_share_has_the_beta_distribution(kind, alpha):
    draw = drawer(**{f"{kind}_alpha": alpha})
    kinds, shares, _, _ = zip(*map(draw, range(20_000)), strict=True)
    assert set(kinds) == {kind}
    # A float32 is coarse near 1, where a small alpha puts much weight.
    edges = stats.beta(alpha, alpha).ppf(np.linspace(0, 1, 11))
    assert stats.chisquare(np.histogram(shares, edges)[0]).pvalue > 0.001


def test_kinds_and_centres_are_as_likely_as_asked():
    draws = list(map(drawer((3, 4), 0.8, 1.0, p=0.8, switch_p=0.25), range(20_000)))
    counts = [sum(each[0] == kind for each in draws) for kind in ("none", "mixup", "cutmix")]
    assert stats.chisquare(counts, np.array([0.2, 0.6, 0.2]) * len(draws)).pvalue > 0.001
    centres = np.bincount([4 * y + x for kind, _, x, y in draws if kind == "cutmix"])
    assert len(centres) == 12
    assert stats.chisquare(centres).pvalue > 0.001


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"p": 2}, pinfeed.Error, "with_mixing: p is 2"),
        ({"switch_p": -1}, pinfeed.Error, "with_mixing: switch_p is -1"),
        ({"pairing": "flip"}, ValueError, "pairing is 'flip'.*'torchvision', 'timm'"),
        ({"classes": 2.5}, TypeError, "classes is 2.5. Give an integer"),
        ({"mixup_alpha": None}, TypeError, "mixup_alpha is None. Give a number"),
        ({"dataset": [1]}, TypeError, "native data set.* not a list"),
    ],
)
def test_bad_arguments_are_refused_by_their_python_names(photos, options, error, words):
    with pytest.raises(error, match=words):
        vision.with_mixing(**{"dataset": folder(photos), **BOTH, "classes": CLASSES, **options})
