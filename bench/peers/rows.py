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
    #: What files.make has to provide.
    data: str
    lines: list[Line]


def pinfeed(trial: str, key: str = "rate") -> Figure:
    return Figure("pinfeed", (trial,), key)


def pytorch(trial: str, key: str = "rate") -> Figure:
    return Figure("PyTorch", (trial,), key)


def fed(model: str, title: str, suffix: str, target: float) -> list[Line]:
    alone = Figure("the step alone", (f"{model}-alone",))
    return [
        Line(f"{title} training, images/s", pinfeed(f"{model}-pinfeed{suffix}"), alone, target),
        Line("the same, fed by PyTorch's loader", pytorch(f"{model}-pytorch{suffix}"), alone),
    ]


HEADLINE = "photos to batches, images/s"
OURS = pinfeed("pinfeed")
BEST_PYTORCH = Figure("PyTorch", ("pytorch", "pytorch-more-workers"))
HARDWARE = Figure("nvJPEG hardware, decode only", ("nvjpeg-hardware",))
UINT8_PYTORCH = Figure("PyTorch, normalising on the GPU", ("pytorch-uint8",))
OTHERS = [
    UINT8_PYTORCH,
    Figure("nvJPEG hybrid, decode only", ("nvjpeg-hybrid",)),
    Figure("torchvision CUDA, decode only", ("torchvision-cuda",)),
    Figure("DALI", ("dali",)),
    Figure("SPDL", ("spdl",)),
    Figure("mlx-data", ("mlx-data",)),
]
ON_THE_CPU = "`decode = cpu`, a worker on each core"
SMALL_ROWS = "rows of 64 bytes in batches of 4,096, rows/s"
TRAIN = Figure("pinfeed's `train`", OURS.trials)
RANDAUGMENT = ("`randaugment`, images/s", pinfeed("pinfeed-randaugment"))
CACHED = pinfeed("pinfeed-cached")
FIRST = "first_batch_seconds"

