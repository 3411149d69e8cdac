"""Lists and replays a pipe's dead letters, and its quarantined and invalid records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NotRequired, Self, TypedDict

import msgspec
import pybase64

from tidegate.connectors.connector import connector_of
from tidegate.errors import UsageError
from tidegate.events.credentials import credentials_of
from tidegate.events.layouts import Layout
from tidegate.intake.redrive import commits
from tidegate.journal import failures as store
from tidegate.journal import prepared
from tidegate.journal.prepared import FailureKind
from tidegate.lake.iceberg.lines import content_of
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso, parse_end_time, parse_time


class Failure(TypedDict):
    """It has `event`, or else the source record's `data` and `payload`, unless over 1MB."""

    kind: FailureKind
    id: str
    time: str
    target: str | None
    reason: str
    error: NotRequired[str]
    attempts: NotRequired[int]
    event: NotRequired[Any]
    partition: NotRequired[str | None]
    position: NotRequired[str | None]
    data: NotRequired[Any]
    payload: NotRequired[str | None]
    payload_base64: NotRequired[str | None]
    omitted: NotRequired[bool]


class Redriven(TypedDict):
    """`redriven` left the store, counted by kind. From `accepted` on, by what became of each."""

    pipe: str
    dry_run: bool
    redriven: int
    dead: int
    quarantined: int
    invalid: int
    accepted: int
    filtered: int
    became_invalid: int
    failing: int
    remaining: int
    reasons: dict[str, int]
    complete: bool


@dataclass(frozen=True)
class Choice:
    """Which failures to take. Both ends of the range are included."""

    kind: FailureKind | None = None
    from_ms: int | None = None
    to_ms: int | None = None

    def __post_init__(self) -> None:
        if self.from_ms is not None and self.to_ms is not None and self.from_ms > self.to_ms:
            raise UsageError("the range ends before it starts; swap its two times")

    @classmethod
    def parse(
        cls, rt: Runtime, kind: FailureKind | None, start: str | None, end: str | None
    ) -> Self:
        zone = rt.project.zone()
        from_ms = parse_time(start, zone) if start else None
        return cls(kind, from_ms, parse_end_time(end, zone) if end else None)

    def includes(self, failure: prepared.Failure) -> bool:
        return (
            self.kind in (None, failure.kind)
            and (self.from_ms is None or self.from_ms <= failure.time_ms)
            and (self.to_ms is None or failure.time_ms <= self.to_ms)
        )


def failures(
    rt: Runtime, pipe: str, choice: Choice, after: str = ""
) -> Iterator[tuple[str, Failure]]:
    """Yields the oldest first, each with the value of `after` that continues past it."""
    layout = connector_of(rt.project.pipe(pipe).source).layout
    # The group's own key, cut short, sorts just before it.
    for group in store.groups(rt, pipe, after.partition("/")[0][:-1] or None):
        shown = None
        for index, failure in enumerate(store.read(rt, group.value)):
            mark = f"{group.key.sort}/{index:08d}"
            if mark > after and choice.includes(failure):
                yield mark, _describe(failure, layout, with_record=failure.content is not shown)
                shown = failure.content


def redrive(
    rt: Runtime, pipe: str, choice: Choice, *, dry_run: bool = False, drop_filtered: bool = False
) -> Redriven:
    report = commits.redrive(
        rt, pipe, choice.includes, dry_run=dry_run, drop_filtered=drop_filtered
    )
    return {
        "pipe": pipe,
        "dry_run": dry_run,
        "redriven": report.redriven.total(),
        "dead": report.redriven["dead"],
        "quarantined": report.redriven["quarantined"],
        "invalid": report.redriven["invalid"],
        "accepted": report.results["accepted"],
        "filtered": report.results["filtered"],
        "became_invalid": report.results["invalid"],
        "failing": report.results["failing"],
        "remaining": report.remaining,
        "reasons": dict(report.reasons.most_common(10)),
        "complete": report.is_complete,
    }


def _describe(failure: prepared.Failure, layout: Layout, *, with_record: bool) -> Failure:
    """The invalid events of one split record show that record only once."""
    found: Failure = {
        "kind": failure.kind,
        "id": failure.id,
        "time": iso(failure.time_ms),
        "target": failure.target or None,
        "reason": failure.reason,
    }
    if failure.kind == "dead":
        event = msgspec.Raw(failure.content)
        return {**found, "error": failure.reason, "attempts": failure.attempts, "event": event}
    if failure.placement:
        return {**found, "event": msgspec.Raw(content_of(failure.content))}
    if not with_record:
        return found
    record = store.thaw(failure.content)
    # A failure that release 0.1 stored may still hold credentials.
    if credentials := credentials_of(layout, record):
        record = credentials.out_of_record()
    payload = record.payload
    return {
        **found,
        "partition": record.partition,
        "position": None if record.position is None else str(record.position),
        "data": record.data,
        "payload": None if payload is None else payload.decode(errors="replace"),
        "payload_base64": None if payload is None else pybase64.b64encode_as_string(payload),
    }
