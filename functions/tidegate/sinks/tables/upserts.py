"""Applies changes to a keyed table: deletes the rows that they replace, and gives the new ones."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from tidegate.events import exact_json
from tidegate.lake.columns import quote_name
from tidegate.lake.iceberg.changes import Folded, KeyChange, Row, Stamp, fold, tombstone_of
from tidegate.lake.iceberg.columns import Columns, given_type, stored_type
from tidegate.lake.iceberg.evolution import Evolved
from tidegate.lake.iceberg.keys import Keys, hashed
from tidegate.lake.iceberg.lines import Line, start_of
from tidegate.lake.iceberg.scans import FILE, POSITION
from tidegate.lake.schema.fields import Schema
from tidegate.lake.schema.inference import Record
from tidegate.runtime.alerts import alert_hourly
from tidegate.sinks.tables.rows import stored_records
from tidegate.tables import deletes, versions
from tidegate.tables.commits import Change
from tidegate.tables.workspace import Workspace

_TRUNCATED = "tidegate.truncated"
_ROWS_AT_ONCE = 200_000


class Upsert:
    def __init__(
        self, work: Workspace, change: Change, schema: Schema, columns: Evolved, key: Sequence[str]
    ) -> None:
        self._work, self._change, self._schema, self._own = work, change, schema, columns.own
        self._keys = Keys(schema, key)
        by_name = {each.own_name: each for each in columns.own}
        # Before the first row there are no such columns.
        self._key: Columns = tuple(by_name[f.name] for f in self._keys.fields if f.name in by_name)
        files = versions.version_files(work.table.metadata)
        self._last_intake = max((each.intake for each in files), default="")
        self._texts: dict[str, list[str]] = {}  # of the keys that a row could have, by hash

    def apply(self, lines: Sequence[bytes]) -> Iterator[tuple[int, bytes]]:
        """Returns the rows to add, each with its time."""
        work, metadata = self._work, self._work.table.metadata
        changes = [self._read(Line(*exact_json.loads(each))) for each in lines]
        rivals = versions.may_outrank(metadata, [each.stamp for each in changes])
        touched = {key for each in changes for key in (each.puts, each.removes) if key}
        touched |= set(map(tombstone_of, touched)) if rivals else set()
        before = msgspec.json.decode(metadata.properties.get(_TRUNCATED, "null"), type=Stamp | None)
        folded = fold(changes, versions.look_up(work, rivals, touched), before)
        if folded.has_log_restarted:
            self._alert_of_restart()
        stored = self._stored_rows(folded.rows.values())
        if folded.truncated and folded.truncated != before:
            self._change.properties[_TRUNCATED] = msgspec.json.encode(folded.truncated).decode()
            self._truncate(folded.truncated, folded)
        elif keys := self._query_of(folded.stamps):
            files = deletes.may_hold(work, self._key, keys)
            deletes.delete_rows(
                work, self._change, files, self._key, lambda r: self._among(r, keys)
            )
        versions.record(work, self._change, folded.stamps)
        return (self._completed(row, lines, stored) for row in sorted(folded.rows.values()))

    def _read(self, line: Line) -> KeyChange:
        # One that was taken in while the sink had no key has no intake, and follows the last.
        self._last_intake = max(self._last_intake, line.intake)
        stamp = Stamp(line.version, line.intake or self._last_intake, line.source_ms)
        return KeyChange(stamp, self._hash(line.row), self._hash(line.removes), line.unchanged)

    def _hash(self, record: Record | None) -> str | None:
        if record is None:
            return None
        if (texts := self._keys.texts(record)) is None:
            return self._keys.hash_of(record)
        self._texts[key := hashed(texts)] = texts
        return key

    def _query_of(self, hashes: Iterable[str]) -> str | None:
        """Of those keys, in their stored types. None if no stored row could have one."""
        texts = [self._texts[each] for each in hashes if each in self._texts]
        if not (texts and len(self._key) == len(self._keys.names) and self._work.table.manifests):
            return None
        picked = (
            f"c{n}::{given_type(each)}::{stored_type(each)} AS {quote_name(each.name)}"
            for n, each in enumerate(self._key)
        )
        types = {f"c{n}": "VARCHAR" for n in range(len(self._key))}
        return f"SELECT {', '.join(picked)} FROM ({self._work.query_of(texts, types)})"

    def _among(self, rows: str, keys: str) -> str:
        names = ", ".join(quote_name(each.name) for each in self._key)
        return f"FROM ({rows}) SEMI JOIN ({keys}) USING ({names})"

    def _truncate(self, truncate: Stamp, folded: Folded) -> None:
        """One that comes late spares the rows that are newer than it."""
        work = self._work
        if not (rivals := versions.may_outrank(work.table.metadata, [truncate])) or not self._key:
            self._change.removed += (each.entry for each in work.table.files())
            return

        def doomed(rows: str) -> Iterator[Sequence[int]]:
            texts = ", ".join(f"{quote_name(each.name)}::VARCHAR" for each in self._key)
            with work.database.cursor() as cursor:
                result = cursor.execute(
                    f"SET TimeZone = 'UTC'; SELECT {FILE}, {POSITION}, {texts} FROM ({rows})"
                )
                while some := result.fetchmany(_ROWS_AT_ONCE):
                    keys = [self._hash_of_texts(each[2:]) for each in some]
                    stamps = versions.look_up(work, rivals, filter(None, keys))
                    for key, row in zip(keys, some, strict=True):
                        if key in folded.stamps or truncate.outranks(stamps.get(key)):
                            yield row[:2]

        def chosen(rows: str) -> str:
            return work.query_of(doomed(rows), {FILE: "INTEGER", POSITION: "BIGINT"})

        deletes.delete_rows(work, self._change, work.table.files(), self._key, chosen)

    def _hash_of_texts(self, texts: Sequence[str | None]) -> str:
        """Another tool may have added a row with no key."""
        record = dict(zip(self._keys.names, texts, strict=True))
        return "" if None in texts else self._keys.hash_of(record)

    def _stored_rows(self, rows: Collection[Row]) -> dict[str, Record]:
        """By key, the unchanged values that new rows take from the table."""
        wanted: dict[str, set[str]] = {}
        for column, origins in (each for row in rows for each in row.carried.items()):
            for key in (each for each in origins if isinstance(each, str)):
                wanted.setdefault(key, set()).add(column)
        found: dict[str, Record] = {}
        if not (keys := self._query_of(wanted)):
            return found
        work = self._work
        for _, scan in work.scans(deletes.may_hold(work, self._key, keys)):
            batches = stored_records(
                work, scan, self._schema, self._own, lambda r: self._among(r, keys)
            )
            for _, record in (each for batch in batches for each in batch):
                key = self._keys.hash_of(record)
                found[key] = {column: record.get(column) for column in wanted.get(key, ())}
        return found

    def _completed(
        self, row: Row, lines: Sequence[bytes], stored: dict[str, Record]
    ) -> tuple[int, bytes]:
        start = start_of(lines[row.change])
        if not row.carried:
            return start.time_ms, bytes(start.row)
        record: dict[str, Any] = exact_json.loads(bytes(start.row))
        for column, origins in row.carried.items():
            holders = (
                stored.get(each) if isinstance(each, str) else exact_json.loads(lines[each])[1]
                for each in origins
            )
            if (holder := next((each for each in holders if each is not None), None)) is None:
                self._alert_of_lost(column)
            # Not null, since the schema lacks a column that no change has carried yet.
            if holder and holder.get(column) is not None:
                record[column] = holder[column]
            else:
                record.pop(column, None)
        return start.time_ms, exact_json.encode(record)

    def _alert_of_restart(self) -> None:
        alert_hourly(
            self._work.rt,
            "data_at_risk",
            f"Table {self._work.table.name} ignores changes whose positions have fallen",
            "They are newer by the database's clock, so another server has probably taken over. "
            "Give the sink `version: $.data.sourceTimestamp`, and read its topic again from then.",
        )

    def _alert_of_lost(self, column: str) -> None:
        alert_hourly(
            self._work.rt,
            "data_at_risk",
            f"Table {self._work.table.name} lacks a value that a change did not carry",
            f"Column {column[:200]} is null in a row that the table did not hold before. Give the "
            "source table REPLICA IDENTITY FULL, and take an incremental snapshot of it.",
        )
