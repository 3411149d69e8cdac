"""A sink's periods, revisions and objects."""

from itertools import islice
from typing import TypedDict

from tidegate.lake.periods import Unit, period_unit
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog, state
from tidegate.sinks.state import Unsealed
from tidegate.times import iso


class OpenPeriod(TypedDict):
    start: str
    why: list[str]


class Sink(TypedDict):
    sink: str
    path: str
    table: str | None
    period: Unit | None
    records: int
    sealed_until: str | None
    open_periods: list[OpenPeriod]


class Period(TypedDict):
    id: str
    start: str
    end: str
    revision: int
    records: int
    objects: int
    sealed: str


class Object(TypedDict):
    id: str
    key: str
    location: str
    records: int
    bytes: int
    revision: int | None


def summary(rt: Runtime, sink: str) -> Sink:
    """How far the sink has sealed, and what holds its open periods."""
    settings, writer = rt.project.sink(sink), catalog.writer_state(rt, sink)
    marks = state.UNSEALED.query(rt, sink, limit=50)
    return {
        "sink": sink,
        "path": settings.path,
        "table": settings.table,
        "period": period_unit(settings),
        "records": sum(writer.delivered.values()),
        "sealed_until": None if writer.sealed_until_ms is None else iso(writer.sealed_until_ms),
        "open_periods": [_open_period(rt, sink, mark.value) for mark in marks],
    }


def _open_period(rt: Runtime, sink: str, mark: Unsealed) -> OpenPeriod:
    start = iso(mark.period.start_ms)
    if mark.timer:
        return {"start": start, "why": ["late records await the next revision"]}
    return {"start": start, "why": catalog.why_unsealed(rt, sink, mark.period)}


def periods(rt: Runtime, sink: str, *, before: str | None, limit: int) -> list[Period]:
    """The sealed periods, newest first. `before` is the `id` of the last one seen."""
    rt.project.sink(sink)
    return [
        {
            "id": each.key.sort,
            "start": iso(each.value.period.start_ms),
            "end": iso(each.value.period.end_ms),
            "revision": each.value.revision,
            "records": each.value.records,
            "objects": each.value.objects,
            "sealed": iso(each.value.sealed_ms),
        }
        for each in state.SEALED.query(rt, sink, before=before, reverse=True, limit=limit)
    ]


def objects(
    rt: Runtime, sink: str, *, period: str | None = None, before: str | None = None, limit: int
) -> list[Object]:
    """The published objects, newest period first. `period` is a period's `id`."""
    rt.project.sink(sink)
    prefix = f"{period}#" if period else ""
    found = state.OBJECTS.query(rt, sink, prefix=prefix, before=before, reverse=True)
    return [
        {
            "id": each.key.sort,
            "key": each.value.key,
            "location": rt.objects.bucket(each.value.bucket).locate(each.value.key),
            "records": each.value.records,
            "bytes": each.value.size_bytes,
            "revision": each.value.revision or None,
        }
        for each in islice(found, limit)
    ]
