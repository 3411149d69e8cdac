"""Finds the module that reads and writes a source's Lambda events."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from tidegate.connectors.connector import connector_of, load
from tidegate.connectors.source import Event, Payload, WrongShapeError
from tidegate.errors import UsageError
from tidegate.events.batches import RecordBatch
from tidegate.project.sources import Source
from tidegate.runtime.invocation import Runtime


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
