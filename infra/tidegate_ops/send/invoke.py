"""Hands one Lambda event to a pipe, as its source would."""

from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

from tidegate.connectors.connector import connector_of
from tidegate.connectors.lambda_events import records_of
from tidegate.events import exact_json
from tidegate.events.record import Record
from tidegate.handlers import consumer, http
from tidegate.intake.commit import ClaimLostError
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.dependencies import lineage
from tidegate_ops.send.offsets import Offsets, Taken


class Invoked(NamedTuple):
    response: dict[str, Any]
    taken: Taken = Taken([], [], [])


def invoke(rt: Runtime, pipe: str, event: Any) -> Invoked:
    connector = connector_of(rt.project.pipe(pipe).source)
    if rt.is_local:
        lineage.reconcile(rt)  # no tick may see this project before its sinks are renamed
    if connector.arrives_by == "webhook":
        return Invoked(http.handle(rt, event, default_pipe=pipe))
    if not connector.has_positions:
        return Invoked(consumer.handle(rt, pipe, event))
    while True:
        records = records_of(rt, pipe, event)
        # Each lost claim is another writer's commit, so this ends.
        with suppress(ClaimLostError):
            offsets = Offsets(rt, pipe, is_lambda_event=True)
            taken = offsets.take(records, list(map(_checksum, records)))
            return Invoked(consumer.response(rt, pipe, taken.retry), taken)


def _checksum(record: Record) -> int:
    return crc32(exact_json.dumps(record.data) if record.payload is None else record.payload)
