"""Wraps payloads as the Lambda events in which a pipe's source would deliver them."""

from collections.abc import Iterable, Iterator, Sequence

from tidegate.connectors.connector import connector_of, load
from tidegate.connectors.registry import module_of, new_id
from tidegate.connectors.source import Event, Payload
from tidegate.project.sources import Source
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime

# Lambda closes a batch at 6 MB, which is about this much before base64.
BATCH_MAX_BYTES = 4 * MB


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
