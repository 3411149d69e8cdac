"""What a replay was asked, how far it has got, and its result."""

import hashlib
from typing import Literal, TypedDict

import msgspec

from tidegate.errors import TidegateError, UsageError
from tidegate.events import exact_json
from tidegate.lake.periods import Period
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.catalog import writer_state
from tidegate.sinks.watermark import calendar_clash, calendar_of
from tidegate.times import iso

# From "flushing" on, the replay has the place of the sink's writer.
Phase = Literal[
    "starting",
    "reading",
    "checking",
    "flushing",
    "catching up",
    "trying",
    "widening",
    "writing",
    "marking",
    "revising",
    "settling",
]


class PeriodRows(TypedDict):
    start: str
    end: str
    before: int
    after: int


class Replayed(TypedDict):
    """`periods` has those with any rows. Of the records that had rows there, `failing` now fail.

    `needs_drop` says why a replay without `drop` would be refused, if so.
    """

    sink: str
    dry_run: bool
    before: int
    after: int
    periods: list[PeriodRows]
    failing: int
    needs_drop: str | None


class Cursor(msgspec.Struct, array_like=True):
    """The next batch to read in a pipe's archive."""

    after_seq: int = 0  # its part is the first after this
    batch: int = 0


class ReplayPlan(msgspec.Struct, tag="replay"):
    sink: str
    span: Period
    drop: bool
    settings: str  # a digest of the sink's and its pipes'
    cursors: dict[str, Cursor]  # by pipe
    phase: Phase = "starting"
    tally: str = ""  # the name of its work file
    restarts: int = 0
    held_seqs: dict[str, int] = {}  # see `sinks.repairs.flush`
    done: int = 0  # within the phase
    after: str = ""  # the last group of failures that this step has settled
    # For a table: the metadata that it began with, and that which it has made since.
    base: str = ""
    staged: str = ""


def plan_replay(rt: Runtime, sink: str, from_ms: int, to_ms: int, *, drop: bool) -> ReplayPlan:
    rt.project.sink(sink)
    if from_ms > to_ms:
        raise UsageError(f"--from {iso(from_ms)} is after --to {iso(to_ms)}; swap them")
    if not (calendar := calendar_of(rt, sink)):
        raise TidegateError(
            f"sink {sink} has no periods to rebuild, since its path has no {{dd}}; "
            "add a sink that has, and replay that one"
        )
    if clash := calendar_clash(writer_state(rt, sink), calendar):
        raise TidegateError(f"sink {sink} cannot be replayed: {clash}")
    pipes = rt.project.pipes_into(sink)
    if not (archived := [name for name in pipes if rt.project.pipe(name).archive_ms]):
        raise TidegateError(
            f"no pipe into sink {sink} has an archive to replay from; "
            "give them `archive: 30d`, which keeps the records that come from then on"
        )
    span = Period(calendar.period_at(from_ms).start_ms, calendar.period_at(to_ms).end_ms)
    cursors = {name: Cursor() for name in archived}
    return ReplayPlan(sink, span, drop, settings_digest(rt, sink), cursors)


def settings_digest(rt: Runtime, sink: str) -> str:
    if not (settings := rt.project.sinks.get(sink)):
        return ""
    pipes = {name: rt.project.pipe(name).stored() for name in rt.project.pipes_into(sink)}
    named = [settings.stored(), pipes, str(rt.project.zone(settings))]
    return hashlib.sha256(exact_json.dumps(named)).hexdigest()
