"""The rows of the comparison: which figures stand side by side, and the ratio to reach."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One value of a trial. Of several trials, that with the highest median counts."""

    name: str
    trials: tuple[str, ...]
    key: str = "rate"


@dataclass(frozen=True)
class Line:
    what: str
    ours: Figure
    theirs: Figure
    target: float | None = None
    lower_is_better: bool = False


@dataclass(frozen=True)
class Row:
    #: The rows of one subject make a table.
    subject: str
    #: What files.make has to provide.
    data: str
    lines: list[Line]


def pinfeed(trial: str, key: str = "rate") -> Figure:
    return Figure("pinfeed", (trial,), key)


def pytorch(trial: str, key: str = "rate") -> Figure:
    return Figure("PyTorch", (trial,), key)


def fed(what: str, trial: str, target: float | None = None) -> Line:
    alone = Figure("the step alone", (trial.partition("-")[0] + "-alone",))
    return Line(what, pinfeed(trial), alone, target)


def like_train(what: str, trial: str, target: float | None = None) -> Line:
    return Line(what, pinfeed(trial), Figure("`train`", OURS.trials), target)


def recipe(what: str, name: str, target: float | None = None) -> Line:
    return Line(what, pinfeed(f"pinfeed-{name}"), pytorch(f"pytorch-{name}"), target)


def less(what: str, ours: str, theirs: str, key: str, target: float | None = None) -> Line:
    return Line(what, pinfeed(ours, key), pytorch(theirs, key), target, True)


OWN_CODE = "Python data sets with RandAugment, images/s"
TRAINING = "Training, images/s"
PHOTOS = "Native data sets with `train`, images/s"
SETTINGS = "Other settings, images/s"
RECIPES = "Other recipes and files, samples/s"
PNG = "PNG files with `train`, images/s"
VIDEO = "Video, samples/s"
ARRAYS = "Arrays"
COSTS = "Start and memory"

HEADLINE = "from C++"
OURS = pinfeed("pinfeed")
BEST_PYTORCH = Figure("PyTorch", ("pytorch", "pytorch-more-workers"))
HARDWARE = Figure("nvJPEG hardware, decode only", ("nvjpeg-hardware",))
OTHERS = {
    "uint8": Figure("PyTorch, normalising on the GPU", ("pytorch-uint8",)),
    "nvjpeg-hybrid": Figure("nvJPEG hybrid, decode only", ("nvjpeg-hybrid",)),
    "torchvision": Figure("torchvision CUDA, decode only", ("torchvision-cuda",)),
    "dali": Figure("DALI", ("dali",)),
    "spdl": Figure("SPDL", ("spdl",)),
    "mlx-data": Figure("mlx-data", ("mlx-data",)),
}
SMALL_ROWS = "rows of 64 bytes in batches of 4,096, rows/s", pinfeed("pinfeed-small-rows")
CLIPS = "16 frames at stride 4", pinfeed("pinfeed-clips")
TORCHCODEC = Figure("torchcodec", ("torchcodec-clips",))
FIRST = "first_batch_seconds"

