"""The routes of replays and erases."""

from typing import Annotated

import msgspec
from msgspec import Meta

from tidegate.api.pages import Page, Paging, by_offset, offset_of, page_of
from tidegate.api.routes import Given, Routes, To
from tidegate.errors import UsageError
from tidegate.operations import rewrites
from tidegate.operations.rewrites import Repair
from tidegate.runtime.invocation import Runtime

routes = Routes()

DryRun = Annotated[bool, Meta(description="Only count.")]
SinkTime = Annotated[str, Meta(description="A time. Without an offset it is in the sink's zone.")]


class Replay(Given, frozen=True):
    start: SinkTime = msgspec.field(name="from")
    to: To
    drop: Annotated[bool, Meta(description="Let periods end with fewer rows.")] = False
    dry_run: DryRun = False


class Erase(Given, frozen=True):
    where: Annotated[str, Meta(description="One SQL expression.")]
    dry_run: DryRun = False


@routes.post("/api/sinks/{sink}/replay", 202)
def replay_sink(rt: Runtime, sink: str, given: Replay) -> Repair:
    """Start rebuilding the sink's periods from its pipes' archives."""
    span = rewrites.replay_range(rt, sink, given.start, given.to)
    return rewrites.start_replay(rt, sink, *span, drop=given.drop, dry_run=given.dry_run)


@routes.post("/api/sinks/{sink}/erase", 202)
def erase_from_sink(rt: Runtime, sink: str, given: Erase) -> Repair:
    """Start removing the sink's rows that match, for good."""
    rt.project.sink(sink)
    return rewrites.start_erase(rt, sink, given.where, dry_run=given.dry_run)


@routes.post("/api/tables/{table}/erase", 202)
def erase_from_table(rt: Runtime, table: str, given: Erase) -> Repair:
    """Start removing the table's rows that match, for good."""
    # Where a sink has the name, the operation would take it for that.
    if (sink := rt.project.sinks.get(table)) and sink.table != table:
        raise UsageError(f"{table} is a sink's name; use /api/sinks/{table}/erase if you mean that")
    return rewrites.start_erase(rt, table, given.where, dry_run=given.dry_run)


@routes.get("/api/repairs")
def list_repairs(rt: Runtime, given: Paging) -> Page[Repair]:
    """Replays and erases, newest first."""
    found = rewrites.newest(rt, offset_of(given) + given.limit + 1)
    return page_of(rt, by_offset(found, given), given.limit)


routes.get("/api/repairs/{repair}", name="get_repair")(rewrites.status)
routes.post("/api/repairs/{repair}/kill")(rewrites.kill_repair)
