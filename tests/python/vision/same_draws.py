"""Runs torchvision's, timm's and open_clip's own transforms on the draws that our steps make.

Only their random functions are replaced. Which generator a step draws from, and in what order, is
part of what a seed means, and is pinned here.
"""

import copy
import math
import random
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import timm.data.random_erasing
import torch

sys.path.append(str(Path(__file__).parents[2] / "vision"))
from reference_rng import Rng


def image_seed(position, seed=0, epoch=0):
    """What a Loader gives the image at this place of an epoch."""
    return Rng(seed).fork(epoch).fork(1).fork(position).bits()


def view_rng(position, view=0):
    return Rng(image_seed(position)).fork(view)


class EmptyCrop(Exception):
    """timm takes a crop without pixels from a tiny image, where torchvision and we draw again."""


# These draw from the view's generator. Any other random step gets a fork of it.
SHARING = {"RandomResizedCrop", "RandomCrop", "RandomHorizontalFlip", "RandomVerticalFlip"}
FORKING = {
    "ColorJitter",
    "ScaleJitter",
    "TrivialAugmentWide",
    "AutoAugment",
    "color_jitter",
    "gray_scale",
}


class Draws:
    """Stands in for the random functions. Noise becomes NaN, since it has no reference."""

    def __init__(self):
        self.shared = self.rng = self.own = None
        self.forks = 0
        self.next_unit = None
        self.precision = torch.float32

    def start(self, rng):
        self.shared, self.forks = rng, 0

    def follow(self, step):
        """A copy of the transform, in which each step first takes the generator that ours would."""
        step = copy.copy(step)
        if hasattr(step, "transforms"):
            inner = [self.follow(each) for each in step.transforms]
            vars(step)["transforms"] = inner
        if hasattr(step, "transf"):
            step.transf = self.follow(step.transf)

        def call(image):
            with self._turn_of(step, image):
                return step(image)

        return call

    def _fork(self):
        self.forks += 1
        return self.shared.fork(self.forks - 1)

    @contextmanager
    def _turn_of(self, step, image):
        name, is_v2 = type(step).__name__, ".v2." in type(step).__module__
        self.rng, self.next_unit = None, lambda: self.rng.unit()
        self.precision = torch.float64 if name == "RandomResizedCrop" else torch.float32
        if name == "RandomCrop":
            self._start_crop(step, image, is_v2)
        elif name == "RandomResizedCropAndInterpolation":
            self._start_timm_crop(step, image)
        elif name in SHARING:
            self.rng = self.shared
        elif name in FORKING or name.startswith("Rand") or name.endswith("GaussianBlur"):
            self.rng = self.own = self._fork()
        if is_v2 and name == "AutoAugment":
            self.next_unit = iter(self._units_of_v2_auto_augment(step, image)).__next__
        elif is_v2 and name in ("RandAugment", "TrivialAugmentWide"):
            self.next_unit = lambda: 1.0 - self.rng.below(2)
        yield

    def _start_crop(self, step, image, is_v2):
        """torchvision skips the draws for a crop that has only one place. We do not."""
        padding = np.resize(step.padding or 0, 4)
        if len(set(padding)) > 1:
            self._fork()
        self.rng = copy.copy(self.shared)
        height = image.shape[-2] if torch.is_tensor(image) else image.height
        if is_v2 and height + padding[2] + padding[3] == step.size[0]:
            self.rng.bits()
        self.shared.bits(), self.shared.bits()

    def _start_timm_crop(self, step, image):
        if isinstance(step.interpolation, tuple):
            self.own = self._fork()
        self.rng = copy.copy(self.shared)
        if 0 in step.get_params(image, step.scale, step.ratio)[2:]:
            raise EmptyCrop
        self.rng = self.shared

    def _units_of_v2_auto_augment(self, step, image):
        """v2 draws a sign only when it needs one, and v1 draws all at the start."""
        ahead = copy.copy(self.rng)
        pair = step._policies[ahead.below(len(step._policies))]
        luck, signs = [ahead.unit(), ahead.unit()], [ahead.below(2), ahead.below(2)]
        units = []
        for (name, probability, _), unit, sign in zip(pair, luck, signs, strict=True):
            units.append(unit)
            if unit <= probability and step._AUGMENTATION_SPACE[name][1]:
                units.append(float(sign))
        return units

    def _rand(self, size):
        count = size if isinstance(size, int) else math.prod(size)
        return torch.tensor([self.next_unit() for _ in range(count)]).reshape(size)

    def _randint(self, *bounds, size=None, dtype=None):
        if size is None:
            *bounds, size = bounds
        low, high = bounds if len(bounds) == 2 else (0, *bounds)
        numbers = [low + self.rng.below(high - low) for _ in range(math.prod(size))]
        return torch.tensor(numbers).reshape(size)

    def _randperm(self, count):
        order = list(range(count))
        for i in range(count - 1):
            j = i + self.rng.below(count - i)
            order[i], order[j] = order[j], order[i]
        return torch.tensor(order)

    def _uniform(self, low, high):
        return torch.tensor([self.rng.uniform(float(low), float(high))], dtype=self.precision)

    def _index(self, count, weights):
        is_even = weights is None or len(set(weights)) == 1
        return self.rng.below(count) if is_even else self.rng.choose(weights)

    def _numpy_choice(self, items, count, replace, p):
        if p is None:
            return [items[self.rng.below(len(items))] for _ in range(count)]
        weights, chosen = list(p), []
        for _ in range(count):
            index = self.rng.choose(weights)
            weights[index] = weights[index] if replace else 0
            chosen.append(items[index])
        return chosen

    @contextmanager
    def patched(self):
        get_pixels = timm.data.random_erasing._get_pixels

        def pixels_after_their_seed(*arguments, **options):
            self.rng.bits()
            return get_pixels(*arguments, **options)

        replacements = {
            torch: {
                "rand": self._rand,
                "randint": self._randint,
                "randperm": self._randperm,
                "multinomial": lambda p, _: self._index(len(p), p.tolist()),
            },
            torch.Tensor: {
                "uniform_": lambda _, low, high: self._uniform(low, high),
                "normal_": lambda tensor: tensor.fill_(math.nan),
            },
            random: {
                "random": lambda: self.rng.uniform(),
                "uniform": lambda low, high: self.rng.uniform(low, high),
                "randint": lambda low, high: low + self.rng.below(high - low + 1),
                "gauss": lambda mean, deviation: mean + self.rng.normal() * deviation,
                "choice": lambda items: items[self.own.below(len(items))],
                "choices": lambda items, weights: [items[self._index(len(items), weights)]],
            },
            np.random: {"choice": self._numpy_choice},
            timm.data.random_erasing: {"_get_pixels": pixels_after_their_seed},
        }
        with ExitStack() as stack:
            for owner, functions in replacements.items():
                stack.enter_context(mock.patch.multiple(owner, **functions))
            yield


def with_our_draws(transform, images, view=0):
    """`images` maps places in the epoch to Pillow images. So does the result, to tensors."""
    draws, results = Draws(), {}
    followed = draws.follow(transform)
    with draws.patched():
        for position, image in images.items():
            draws.start(view_rng(position, view))
            try:
                results[position] = followed(image).as_subclass(torch.Tensor)
            except EmptyCrop:
                continue
    return results
