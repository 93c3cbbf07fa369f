"""Where one worker's copy of a stream is, and the evidence by which a resume finds that again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pinfeed.resume.draws import Event, events_from_list, events_to_list
from pinfeed.resume.generators import State, from_texts, to_texts
from pinfeed.resume.own_state import Snapshot, holds_position, snapshot_of

# A resume makes at least so many samples again, since fewer could match by chance.
_CHECKED_SAMPLES = 4


class Anchor(NamedTuple):
    """A point to which a resume can jump, since the stream's own state was taken there."""

    batches: int
    samples: int
    digest: int | None
    snapshot: Snapshot
    generators: Mapping[str, State]
    # How much the stream keeps in lists. None in a state of version 2.
    held: int | None = None


class Report(NamedTuple):
    """What a stream tells with each batch, with each failure, and at its end."""

    # Of all its batches before this one, and with it.
    digest_before: int | None
    digest: int | None
    samples: int
    has_ended: bool
    has_failed: bool
    # Each only if it is new.
    anchor: Anchor | None
    origin: Snapshot | None
    events: tuple[Event, ...] | None
    has_excerpts: bool


class Place(NamedTuple):
    batches: int = 0
    samples: int = 0
    has_ended: bool = False
    # Of all batches from `digested_from` on, and of the first alone. None if one cannot be read.
    digest: int | None = 0
    first_digest: int | None = None
    digested_from: int = 0
    # The batches that raised, and which the caller went on from.
    failed: tuple[int, ...] = ()
    # The stream's own state before this epoch.
    origin: Snapshot = Snapshot()
    # The oldest is where a resume jumps to. That of an ended stream is whole.
    anchors: tuple[Anchor, ...] = ()
    events: tuple[Event, ...] = ()
    # Of a state of version 2: pairs of a batch's number and its sampled digest.
    sampled_digests: tuple[tuple[int, int], ...] = ()
    # Whether the digests are offload's. An epoch keeps to one kind, however it is resumed.
    has_excerpts: bool = False

    def after(self, report: Report, is_batch: bool) -> Place:
        anchors = self.anchors if report.anchor is None else (*self.anchors, report.anchor)
        while len(anchors) > 1 and anchors[1].samples + _CHECKED_SAMPLES <= report.samples:
            anchors = anchors[1:]
        return Place(
            self.batches + is_batch,
            report.samples,
            report.has_ended,
            report.digest,
            report.digest if self.batches == 0 else self.first_digest,
            self.digested_from,
            (*self.failed, self.batches) if report.has_failed else self.failed,
            report.origin or self.origin,
            anchors,
            report.events or self.events,
            self.sampled_digests,
            report.has_excerpts,
        )

    def jump_target(self) -> Anchor | None:
        """One that leaves enough samples to compare, unless an old state has chosen it."""
        if not self.anchors or not holds_position((anchor := self.anchors[0]).snapshot.state()):
            return None
        is_old = anchor.batches <= self.digested_from
        return anchor if is_old or anchor.samples + _CHECKED_SAMPLES <= self.samples else None

    def newest(self) -> Snapshot:
        return self.anchors[-1].snapshot if self.anchors else self.origin

    def to_dict(self) -> dict[str, Any]:
        anchors = [
            each._asdict()
            | {"snapshot": each.snapshot.state(), "generators": to_texts(each.generators)}
            for each in self.anchors
        ]
        return self._asdict() | {
            "failed": list(self.failed),
            "origin": self.origin.state(),
            "anchors": anchors,
            "events": events_to_list(self.events),
            "sampled_digests": list(map(list, self.sampled_digests)),
        }

    @staticmethod
    def from_dict(saved: Mapping[str, Any]) -> Place:
        saved = {"has_excerpts": False, **saved}
        place = Place(**{name: saved[name] for name in Place._fields})
        anchors = tuple(
            Anchor(**each)._replace(
                snapshot=snapshot_of(each["snapshot"]), generators=from_texts(each["generators"])
            )
            for each in saved["anchors"]
        )
        if not all(0 <= count <= place.batches for count in (0, *(a.batches for a in anchors))):
            raise ValueError(f"a stream has had {place.batches} batches")
        return place._replace(
            failed=tuple(place.failed),
            origin=snapshot_of(saved["origin"]),
            anchors=anchors,
            events=events_from_list(place.events),
            sampled_digests=tuple((number, value) for number, value in place.sampled_digests),
        )
