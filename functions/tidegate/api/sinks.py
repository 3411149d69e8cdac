"""The routes of sinks."""

from typing import Annotated

from msgspec import Meta

from tidegate.api.pages import Page, Paging, by_id, page_of
from tidegate.api.routes import Routes
from tidegate.operations import repairs, sinks
from tidegate.runtime.invocation import Runtime

routes = Routes()


class ObjectPaging(Paging, frozen=True):
    period: Annotated[str, Meta(max_length=64, description="A period's `id`.")] | None = None


routes.get("/api/sinks/{sink}", name="get_sink")(sinks.summary)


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
