"""Every step and recipe, each written once for our classes and for the references'."""

import dataclasses
import random
from functools import partial

import PIL
import timm.data
import timm.data.random_erasing
import torch
from PIL import Image, ImageFilter
from torchvision import transforms as v1
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode, v2

from pinfeed import vision

IS_PILLOW_13 = int(PIL.__version__.partition(".")[0]) >= 13
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NEAREST, BILINEAR, BICUBIC = WARPS = [
    InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic")
]
FILTERS = [*WARPS, *(InterpolationMode(name) for name in ("box", "hamming", "lanczos"))]
PADDING_MODES = ["constant", "edge", "reflect", "symmetric"]
ORANGE = (250, 120, 7)


class Ours:
    """pinfeed.vision, following the installed Pillow. `dtype` says what ToTensor would."""

    def __init__(self, as_pillow_13=IS_PILLOW_13):
        self.as_pillow_13 = as_pillow_13

    def __getattr__(self, name):
        kind = getattr(vision, name)
        if any(field.name == "as_pillow_13" for field in dataclasses.fields(kind)):
            return partial(kind, as_pillow_13=self.as_pillow_13)
        return kind

    def ToTensor(self):
        return "float32"

    def PILToTensor(self):
        return "uint8"

    def join(self, steps):
        dtype = "float32" if "float32" in steps else "uint8"
        return vision.Transform([step for step in steps if not isinstance(step, str)], dtype)


class PillowGaussianBlur:
    def __init__(self, radius=(0.1, 2.0)):
        self.radius = radius

    def __call__(self, image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(*self.radius)))


@dataclasses.dataclass
class ResizeToBucket:
    """As kohya's scripts choose and fit a bucket, with Pillow."""

    buckets: list
    resample: int = Image.BILINEAR

    def __call__(self, image):
        errors = [abs(w / h - image.width / image.height) for h, w in self.buckets]
        own, nearest = image.size[::-1], self.buckets[errors.index(min(errors))]
        height, width = own if own in self.buckets else nearest
        is_wider = image.width / image.height > width / height
        scale = height / image.height if is_wider else width / image.width
        image = image.resize([int(side * scale + 0.5) for side in image.size], self.resample)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        return image.crop((left, top, left + width, top + height))


class Theirs:
    """torchvision's v1 or v2, and what it lacks from timm and Pillow."""

    RandomResize = v2.RandomResize
    RandomShortestSize = v2.RandomShortestSize
    ScaleJitter = v2.ScaleJitter
    ResizeToBucket = ResizeToBucket
    PillowGaussianBlur = PillowGaussianBlur
    TimmRandomErasing = partial(timm.data.random_erasing.RandomErasing, device="cpu")

    def __init__(self, module):
        self.module = module

    def __getattr__(self, name):
        return getattr(self.module, name)

    def ToTensor(self):
        if self.module is v1:
            return v1.ToTensor()
        return v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def TimmRandAugment(self, config, interpolation=None, fill=(128,) * 3, translate_pct=0.45):
        settings = {"img_mean": fill, "translate_pct": translate_pct}
        if interpolation is not None:
            settings["interpolation"] = interpolation
        return timm.data.rand_augment_transform(config, settings)

    def join(self, steps):
        return self.module.Compose(steps)


OURS, V1, V2 = Ours(), Theirs(v1), Theirs(v2)


def call(name, *arguments, **options):
    return lambda t: [getattr(t, name)(*arguments, **options)]


def on_grey(make):
    return lambda t: [t.Grayscale(), *make(t)]


