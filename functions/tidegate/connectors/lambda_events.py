"""Reads a source's Lambda events as records, and wraps payloads as such events."""

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from tidegate.connectors.connector import connector_of, load
from tidegate.connectors.source import Event, Payload, WrongShapeError
from tidegate.errors import UsageError
from tidegate.events.batches import RecordBatch
from tidegate.project.sources import Source
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime

# Lambda closes a batch at 6 MB, which is about this much before base64.
BATCH_MAX_BYTES = 4 * MB


class SourceModule(Protocol):
    """What `connectors/TYPE/source.py` has, unless it takes webhooks."""

    def records(self, source: Any, event: Any) -> RecordBatch:
        """Raises `WrongShapeError` for the event, and nothing for one bad record in it."""

    def events(self, source: Any, payloads: Sequence[Payload]) -> list[Event]:
        """The events in which the source would deliver these."""


def module_of(source: Source) -> SourceModule:
    # By name, so that a function imports only its own source.
    return cast(SourceModule, import_module(f"tidegate.connectors.{source.type}.source"))


def records_of(rt: Runtime, pipe: str, event: Any) -> RecordBatch:
    source = rt.project.pipe(pipe).source
    connector = connector_of(source)
    if connector.arrives_by == "webhook":
        raise UsageError(f"pipe {pipe} takes webhooks; hand its events to the http function")
    try:
        records = module_of(source).records(source, event)
    except WrongShapeError as error:
        raise UsageError(f"pipe {pipe}: {error}; check the event, and the pipe's name") from None
    # A laptop has no stale mapping, and AWS's sample events name streams of their own.
    if not rt.is_local and connector.require_own_event:
        load(connector.require_own_event)(source, event)
    return records.named(lambda: new_id(rt))


def new_id(rt: Runtime) -> str:
    """For a record that its source does not name."""
    return rt.unique_name() + rt.unique_name()


def wrap(
    rt: Runtime, pipe: str, bodies: Iterable[bytes], *, partition: int = 0, offset: int = 0
) -> Iterator[Event]:
    """Events for `handlers.http` or `handlers.consumer`, at the time now, from `offset` on."""
    for batch in batches(rt, pipe, bodies, partition, offset):
        yield from events_for(rt, pipe, batch)


def batches(
    rt: Runtime, pipe: str, bodies: Iterable[bytes], partition: int, offset: int
) -> Iterator[list[Payload]]:
    """As many payloads at a time as one invocation would read."""
    count = batch_count(rt.project.pipe(pipe).source)
    batch: list[Payload] = []
    size_bytes, run = 0, new_id(rt)[:20]
    for position, body in enumerate(bodies, offset):
        if batch and size_bytes + len(body) > BATCH_MAX_BYTES:
            yield batch
            batch, size_bytes = [], 0
        batch.append(Payload(body, f"{run}-{position}", partition, position, rt.now_ms()))
        size_bytes += len(body)
        if len(batch) == count:
            yield batch
            batch, size_bytes = [], 0
    if batch:
        yield batch


def events_for(rt: Runtime, pipe: str, payloads: Sequence[Payload]) -> list[Event]:
    source = rt.project.pipe(pipe).source
    if connector_of(source).arrives_by != "webhook":
        return module_of(source).events(source, payloads)
    request = load(f"{source.type}.source:event")
    return [request(source, pipe, payload, rt.services.secret) for payload in payloads]


def batch_count(source: Source) -> int:
    return min(source.batch.count, connector_of(source).batch_max or source.batch.count)
