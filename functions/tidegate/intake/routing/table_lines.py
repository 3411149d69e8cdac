"""Says what each event does to a table: the row that it puts, or the key that it removes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tidegate.events import exact_json
from tidegate.events.batches import Event
from tidegate.events.errors import BAD_RECORD
from tidegate.events.layouts import Layout
from tidegate.events.paths import MISSING, compile_path
from tidegate.events.patterns import compile_pattern
from tidegate.lake.columns import fit_check
from tidegate.lake.event_times import event_time_ms
from tidegate.lake.iceberg.changes import version_on
from tidegate.lake.iceberg.keys import why_no_key
from tidegate.lake.iceberg.lines import Line
from tidegate.lake.paths import UnusableError
from tidegate.project.sinks import Sink
from tidegate.project.transforms import Step

VERSION_MAX_CHARS = 256

_OPERATIONS = ("load", "insert", "update", "delete", "truncate")


class KeyedLines:
    def __init__(self, sink: Sink, layout: Layout, transform: Sequence[Step]) -> None:
        self._sink, self._layout = sink, layout
        self._content = compile_path(sink.content)
        self._time = None if sink.time == "processing" else compile_path(sink.time)
        self._version = compile_path(sink.version) if sink.version else None
        self._deletes = compile_pattern(sink.delete_when) if sink.delete_when else None
        self._misfit = fit_check(sink.columns)
        self._has_unlike_keys = _masks_only_the_column(transform, sink.key)

    def line(self, event: Event, intake: int, is_tombstone: bool, received_ms: int) -> Line:
        """Its row is the event's content, of which only some fields may have been parsed."""
        line = Line(received_ms, None, intake=f"{intake:038d}")
        data = event.get("data")
        data = data if isinstance(data, dict) else {}
        if is_tombstone and not self._was_made_a_row(event, data):
            line.removes = self._message_key(data)
            return line
        is_change = self._layout.has_row_images
        operation = self._read_change(data, line) if is_change else "insert"
        if operation in ("delete", "truncate"):
            # The row that it was stands in for the row that it lacks.
            event = event | {"data": data | {"after": data.get("before")}}
        if operation == "delete":
            line.removes = self._key_in(self._content.get(event), data.get("key"))
        elif operation != "truncate":
            self._read_row(event, line)
        if operation == "update":
            before = self._content.get(event | {"data": data | {"after": data.get("before")}})
            if not why_no_key(before, self._sink.key):
                old = self._key_in(before)
                line.removes = None if line.row and old == self._key_in(line.row) else old
        self._read_order(event, line)
        return line

    def _read_change(self, data: dict[str, Any], line: Line) -> str:
        if (operation := data.get("operation")) not in _OPERATIONS:
            raise UnusableError(f"a change's $.data.operation must be {', '.join(_OPERATIONS)}")
        line.source = ".".join(str(data[name]) for name in ("database", "table") if data.get(name))
        line.unchanged = list(map(str, data.get("unchanged") or ()))
        if not self._version and data.get(field := self._layout.change_order) is not None:
            line.version = _version_of(data[field], f"$.data.{field}")
            made_ms = data.get("sourceTimestamp")
            line.source_ms = made_ms if type(made_ms) is int and 0 < made_ms < 2**63 else 0
        return str(operation)

    def _read_row(self, event: Event, line: Line) -> None:
        if (content := self._content.get(event)) is MISSING:
            raise UnusableError(f"content: nothing is at {self._sink.content}")
        if self._deletes and self._deletes(event):
            line.removes = self._key_in(content)
        elif reason := self._misfit(content) or why_no_key(content, self._sink.key):
            raise UnusableError(reason)
        else:
            line.row = content

    def _read_order(self, event: Event, line: Line) -> None:
        """A removal often carries only its key. Without a time or a version, it has its intake."""
        with suppress(*[] if line.row else [UnusableError]):
            if self._time:
                line.time_ms = event_time_ms(self._time.get(event), self._sink, line.time_ms)
        with suppress(*[] if line.row else [UnusableError]):
            if self._version:
                line.version = _version_of(self._version.get(event), self._version.text)

    def _key_in(self, *records: Any) -> dict[str, Any]:
        """From the first that has all of it."""
        reason = None
        for record in records:
            if not (reason := why_no_key(record, self._sink.key)):
                return {name: record[name] for name in self._sink.key}
        raise UnusableError(reason)

    def _was_made_a_row(self, event: Event, data: dict[str, Any]) -> bool:
        """Of a tombstone. A step that only adds a field to each payload does not make it one."""
        has_payload = data.get(self._layout.payload, MISSING) is not None
        return has_payload and not why_no_key(self._content.get(event), self._sink.key)

    def _message_key(self, data: dict[str, Any]) -> dict[str, Any]:
        if "key" not in data:
            raise UnusableError("key: a tombstone needs $.data.key, which the transform removes")
        if self._has_unlike_keys:
            raise UnusableError(
                "key: a mask hashes the key's column but not this tombstone's message key; "
                "hash $.data.key in the same way"
            )
        key, names = data["key"], self._sink.key
        if key is None or data.get("keyEncoding"):
            raise UnusableError("key: a tombstone's message key must be text, or from a registry")
        if isinstance(key, str) and key.lstrip().startswith(("{", '"')):
            with suppress(*BAD_RECORD):
                key = exact_json.loads(key)
        if isinstance(key, dict):
            return self._key_in(key)
        if len(names) > 1:
            wanted = ", ".join(names)
            raise UnusableError(f"key: a tombstone's message key must be a JSON object of {wanted}")
        return self._key_in({names[0]: key})


def _masks_only_the_column(transform: Sequence[Step], key: Sequence[str]) -> bool:
    paths = [compile_path(step.mask.path) for step in transform if step.mask]
    if any(each.leading_steps[:2] == ("data", "key") for each in paths):
        return False
    ends = (rf"""[.'"]{re.escape(name)}['"\]]*\Z""" for name in key)
    return any(re.search(end, each.text) for end in ends for each in paths)


def _version_of(value: Any, path: str) -> str:
    if not (exact_json.is_number(value) or (value and isinstance(value, str))):
        raise UnusableError(f"version: {path} must be a number, a time or other text")
    if len(text := exact_json.as_text(value).strip()) > VERSION_MAX_CHARS:
        raise UnusableError(f"version: {path} is over {VERSION_MAX_CHARS} characters")
    return version_on(path, text)
