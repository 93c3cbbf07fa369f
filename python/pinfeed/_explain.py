"""explain: runs a few batches with and without offload, and compares them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from torch.utils.data.dataloader import DataLoader as TorchLoader

from pinfeed._differences import Difference, differences
from pinfeed.loader.copies import copy_of, left_unchanged

_WORTH_ADVISING = 1.25


@dataclass(frozen=True, repr=False)
class Explanation:
    """The result of `explain`. Printing it shows a report."""

    #: Whether all batches were the same, byte for byte.
    equal: bool
    samples: int
    recorded_images: int
    #: From "file:line call" to the number of samples whose pixels that call needed on the CPU.
    breaks: dict[str, int]
    #: A worker's CPU time for each sample.
    plain_seconds: float
    offload_seconds: float
    text: str

    def __repr__(self) -> str:
        return self.text


class _Run(NamedTuple):
    batches: list[Any]
    stats: dict[str, Any]
    seconds: float


def explain(loader: Any, batches: int = 4) -> Explanation:
    """Runs copies of a DataLoader with and without offload, on one worker each.

    It tells whether their first `batches` batches are equal, which lines break, and the CPU time of
    each way. The loader may be PyTorch's. It is left as it was, and so are the generators.
    """
    if batches < 1:
        raise ValueError(f"batches is {batches}. It must be at least 1.")
    # It may be from pinfeed.accelerate.prepare.
    loader = loader._driver.loader if hasattr(loader, "_driver") else loader
    if not isinstance(loader, TorchLoader):
        raise TypeError(f"explain takes a DataLoader, not a {type(loader).__name__}.")
    offload = getattr(getattr(loader, "_pinfeed", None), "offload", False) or True
    plain, ours = _run(loader, False, batches), _run(loader, offload, batches)
    found = differences(plain.batches, ours.batches)
    samples, breaks = int(ours.stats["samples"]), dict(ours.stats.get("offload_breaks", {}))
    images = int(ours.stats.get("recorded_images", 0))
    count = f"{len(plain.batches)} {'batch' if len(plain.batches) == 1 else 'batches'}"
    lines = [f"Equal: {count} of {samples} samples in all, byte for byte."]
    if found:
        lines = [f"Not equal, in {count} of {samples} samples in all:", *_described(found)]
        if differences(plain.batches, _run(loader, False, batches).batches):
            lines.append("Two runs without offload differ too: the data set ignores the seeds.")
        elif offload is True:
            lines.append("Leave offload out for this loader, and please report this.")
    lines.append(f"Recorded images: {images}. Breaks: {sum(breaks.values()) or 'none'}.")
    for place, number in sorted(breaks.items(), key=lambda item: -item[1]):
        lines.append(f"  {number:>6} samples  {repr(place)[1:-1]}")
    lines.append(
        f"A worker's CPU time for each sample: {plain.seconds * 1e3:.3g} ms without offload, and "
        f"{ours.seconds * 1e3:.3g} ms with it."
    )
    text = "\n".join(lines)
    return Explanation(not found, samples, images, breaks, plain.seconds, ours.seconds, text)


def advice_for(loader: Any) -> str:
    """A sentence for bench's verdict, if a trial shows that offload would help."""
    try:
        trial = explain(loader, 3)
    except Exception:  # Advice is never worth an error.
        return ""
    ratio = trial.plain_seconds / max(trial.offload_seconds, 1e-9)
    if not trial.equal or not trial.recorded_images or ratio < _WORTH_ADVISING:
        return ""
    return (
        f" Or pass offload=True: in a short trial it gave equal batches, and the workers were "
        f"{ratio:.1f} times as fast."
    )


def _run(original: Any, offload: Any, count: int) -> _Run:
    with left_unchanged(original):
        loader = copy_of(original, 1)
        loader._pinfeed.offload = offload
        try:
            iterator = iter(loader)
            batches = list(islice(iterator, 1))
            first = loader.stats()
            batches += islice(iterator, count - 1)
            stats = loader.stats()
        finally:
            loader.close()
    if not batches:
        raise ValueError("the loader has no batch to compare.")
    # The first batch also pays for imports, and for checks of the libraries' arithmetic.
    samples, busy, waiting = (
        stats[name] - first[name] * (len(batches) > 1)
        for name in ("samples", "worker_seconds", "read_seconds")
    )
    return _Run(batches, stats, max(busy - waiting, 0) / max(samples, 1))


def _described(found: list[Difference]) -> list[str]:
    """The worst at each place, whichever batch it is in."""
    worst = {each.place: each for each in sorted(found, key=lambda each: each.largest)}
    return [f"  batch{each.place}: {each.text}" for each in islice(worst.values(), 10)]
