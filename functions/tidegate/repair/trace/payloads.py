"""Opens archived and failed records into the text that trace searches and shows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress, count
from typing import NamedTuple

import msgspec
import pybase64

from tidegate.connectors.connector import connector_of
from tidegate.events import exact_json
from tidegate.events.batches import RecordBatch
from tidegate.events.compression import GZIP_MAGIC, inflate
from tidegate.events.credentials import credentials_of
from tidegate.events.errors import BAD_RECORD
from tidegate.events.layouts import field_of
from tidegate.events.payloads import AGGREGATE_MAGIC, UTF_8, as_base64
from tidegate.events.record import Record
from tidegate.events.steps import OUTPUT_MAX_BYTES
from tidegate.intake.unwrap.stage import Unwrapped, unwrap
from tidegate.journal import failures
from tidegate.journal.archive import records
from tidegate.journal.archive.history import Archived, Outcome, merged
from tidegate.journal.prepared import Failure
from tidegate.lake.iceberg.lines import content_of
from tidegate.project.source_types.payloads import name_of
from tidegate.repair.trace.text import Sought
from tidegate.runtime.invocation import Runtime

_GZIP_IN_BASE64 = b"H4sI"
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_PACKED = (GZIP_MAGIC, *_ZLIB, _GZIP_IN_BASE64, AGGREGATE_MAGIC)
# In a frozen record.
_ENCODED = re.compile(b"|".join([*map(re.escape, _PACKED), b"base64"]))
_IN_UTF_8 = b"".join(map(msgspec.msgpack.encode, ("charset", UTF_8)))
# What these give is in the payload's bytes, if perhaps escaped.
_CUTTING = {"lines", "array", "sns"}


class Shown(NamedTuple):
    id: str
    payload: str | None


class Match(NamedTuple):
    item: int  # its index in the history
    shown: Shown
    outcome: Outcome
    unwrapped: Unwrapped
    rows: range  # of its items there


class Opener:
    """It goes by today's settings, which need not be those of a record's intake."""

    def __init__(self, rt: Runtime, pipe: str, sought: Sought) -> None:
        self._rt, self._sought = rt, sought
        self._source = source = rt.project.pipe(pipe).source
        self._layout = connector_of(source).layout
        self._is_opaque = bool(source.registry or set(map(name_of, source.unwrap)) - _CUTTING)

    def is_sought(self, shown: Shown) -> bool:
        return self._sought.text in shown.id or self._sought.is_in(shown.payload or "")

    def of_failure(self, failure: Failure) -> Shown:
        if failure.kind == "dead" or failure.placement:
            body = content_of(failure.content) if failure.placement else failure.content
            return Shown(failure.id, body.decode())
        record = failures.thaw(failure.content)
        # A failure that release 0.1 stored may still hold credentials.
        if credentials := credentials_of(self._layout, record):
            record = credentials.out_of_record()
        unwrapped = unwrap(self._rt, self._source, RecordBatch.of([record]), 0)
        return Shown(
            record.id, _text_of_items(unwrapped, range(len(unwrapped.items)), self._layout.payload)
        )

    def may_match(self, packed: bytes) -> bool:
        return bool(self._is_opaque or not self._sought.text or self._candidates(packed))

    def matches(self, archived: Archived) -> Iterator[Match]:
        history = archived.history
        if not (rows := self._candidates(archived.records)):
            return
        batch, parents = records.unpack(archived.records), history.each_parent
        for row, unwrapped, made in self._opened(batch, rows):
            own = range(bisect_left(parents, row), bisect_right(parents, row))
            if len(own) == len(made):
                pairs = zip(own, made, strict=True)
                items = [(range(a, a + 1), range(b, b + 1)) for a, b in pairs]
            else:  # It was cut otherwise then, so it is shown whole.
                items = [(own, made)] if own else []
            for then, now in items:
                name = unwrapped.items.ids[now[0]] if len(own) == len(made) else batch.ids[row]
                shown = Shown(name, _text_of_items(unwrapped, now, self._layout.payload))
                if self.is_sought(shown):
                    outcome = merged([history.outcomes[history.indexes[each]] for each in then])
                    yield Match(then[0], shown, outcome, unwrapped, now)

    def _candidates(self, packed: bytes) -> Sequence[int]:
        """The rows that are worth opening. No JSON is parsed for this."""
        sought, found = self._sought, records.peek(packed)
        if self._is_opaque or not sought.text:
            return range(len(found.ids))
        if not found.payload_field and sought.may_be_in(found.data):
            return range(len(found.ids))
        payloads = [each or b"" for each in found.payloads]
        rows = {n for n, each in enumerate(payloads) if each.startswith(_PACKED)}
        rows.update(n for n, f in found.frozen.items() if sought.may_be_in(f) or _may_hide_text(f))
        if sought.may_be_in(b"".join(payloads)):
            rows.update(compress(count(), map(sought.may_be_in, payloads)))
        # An item's id adds `#` and its index.
        if (start := sought.text.rpartition("#")[0] or sought.text) in "".join(found.ids):
            rows.update(n for n, each in enumerate(found.ids) if start in each)
        return sorted(rows)

    def _opened(
        self, batch: RecordBatch, rows: Sequence[int]
    ) -> Iterator[tuple[int, Unwrapped, range]]:
        """Each of those records, with the rows of its items."""
        while rows:
            some = batch if len(rows) == len(batch) else RecordBatch.of(batch[n] for n in rows)
            unwrapped = unwrap(self._rt, self._source, some, 0)
            parents, read = unwrapped.parents, unwrapped.unread.start
            for n, row in enumerate(rows[:read]):
                yield row, unwrapped, range(bisect_left(parents, n), bisect_right(parents, n))
            rows = rows[read:]


def _may_hide_text(frozen: bytes) -> bool:
    return _IN_UTF_8 not in frozen or bool(_ENCODED.search(frozen))


def _text_of_items(unwrapped: Unwrapped, rows: range, field: str) -> str | None:
    texts = [text for row in rows if (text := _text_of_item(unwrapped, row, field)) is not None]
    return "\n".join(texts) if texts else None


def _text_of_item(unwrapped: Unwrapped, row: int, field: str) -> str | None:
    item = unwrapped.opened[row] if unwrapped.opened else None
    if item and item.data is not None:
        return exact_json.as_text(item.data)
    if item and item.payload is not None:
        return _text(item.payload, item.charset)
    return _text_of_record(unwrapped.source[unwrapped.parents[row]], field)


def _text_of_record(record: Record, field: str) -> str | None:
    """Where its source has read the payload already, as a form is read, that counts."""
    payload = record.payload
    value = field_of(record.data, field) if field and not record.attributes else record.data
    if (record.attributes or {}).get("datacontentencoding") == "base64":
        payload = pybase64.b64decode(value)
    if not (record.payload_field or value is None or value == as_base64(payload or b"")):
        return exact_json.as_text(value)
    return None if payload is None else _text(payload, record.charset)


def _text(payload: bytes, charset: str) -> str:
    """What is compressed is unpacked, even if the pipe does not do that."""
    if payload.startswith(_PACKED):
        with suppress(*BAD_RECORD):
            packed = pybase64.b64decode(payload) if payload.startswith(_GZIP_IN_BASE64) else payload
            payload = inflate(packed, OUTPUT_MAX_BYTES)
    return payload.decode(charset, "backslashreplace").encode(errors="backslashreplace").decode()
