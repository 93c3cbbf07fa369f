"""What the streams of WebDataset and of Hugging Face's datasets need in order to repeat a pass."""

from __future__ import annotations

import copy
import random
import sys
from collections.abc import Iterator
from typing import Any

from pinfeed.resume.seeding import derive

_DEEPEST_WRAPPER = 4
_MOST_WRAPPED = 64


def _is_a(value: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_pipeline(value: object) -> bool:
    return _is_a(value, "webdataset.pipeline", "DataPipeline")


def _is_shuffle(stage: Any) -> bool:
    is_filter = _is_a(stage, "webdataset.filters", "FilterFunction")
    return is_filter and stage.f is sys.modules["webdataset.filters"]._shuffle


def _is_resampling(stage: object) -> bool:
    return _is_a(stage, "webdataset.shardlists", "ResampledShards")


def _stages(dataset: Any) -> Iterator[Any]:
    for stage in dataset.pipeline if _is_pipeline(dataset) else ():
        yield from _stages(stage) if _is_pipeline(stage) else [stage]


def _settings(stage: Any) -> Any:
    is_function = isinstance(stage, type(_settings))
    return stage.kw if _is_shuffle(stage) else {} if is_function else getattr(stage, "__dict__", {})


def save_stages(dataset: object) -> list[dict[str, int]]:
    """A WebDataset draws its stages' seeds when it is made, and they count their own epochs."""
    return [
        {name: settings[name] for name in ("seed", "epoch") if type(settings.get(name)) is int}
        for settings in map(_settings, _stages(dataset))
    ]


def restore_stages(dataset: object, saved: list[dict[str, int]]) -> None:
    for stage, numbers in zip(_stages(dataset), saved, strict=False):
        settings = _settings(stage)
        settings.update({name: number for name, number in numbers.items() if name in settings})


def seeded(dataset: Any, seed: bytes) -> Any:
    """The data set, with `seed` wherever a WebDataset would seed itself from the clock."""
    if not _is_pipeline(dataset):
        return dataset
    stages = [_seeded_stage(stage, derive(seed, n)) for n, stage in enumerate(dataset.pipeline)]
    if all(new is old for new, old in zip(stages, dataset.pipeline, strict=True)):
        return dataset
    twin = copy.copy(dataset)
    twin.pipeline = stages
    return twin


def _seeded_stage(stage: Any, seed: bytes) -> Any:
    if _is_shuffle(stage):
        # The third and fourth arguments are rng and seed.
        if len(stage.args) <= 2 and stage.kw.get("seed") is None and stage.kw.get("rng") is None:
            return type(stage)(stage.f, *stage.args, **stage.kw | {"rng": random.Random(seed)})
    elif _is_resampling(stage) and not stage.deterministic:
        stage = copy.copy(stage)
        stage.deterministic, stage.seed = True, int.from_bytes(seed[:4], "big")
    return seeded(stage, seed)


def hugging_face_streams(value: Any, depth: int = _DEEPEST_WRAPPER) -> Iterator[Any]:
    """The data set itself, or those that it wraps."""
    if _is_a(value, "datasets.iterable_dataset", "IterableDataset"):
        yield value
    elif depth > 0 and "datasets" in sys.modules:
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        parts = value if isinstance(value, list | tuple) else fields.values()
        for part in list(parts) if len(parts) <= _MOST_WRAPPED else ():
            yield from hugging_face_streams(part, depth - 1)


def splits_by_rank(dataset: object) -> bool:
    """Whether a stream is known to give each rank its own samples."""
    by_node = getattr(sys.modules.get("webdataset.shardlists"), "split_by_node", None)
    return any(stage is by_node or _is_resampling(stage) for stage in _stages(dataset)) or any(
        stream._distributed is not None for stream in hugging_face_streams(dataset)
    )
