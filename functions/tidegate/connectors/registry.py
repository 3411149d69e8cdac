"""Finds the module that reads and writes a source's Lambda events."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from tidegate.connectors.kinesis import source as kinesis
from tidegate.connectors.source import Event, Payload, WrongShapeError
from tidegate.errors import UsageError
from tidegate.events.batches import Stretches
from tidegate.events.record import Record
from tidegate.project.sources import Source
from tidegate.runtime.invocation import Runtime


class SourceModule(Protocol):
    """What `sources/TYPE.py` has, for each type but `http`."""

    def records(self, source: Any, event: Any) -> Sequence[Record]:
        """Raises `WrongShapeError` for the event, and nothing for one bad record in it."""

    def events(self, source: Any, payloads: Sequence[Payload]) -> list[Event]:
        """The events in which the source would deliver these."""


def module_of(source: Source) -> SourceModule:
    # By name, so that a function imports only its own source.
    return cast(SourceModule, import_module(f"tidegate.connectors.{source.type}.source"))


def records_of(rt: Runtime, pipe: str, event: Any) -> Sequence[Record]:
    source = rt.project.pipe(pipe).source
    if source.type == "http":
        raise UsageError(f"pipe {pipe} takes webhooks; hand its events to the http function")
    try:
        records = module_of(source).records(source, event)
    except WrongShapeError as error:
        raise UsageError(f"pipe {pipe}: {error}; check the event, and the pipe's name") from None
    # A laptop has no stale mapping, and AWS's sample events name streams of their own.
    if not rt.is_local and (stream := _kinesis_stream(source)):
        kinesis.require_own_stream(stream, event)
    if isinstance(records, Stretches):
        return records  # each has an id, and a walk would build them all
    for record in records:
        if not record.id:
            record.id = new_id(rt)
    return records


def _kinesis_stream(source: Source) -> str | None:
    if source.type == "kinesis":
        return source.stream
    return source.dms if source.type == "cdc" else None


def new_id(rt: Runtime) -> str:
    """For a record that its source does not name."""
    return rt.unique_name() + rt.unique_name()


def has_positions(source: Source) -> bool:
    return source.type in ("kafka", "kinesis") or (source.type == "cdc" and not source.dynamodb)


def takes_partial_response(source: Source) -> bool:
    return source.type in ("sqs", "kinesis") or (source.type == "cdc" and not source.mysql)
