"""The routes of backfills."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tidegate.api import shapes
from tidegate.api.pages import Paging, by_offset, offset_of, page_of
from tidegate.api.routes import From, Given, Routes, To
from tidegate.api.workflows import Nodes
from tidegate.operations import backfills
from tidegate.runtime.invocation import Runtime
from tidegate.times import parse_end_time, parse_time

routes = Routes()

Downstream = Annotated[bool, Meta(description="The dependants too.")]
Reverse = Annotated[bool, Meta(description="Newest first.")]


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


@routes.get("/api/workflows/{workflow}/backfills/preview", shapes.BackfillPreview)
def preview_backfill(rt: Runtime, workflow: str, given: Preview) -> Any:
    """The runs that a backfill would make, in their order, with their parameters."""
    planned = backfills.preview_backfill(rt, _request(rt, workflow, given))
    return page_of(rt, by_offset(planned, given), given.limit) | {"total": len(planned)}


@routes.post("/api/workflows/{workflow}/backfills", shapes.Backfill, 202)
def start_backfill(rt: Runtime, workflow: str, given: StartBackfill, key: str | None) -> Any:
    """Start a backfill. It answers once the backfill is recorded."""
    request = _request(rt, workflow, given, given.parallel)
    return backfills.start_backfill(rt, request, idempotency_key=key)


@routes.get("/api/backfills", shapes.Page[shapes.Backfill])
def list_backfills(rt: Runtime, given: Paging) -> Any:
    """The backfills of every workflow, newest first."""
    found = backfills.list_backfills(rt, limit=offset_of(given) + given.limit + 1)
    return page_of(rt, by_offset(found, given), given.limit)


@routes.get("/api/backfills/{backfill}", shapes.BackfillProgress)
def get_backfill(rt: Runtime, backfill: str) -> Any:
    """The backfill, with its runs counted by status."""
    return backfills.backfill_progress(rt, backfill)


@routes.post("/api/backfills/{backfill}/kill", shapes.BackfillProgress)
def kill_backfill(rt: Runtime, backfill: str) -> Any:
    """Kill the backfill's runs, and make no more."""
    return backfills.kill_backfill(rt, backfill)


def _request(
    rt: Runtime, workflow: str, given: Preview | StartBackfill, parallel: int = 1
) -> backfills.Request:
    zone = rt.project.zone()
    return backfills.Request(
        workflow,
        parse_time(given.start, zone),
        parse_end_time(given.to, zone),
        nodes=given.nodes,
        downstream=given.downstream,
        parallel=parallel,
        reverse=given.reverse,
    )
