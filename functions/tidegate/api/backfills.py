"""The routes of backfills."""

from typing import Annotated

import msgspec
from msgspec import Meta

from tidegate.api.pages import Page, Paging, by_offset, offset_of, page_of
from tidegate.api.routes import From, Given, Routes, To
from tidegate.api.workflows import Nodes
from tidegate.operations import backfills
from tidegate.runtime.invocation import Runtime
from tidegate.times import parse_end_time, parse_time

routes = Routes()

Downstream = Annotated[bool, Meta(description="The dependants too.")]
Reverse = Annotated[bool, Meta(description="Newest first.")]


class BackfillPreview(Page[backfills.PlannedRun]):
    total: int


class Preview(Paging, frozen=True, kw_only=True):
    start: From = msgspec.field(name="from")
    to: To
    nodes: Nodes = ()
    downstream: Downstream = False
    reverse: Reverse = False


class StartBackfill(Given, frozen=True):
    start: From = msgspec.field(name="from")
    to: To
    nodes: Nodes = ()
    downstream: Downstream = False
    reverse: Reverse = False
    parallel: Annotated[int, Meta(description="How many runs at a time.")] = 1


@routes.get("/api/workflows/{workflow}/backfills/preview")
def preview_backfill(rt: Runtime, workflow: str, given: Preview) -> BackfillPreview:
    """The runs that a backfill would make, in their order, with their parameters."""
    planned = backfills.preview_backfill(rt, _request(rt, workflow, given))
    return {**page_of(rt, by_offset(planned, given), given.limit), "total": len(planned)}


@routes.post("/api/workflows/{workflow}/backfills", 202)
def start_backfill(
    rt: Runtime, workflow: str, given: StartBackfill, key: str | None
) -> backfills.Backfill:
    """Start a backfill. It answers once the backfill is recorded."""
    request = _request(rt, workflow, given, given.parallel)
    return backfills.start_backfill(rt, request, idempotency_key=key)


@routes.get("/api/backfills")
def list_backfills(rt: Runtime, given: Paging) -> Page[backfills.Backfill]:
    """The backfills of every workflow, newest first."""
    found = backfills.list_backfills(rt, limit=offset_of(given) + given.limit + 1)
    return page_of(rt, by_offset(found, given), given.limit)


routes.get("/api/backfills/{backfill}", name="get_backfill")(backfills.backfill_progress)
routes.post("/api/backfills/{backfill}/kill")(backfills.kill_backfill)


def _request(
    rt: Runtime, workflow: str, given: Preview | StartBackfill, parallel: int = 1
) -> backfills.Request:
    zone = rt.project.zone()
    from_ms, to_ms = parse_time(given.start, zone), parse_end_time(given.to, zone)
    return backfills.Request(
        workflow, from_ms, to_ms, given.nodes, given.downstream, parallel, given.reverse
    )
