"""The steps of pinfeed.vision, with torchvision's names, arguments and defaults."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pinfeed import _core
from pinfeed._arguments import as_list
from pinfeed.vision import step_arguments as read
from pinfeed.vision.pillow_version import default_pillow

_Size = int | Sequence[int]
_Range = float | Sequence[float]
_Fill = float | Sequence[float] | None
_Filter = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
_Interpolation = _Filter | Enum | int
_PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]

# The arguments that mean the same in every step.
_READERS: dict[str, Callable[[Any], object]] = {
    "size": read.sides,
    "interpolation": read.filter_name,
    "fill": read.colour,
    "as_pillow_13": lambda flag: default_pillow() == 13 if flag is None else flag,
}


def _read(name: str, value: object) -> object:
    return _READERS[name](value) if name in _READERS else read.plain(value)


class Step:
    """The base of the steps in pinfeed.vision. Others cannot be added from Python."""

    # The name in C++.
    _kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls._kind = cls.__name__

    def __post_init__(self) -> None:
        try:
            self._native()
        except TypeError as error:
            raise TypeError(f"{self._kind}: {error}") from None
        except _core.StepError as error:
            raise read.ArgumentError(f"{self._kind}: {error.cause}") from None
        except ValueError as error:
            raise read.ArgumentError(f"{self._kind}: {error}") from None

    def _native(self) -> _core.Step:
        return self._make()

    def _make(self, kind: str = "", /, **changed: object) -> _core.Step:
        """The core ignores the arguments that its step lacks, such as `antialias`."""
        arguments = {name: _read(name, x) for name, x in vars(self).items() if name not in changed}
        return _core.Step(kind or self._kind, **arguments | changed)


def natives(steps: Sequence[Step]) -> list[_core.Step]:
    for step in steps:
        require(step, Step)
    return [step._native() for step in steps]


def require(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(
            f"{value!r} is no pinfeed.vision.{kind.__name__}. To keep torchvision's transforms, "
            "put both kinds in its Compose, and use defer() or DataLoader(native=True)."
        )


@dataclass(frozen=True)
class Resize(Step):
    """One number is the short side, and keeps the aspect ratio. Two are height and width.

    Pillow 13 rounds many tall images differently from earlier ones. The step follows the installed
    Pillow, or 12 without one, unless `as_pillow_13` is True or False.
    `antialias` has no effect, as on any Pillow image.
    """

    size: _Size
    interpolation: _Interpolation = "bilinear"
    max_size: int | None = None
    as_pillow_13: bool | None = None
    antialias: bool | None = True

    def _native(self) -> _core.Step:
        size, interpolation = read.lengths(self.size), read.resize_filter(self.interpolation)
        if len(size) == 1:
            return self._make(
                size=size[0], max_size=self.max_size or 0, interpolation=interpolation
            )
        if self.max_size is not None:
            raise ValueError("it takes max_size only with a size of one number.")
        return self._make("ResizeTo", interpolation=interpolation)


@dataclass(frozen=True)
class RandomResize(Step):
    """Resizes the short side to `min_size` or more, and less than `max_size`."""

    min_size: int
    max_size: int
    interpolation: _Interpolation = "bilinear"
    antialias: bool | None = True
    as_pillow_13: bool | None = None

    def _native(self) -> _core.Step:
        return self._make(interpolation=read.resize_filter(self.interpolation))


@dataclass(frozen=True)
class RandomShortestSize(Step):
    """Resizes the short side to one of `min_size`, or less to keep the long one to `max_size`."""

    min_size: _Size
    max_size: int | None = None
    interpolation: _Interpolation = "bilinear"
    antialias: bool | None = True
    as_pillow_13: bool | None = None

    def _native(self) -> _core.Step:
        sizes = read.plain(self.min_size) if read.is_many(self.min_size) else [self.min_size]
        interpolation = read.resize_filter(self.interpolation)
        return self._make(min_size=sizes, max_size=self.max_size or 0, interpolation=interpolation)


@dataclass(frozen=True)
class ScaleJitter(Step):
    """Resizes the image to fit into `target_size` times a random factor, and keeps its shape.

    As in torchvision, `target_size` is the width and then the height.
    """

    target_size: Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: _Interpolation = "bilinear"
    antialias: bool | None = True
    as_pillow_13: bool | None = None

    def _native(self) -> _core.Step:
        sides = read.lengths(self.target_size, "target_size", "width and height")
        interpolation = read.resize_filter(self.interpolation)
        return self._make(target_size=(sides[-1], sides[0]), interpolation=interpolation)


@dataclass(frozen=True)
class ResizeToBucket(Step):
    """Resizes the image to just cover the bucket of the nearest shape, and crops the rest.

    `buckets` are heights and widths, such as those of `aspect_buckets`. The crop is in the middle,
    unless `random_crop` is set. For AspectBucketSampler, no earlier step may change the shape.
    """

    buckets: Sequence[Sequence[int]]
    interpolation: _Interpolation = "bilinear"
    random_crop: bool = False
    as_pillow_13: bool | None = None

    def _native(self) -> _core.Step:
        sides = [side for bucket in read.size_list("buckets", self.buckets) for side in bucket]
        return self._make(buckets=sides, interpolation=read.resize_filter(self.interpolation))


@dataclass(frozen=True)
class Mosaic(Step):
    """Puts the image and three random others around a random point of a square, as YOLO does.

    It is the first step of an AnnotatedImages. Each image is resized as by `cv2.resize`, to a long
    side of `size` times a factor in the range `scale`. Boxes, keypoints and masks follow.
    """

    size: int = 640
    scale: Sequence[float] = (0.5, 1.5)
    fill: _Fill = 114

    def _native(self) -> _core.Step:
        return self._make(size=read.plain(self.size))


@dataclass(frozen=True)
class CenterCrop(Step):
    """Crops the middle of the image, and pads a smaller image with black."""

    size: _Size


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Crops a random part of the image, and resizes it to `size`."""

    size: _Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: _Interpolation = "bilinear"
    as_pillow_13: bool | None = None
    antialias: bool | None = True


