"""The routes of sinks."""

from typing import Annotated, Any

from msgspec import Meta

from tidegate.api import shapes
from tidegate.api.pages import Paging, by_id, page_of
from tidegate.api.routes import Routes
from tidegate.operations import repairs, sinks
from tidegate.runtime.invocation import Runtime

routes = Routes()


class ObjectPaging(Paging, frozen=True):
    period: Annotated[str, Meta(max_length=64, description="A period's `id`.")] | None = None


@routes.get("/api/sinks/{sink}", shapes.Sink)
def get_sink(rt: Runtime, sink: str) -> Any:
    """How far the sink has sealed, and what holds its open periods."""
    return sinks.summary(rt, sink)


@routes.get("/api/sinks/{sink}/periods", shapes.Page[shapes.Period])
def list_periods(rt: Runtime, sink: str, given: Paging) -> Any:
    """Sealed periods, newest first."""
    found = sinks.periods(rt, sink, before=given.cursor or None, limit=given.limit + 1)
    return page_of(rt, by_id(found), given.limit)


@routes.get("/api/sinks/{sink}/objects", shapes.Page[shapes.Object])
def list_objects(rt: Runtime, sink: str, given: ObjectPaging) -> Any:
    """Published objects, newest period first."""
    found = sinks.objects(
        rt, sink, period=given.period, before=given.cursor or None, limit=given.limit + 1
    )
    return page_of(rt, by_id(found), given.limit)


@routes.post("/api/sinks/{sink}/accept-gap", shapes.AcceptedGaps)
def accept_gap(rt: Runtime, sink: str) -> Any:
    """Let runs read a renamed or removed sink, although it lacks a part of their data."""
    return repairs.accept_gap(rt, sink)
