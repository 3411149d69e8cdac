"""The rows that an event, or a line that was staged, gives the sink. No I/O."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tidegate.connectors.connector import event_layout
from tidegate.events import exact_json
from tidegate.events.batches import Event
from tidegate.events.errors import BAD_RECORD
from tidegate.events.layouts import Layout
from tidegate.events.paths import MISSING, compile_path
from tidegate.intake.routing.table_lines import KeyedLines
from tidegate.lake.event_times import event_time_ms
from tidegate.lake.iceberg.keys import why_no_key
from tidegate.lake.iceberg.lines import Line
from tidegate.lake.paths import parse_template
from tidegate.lake.placement import content_path
from tidegate.lake.schema.inference import Record, as_record
from tidegate.project.model import Project
from tidegate.project.sinks import Sink
from tidegate.repair.erase.columns import Named
from tidegate.times import iso_exact, to_datetime
from tidegate.workflows.nodes.keys import partitions_of

TIME_COLUMN = "_time"
_ABSENT = "\0"


class Given(NamedTuple):
    rows: Sequence[Record] = ()
    keys: Sequence[Record] = ()  # of a keyed table, that it puts or removes
    removed: Sequence[Record] = ()  # those of the keys that it removes
    is_readable: bool = True


UNREADABLE = Given(is_readable=False)


def together(each: Iterable[Given]) -> Given:
    every = list(each)
    return Given(
        [row for one in every for row in one.rows],
        [key for one in every for key in one.keys],
        [key for one in every for key in one.removed],
        all(one.is_readable for one in every),
    )


def in_directory(key: str, names: Sequence[str]) -> Record:
    """The values that an object's key gives these columns."""
    found = {name.lower(): value for name, value in partitions_of(key).items()} if names else {}
    return {name: found.get(name.lower()) for name in names}


class Reader:
    """Unlike intake, it also finds the row of an event that is invalid."""

    def __init__(
        self,
        project: Project,
        pipe: str,
        sink: Sink,
        named: Named,
        directories: Sequence[str],
    ) -> None:
        settings = project.pipes.get(pipe)
        self._layout = event_layout(settings.source) if settings else Layout()
        self._sink = sink = sink.model_copy(update={"content": content_path(sink, self._layout)})
        self._content, self._zone = compile_path(sink.content), project.zone(sink)
        self._keyed = KeyedLines(sink, self._layout, settings.transform if settings else ())
        self._named, self._directories = named, directories
        self._has_time = bool(sink.table) and named.has(TIME_COLUMN)

    def of_event(self, event: Event, received_ms: int, *, lacks_payload: bool = False) -> Given:
        content = self._content.get(event)
        if self._sink.key:
            return self._of_change(event, content, received_ms, lacks_payload)
        if content is MISSING:
            return UNREADABLE
        return Given([self._completed(content, event, received_ms)])

    def of_line(self, line: bytes, directory: str, *, is_for_table: bool) -> Given:
        """One that was staged for this sink."""
        value = exact_json.loads(line)
        if not is_for_table:
            return Given([in_directory(directory, self._directories) | as_record(value)])
        staged = Line(*value)
        time = {TIME_COLUMN: iso_exact(staged.time_ms)} if self._has_time else {}
        rows = [] if staged.row is None else [as_record(staged.row) | time]
        return self._with_images(rows, [], staged.removes) if self._sink.key else Given(rows)

    def of_key(self, key: Record | None) -> Given:
        """Of a tombstone that Debezium's opener has filtered."""
        return self._with_images([], [key], None) if self._sink.key else Given()

    def _of_change(self, event: Event, content: Any, time_ms: int, lacks_payload: bool) -> Given:
        images, line = [content], None
        with suppress(*BAD_RECORD):
            line = self._keyed.line(event, 0, lacks_payload and self._layout.has_tombstones, 0)
        if self._layout.has_row_images and isinstance(data := event.get("data"), dict):
            images.append(self._content.get(event | {"data": data | {"after": data.get("before")}}))
        is_put = isinstance(content, dict) and not (line and line.row is None)
        rows = [self._completed(images.pop(0), event, time_ms)] if is_put else []
        given = self._with_images(rows, images, line.removes if line else None)
        return given if line or given.rows or given.keys else UNREADABLE

    def _with_images(
        self, rows: list[Record], images: Sequence[Any], removed: Record | None
    ) -> Given:
        """An image is of a row that goes. It often has only its key, and null says nothing."""
        key, found = self._sink.key, [each for each in (*images, removed) if isinstance(each, dict)]
        keys = [{n: each[n] for n in key} for each in (*rows, *found) if not why_no_key(each, key)]
        is_by_key = self._named.names <= {name.lower() for name in key}

        def tells(image: Record) -> bool:
            filled = (name for name, value in image.items() if value is not None)
            return any(self._named.has(name) and (is_by_key or name not in key) for name in filled)

        return Given(
            [*rows, *filter(tells, found)],
            keys,
            [] if why_no_key(removed, key) else [removed or {}],
        )

    def _completed(self, content: Any, event: Event, time_ms: int) -> Record:
        """With the columns that the sink adds."""
        row = as_record(content)
        if not (self._has_time or self._directories):
            return row
        if self._sink.time != "processing":
            with suppress(*BAD_RECORD):
                own = compile_path(self._sink.time).get(event)
                time_ms = event_time_ms(own, self._sink, time_ms)
        if self._sink.table:
            return row | {TIME_COLUMN: iso_exact(time_ms)}
        template = parse_template(self._sink.path)
        found = (path.get(event) for _, path in template.lookups)
        values = [each if each != "" and type(each) in (int, str) else _ABSENT for each in found]
        with suppress(*BAD_RECORD):
            directory = template.directory(to_datetime(time_ms, self._zone), values)
            named = in_directory(directory, self._directories)
            return {name: each for name, each in named.items() if each != _ABSENT} | row
        return row
