"""Decides, for one event, its line, its directory and its period."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import msgspec

from tidegate.events import exact_json
from tidegate.events.layouts import ENVELOPE
from tidegate.events.paths import MISSING, compile_path
from tidegate.events.paths.selectors import Key
from tidegate.lake.columns import compile_fit
from tidegate.lake.event_times import event_time_ms
from tidegate.lake.paths import INVALID_PREFIX, UnusableError, parse_template
from tidegate.lake.periods import STEP_MS, Period, period_at, period_unit
from tidegate.project.model import Project
from tidegate.project.sinks import Sink
from tidegate.times import to_datetime, zone_named

_PLACES_CACHED_MAX = 10_000

Values = tuple[str, ...]
# What each of many events has at these steps of a path.
Find = Callable[[Sequence[Key]], list[Any]]


class Placement(msgspec.Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    directory: str
    period: Period | None
    # Kept only while a seal could still move the record into a later period.
    values: Values | None = None


def settled(project: Project, name: str) -> Sink:
    """The sink with nothing left to inherit, as staged data keeps it."""
    sink = project.sink(name)
    return sink.model_copy(update={"timezone": sink.timezone or project.timezone})


def for_invalid(sink: Sink, name: str) -> Sink:
    """Where the sink's invalid records go: plain lines, by the same roll policy."""
    kept = {key: value for key, value in sink.stored().items() if key in ("bucket", "roll")}
    if sink.format == "jsonl":
        kept |= {"compression": sink.compression, "suffix": sink.suffix}
    return Sink.model_validate({"path": f"{INVALID_PREFIX}{name}/", **kept})


class Placer:
    """Its methods raise `UnusableError` for an invalid record."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._zone = zone_named(sink.timezone or "UTC")
        self._unit = period_unit(sink)
        self._template = parse_template(sink.path)
        self._lookups = [path.get for _, path in self._template.lookups]
        self._content_path = compile_path(sink.content)
        self._time_path = None if sink.time == "processing" else compile_path(sink.time)
        self._misfit: Callable[[Any], str | None] | None = compile_fit(sink)
        self._hour = Period(0, 0)
        self._places: dict[tuple[int, bool, Values], Placement] = {}

    def line(self, event: dict[str, Any]) -> bytes:
        content = self._content_path.get(event)
        if content is MISSING:
            raise UnusableError(f"content: nothing is at {self._sink.content}")
        if self._misfit and (reason := self._misfit(content)):
            raise UnusableError(reason)
        return exact_json.dumps(content)

    def stored_part(self, event: dict[str, Any]) -> dict[str, Any]:
        """The event without the data that `content` keeps out of the lake, if that finds any."""
        if self._content_path.get(event) is MISSING:
            return event
        envelope = {name: event[name] for name in ENVELOPE if name in event}
        return envelope | dict(self._content_path.only(event))

    def lines_by_place(
        self, read: Find, written: Find, received_ms: int
    ) -> dict[Placement, list[bytes]]:
        """As `place` and `line`, for many events and a sink with no `columns`."""
        lines = exact_json.dumps_each(written(self._content_path.steps or ()))
        columns = [read(path.steps or ()) for _, path in self._template.lookups]
        # A dictionary would take `true` and `1.0` for `1`.
        if not set(map(type, chain(*columns))) <= {int, str}:
            raise UnusableError("a path value is neither an integer nor a string")
        if self._time_path is None:
            steps = [received_ms // STEP_MS] * len(lines)
        else:
            times_ms = self._event_times_ms(read(self._time_path.steps or ()), received_ms)
            steps = [time_ms // STEP_MS for time_ms in times_ms]
        by_place: dict[Placement, list[bytes]] = {}
        alike: dict[tuple[Any, ...], list[bytes]] = {}
        for key, line in zip(zip(steps, *columns, strict=True), lines, strict=True):
            if (group := alike.get(key)) is None:
                values = self._as_texts(key[1:])
                place = self.place_at(key[0] * STEP_MS, values, movable=self._time_path is None)
                group = alike[key] = by_place.setdefault(place, [])
            group.append(line)
        return by_place

    def place(self, event: dict[str, Any], received_ms: int, *, pinned: bool = False) -> Placement:
        """With `pinned`, the time of intake stands even if its period has been sealed."""
        values = self._as_texts([get(event) for get in self._lookups])
        if self._time_path is None:
            return self.place_at(received_ms, values, movable=not pinned)
        time_ms = event_time_ms(self._time_path.get(event), self._sink, received_ms)
        return self.place_at(time_ms, values)

    def place_at(self, time_ms: int, values: Values, *, movable: bool = False) -> Placement:
        if not self._hour.start_ms <= time_ms < self._hour.end_ms:
            self._hour = period_at("hour", self._zone, time_ms)
        key = (self._hour.start_ms, movable, values)
        place = self._places.get(key)
        if place is None:
            if len(self._places) >= _PLACES_CACHED_MAX:
                self._places.clear()
            place = self._places[key] = Placement(
                self._template.directory(to_datetime(time_ms, self._zone), values),
                period_at(self._unit, self._zone, time_ms) if self._unit else None,
                values if movable and self._unit else None,
            )
        return place

    def _as_texts(self, values: Sequence[object]) -> Values:
        for index, value in enumerate(values):
            if type(value) is not int and not (value and isinstance(value, str)):
                raise UnusableError(_bad_value(self._template.lookups[index][0], value))
        return tuple(map(str, values))

    def _event_times_ms(self, values: list[Any], received_ms: int) -> list[int]:
        if self._sink.time_unit == "ms" and set(map(type, values)) == {int}:
            for extreme in (min(values), max(values)):
                event_time_ms(extreme, self._sink, received_ms)
            return values
        return [event_time_ms(value, self._sink, received_ms) for value in values]


def _bad_value(lookup: str, value: object) -> str:
    if value is MISSING:
        return f"path: nothing is at {lookup}"
    return f"path: {lookup} must be an integer, or a string that is not empty"
