"""The recipes at a small size, and the loaders that a plan asks for."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from photos import CLASSES, Photos
from PIL import Image
from plans import PYTHON_SOURCES, Leg, Plan
from torch.utils.data import Dataset, DistributedSampler
from torchvision.transforms import v2

import pinfeed
from pinfeed import vision

Batch = dict[str, torch.Tensor]

# Eight float32 images of this size are lent from the ring, and fewer or smaller ones are copied.
_SIZE = 28


def views_of(recipe: str, dtype: Any) -> list[vision.Transform]:
    if recipe == "dino":
        fields = ["image", *(f"image_{view}" for view in range(1, 10))]
        return [vision.Transform(_dino(v), dtype, field=name) for v, name in enumerate(fields)]
    flip, normalize = vision.RandomHorizontalFlip(), vision.Normalize()
    steps: dict[str, list[vision.Step]] = {
        "train": [vision.RandomResizedCrop(_SIZE), flip, normalize],
        "randaugment": [
            vision.RandomResizedCrop(_SIZE),
            flip,
            vision.RandAugment(),
            normalize,
            vision.RandomErasing(0.25),
        ],
        "timm": [
            vision.RandomResizedCrop(_SIZE, interpolation="bicubic"),
            flip,
            vision.TimmRandAugment("rand-m9-mstd0.5-inc1", "bicubic", fill=(124, 116, 104)),
            normalize,
            vision.TimmRandomErasing(0.25, mode="pixel"),
        ],
    }
    return [vision.Transform(steps[recipe], dtype)]


def _dino(view: int) -> list[vision.Step]:
    size, scale = (_SIZE, (0.4, 1.0)) if view < 2 else (_SIZE * 3 // 7, (0.05, 0.4))
    return [
        vision.RandomResizedCrop(size, scale, interpolation="bicubic"),
        vision.RandomHorizontalFlip(),
        vision.RandomApply([vision.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        vision.RandomGrayscale(0.2),
        vision.RandomApply([vision.PillowGaussianBlur()], {0: 1.0, 1: 0.1}.get(view, 0.5)),
        *([vision.RandomSolarize(128, 0.2)] if view == 1 else []),
        vision.Normalize(),
    ]


class _Deferred(Dataset[dict[str, Any]]):
    def __init__(self, photos: Photos, views: list[vision.Transform]) -> None:
        self._photos, self._transform = photos, vision.defer(views)
        self._fields = [view.field for view in views]

    def __len__(self) -> int:
        return len(self._photos.names)

    def __getitem__(self, index: int) -> dict[str, Any]:
        views = self._transform(self._photos.root / self._photos.names[index])
        return dict(zip(self._fields, views, strict=True), index=index)


class _Unchanged(Dataset[dict[str, Any]]):
    """Code that knows nothing of pinfeed, and reads with Pillow or torchcodec."""

    def __init__(self, photos: Photos, recipe: str, dtype: str) -> None:
        self._paths = [photos.root / name for name in photos.names]
        self._read = _two_frames if photos.are_videos else _photo
        steps = [v2.RandomResizedCrop(_SIZE), v2.RandomHorizontalFlip()]
        if not photos.are_videos:
            steps += [*([] if recipe == "train" else [v2.RandAugment()]), v2.ToImage()]
        self._steps = v2.Compose([*steps, v2.ToDtype(getattr(torch, dtype), scale=True)])

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"image": self._steps(self._read(self._paths[index])), "index": index}


def _photo(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def _two_frames(path: Path) -> Any:
    from torchcodec.decoders import VideoDecoder

    return VideoDecoder(path).get_frames_at(torch.randint(24, (2,)).tolist()).data


class _Frames(Dataset[dict[str, Any]]):
    def __init__(self, videos: Photos) -> None:
        self._paths = [videos.root / name for name in videos.names]

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        frames = pinfeed.video.read_frames(self._paths[index], torch.randint(24, (2,)))
        return {"video": frames, "index": index}


def _open_videos(videos: Photos, url: str, source: str, views: list[vision.Transform]) -> Any:
    if source == "defer":
        return _Frames(videos)
    places: dict[str, Any] = {
        "shards over HTTP": f"{url}/{{0..{CLASSES - 1}}}.tar",
        "files over HTTP": pinfeed.FileList.from_paths(videos.names, videos.labels, root=url),
    }
    return pinfeed.video.VideoFolder(places.get(source, videos.root), views, frames=3, stride=4)


def open_dataset(photos: Photos, url: str, source: str, recipe: str, dtype: str) -> Any:
    if source == "offload":
        return _Unchanged(photos, recipe, dtype)
    views = views_of(recipe, dtype)
    if photos.are_videos:
        return _open_videos(photos, url, source, views)
    if source == "defer":
        return _Deferred(photos, views)
    images: pinfeed.Dataset
    if source == "shards over HTTP":
        images = vision.ImageShards(f"{url}/{{0..{CLASSES - 1}}}.tar", views)
    elif source == "files over HTTP":
        files = pinfeed.FileList.from_paths(photos.names, photos.labels, root=url)
        images = vision.ImageFolder(files, views)
    else:
        images = vision.ImageFolder(photos.root, views)
    if recipe != "timm":
        return images
    return vision.with_mixing(
        images, 0.8, 1.0, classes=CLASSES, label_smoothing=0.1, pairing="timm"
    )


class Run:
    """One rank's batches, epoch after epoch.

    Without `options` it has no cache, and a worker only if that is persistent, which changes draws.
    """

    def __init__(self, dataset: Any, plan: Plan, leg: Leg, state: str, **options: Any) -> None:
        self.loader: Any
        options = {"num_workers": int(plan.has_persistent_workers)} | options
        if plan.source in PYTHON_SOURCES:
            self.loader = pinfeed.DataLoader(
                dataset,
                plan.batch_size,
                sampler=DistributedSampler(dataset, leg.world_size, leg.rank, seed=plan.seed),
                generator=torch.Generator().manual_seed(plan.seed),
                persistent_workers=plan.has_persistent_workers,
                **options,
            )
        else:
            options |= {"rank": leg.rank, "world_size": leg.world_size} | _order_options(plan)
            self.loader = pinfeed.Loader(dataset, plan.batch_size, **options)
        if state:
            self.loader.load_state_dict(json.loads(state))
        self._begin(self.loader.current_epoch)

    def take(self) -> Batch:
        while (batch := next(self._batches, None)) is None:
            self.leave_epoch()
        return batch

    def leave_epoch(self) -> None:
        del self._batches
        self._begin(self.epoch + 1)

    def state(self) -> str:
        return json.dumps(self.loader.state_dict())

    def _begin(self, epoch: int) -> None:
        self.epoch = epoch
        self._batches: Iterator[Batch]
        if isinstance(self.loader, pinfeed.Loader):
            self._batches = self.loader.epoch(epoch)
            return
        self.loader.sampler.set_epoch(epoch)
        self._batches = iter(self.loader)


def _order_options(plan: Plan) -> dict[str, Any]:
    if plan.shuffles_blocks:
        return {"seed": plan.seed, "sampler": pinfeed.block_shuffled_sampler(3, 16)}
    return {"seed": plan.seed, "shuffle": True}


def unbroken_order(dataset: Any, plan: Plan, epoch: int) -> list[int]:
    """The indices that a single rank gets. For a native data set, any of the same size serves."""
    if plan.source in PYTHON_SOURCES:
        sampler: DistributedSampler[int] = DistributedSampler(dataset, 1, 0, seed=plan.seed)
        sampler.set_epoch(epoch)
        return list(sampler)
    options = _order_options(plan)
    with pinfeed.Loader(dataset, len(dataset), num_workers=0, world_size=1, **options) as loader:
        return list(next(loader.epoch(epoch))["index"].tolist())