@dataclass(frozen=True)
class RandomCrop(Step):
    """Crops a part of `size` at a random place. `padding` is applied first, as in Pad."""

    size: _Size
    padding: _Size | None = 0
    pad_if_needed: bool = False
    fill: _Fill = 0
    padding_mode: _PaddingMode = "constant"

    def _native(self) -> _core.Step:
        borders = read.borders(self.padding)
        if len(set(borders)) == 1:
            return self._make(padding=borders[0])
        both = [self._make("Pad", padding=borders), self._make(padding=0)]
        return _core.Step("RandomApply", transforms=both, p=1)


@dataclass(frozen=True)
class Pad(Step):
    """Adds a border.

    `padding` is one number for all sides; two for across and down; or left, top, right and bottom.
    """

    padding: _Size
    fill: _Fill = 0
    padding_mode: _PaddingMode = "constant"

    def _native(self) -> _core.Step:
        return self._make(padding=read.borders(self.padding))


@dataclass(frozen=True)
class RandomHorizontalFlip(Step):
    """Mirrors left and right, at random."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomVerticalFlip(Step):
    """Mirrors top and bottom, at random."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomRotation(Step):
    """Rotates anticlockwise by a random angle. `center` is x and y, from the top left corner."""

    degrees: _Range
    interpolation: _Interpolation = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: _Fill = 0


@dataclass(frozen=True)
class RandomAffine(Step):
    """Rotates, moves, scales and shears by random amounts.

    Angles are clockwise. The last two of four numbers for `shear` are along the y axis. v2 rounds
    its matrix differently, which moves a few bytes, and `as_torchvision_v2` follows it.
    """

    degrees: _Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: _Range | None = None
    interpolation: _Interpolation = "nearest"
    fill: _Fill = 0
    center: Sequence[float] | None = None
    as_torchvision_v2: bool = False

    def _native(self) -> _core.Step:
        along_x, along_y = read.shears(self.shear)
        return self._make(shear=along_x, shear_y=along_y)


@dataclass(frozen=True)
class Grayscale(Step):
    """Converts the image to grey."""

    num_output_channels: int = 1


@dataclass(frozen=True)
class RandomGrayscale(Step):
    """Converts the image to grey at random, and keeps its channels."""

    p: float = 0.1


@dataclass(frozen=True)
class ColorJitter(Step):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order."""

    brightness: _Range | None = 0
    contrast: _Range | None = 0
    saturation: _Range | None = 0
    hue: _Range | None = 0

    def _native(self) -> _core.Step:
        return self._make(**{name: 0 for name, value in vars(self).items() if value is None})


@dataclass(frozen=True)
class RandomSolarize(Step):
    """Inverts the levels from `threshold` up, which is counted from 0 to 255."""

    threshold: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomPosterize(Step):
    """Keeps only the top `bits` bits of each level, at random."""

    bits: int
    p: float = 0.5


@dataclass(frozen=True)
class RandomInvert(Step):
    """Inverts the colours, at random."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomAutocontrast(Step):
    """Stretches each channel to the full range, at random."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomEqualize(Step):
    """Equalises each channel's histogram, at random."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomAdjustSharpness(Step):
    """Sharpens or blurs the image, at random."""

    sharpness_factor: float
    p: float = 0.5


