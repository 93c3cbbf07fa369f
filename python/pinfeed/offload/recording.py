"""The recorder as a loader sees it: around each batch in a worker, and its totals outside."""

from __future__ import annotations

from collections import Counter
from time import process_time
from typing import Any, Literal, NamedTuple

from pinfeed.offload import hooks, probes, recorder
from pinfeed.offload.kept_values import KeptValues
from pinfeed.offload.payoff import Payoff
from pinfeed.vision import handover

Offload = bool | Literal["approximate"]


class Report(NamedTuple):
    """Travels with a batch."""

    images: int
    # Samples, by "file:line call".
    breaks: dict[str, int]
    verdicts: probes.Verdicts


class Recording:
    """A worker's."""

    def __init__(self, offload: Offload, is_for_gpu: bool) -> None:
        self._is_approximate, self._is_for_gpu = offload == "approximate", is_for_gpu
        self._payoff, self._kept = Payoff(), KeptValues()

    def begin_batch(self) -> None:
        hooks.start_worker()
        self._kept.begin_batch()
        recorder.begin(approximate=self._is_approximate, for_gpu=self._is_for_gpu)
        recorder.switch(self._payoff.records)
        self._verdicts = len(probes.verdicts)
        self._start_seconds = process_time()

    def report(self, rows: int) -> object:
        """It is taken when it is pickled, since pickling the batch before it may add breaks."""
        return _LateReport(rows)

    def end_batch(self, rows: int) -> None:
        self._kept.end_batch()
        tally = recorder.take_tally()
        # Probes take longer than a batch, and recording changes approximate pixels.
        if rows and len(probes.verdicts) == self._verdicts and not self._is_approximate:
            seconds = process_time() - self._start_seconds
            self._payoff.add(rows, seconds, tally.images, sum(tally.breaks.values()))


class _LateReport:
    def __init__(self, rows: int) -> None:
        self._rows = rows or 1

    def __reduce__(self) -> tuple[Any, ...]:
        tally = recorder.tally
        breaks = {site: min(images, self._rows) for site, images in list(tally.breaks.items())}
        return Report, (tally.images, breaks, probes.take_new_verdicts())


class Totals:
    """A loader's."""

    def __init__(self, offload: Offload) -> None:
        self._offload = offload
        self._images = 0
        self._breaks: Counter[str] = Counter()

    def add(self, report: Report) -> None:
        self._images += report.images
        probes.verdicts.update(report.verdicts)
        sites = [site for site in report.breaks if site not in self._breaks]
        handover.say_once([_warning(site, self._offload) for site in sites])
        self._breaks.update(report.breaks)

    def stats(self) -> dict[str, Any]:
        return {"recorded_images": self._images, "offload_breaks": dict(self._breaks)}


def _warning(site: str, offload: Offload) -> str:
    effect = (
        "That is slower, and may be slower than without offload"
        if offload == "approximate"
        else "The batches are the same, only slower"
    )
    return (
        f"offload does not know the call at {site}, so the worker makes that image on the CPU. "
        f"{effect}. pinfeed.explain(loader) tells by how much."
    )
