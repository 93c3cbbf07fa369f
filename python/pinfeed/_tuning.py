"""bench and tune: the command's measurements, for a program's own loader and step."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pinfeed import _core
from pinfeed.loader.native_loader import Loader

_Step = Callable[[Any], object]
_Progress = bool | Callable[[float], object]

_NOTICEABLE_WAIT = 0.03
_IMAGE_LIBRARIES = {"PIL.Image", "cv2", "torchvision"}
_BAR_WIDTH = 30
_SECONDS_BETWEEN_BARS = 0.1
_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True, repr=False)
class BenchResult:
    """The result of `bench`. Printing it shows the same report as the command."""

    samples_per_second: float
    wait_fraction: float
    #: The step's speed with the loader over its speed alone. Both are None without a step.
    fed_ratio: float | None
    step_samples_per_second: float | None
    first_batch_seconds: float
    #: The loader's statistics, for the timed part alone.
    stats: dict[str, float]
    #: What limits the speed, and the setting to change.
    verdict: str
    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class TuneResult:
    """The result of `tune`. Printing it shows the same report as the command."""

    #: The recommended arguments for the loader.
    options: dict[str, Any]
    #: The arguments that were tried, each with its median trial, or None if memory ran out.
    rows: list[tuple[dict[str, Any], BenchResult | None]]
    text: str
    #: A page with the table and plots.
    html: str

    def __repr__(self) -> str:
        return self.text


def bench(
    loader: Any,
    step: _Step | None = None,
    *,
    duration: float = 3,
    warm_up: float = 0.5,
    epochs: int = 0,
    progress: _Progress = True,
) -> BenchResult:
    """Measures a copy of the loader for `duration` seconds, or for whole `epochs`.

    `step` takes a batch. It is also run many times on one batch, so give it a model that you can
    throw away. `progress` may be a function, which takes the share that is done.
    """
    with _subject(loader, step, repeats=epochs == 0) as subject, _shown("bench", progress) as show:
        result = _result(_core.bench(subject, duration, warm_up, epochs, show), subject)
    is_held_up = result.wait_fraction > _NOTICEABLE_WAIT and subject["audience"] == "python_dataset"
    if not is_held_up or loader._pinfeed.offload or not sys.modules.keys() & _IMAGE_LIBRARIES:
        return result
    from pinfeed._explain import advice_for

    verdict = result.verdict + advice_for(loader)
    return replace(result, verdict=verdict, text=result.text.replace(result.verdict, verdict))


def tune(
    loader: Any,
    step: _Step | None = None,
    *,
    num_workers: Iterable[int] = (),
    duration: float = 0.75,
    warm_up: float = 0.25,
    rounds: int = 3,
    html: str | os.PathLike[str] | None = None,
    progress: _Progress = True,
) -> TuneResult:
    """Measures copies of the loader with several numbers of workers, and recommends one.

    For a pinfeed.Loader it also tries pin_memory and decode. `html` names a file for the plots.
    """
    with _subject(loader, step, repeats=True) as subject, _shown("tune", progress) as show:
        title = f"pinfeed tune: {type(loader.dataset).__name__.lstrip('_')}"
        tried, recommended, text, page = _core.tune(
            subject, duration, warm_up, list(num_workers), rounds, title, show
        )
    rows = []
    for options, figures in tried:
        if subject["audience"] != "python_loader":
            options = {"num_workers": options["num_workers"]}
        rows.append((options, None if figures is None else _result(figures, subject)))
    if html is not None:
        _core.replace_file(html, page.encode())
    return TuneResult(rows[recommended][0], rows, text, page)


def _result(figures: dict[str, Any], subject: dict[str, Any]) -> BenchResult:
    if subject["audience"] == "python_dataset":
        # The core has no fields for these two, so they travelled in others.
        stats = figures["stats"]
        stats["fetch_seconds"] = stats["read_seconds"] + stats["decode_seconds"]
        stats["collate_seconds"] = stats["transform_seconds"]
        stats["decode_seconds"] = stats["transform_seconds"] = 0.0
    return BenchResult(**figures)


@contextmanager
def _subject(loader: Any, step: _Step | None, repeats: bool) -> Iterator[dict[str, Any]]:
    if hasattr(loader, "_driver"):
        # It is from pinfeed.accelerate.prepare.
        loader = loader._driver.loader
    if isinstance(loader, Loader):
        yield _native_subject(loader, step)
    elif hasattr(loader, "_pinfeed"):
        from pinfeed.loader.timed_loader import subject_of

        with subject_of(loader, step, repeats) as subject:
            yield subject
    else:
        raise TypeError(
            f"this measures a pinfeed.DataLoader or a pinfeed.Loader, not a "
            f"{type(loader).__module__}.{type(loader).__name__}."
        )


def _native_subject(loader: Loader, step: _Step | None) -> dict[str, Any]:
    def run_step(fields: list[_core.Tensor]) -> None:
        if step is not None:
            step({each.name: loader._delivery.convert(each) for each in fields})

    rank, world_size = loader._core.shard()
    return {
        "audience": "python_loader",
        "settings": loader._settings | {"rank": rank, "world_size": world_size, "trace_file": ""},
        "stream": loader._delivery.stream(),
        "dataset": loader.dataset,
        "sampler": loader._sampler,
        "step": None if step is None else run_step,
    }


@contextmanager
def _shown(label: str, progress: _Progress) -> Iterator[Callable[[float], object]]:
    """A bar on standard error if that is a terminal, and otherwise a line now and then."""
    has_bar = progress is True and sys.stderr.isatty()
    shown_at = time.monotonic()

    def show(share: float) -> None:
        nonlocal shown_at
        pause = _SECONDS_BETWEEN_BARS if has_bar else _SECONDS_BETWEEN_LINES
        if progress and time.monotonic() - shown_at >= pause:
            shown_at = time.monotonic()
            bar = f"\r{label} [{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:.0%}"
            print(
                bar if has_bar else f"{label}: {share:.0%}\n", end="", file=sys.stderr, flush=True
            )

    try:
        yield progress if callable(progress) else show
    finally:
        if has_bar:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
