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
Missing = Annotated[bool, Meta(description="Leave out the times that have a good result.")]
Parallel = Annotated[int, Meta(description="How many runs at a time.")]


class BackfillPreview(Page[backfills.PlannedRun]):
    total: int


class Preview(Paging, frozen=True, kw_only=True):
    start: From = msgspec.field(name="from")
    to: To
    nodes: Nodes = ()
    downstream: Downstream = False
    reverse: Reverse = False
    missing: Missing = False


class StartBackfill(Given, frozen=True):
    start: From = msgspec.field(name="from")
    to: To
    nodes: Nodes = ()
    downstream: Downstream = False
    reverse: Reverse = False
    missing: Missing = False
    parallel: Parallel = 1


class Resume(Given, frozen=True):
    parallel: Parallel | None = None


@routes.get("/api/workflows/{workflow}/backfills/preview")
def preview_backfill(rt: Runtime, workflow: str, given: Preview) -> BackfillPreview:
    """The runs that a backfill would make, in their order, with their parameters."""
    return _page(rt, backfills.preview_backfill(rt, _request(rt, workflow, given)), given)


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


@routes.get("/api/backfills/{backfill}/resume/preview")
def preview_resume(rt: Runtime, backfill: str, given: Paging) -> BackfillPreview:
    """The runs that resuming the backfill would make."""
    return _page(rt, backfills.preview_resume(rt, backfill), given)


@routes.post("/api/backfills/{backfill}/resume", 202)
def resume_backfill(rt: Runtime, backfill: str, given: Resume) -> backfills.Backfill:
    """Start a backfill of what this one left undone. If it is still going, that is the answer."""
    return backfills.resume_backfill(rt, backfill, parallel=given.parallel)


def _page(rt: Runtime, planned: list[backfills.PlannedRun], given: Paging) -> BackfillPreview:
    total = sum(not each["left_out"] for each in planned)
    return {**page_of(rt, by_offset(planned, given), given.limit), "total": total}


def _request(
    rt: Runtime, workflow: str, given: Preview | StartBackfill, parallel: int = 1
) -> backfills.Request:
    zone = rt.project.zone()
    from_ms, to_ms = parse_time(given.start, zone), parse_end_time(given.to, zone)
    return backfills.Request(
        workflow,
        from_ms,
        to_ms,
        given.nodes,
        given.downstream,
        parallel,
        given.reverse,
        given.missing,
    )