ROWS = {
    "photos": Row(
        "photos", [Line(HEADLINE, OURS, HARDWARE, 10), Line(HEADLINE, OURS, BEST_PYTORCH, 40)]
    ),
    "peers": Row("photos", [Line(HEADLINE, OURS, peer) for peer in OTHERS]),
    "python": Row(
        "photos", [Line("the same from Python", pinfeed("pinfeed-python"), BEST_PYTORCH)]
    ),
    "two-cores": Row(
        "photos",
        [
            Line(
                "photos to batches, pinfeed confined to 2 cores",
                pinfeed("pinfeed-2-cores"),
                HARDWARE,
                1.5,
            )
        ],
    ),
    "decode-cpu": Row(
        "photos",
        [
            Line(
                ON_THE_CPU,
                pinfeed("pinfeed-cpu"),
                pytorch("pytorch"),
                2.5,
            )
        ],
    ),
    "decode-cpu-uint8": Row("photos", [Line(ON_THE_CPU, pinfeed("pinfeed-cpu"), UINT8_PYTORCH)]),
    "decode-cpu-2": Row(
        "photos",
        [
            Line(
                "`decode = cpu`, 2 workers on 2 cores",
                pinfeed("pinfeed-cpu-2-cores"),
                pytorch("pytorch-2-cores"),
                2.5,
            )
        ],
    ),
    "resnet50": Row(
        "photos",
        fed("resnet50", "ResNet-50", "", 0.98)
        + fed("resnet50", "with 2 workers: ResNet-50", "-2", 0.95),
    ),
    "resnet18": Row("photos", fed("resnet18", "ResNet-18", "", 0.92)),
    "pillow-13": Row(
        "photos", [Line("with `--pillow 13`", pinfeed("pinfeed-pillow-13"), TRAIN, 0.95)]
    ),
    "small-batches": Row("photos", [Line("in batches of 32", pinfeed("pinfeed-32"), TRAIN, 0.55)]),
    "recipes": Row(
        "masks",
        [
            Line(*RANDAUGMENT, TRAIN, 0.6),
            Line(*RANDAUGMENT, pytorch("pytorch-randaugment"), 50),
            Line(*RANDAUGMENT, Figure("DALI's RandAugment", ("dali-randaugment",))),
            Line("`timm`, images/s", pinfeed("pinfeed-timm"), TRAIN, 0.5),
            Line(
                "`dino`, images/s of ten views each",
                pinfeed("pinfeed-dino"),
                pytorch("pytorch-dino"),
                60,
            ),
            Line(
                "`segmentation`, samples/s",
                pinfeed("pinfeed-segmentation"),
                pytorch("pytorch-segmentation"),
                10,
            ),
            Line(
                "`randaugment` with `decode = cpu`",
                pinfeed("pinfeed-randaugment-cpu"),
                pytorch("pytorch-randaugment"),
                3,
            ),
            Line(
                "ResNet-50 with `timm` and mixing, 2 workers",
                pinfeed("resnet50-pinfeed-timm"),
                Figure("the step alone", ("resnet50-alone",)),
                0.97,
            ),
        ],
    ),
    "cached": Row(
        "progressive",
        [
            Line("from the memory cache, images/s", CACHED, HARDWARE, 13),
            Line("the same, confined to 2 cores", pinfeed("pinfeed-cached-2-cores"), HARDWARE, 7),
            Line(
                "from the memory cache, a tenth progressive",
                pinfeed("pinfeed-cached-progressive"),
                Figure("with none", CACHED.trials),
                0.8,
            ),
        ],
    ),
    "remembered": Row(
        "photos",
        [
            Line(
                "later epochs with `sync_points_bytes`, images/s",
                pinfeed("pinfeed-remembered"),
                Figure("pinfeed without", ("pinfeed-later",)),
            ),
            Line(
                "ResNet-18 training on those, images/s",
                pinfeed("resnet18-pinfeed-remembered"),
                Figure("the step alone", ("resnet18-alone",)),
            ),
        ],
    ),
    "large-rows": Row(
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
        "small.npy",
        [
            Line(
                SMALL_ROWS,
                pinfeed("pinfeed-small-rows"),
                Figure(
                    "PyTorch",
                    ("pytorch-small-rows", "pytorch-small-rows-fewer", "pytorch-small-rows-none"),
                ),
                20,
            ),
            Line(
                SMALL_ROWS,
                pinfeed("pinfeed-small-rows"),
                Figure("PyTorch, indexing once a batch", ("pytorch-small-rows-by-batch",)),
            ),
            Line(
                SMALL_ROWS,
                pinfeed("pinfeed-small-rows"),
                Figure("libtorch", ("libtorch-small-rows",)),
                3,
            ),
        ],
    ),
    "first-batch": Row(
        "photos",
        [
            Line(
                "construction to first batch, from C++",
                pinfeed("pinfeed", FIRST),
                pytorch("pytorch", FIRST),
                0.1,
                True,
            ),
            Line(
                "the same from Python",
                pinfeed("pinfeed-python", FIRST),
                pytorch("pytorch", FIRST),
                0.1,
                True,
            ),
        ],
    ),
    "memory": Row(
        "photos",
        [
            Line(
                "summed PSS at 16 workers, from C++",
                pinfeed("memory-command", "bytes"),
                pytorch("memory-pytorch", "bytes"),
                0.25,
                True,
            ),
            Line(
                "the same from Python, with torch loaded",
                pinfeed("memory-pinfeed", "bytes"),
                pytorch("memory-pytorch", "bytes"),
                0.25,
                True,
            ),
            Line(
                "of that, what the loader adds",
                pinfeed("memory-pinfeed", "added_bytes"),
                pytorch("memory-pytorch", "added_bytes"),
            ),
        ],
    ),
    "tune": Row(
        "photos",
        [
            Line(
                "automatic settings, images/s",
                pinfeed("tune", "automatic"),
                Figure("the best of `tune`", ("tune",), "best"),
                0.95,
            )
        ],
    ),
    "large-photos": Row(
        "large-photos",
        [
            Line(
                "photos of 12 megapixels, images/s",
                pinfeed("pinfeed-large-photos"),
                pytorch("pytorch-large-photos"),
            )
        ],
    ),
    "cold": Row(
        "cold",
        [Line("a cold page cache, images/s", pinfeed("pinfeed-cold"), pytorch("pytorch-cold"))],
    ),
}

#: The README's chart: the row that each bar is taken from.
BARS = [
    ("photos", OURS),
    ("two-cores", Figure("pinfeed on 2 cores", ("pinfeed-2-cores",))),
    ("decode-cpu", Figure("pinfeed, decode = cpu", ("pinfeed-cpu",))),
    ("photos", HARDWARE),
    ("photos", Figure("PyTorch DataLoader", BEST_PYTORCH.trials)),
    *(("peers", peer) for peer in OTHERS),
]


def trials_of(names: list[str]) -> set[str]:
    return {
        trial
        for name in names
        for line in ROWS[name].lines
        for trial in line.ours.trials + line.theirs.trials
    }