@dataclass(frozen=True)
class GaussianBlur(Step):
    """torchvision's blur, whose last bit depends on its back end. A few bytes differ by one.

    Two numbers for `kernel_size` are width and height.
    """

    kernel_size: _Size
    sigma: _Range = (0.1, 2.0)

    def _native(self) -> _core.Step:
        kernel = read.lengths(self.kernel_size, "kernel_size", "width and height")
        return self._make(
            kernel_size=(kernel[-1], kernel[0]), sigma=read.bounds("sigma", self.sigma)
        )


@dataclass(frozen=True)
class PillowGaussianBlur(Step):
    """Pillow's ImageFilter.GaussianBlur, as SimCLR, MoCo and DINO use it."""

    radius: _Range = (0.1, 2.0)

    def _native(self) -> _core.Step:
        return self._make(radius=read.bounds("radius", self.radius))


@dataclass(frozen=True)
class RandAugment(Step):
    """Applies `num_ops` random operations of one magnitude.

    v2 rounds some thresholds of solarising differently, and `as_torchvision_v2` follows it.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: _Interpolation = "nearest"
    fill: _Fill = None
    as_torchvision_v2: bool = False


@dataclass(frozen=True)
class TrivialAugmentWide(Step):
    """Applies one random operation with a random magnitude."""

    num_magnitude_bins: int = 31
    interpolation: _Interpolation = "nearest"
    fill: _Fill = None
    as_torchvision_v2: bool = False


@dataclass(frozen=True)
class AutoAugment(Step):
    """Applies a random pair of operations from a published policy."""

    policy: Literal["imagenet", "cifar10", "svhn"] | Enum = "imagenet"
    interpolation: _Interpolation = "nearest"
    fill: _Fill = None
    as_torchvision_v2: bool = False

    def _native(self) -> _core.Step:
        return self._make(policy=getattr(self.policy, "value", self.policy))


@dataclass(frozen=True)
class TimmRandAugment(Step):
    """timm's rand_augment_transform, for a `config` such as "rand-m9-mstd0.5-inc1".

    Without an `interpolation`, each operation draws bilinear or bicubic. timm's create_transform
    fills with the mean, which for ImageNet is (124, 116, 104).
    """

    config: str = "rand"
    interpolation: _Interpolation | None = None
    fill: _Fill = 128
    translate_pct: float = 0.45

    def _native(self) -> _core.Step:
        return self._make(interpolation=None) if self.interpolation is None else self._make()


@dataclass(frozen=True)
class Normalize(Step):
    """(x / 255 - mean) / std. Only erasing may follow. The defaults are ImageNet's."""

    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    inplace: bool = False

    def _native(self) -> _core.Step:
        return self._make(
            mean=read.per_channel("mean", self.mean), std=read.per_channel("std", self.std)
        )


@dataclass(frozen=True)
class RandomErasing(Step):
    """Overwrites a rectangle with `value`, or with standard normal noise for "random".

    After Normalize, the value is normalised. Straight before it or at the end, it is x / 255.
    Earlier, and for uint8, it is a level from 0 to 255, and there is no noise.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: _Range | Literal["random"] = 0
    inplace: bool = False

    def _native(self) -> _core.Step:
        if isinstance(self.value, str) and self.value == "random":
            return self._make(value=[0], noise=True)
        return self._make(value=read.per_channel("value", self.value))


@dataclass(frozen=True)
class TimmRandomErasing(Step):
    """timm's RandomErasing: zeros, one colour of noise for each rectangle, or noise throughout."""

    probability: float = 0.5
    min_area: float = 0.02
    max_area: float = 1 / 3
    min_aspect: float = 0.3
    max_aspect: float | None = None
    mode: Literal["const", "rand", "pixel"] = "const"
    min_count: int = 1
    max_count: int | None = None

    def _native(self) -> _core.Step:
        return self._make(max_aspect=self.max_aspect or 0, max_count=self.max_count or 0)


@dataclass(frozen=True)
class RandomApply(Step):
    """Applies all of the steps with the probability `p`, and otherwise none."""

    transforms: Sequence[Step]
    p: float = 0.5

    def _native(self) -> _core.Step:
        return self._make(transforms=natives(self.transforms))


@dataclass(frozen=True)
class RandomChoice(Step):
    """Applies one of the steps, chosen by the weights in `p`.

    To make several steps one choice, give `RandomApply(steps, 1)`.
    """

    transforms: Sequence[Step]
    p: Sequence[float] | None = None

    def _native(self) -> _core.Step:
        weights = [] if self.p is None else as_list(self.p)
        return self._make(transforms=natives(self.transforms), p=weights)


# A type checker would take a computed list for an empty one.
if not TYPE_CHECKING:
    __all__ = sorted(kind.__name__ for kind in (Step, *Step.__subclasses__()))