ROWS = {
    "own-code": Row(
        OWN_CODE,
        "photos",
        [
            Line(f"`{way}`, {workers}", pinfeed(f"{way}-{name}"), pytorch("pytorch-randaugment"))
            for way in ("offload", "defer")
            for name, workers in (("all", "a worker on each core"), ("2", "2 workers"))
        ],
    ),
    "timm-training": Row(
        TRAINING,
        "photos",
        [
            fed(
                "ResNet-50, timm's own code, 8 workers with `offload`",
                "resnet50-timm-offload",
                0.95,
            ),
            fed("the same with PyTorch's loader", "resnet50-timm-pytorch"),
        ],
    ),
    "resnet50": Row(
        TRAINING,
        "photos",
        [
            fed("ResNet-50, native `train`", "resnet50-pinfeed", 0.98),
            fed("the same with PyTorch's loader", "resnet50-pytorch"),
            fed("ResNet-50, native `timm` with mixing, 2 workers", "resnet50-pinfeed-timm", 0.97),
        ],
    ),
    "resnet18": Row(
        TRAINING,
        "photos",
        [
            fed("ResNet-18, native `train`", "resnet18-pinfeed", 0.92),
            fed("the same with PyTorch's loader", "resnet18-pytorch"),
        ],
    ),
    "photos": Row(
        PHOTOS,
        "photos",
        [Line(HEADLINE, OURS, HARDWARE, 10), Line(HEADLINE, OURS, BEST_PYTORCH, 40)],
    ),
    **{name: Row(PHOTOS, "photos", [Line(HEADLINE, OURS, peer)]) for name, peer in OTHERS.items()},
    "python": Row(PHOTOS, "photos", [Line("from Python", pinfeed("pinfeed-python"), BEST_PYTORCH)]),
    "two-cores": Row(
        PHOTOS, "photos", [Line("confined to 2 cores", pinfeed("pinfeed-2-cores"), HARDWARE, 1.5)]
    ),
    "decode-cpu": Row(
        PHOTOS,
        "photos",
        [Line("`decode = cpu`, a worker on each core", pinfeed("pinfeed-cpu"), BEST_PYTORCH, 2.5)],
    ),
    "small-batches": Row(
        SETTINGS,
        "photos",
        [
            like_train("batches of 32", "pinfeed-32", 0.75),
            like_train("batches of 8", "pinfeed-8", 0.4),
        ],
    ),
    "pillow-13": Row(SETTINGS, "photos", [like_train("`--pillow 13`", "pinfeed-pillow-13", 0.95)]),
    "remembered": Row(
        SETTINGS,
        "photos",
        [like_train("later epochs with `sync_points_bytes`", "pinfeed-remembered")],
    ),
    "cached": Row(
        SETTINGS,
        "photos",
        [like_train("the memory cache, confined to 2 cores", "pinfeed-cached-2-cores", 0.5)],
    ),
    "progressive": Row(
        SETTINGS,
        "progressive",
        [like_train("the memory cache, a tenth progressive", "pinfeed-cached-progressive", 0.8)],
    ),
    "tune": Row(
        SETTINGS,
        "photos",
        [
            Line(
                "automatic settings",
                pinfeed("tune", "automatic"),
                Figure("the best of `tune`", ("tune",), "best"),
                0.95,
            )
        ],
    ),
    "recipes": Row(
        RECIPES,
        "masks",
        [
            recipe("`dino`, of ten views each", "dino", 60),
            recipe("`segmentation`", "segmentation", 10),
            like_train("`timm`", "pinfeed-timm", 0.5),
            recipe("`randaugment`", "randaugment", 50),
        ],
    ),
    "dali-randaugment": Row(
        RECIPES,
        "photos",
        [
            Line(
                "`randaugment`",
                pinfeed("pinfeed-randaugment"),
                Figure("DALI", ("dali-randaugment",)),
            )
        ],
    ),
    "large-photos": Row(
        RECIPES, "large-photos", [recipe("`train` on 12 megapixels", "large-photos")]
    ),
    "cold": Row(RECIPES, "cold", [recipe("`train` from a cold page cache", "cold")]),
    "png": Row(
        PNG,
        "png",
        [
            recipe("the photos as PNG", "png", 25),
            Line("confined to 2 cores", pinfeed("pinfeed-png-2-cores"), pytorch("pytorch-png"), 15),
            Line("`decode = cpu`", pinfeed("pinfeed-png-cpu"), pytorch("pytorch-png"), 2.5),
            recipe("2.4 megapixels to 768, batches of 16", "large-png", 25),
            fed("ResNet-50, 2 workers", "resnet50-png", 0.85),
        ],
    ),
    "dali-png": Row(
        PNG,
        "png",
        [Line("the photos as PNG", pinfeed("pinfeed-png"), Figure("DALI", ("dali-png",)))],
    ),
    "video": Row(
        VIDEO,
        "videos",
        [
            Line(*CLIPS, TORCHCODEC, 5),
            Line(
                "confined to 2 cores",
                pinfeed("pinfeed-clips-2-cores"),
                Figure("NVDEC alone", ("nvdec-clips",)),
                0.75,
            ),
            Line("without a GPU", pinfeed("pinfeed-clips-cpu"), TORCHCODEC, 1.5),
            Line("torchcodec's code with `offload`", pinfeed("offload-clips"), TORCHCODEC),
            Line(
                "single H.264 frames of 640 × 480",
                pinfeed("pinfeed-frames"),
                Figure("NVDEC alone", ("nvdec-frames",)),
            ),
            Line(
                'AV1 frames with `ColorJitter`, `offload="approximate"`',
                pinfeed("offload-av1"),
                Figure("torchcodec", ("torchcodec-av1",)),
                5,
            ),
        ],
    ),
    "video-peers": Row(
        VIDEO,
        "videos",
        [
            Line(*CLIPS, Figure("PyNvVideoCodec, decode only", ("pynvvideocodec",)), 2),
            Line(*CLIPS, Figure("DALI", ("dali-clips", "dali-clips-experimental")), 2),
        ],
    ),
    "large-rows": Row(
        ARRAYS,
        "large.npy",
        [
            Line(
                "`.npy` rows of 1 MiB to the GPU, GB/s",
                pinfeed("pinfeed-large-rows", "gigabytes_per_second"),
                Figure("a pinned copy", ("pinned-copy",), "gigabytes_per_second"),
                0.9,
            )
        ],
    ),
    "small-rows": Row(
        ARRAYS,
        "small.npy",
        [
            Line(
                *SMALL_ROWS,
                Figure(
                    "PyTorch",
                    ("pytorch-small-rows", "pytorch-small-rows-fewer", "pytorch-small-rows-none"),
                ),
                20,
            ),
            Line(
                *SMALL_ROWS,
                Figure("PyTorch, indexing once a batch", ("pytorch-small-rows-by-batch",)),
            ),
        ],
    ),
    "libtorch": Row(
        ARRAYS, "small.npy", [Line(*SMALL_ROWS, Figure("libtorch", ("libtorch-small-rows",)), 3)]
    ),
    "first-batch": Row(
        COSTS,
        "photos",
        [
            less("to the first batch, from C++", "pinfeed", "pytorch", FIRST, 0.1),
            less("the same from Python", "pinfeed-python", "pytorch", FIRST, 0.1),
        ],
    ),
    "memory": Row(
        COSTS,
        "photos",
        [
            less(
                "memory at 16 workers, from C++", "memory-command", "memory-pytorch", "bytes", 0.25
            ),
            less("the same from Python", "memory-pinfeed", "memory-pytorch", "bytes", 0.25),
        ],
    ),
}

#: The README's chart: the row that each bar is taken from.
BARS = [
    ("photos", OURS),
    ("two-cores", Figure("pinfeed on 2 cores", ("pinfeed-2-cores",))),
    ("decode-cpu", Figure("pinfeed, decode = cpu", ("pinfeed-cpu",))),
    ("photos", HARDWARE),
    ("photos", Figure("PyTorch DataLoader", BEST_PYTORCH.trials)),
    *OTHERS.items(),
]


def trials_of(names: list[str]) -> set[str]:
    return {
        trial
        for name in names
        for line in ROWS[name].lines
        for trial in line.ours.trials + line.theirs.trials
    }
