"""The classes of pinfeed.vision: their arguments, their refusals, and copies of them."""

import copy
import dataclasses
import inspect
import pickle
import tarfile
from enum import Enum

import numpy as np
import pytest
import timm.data.random_erasing
import torch
from step_table import OURS, ROWS, views_of
from support import assert_same
from torchvision.transforms import v2

import pinfeed
from pinfeed import _core, vision

CLASSES = {
    name: kind
    for name in vision.__all__
    if isinstance(kind := getattr(vision, name), type)
    and issubclass(kind, vision.Step)
    and kind is not vision.Step
}


def test_every_cpp_step_has_a_class():
    # Resize makes ResizeTo, and Apply holds a C++ function.
    assert set(CLASSES) == set(_core.step_names()) - {"ResizeTo", "Apply"}


def test_the_table_has_every_class():
    text = repr([views_of(row, OURS) for row in ROWS])
    # That needs annotations, and has tests of its own.
    assert [name for name in CLASSES if f"{name}(" not in text] == ["Mosaic"]


@pytest.mark.parametrize(
    "name",
    sorted(set(CLASSES) - {"Mosaic", "PillowGaussianBlur", "ResizeToBucket", "TimmRandAugment"}),
)
def test_arguments_and_defaults_are_the_references(name):
    reference = getattr(v2, name, timm.data.random_erasing.RandomErasing)
    theirs = dict(inspect.signature(reference).parameters)
    for only_for_batches in ("num_splits", "device"):
        theirs.pop(only_for_batches, None)
    ours = inspect.signature(CLASSES[name]).parameters
    assert [each for each in ours if not each.startswith("as_")] == list(theirs)
    for each in theirs.values():
        default = each.default.value if isinstance(each.default, Enum) else each.default
        if default is not each.empty:
            assert (ours[each.name].default or 0) == (default or 0), each.name


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("Resize", {"size": 0}, "size is 0"),
        ("Resize", {"size": (4, 0)}, "width in size is 0"),
        ("Resize", {"size": 9, "max_size": 5}, "max_size is 5"),
        ("Resize", {"size": (9, 9), "max_size": 20}, "max_size only"),
        ("Resize", {"size": 9, "interpolation": "cubic"}, "interpolation.*cubic.*lanczos"),
        ("CenterCrop", {"size": 2.5}, "size is 2.5"),
        ("CenterCrop", {"size": (1, 2, 3)}, "height and width"),
        ("CenterCrop", {"size": "22"}, "size is '22'"),
        ("RandomResize", {"min_size": 9, "max_size": 9}, "max_size is 9"),
        ("RandomResizedCrop", {"size": 9, "scale": (1, 0.5)}, "scale is 1 to 0.5"),
        ("RandomCrop", {"size": 9, "padding": (1, 2, 3)}, "padding is .*1, 2 or 4"),
        ("RandomCrop", {"size": 9, "padding": (1, -2)}, "padding is -2"),
        ("Pad", {"padding": 1, "fill": 256}, "fill is 256"),
        ("Pad", {"padding": 1, "fill": (1, 2)}, "fill is .*one level, or three"),
        ("Pad", {"padding": 1, "padding_mode": "wrap"}, "padding_mode.*wrap.*symmetric"),
        ("RandomHorizontalFlip", {"p": 1.5}, "p is 1.5"),
        ("RandomGrayscale", {"p": float("nan")}, "p is nan"),
        ("Grayscale", {"num_output_channels": 2}, "num_output_channels is 2"),
        ("RandomRotation", {"degrees": -5}, "degrees is"),
        ("RandomRotation", {"degrees": 5, "interpolation": "lanczos"}, "interpolation must"),
        ("RandomAffine", {"degrees": 0, "shear": (0, 1, 2)}, "shear is"),
        ("RandomAffine", {"degrees": 0, "shear": (0, 1, 3, 2)}, "shear is 3 to 2"),
        ("RandomAffine", {"degrees": 0, "translate": (0, 2)}, "translate is 2"),
        ("ColorJitter", {"hue": 0.6}, "hue is"),
        ("ColorJitter", {"contrast": -0.1}, "contrast is"),
        ("RandomPosterize", {"bits": 9}, "bits is 9"),
        ("RandomSolarize", {"threshold": -1}, "threshold is -1"),
        ("GaussianBlur", {"kernel_size": (3, 4)}, "kernel_size is 4"),
        ("GaussianBlur", {"kernel_size": 3, "sigma": 0}, "sigma is 0"),
        ("PillowGaussianBlur", {"radius": (2, 1)}, "radius is 2 to 1"),
        ("RandAugment", {"magnitude": 31}, "magnitude is 31"),
        ("AutoAugment", {"policy": "mnist"}, "policy.*mnist.*svhn"),
        ("TimmRandAugment", {"config": "rand-x9"}, 'config has the section "x9"'),
        ("Normalize", {"std": (1, 0, 1)}, "std holds a zero"),
        ("Normalize", {"mean": (1, 1)}, "mean is"),
        ("RandomErasing", {"value": "noise"}, "value is 'noise'"),
        ("TimmRandomErasing", {"probability": 2}, "probability is 2"),
        ("TimmRandomErasing", {"mode": "blur"}, "mode.*blur.*pixel"),
        ("RandomApply", {"transforms": [], "p": -1}, "p is -1"),
        ("RandomChoice", {"transforms": [vision.RandomInvert()], "p": [1, 2]}, "2 weights in p"),
    ],
)
def test_a_bad_argument_is_named_at_construction(name, arguments, words):
    with pytest.raises(ValueError, match=f"^{name}: .*{words}") as caught:
        CLASSES[name](**arguments)
    assert isinstance(caught.value, pinfeed.Error)


