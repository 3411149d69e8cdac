"""The routes of pipes, and of the sinks that they fill."""

from typing import Annotated, cast

import msgspec
from msgspec import Meta

from tidegate.api.pages import PAGE_BYTES, Page, Paging, by_id, page_of
from tidegate.api.routes import From, Given, Routes, To
from tidegate.events import exact_json
from tidegate.journal.prepared import FailureKind
from tidegate.operations import failures, pipes, repairs, schemas, sinks, traces
from tidegate.operations.failures import Choice, Failure
from tidegate.project.values import MB
from tidegate.repair.trace.search import Traced
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso

routes = Routes()

_CONTENT = ("event", "data", "payload", "payload_base64")


class Resume(Given, frozen=True):
    skip: Annotated[bool, Meta(description="Dead-letter the blocked batch.")] = False
    new_epoch: Annotated[bool, Meta(description="Take a recreated topic's records as new.")] = False


class FailurePaging(Paging, frozen=True):
    kind: FailureKind | None = None
    start: From | None = msgspec.field(default=None, name="from")
    to: To | None = None


class Trace(Paging, frozen=True):
    text: Annotated[str, Meta(description="A part of an id or a payload, in its case.")] = ""
    start: From | None = msgspec.field(default=None, name="from")
    to: To | None = None


class Redrive(Given, frozen=True):
    kind: FailureKind | None = None
    start: From | None = msgspec.field(default=None, name="from")
    to: To | None = None
    dry_run: Annotated[bool, Meta(description="Only count.")] = False
    drop_filtered: Annotated[bool, Meta(description="Discard what the pipe filters out.")] = False


class ObjectPaging(Paging, frozen=True):
    period: Annotated[str, Meta(max_length=64, description="A period's `id`.")] | None = None


routes.get("/api/stats", name="get_stats")(pipes.stats)
routes.get("/api/pipes/{pipe}", name="get_pipe")(pipes.pipe_stats)


@routes.post("/api/pipes/{pipe}/enable")
def enable_pipe(rt: Runtime, pipe: str) -> pipes.PipeState:
    """Let the pipe take records in."""
    return pipes.set_enabled(rt, pipe, True)


@routes.post("/api/pipes/{pipe}/disable")
def disable_pipe(rt: Runtime, pipe: str) -> pipes.PipeState:
    """Stop the pipe taking records in. What it holds is still delivered."""
    return pipes.set_enabled(rt, pipe, False)


@routes.post("/api/pipes/{pipe}/resume")
def resume_pipe(rt: Runtime, pipe: str, given: Resume) -> pipes.PipeState:
    """Unblock the pipe."""
    return pipes.resume(rt, pipe, skip=given.skip, new_epoch=given.new_epoch)


@routes.get("/api/pipes/{pipe}/failures")
def list_failures(rt: Runtime, pipe: str, given: FailurePaging) -> Page[Failure]:
    """Dead letters, and quarantined and invalid records, oldest first."""
    choice = Choice.parse(rt, given.kind, given.start, given.to)
    # Chosen here, so that a long search with no match still ends in time, with a cursor.
    listed = failures.failures(rt, pipe, Choice(), given.cursor)
    chosen = ((mark, _fitted(each) if _is_chosen(choice, each) else None) for mark, each in listed)
    return page_of(rt, chosen, given.limit)


# A POST, because addresses end up in logs, and the text may be personal.
@routes.post("/api/pipes/{pipe}/trace")
def trace_pipe(rt: Runtime, pipe: str, given: Trace) -> Page[Traced]:
    """Archived and failed records, newest first, with what became of each. It changes nothing."""
    choice = Choice.parse(rt, None, given.start, given.to)
    found = traces.trace(rt, pipe, given.text, choice, given.cursor)
    return page_of(rt, ((mark, each and _cut(each)) for mark, each in found), given.limit)


@routes.post("/api/pipes/{pipe}/redrive")
def redrive_pipe(rt: Runtime, pipe: str, given: Redrive) -> failures.Redriven:
    """Replay failures. Call it again until `complete` is true."""
    choice = Choice.parse(rt, given.kind, given.start, given.to)
    return failures.redrive(
        rt, pipe, choice, dry_run=given.dry_run, drop_filtered=given.drop_filtered
    )


routes.get("/api/sinks/{sink}", name="get_sink")(sinks.summary)


@routes.get("/api/sinks/{sink}/schema")
def get_schema(rt: Runtime, sink: str) -> list[schemas.Column]:
    """The sink's columns. With no stored schema, they are those of its newest 16MB."""
    return schemas.columns(rt, sink, most_bytes=16 * MB)


@routes.get("/api/sinks/{sink}/periods")
def list_periods(rt: Runtime, sink: str, given: Paging) -> Page[sinks.Period]:
    """Sealed periods, newest first."""
    found = sinks.periods(rt, sink, before=given.cursor or None, limit=given.limit + 1)
    return page_of(rt, by_id(found), given.limit)


@routes.get("/api/sinks/{sink}/objects")
def list_objects(rt: Runtime, sink: str, given: ObjectPaging) -> Page[sinks.Object]:
    """Published objects, newest period first."""
    found = sinks.objects(
        rt, sink, period=given.period, before=given.cursor or None, limit=given.limit + 1
    )
    return page_of(rt, by_id(found), given.limit)


routes.post("/api/sinks/{sink}/accept-gap")(repairs.accept_gap)


def _is_chosen(choice: Choice, failure: Failure) -> bool:
    return (
        choice.kind in (None, failure["kind"])
        and (choice.from_ms is None or iso(choice.from_ms) <= failure["time"])
        and (choice.to_ms is None or failure["time"] <= iso(choice.to_ms))
    )


def _cut(record: Traced) -> Traced:
    if len(exact_json.dumps(record)) <= PAGE_BYTES:
        return record
    return record | {"payload": None, "omitted": True}


def _fitted(failure: Failure) -> Failure:
    """One large record must not make its page too large to return."""
    if len(exact_json.dumps(failure)) <= PAGE_BYTES:
        return failure
    kept = {key: value for key, value in failure.items() if key not in _CONTENT}
    return cast(Failure, kept | {"omitted": True})