# Each is followed by a CenterCrop, which pads, and so shows all of a small image.
ON_PIXELS = {
    **{f"Resize {f.value}": call("Resize", 23, f) for f in FILTERS},
    **{f"Resize to two sides {f.value}": call("Resize", (19, 70), f) for f in FILTERS},
    **{
        f"RandomResizedCrop {f.value}": call("RandomResizedCrop", (21, 30), interpolation=f)
        for f in FILTERS
    },
    "Resize with max_size": call("Resize", [30], Image.BICUBIC, 41),
    "Resize nearest-exact": call("Resize", (40, 9), InterpolationMode.NEAREST_EXACT),
    "RandomResize": call("RandomResize", 5, 60, BICUBIC),
    "RandomShortestSize": call("RandomShortestSize", [41, 50, 63], 90),
    "ScaleJitter": call("ScaleJitter", (200, 160), (0.3, 1.5), BICUBIC),
    "ResizeToBucket": call("ResizeToBucket", [(20, 60), (33, 33), (48, 48), (70, 30)]),
    "CenterCrop": call("CenterCrop", (2, 31)),
    "flips": lambda t: [t.RandomHorizontalFlip(), t.RandomVerticalFlip(0.7)],
    **{f"Pad {m}": call("Pad", (1, 7, 4, 0), 250, m) for m in PADDING_MODES},
    "Pad with two numbers": call("Pad", (2, 5), ORANGE),
    "Pad with one number": call("Pad", [3]),
    **{
        f"RandomCrop {m}": lambda t, m=m: [
            t.RandomCrop((9, 8), 4, False, 120, m),
            t.RandomHorizontalFlip(),
        ]
        for m in PADDING_MODES
    },
    **{
        f"RandomCrop if needed {m}": call("RandomCrop", (50, 45), None, True, 9, m)
        for m in PADDING_MODES
    },
    **{
        f"RandomCrop padded twice {m}": call("RandomCrop", 48, 2, True, 9, m) for m in PADDING_MODES
    },
    "RandomCrop with four borders": call("RandomCrop", 40, (1, 2, 3, 4), True, ORANGE),
    "RandomCrop with two borders": call("RandomCrop", 5, (2, 6), padding_mode="reflect"),
    **{f"RandomRotation {f.value}": call("RandomRotation", 180, f, fill=ORANGE) for f in WARPS},
    **{
        f"RandomRotation expanded {f.value}": call("RandomRotation", (-400, 90), f, True)
        for f in WARPS
    },
    **{
        f"RandomRotation about a point {f.value}": call("RandomRotation", 40, f, center=(2, 11))
        for f in WARPS
    },
    "RandomRotation expanded about a point": call(
        "RandomRotation", 60, BILINEAR, True, (0, 3), 200
    ),
    **{
        f"right angles {f.value}{' expanded' * expand}": lambda t, f=f, expand=expand: [
            t.RandomChoice(
                [t.RandomRotation((a, a), f, expand) for a in (0, 90, 180, 270, -90, 360)]
            )
        ]
        for f in WARPS
        for expand in (False, True)
    },
    **{
        f"RandomAffine {f.value}": call(
            "RandomAffine", 30, (0.2, 0.3), (0.6, 1.7), (-20, 10, -5, 25), f, ORANGE
        )
        for f in WARPS
    },
    **{
        f"RandomAffine upright {f.value}": call("RandomAffine", 0, (0.4, 0.1), (0.3, 3), None, f)
        for f in WARPS
    },
    "RandomAffine with one shear": call("RandomAffine", (10, 20), shear=15, center=(1, 7), fill=90),
    "RandomAffine of flat areas": lambda t: [
        # There the last bit of the matrix decides, since Pillow truncates.
        t.RandomPosterize(2, 1),
        t.RandomAffine(30, (0.2, 0.3), (0.6, 1.7), (-20, 10, -5, 25), BICUBIC),
    ],
    "RandomAffine with two shears": call("RandomAffine", 0, shear=(5, 40)),
    "Grayscale": call("Grayscale"),
    "Grayscale to three": call("Grayscale", 3),
    "RandomGrayscale": call("RandomGrayscale", 0.6),
    "brightness": call("ColorJitter", 1.5),
    "contrast": call("ColorJitter", contrast=(0, 3)),
    "saturation": call("ColorJitter", saturation=(0, 3)),
    "hue": call("ColorJitter", hue=0.5),
    "ColorJitter": call("ColorJitter", 0.4, 0.4, (0.5, 1.1), (-0.1, 0.3)),
    "RandomSolarize": lambda t: [t.RandomSolarize(128), t.RandomSolarize(40.5, 0.8)],
    "RandomPosterize": lambda t: [t.RandomChoice([t.RandomPosterize(b, 0.9) for b in range(1, 9)])],
    "RandomInvert": call("RandomInvert"),
    "RandomAutocontrast": call("RandomAutocontrast", 0.9),
    "RandomEqualize": call("RandomEqualize", 0.9),
    "RandomAdjustSharpness": lambda t: [t.RandomAdjustSharpness(2.3), t.RandomAdjustSharpness(0)],
    "PillowGaussianBlur": call("PillowGaussianBlur"),
    "PillowGaussianBlur wide": call("PillowGaussianBlur", (0, 30)),
    "GaussianBlur": call("GaussianBlur", (3, 9), (0.3, 3)),
    "RandAugment": call("RandAugment"),
    "RandAugment bicubic": call("RandAugment", 3, 7, 11, BICUBIC, ORANGE),
    "TrivialAugmentWide": call("TrivialAugmentWide"),
    "TrivialAugmentWide bilinear": call("TrivialAugmentWide", 8, BILINEAR, 128),
    **{f"AutoAugment {p.value}": call("AutoAugment", p) for p in AutoAugmentPolicy},
    "AutoAugment bilinear": call("AutoAugment", AutoAugmentPolicy.SVHN, BILINEAR, ORANGE),
    **{
        f"timm {config}": call("TimmRandAugment", config)
        for config in [
            "rand",
            "rand-m9-mstd0.5-inc1",
            "rand-m7-n4-p1-mstd101",
            "rand-m14-mmax20-mstd3-n3-p0.8-inc1",
            "rand-m14-mmax20-n3-p0.8",
            "rand-m6-mstd2-t3a",
            "rand-m8-n3-t3aw",
            "rand-m8-n5-tweights",
        ]
    },
    "timm nearest": call("TimmRandAugment", "rand-m5-n3-p1", Image.NEAREST, ORANGE, 0.2),
    "RandomApply": lambda t: [
        t.RandomApply([t.RandomInvert(), t.RandomApply([t.RandomRotation(9)], 0.8)], 0.7),
        t.RandomHorizontalFlip(),
    ],
    "RandomChoice": lambda t: [
        t.RandomChoice(
            [t.ColorJitter(0.5), t.Pad(2, 99), t.RandomInvert(1), t.Resize(9)], [3, 1, 0, 2]
        )
    ],
    "colour between two resizes": lambda t: [
        t.RandomVerticalFlip(),
        t.Resize((20, 33)),
        t.Pad(3, ORANGE),
        t.ColorJitter(0, 0.8),
        t.RandomHorizontalFlip(),
        t.RandomResizedCrop(27, interpolation=BICUBIC),
        t.RandomEqualize(),
    ],
    "grey ColorJitter": on_grey(call("ColorJitter", 0.4, 0.4, 0.4, 0.4)),
    "grey RandAugment": on_grey(call("RandAugment", 4, 20, fill=70)),
    "grey Pad": on_grey(call("Pad", 3, 200)),
}

