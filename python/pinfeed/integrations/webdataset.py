"""What a WebDataset needs in order to repeat an epoch."""

from __future__ import annotations

import copy
import random
import sys
from collections.abc import Iterator
from typing import Any

from pinfeed.integrations.wrappers import is_a
from pinfeed.resume.seeding import derive


def is_stream(value: object) -> bool:
    return is_a(value, "webdataset.pipeline", "DataPipeline")


def _is_shuffle(stage: Any) -> bool:
    is_filter = is_a(stage, "webdataset.filters", "FilterFunction")
    return is_filter and stage.f is sys.modules["webdataset.filters"]._shuffle


def _is_resampling(stage: object) -> bool:
    return is_a(stage, "webdataset.shardlists", "ResampledShards")


def _as_made(stage: Any) -> Any:
    return getattr(stage, "_pinfeed_original", stage)


def _stages(pipeline: Any) -> Iterator[Any]:
    for stage in pipeline.pipeline:
        yield from _stages(stage) if is_stream(stage) else [_as_made(stage)]


def _outermost(parts: list[Any]) -> list[Any]:
    pipelines = list(filter(is_stream, parts))
    inner = {id(stage) for each in pipelines for stage in each.pipeline}
    return [each for each in pipelines if id(each) not in inner]


def _settings(parts: list[Any]) -> Iterator[dict[str, Any]]:
    for stage in (stage for pipeline in _outermost(parts) for stage in _stages(pipeline)):
        is_function = isinstance(stage, type(_settings))
        yield (
            stage.kw
            if _is_shuffle(stage)
            else {}
            if is_function
            else getattr(stage, "__dict__", {})
        )


def save_stages(parts: list[Any]) -> list[dict[str, float]]:
    """A WebDataset draws its stages' seeds when it is made, and they count their own epochs."""
    return [
        {name: own[name] for name in ("seed", "epoch") if type(own.get(name)) in (int, float)}
        for own in _settings(parts)
    ]


def restore_stages(parts: list[Any], saved: list[dict[str, float]]) -> None:
    for own, numbers in zip(_settings(parts), saved, strict=False):
        own.update({name: number for name, number in numbers.items() if name in own})


def seed_stages(parts: list[Any], seed: bytes) -> None:
    """Replaces each stage that would seed itself from the clock with one that follows `seed`."""
    for number, pipeline in enumerate(_outermost(parts)):
        _seed_pipeline(pipeline, derive(seed, "pipeline", number) if number else seed)


def _seed_pipeline(pipeline: Any, seed: bytes) -> None:
    stages = pipeline.pipeline
    pipeline.pipeline = [_seeded(_as_made(each), derive(seed, n)) for n, each in enumerate(stages)]


def _seeded(stage: Any, seed: bytes) -> Any:
    # A shuffle's third and fourth arguments are rng and seed.
    if _is_shuffle(stage) and len(stage.args) <= 2 and stage.kw.get("seed") is stage.kw.get("rng"):
        twin = type(stage)(stage.f, *stage.args, **stage.kw | {"rng": random.Random(seed)})
    elif _is_resampling(stage) and not stage.deterministic:
        twin = copy.copy(stage)
        twin.deterministic, twin.seed = True, int.from_bytes(seed[:4], "big")
    else:
        if is_stream(stage):
            _seed_pipeline(stage, seed)
        return stage
    twin._pinfeed_original = stage
    return twin


def splits_by_rank(pipeline: Any) -> bool:
    by_node = sys.modules["webdataset.shardlists"].split_by_node
    return any(stage is by_node or _is_resampling(stage) for stage in _stages(pipeline))
