"""Decides which targets get an event, and in what form."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

from tidegate.backends import snapshots
from tidegate.events import exact_json
from tidegate.events.patterns import compile_pattern
from tidegate.journal.prepared import SinkVersion
from tidegate.lake.paths import UnusableError
from tidegate.lake.placement import Placement, Placer, for_invalid, settled
from tidegate.project.pipes import Pipe, Target
from tidegate.project.sinks import Sink
from tidegate.runtime.invocation import Runtime

Event = dict[str, Any]


class Output(NamedTuple):
    """One event, encoded for one target."""

    route: "Route"
    event_id: str
    body: bytes
    place: Placement | None = None  # in a sink
    invalid: str = ""  # the reason, if the sink cannot use the event


class Route:
    """To a workflow, a function or a forward."""

    def __init__(self, target: Target) -> None:
        self.name = target.name
        self.routed = f"routed {self.name}"
        self._is_raw = target.format == "raw"

    def output(self, event: Event, received_ms: int, pinned: bool) -> Output:
        body = exact_json.dumps(event.get("data") if self._is_raw else event)
        return Output(self, event["id"], body)

    def sink_version(self, invalid: bool) -> SinkVersion | None:
        return None


class SinkRoute(Route):
    def __init__(self, rt: Runtime, target: Target, sink: str) -> None:
        super().__init__(target)
        self._objects = rt.objects
        self._sink = sink
        self._settings = settled(rt.project, sink)
        self.placer = Placer(self._settings)
        self._versions: dict[bool, SinkVersion] = {}

    @cached_property
    def _invalid_settings(self) -> Sink:
        return for_invalid(self._settings, self._sink)

    def output(self, event: Event, received_ms: int, pinned: bool) -> Output:
        try:
            place = self.placer.place(event, received_ms, pinned=pinned)
            return Output(self, event["id"], self.placer.line(event), place)
        except UnusableError as error:
            line = exact_json.dumps({"reason": str(error), "event": self.placer.stored_part(event)})
            place = Placement(self._invalid_settings.path, None)
            return Output(self, event["id"], line, place, str(error))

    def sink_version(self, invalid: bool) -> SinkVersion:
        if invalid not in self._versions:
            settings = self._invalid_settings if invalid else self._settings
            digest = snapshots.keep(self._objects, settings)
            self._versions[invalid] = SinkVersion(self._sink, digest, invalid)
        return self._versions[invalid]


class Router:
    def __init__(self, rt: Runtime, pipe: Pipe) -> None:
        self._always: list[Route] = []
        self._otherwise: list[Route] = []
        self._conditional: list[tuple[Callable[[Any], bool], Route]] = []
        for target in pipe.to:
            route = SinkRoute(rt, target, target.sink) if target.sink else Route(target)
            if target.when is None:
                self._always.append(route)
            elif target.when == "otherwise":
                self._otherwise.append(route)
            else:
                self._conditional.append((compile_pattern(target.when), route))

    def routes(self, event: Event) -> list[Route]:
        matched = [route for matches, route in self._conditional if matches(event)]
        return self._always + (matched or self._otherwise)

    def spread(self, events: Iterable[Event], kept: list[bool]) -> dict[Route, list[bool]]:
        """For each route that gets any, which of the events it gets, among those `kept`."""
        if not self._conditional:
            return dict.fromkeys(self._always + self._otherwise, kept) if any(kept) else {}
        spread: dict[Route, list[bool]] = defaultdict(lambda: [False] * len(kept))
        for index, event in compress(enumerate(events), kept):
            for route in self.routes(event):
                spread[route][index] = True
        return spread