# Each comes after a resize to 20 x 28.
ON_TENSORS = {
    "ToTensor": lambda t: [t.ToTensor()],
    "Normalize": lambda t: [t.ToTensor(), t.Normalize(MEAN, STD)],
    "grey Normalize": on_grey(
        lambda t: [t.ToTensor(), t.Normalize([0.4], [0.3]), t.RandomErasing(value=2)]
    ),
    "RandomErasing": lambda t: [t.ToTensor(), t.Normalize(MEAN, STD), t.RandomErasing(0.8)],
    "RandomErasing before Normalize": lambda t: [
        t.ToTensor(),
        t.RandomErasing(0.9, (0.3, 0.9), (0.1, 2), (0.1, 0.5, 0.9)),
        t.Normalize(MEAN, STD),
        t.RandomApply([t.RandomErasing(1, value=-3)]),
    ],
    "RandomErasing with noise": lambda t: [t.ToTensor(), t.RandomErasing(0.9, value="random")],
    "RandomErasing of bytes": lambda t: [
        t.PILToTensor(),
        t.RandomErasing(0.9, value=ORANGE),
        t.RandomVerticalFlip(),
    ],
    **{
        f"timm erasing {mode}": lambda t, mode=mode: [
            t.ToTensor(),
            t.Normalize(MEAN, STD),
            t.TimmRandomErasing(0.8, mode=mode, max_count=3),
        ]
        for mode in ("const", "rand", "pixel")
    },
}


def train(t, *more):
    return [
        t.RandomResizedCrop(224),
        t.RandomHorizontalFlip(),
        *more,
        t.ToTensor(),
        t.Normalize(MEAN, STD),
    ]


def timm_recipe(t):
    config = "rand-m9-mstd0.5-inc1"
    if not isinstance(t, Ours):
        options = {"interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
        return [timm.data.create_transform(224, is_training=True, auto_augment=config, **options)]
    return [
        t.RandomResizedCrop(224, interpolation="bicubic"),
        t.RandomHorizontalFlip(),
        t.TimmRandAugment(config, "bicubic", (124, 116, 104)),
        t.ToTensor(),
        t.Normalize(),
        t.TimmRandomErasing(0.25, mode="pixel"),
    ]


def dino_view(t, view):
    side, scale = (224, (0.4, 1)) if view < 2 else (96, (0.05, 0.4))
    return [
        t.RandomResizedCrop(side, scale, interpolation=BICUBIC),
        t.RandomHorizontalFlip(),
        t.RandomApply([t.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        t.RandomGrayscale(0.2),
        t.RandomApply([t.PillowGaussianBlur()], {0: 1, 1: 0.1}.get(view, 0.5)),
        *([t.RandomSolarize(128, 0.2)] if view == 1 else []),
        t.ToTensor(),
        t.Normalize(MEAN, STD),
    ]


def segmentation(t):
    geometry = [
        t.RandomResize(260, 1041),
        t.RandomHorizontalFlip(),
        t.RandomCrop(480, pad_if_needed=True),
    ]
    return [*geometry, t.ToTensor(), t.Normalize(MEAN, STD)]


# Each gives a list of views.
RECIPES = {
    "train": lambda t: [train(t)],
    "randaugment": lambda t: [[*train(t, t.RandAugment()), t.RandomErasing(0.25)]],
    "timm": lambda t: [timm_recipe(t)],
    "dino": lambda t: [dino_view(t, view) for view in range(10)],
    "segmentation": lambda t: [segmentation(t)],
}

ROWS = [*ON_PIXELS, *ON_TENSORS, *RECIPES]


def views_of(row, t, side=96):
    """A Transform for each view, or a Compose."""
    if row in ON_PIXELS:
        # torchvision's blur refuses an image that is smaller than its reach.
        room = [t.Pad(4)] if row == "GaussianBlur" else []
        views = [[*room, *ON_PIXELS[row](t), t.CenterCrop(side), t.PILToTensor()]]
    elif row in ON_TENSORS:
        views = [[t.Resize((20, 28)), *ON_TENSORS[row](t)]]
    else:
        views = RECIPES[row](t)
    return [t.join(steps) for steps in views]
