"""Turns records into a table's data files, and its rows back into records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

import msgspec
from msgspec.structs import replace

from tidegate.events import exact_json
from tidegate.lake import parquet, parquet_files
from tidegate.lake.columns import quote_name
from tidegate.lake.iceberg.columns import (
    TIME_ID,
    Columns,
    only,
    renamed,
    stored_type,
    with_own_names,
)
from tidegate.lake.iceberg.evolution import evolved
from tidegate.lake.iceberg.fields import fields_of, wanted_by
from tidegate.lake.iceberg.files import File, Partition, partition_number
from tidegate.lake.iceberg.metadata import OWN_SPEC
from tidegate.lake.iceberg.scans import PATCHES, POSITION, Scan
from tidegate.lake.jsonl import batched
from tidegate.lake.periods import STEP_MS, Period
from tidegate.lake.schema.declarations import leaf
from tidegate.lake.schema.fields import Schema
from tidegate.lake.schema.inference import Record
from tidegate.lake.schema.values import record_maker
from tidegate.lake.spool import Spool
from tidegate.project.values import MB
from tidegate.tables.workspace import Workspace

# Rows wait in memory, so that those of one file are converted many at a time.
_WAITING_MAX_BYTES = 32 * MB
_ROWS_AT_ONCE = 64

_Slot = tuple[int, Period]  # a partition's number and a period, which a file never leaves


def write_rows(
    work: Workspace,
    rows: Iterable[tuple[int, bytes]],
    schema: Schema,
    columns: Columns,
    period_at: Callable[[int], Period],
    number: int,
    key: list[int],
) -> list[File]:
    """Each row is its time and its JSON. `columns` are the table's, and have the schema's."""
    unit = work.table.metadata.unit
    slots: dict[int, _Slot] = {}
    spools: dict[_Slot, Spool] = {}
    waiting: dict[_Slot, list[tuple[int, bytes]]] = defaultdict(list)
    waiting_bytes = 0

    def spool_waiting() -> None:
        for slot, own in waiting.items():
            spool = spools[slot] = spools.get(slot) or Spool(schema, work.folder)
            for batch in batched(own, lambda row: len(row[1])):
                spool.add(
                    [exact_json.loads(row) for _, row in batch], list(map(itemgetter(0), batch))
                )
        waiting.clear()

    for row in rows:
        if not (slot := slots.get(step := row[0] // STEP_MS)):
            slot = slots[step] = partition_number(unit, row[0]), period_at(row[0])
        waiting[slot].append(row)
        if (waiting_bytes := waiting_bytes + len(row[1])) >= _WAITING_MAX_BYTES:
            spool_waiting()
            waiting_bytes = 0
    spool_waiting()
    [time] = only(columns, [TIME_ID])
    files: list[File] = []
    for (partition, _), spool in sorted(spools.items()):
        query, own = spooled(spool, columns)
        stamped = f"make_timestamptz({POSITION} * 1000) AS {quote_name(time.name)}"
        query = f"SELECT * EXCLUDE ({POSITION}), {stamped} FROM ({query})"
        files += work.write(query, (*own, time), Partition(OWN_SPEC, (partition,)), number, key)
    return files


def spooled(spool: Spool, columns: Columns) -> tuple[str, Columns]:
    """A query of the rows as the table stores them, each with its tag as `POSITION`.

    Also returns which of the table's columns it has, and `PATCHES` if any row has one.
    """
    schema = parquet.written_schema(spool)
    own = evolved(columns, wanted_by(schema), 0).own
    extras = {spool.tag_name: leaf("BIGINT"), spool.patches_name: leaf("VARCHAR")}
    picked = [f"{quote_name(spool.tag_name)} AS {POSITION}"]
    for each in own:
        given = with_own_names(each)
        value = f"{quote_name(given.name)}::{stored_type(given)}"
        picked.append(f"{renamed(value, given, each)} AS {quote_name(each.name)}")
    if spool.has_patches:
        picked.append(f"{quote_name(spool.patches_name)} AS {PATCHES.name}")
    query = f"SELECT {', '.join(picked)} FROM ({spool.query(fields_of(schema) | extras)})"
    return query, (*own, PATCHES) if spool.has_patches else own


def stored_records(
    work: Workspace,
    scan: Scan,
    schema: Schema,
    own: Columns,
    chosen: Callable[[str], str] = lambda rows: rows,
) -> Iterator[list[tuple[int, Record]]]:
    """In batches, each with its position. Nothing else may use the database meanwhile.

    `own` are the schema's columns in the table. `chosen` narrows a query of all the rows.
    """
    read = tuple(replace(with_own_names(each), name=each.name) for each in own)
    names = {name: each.name for name, each in zip(fields_of(schema), own, strict=True)}
    row = parquet_files.row_as_json(schema, names)
    rows = chosen(scan.rows((*read, PATCHES), placed=True))
    result = work.database.execute(
        f"SELECT {row}, {POSITION}, {PATCHES.name} FROM ({rows}) AS rows"
    )
    make_record = record_maker(schema)
    found = (each for some in iter(lambda: result.fetchmany(_ROWS_AT_ONCE), []) for each in some)
    for batch in batched(found, lambda each: len(each[0])):
        yield [
            (
                position,
                make_record(parquet_files.parse_row(text), msgspec.json.decode(patches or "[]")),
            )
            for text, position, patches in batch
        ]
