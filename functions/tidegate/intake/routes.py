"""Which targets get an event, and the form in which each gets it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import msgspec

from tidegate.backends import snapshots
from tidegate.events.batches import Event, RecordBatch, values_at
from tidegate.events.patterns import compile_pattern
from tidegate.events.record import Record
from tidegate.journal.prepared import Item, PreparedBatch, SinkVersion, partition_name
from tidegate.lake.placement import Placement, Placer, for_invalid, settled
from tidegate.project.pipes import Pipe, Target
from tidegate.runtime.invocation import Runtime


class Output(msgspec.Struct, gc=False):
    """One event, for one target."""

    row: int
    event_id: str
    placement: Placement | None = None  # in a sink
    invalid: str = ""  # the reason, if the sink cannot use the event
    body: bytes = b""


class Route:
    """To a workflow, a function or a forward."""

    def __init__(self, target: Target) -> None:
        self.name = target.name
        self._is_raw = target.format == "raw"

    def outputs(self, batch: RecordBatch, received_ms: int, pinned: bool) -> list[Output]:
        """Without their bodies: this is the last look inside the events."""
        return list(map(Output, batch.rows, values_at(batch.events, ["id"])))

    def contents(self, events: list[Event]) -> list[Any]:
        return [event.get("data") for event in events] if self._is_raw else events

    def invalid_content(self, event: Event, reason: str) -> Any:
        raise TypeError("only a sink finds an event invalid")

    def add(self, prepared: PreparedBatch, outputs: list[Output], records: list[Record]) -> None:
        prepared.add(f"routed {self.name}", len(outputs))
        items = prepared.items.setdefault(self.name, {})
        for output in outputs:
            item = Item(output.event_id, prepared.arrived_ms, output.body)
            items.setdefault(partition_name(records[output.row].partition), []).append(item)


class SinkRoute(Route):
    def __init__(self, rt: Runtime, target: Target, sink: str) -> None:
        super().__init__(target)
        self._objects = rt.objects
        self._sink = sink
        self._settings = settled(rt.project, sink)
        self._placer = Placer(self._settings)

    def outputs(self, batch: RecordBatch, received_ms: int, pinned: bool) -> list[Output]:
        placements, invalid = self._placer.place(batch.events, received_ms, pinned=pinned)
        outputs = list(map(Output, batch.rows, values_at(batch.events, ["id"]), placements))
        for index, reason in invalid.items():
            outputs[index].placement, outputs[index].invalid = None, reason
        return outputs

    def contents(self, events: list[Event]) -> list[Any]:
        return self._placer.contents(events)

    def invalid_content(self, event: Event, reason: str) -> Any:
        return {"reason": reason, "event": self._placer.stored_part(event)}

    def add(self, prepared: PreparedBatch, outputs: list[Output], records: list[Record]) -> None:
        prepared.add(f"routed {self.name}", len(outputs))
        groups: dict[Any, list[bytes]] = defaultdict(list)
        for output in outputs:
            groups[output.placement].append(output.body)
        if invalid := groups.pop(None, None):
            prepared.add(f"invalid {self.name}", len(invalid))
            version, placement = self._for_invalid
            prepared.lines[version] = {placement: invalid}
        if groups:
            prepared.lines[self._version] = dict(groups)

    @cached_property
    def _version(self) -> SinkVersion:
        return SinkVersion(self._sink, snapshots.keep(self._objects, self._settings))

    @cached_property
    def _for_invalid(self) -> tuple[SinkVersion, Placement]:
        settings = for_invalid(self._settings, self._sink)
        version = SinkVersion(self._sink, snapshots.keep(self._objects, settings), invalid=True)
        return version, Placement(settings.path, None)


class Router:
    def __init__(self, rt: Runtime, pipe: Pipe) -> None:
        self._always: list[Route] = []
        self._otherwise: list[Route] = []
        self._conditional: dict[Route, Callable[[Any], bool]] = {}
        for target in pipe.to:
            route = SinkRoute(rt, target, target.sink) if target.sink else Route(target)
            if target.when is None:
                self._always.append(route)
            elif target.when == "otherwise":
                self._otherwise.append(route)
            else:
                self._conditional[route] = compile_pattern(target.when)

    def choose(self, events: list[Event]) -> dict[Route, list[bool]]:
        """For each route, which of the events it gets."""
        matched = {route: list(map(test, events)) for route, test in self._conditional.items()}
        chosen = dict.fromkeys(self._always, [True] * len(events)) | matched
        if self._otherwise:
            unmatched = [not any(each[1:]) for each in zip(events, *matched.values(), strict=True)]
            chosen |= dict.fromkeys(self._otherwise, unmatched)
        return chosen
