"""Where one worker's copy of a stream is, and the evidence by which a resume finds that again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pinfeed.resume.own_state import OwnState, Snapshot

# Fewer samples than this could match by chance.
_CHECKED_SAMPLES = 4


class Report(NamedTuple):
    """What a stream tells with a batch, or at its end."""

    snapshot: Snapshot
    has_ended: bool
    digest: int = 0
    rows: int = 0
    # The global generators before the batch, unless a replay would bring them there.
    generators: Mapping[str, str] | None = None
    # With the first batch only.
    origin: Snapshot | None = None


class Step(NamedTuple):
    """A delivered batch, with the states from before it."""

    digest: int
    rows: int
    state: OwnState | None
    generators: Mapping[str, str] | None


class Place(NamedTuple):
    batches: int = 0
    has_ended: bool = False
    # The stream's own state before this pass, and its newest one, from after `state_batches`.
    origin: OwnState | None = None
    state: OwnState | None = None
    state_batches: int = 0
    failure: str | None = None
    first_digest: int | None = None
    last_steps: tuple[Step, ...] = ()

    def after_batch(self, report: Report | None) -> Place:
        """A batch that failed has no report."""
        if report is None:
            return self._replace(batches=self.batches + 1, last_steps=())
        state = self.state if self.state_batches == self.batches else None
        steps = (*self.last_steps, Step(report.digest, report.rows, state, report.generators))
        while sum(step.rows for step in steps[1:]) >= _CHECKED_SAMPLES:
            steps = steps[1:]
        place = self._replace(batches=self.batches + 1, last_steps=steps)
        if report.origin is not None:
            place = place._replace(origin=report.origin.state(), first_digest=report.digest)
        return place.with_report(report)

    def with_report(self, report: Report) -> Place:
        if report.snapshot.failure is not None:
            return self._replace(failure=report.snapshot.failure)
        return self._replace(
            has_ended=report.has_ended,
            state=report.snapshot.state(),
            state_batches=self.batches,
            failure=None,
        )

    def next_pass(self) -> Place:
        """For a persistent worker, whose copy of the data set lives on."""
        return Place(origin=self.state or self.origin, failure=self.failure)

    def to_dict(self) -> dict[str, Any]:
        steps = [
            step._asdict() | {"generators": step.generators and dict(step.generators)}
            for step in self.last_steps
        ]
        return self._asdict() | {"last_steps": steps}

    @staticmethod
    def from_dict(saved: Mapping[str, Any]) -> Place:
        place = Place(**{name: saved[name] for name in Place._fields})
        if not 0 <= place.state_batches <= place.batches >= len(place.last_steps):
            raise ValueError(f"a stream has had {place.batches} batches")
        return place._replace(last_steps=tuple(Step(**step) for step in saved["last_steps"]))

    @staticmethod
    def from_version_1(saved: Mapping[str, Any]) -> Place:
        state = None if saved["state"] is None else {"dataset": saved["state"]}
        place = Place(saved["batches"], saved["has_ended"])
        if saved["state_batches"] == 0 and not saved["has_ended"]:
            return place._replace(origin=state)
        return place._replace(state=state, state_batches=saved["state_batches"])
