"""A faster way for the commonest job: JSON objects that go to sinks unchanged.

Only the payload's fields that something reads are parsed, and its bytes are passed through. Any
record that is not plainly that case is handed back for the full stages, so results are the same.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from tidegate.events import exact_json
from tidegate.events.paths import compile_path
from tidegate.events.patterns import pattern_fields
from tidegate.events.record import Record
from tidegate.pipes.parcels import Parcel
from tidegate.pipes.routing import Event, Route, SinkRoute
from tidegate.project.model import Project
from tidegate.project.pipes import Pipe
from tidegate.sinks.paths import parse_template
from tidegate.sinks.placement import Place

_NOT_OPENING = bytes(byte for byte in range(256) if byte not in b"[{")

Steps = tuple[str | int, ...]


class Shortcut:
    def __init__(
        self,
        field: str,
        names: frozenset[str],
        envelope: Callable[[Record, Any, int], Event] | None,
        passes: Callable[[Event], bool] | None,
        routes: Callable[[Event], list[Route]],
    ) -> None:
        """`envelope` makes the whole CloudEvent, if anything reads more than its `data`."""
        self._field = field
        self._view = _view_decoder(names).decode
        self._envelope, self._passes, self._routes = envelope, passes, routes

    def take(self, records: Iterable[Record], parcel: Parcel) -> Iterator[Record]:
        """File records in `parcel`, and yield, in their turn, those that it cannot take."""
        field, view, envelope = self._field, self._view, self._envelope
        passes, routes, now_ms = self._passes, self._routes, parcel.arrived_ms
        compact, raw, depth_max = msgspec.json.format, msgspec.Raw, exact_json.PAYLOAD_DEPTH_MAX
        shelves: dict[SinkRoute, dict[Place, list[bytes]]] = {}
        routed: dict[SinkRoute, int] = {}
        filtered = accepted = 0
        for record in records:
            payload = record.payload
            try:
                if (
                    payload is None
                    or record.payload_field != field
                    or record.problem
                    or record.unwanted
                    or record.attributes
                    # Fields that are skipped are checked neither for UTF-8 nor for depth.
                    or not (payload.isascii() or payload.decode())
                    or len(payload.translate(None, _NOT_OPENING)) > depth_max
                ):
                    raise ValueError("not the plain case")
                fields = view(payload)
                data = {**record.data, field: fields}
                event = envelope(record, data, now_ms) if envelope else {"data": data}
                if passes and not passes(event):
                    filtered += 1
                    continue
                whole, lines = raw(compact(payload, indent=-1)), []
                for route in routes(event):
                    if type(route) is not SinkRoute:
                        raise TypeError("only sinks take bytes as they are")
                    data[field] = fields
                    place = route.placer.place(event, now_ms)
                    data[field] = whole
                    lines.append((route, place, route.placer.line(event)))
            except (TypeError, ValueError):
                yield record
                continue
            accepted += 1
            for route, place, line in lines:
                if route not in shelves:
                    shelves[route], routed[route] = (
                        parcel.lines.setdefault(route.shelf(False), {}),
                        0,
                    )
                shelves[route].setdefault(place, []).append(line)
                routed[route] += 1
        counts = {"filtered": filtered, "accepted": accepted}
        for name, amount in (counts | {route.routed: n for route, n in routed.items()}).items():
            parcel.add(name, amount)


def plan_shortcut(project: Project, pipe: Pipe, field: str) -> tuple[frozenset[str], bool] | None:
    """The payload's fields that the pipe reads, and whether it reads more than `data`.
    None if the pipe needs the whole payload parsed."""
    if pipe.transform or pipe.dedupe or pipe.source.decode not in ("auto", "json"):
        return None
    payload: Steps = ("data", field)
    patterns = [pipe.filter, *(target.when for target in pipe.to)]
    reads: list[Steps] = [
        steps for each in patterns if isinstance(each, dict) for steps in pattern_fields(each)
    ]
    contents: list[Steps] = []
    for sink in (project.sink(target.sink) for target in pipe.to if target.sink):
        paths = [path for _, path in parse_template(sink.path).lookups]
        paths += [] if sink.time == "processing" else [compile_path(sink.time)]
        reads += [path.steps or () for path in paths]
        contents.append(compile_path(sink.content).steps or ())
        if sink.columns or sink.format != "jsonl" or contents[-1][:2] == payload != contents[-1]:
            return None
    if not contents or any(steps == payload[: len(steps)] for steps in reads):
        return None
    names = frozenset(
        # In a pattern, a dot in a field's name means the same as nesting.
        ".".join(map(str, steps[2:end]))
        for steps in reads
        if steps[:2] == payload
        for end in range(3, len(steps) + 1)
    )
    if not all(map(_can_name_a_field, names)):
        return None
    return names, any(steps[:1] != ("data",) for steps in [*reads, *contents])


def _can_name_a_field(name: str) -> bool:
    return name.isprintable() and '"' not in name and "\\" not in name


@lru_cache(maxsize=64)
def _view_decoder(names: frozenset[str]) -> "msgspec.json.Decoder[Any]":
    view = TypedDict("view", dict.fromkeys(names, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(view, float_hook=exact_json.number)