def test_an_argument_of_the_wrong_type_is_named():
    with pytest.raises(TypeError, match="^RandomInvert: cannot take 'often' for its p.$"):
        vision.RandomInvert("often")
    with pytest.raises(TypeError, match="^RandomApply: .*is no pinfeed.vision.Step"):
        vision.RandomApply([v2.RandomInvert()])


def test_numpy_and_torch_numbers_are_taken(photos):
    def batch(number, numbers):
        steps = [
            vision.RandomAffine(number(20), numbers([0.25, 0.5]), shear=numbers([1, 2, 3, 4])),
            vision.RandomCrop(number(20), numbers([1, 2]), fill=numbers([9, 8, 7])),
            vision.ColorJitter(numbers([0.5, 1.5])),
            vision.Normalize(numbers([0.5]), numbers([0.25])),
        ]
        return first_batch(vision.ImageFolder(photos, steps))

    for number, numbers in [(np.int64, np.array), (torch.tensor, torch.tensor)]:
        assert_same(batch(number, numbers), batch(int, list))


def first_batch(dataset):
    return next(iter(pinfeed.Loader(dataset, 6, num_workers=0)))


class Described(vision.ImageFolder):
    def __init__(self, root, side):
        super().__init__(root, [vision.RandomCrop(side)])
        self.side = side


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_give_the_same_batches_from_any_folder(clone, photos, tmp_path, monkeypatch):
    transforms = [view for row in ROWS for view in views_of(row, OURS)]
    assert clone(transforms) == transforms

    with tarfile.open(tmp_path / "0.tar", "w") as shard:
        for number, path in enumerate(sorted(photos.glob("a/*.jpg"))):
            shard.add(path, f"{number}.picture")
    view = dataclasses.replace(views_of("timm", OURS)[0], dtype="float16", layout="nhwc")
    monkeypatch.chdir(tmp_path)
    datasets = [vision.ImageShards("0.tar", view, image="picture")]
    monkeypatch.chdir(photos)
    datasets += [vision.ImageFolder(".", view), Described(".", 30)]
    monkeypatch.chdir("/")
    for dataset in datasets:
        assert type(clone(dataset)) is type(dataset)
        assert_same(first_batch(clone(dataset)), first_batch(dataset))
    assert (clone(datasets[2]).side, clone(datasets[2]).classes) == (30, ["a", "b", "c"])
