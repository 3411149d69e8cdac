"""What a table holds, for views, for nodes and for counts."""

from collections.abc import Iterator, Sequence

from tidegate.errors import TidegateError
from tidegate.lake.iceberg.columns import TIME_ID, only
from tidegate.lake.iceberg.fields import viewed_columns
from tidegate.lake.iceberg.files import File
from tidegate.lake.iceberg.views import TableView, within
from tidegate.lake.periods import Period
from tidegate.lake.schema.fields import Schema
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime
from tidegate.tables.table import DataFile, Table, load, load_own, overlaps
from tidegate.tables.workspace import copies_of, workspace

_MEMORY_BYTES = 1024 * MB

Spans = list[Period] | None  # of `_time`; None is all of it


def open_table(rt: Runtime, name: str) -> Table | None:
    """None for one of the project's that has not been made yet."""
    if name in rt.project.tables:
        return load_own(rt, name)
    if not (table := load(rt, name)):
        raise TidegateError(
            f"there is no table named {name}; `tidegate tables` lists the project's"
        )
    return table


def view_of(table: Table, spans: Spans) -> tuple[list[File], TableView]:
    """The files to fetch, each to be named by its index, and how to read them."""
    listed, copies = copies_of(_files(table, spans))
    return listed, TableView(viewed_columns(table.metadata.columns), copies, spans)


def json_lines(table: Table, schema: Schema) -> Iterator[bytes]:
    """All of its rows, in chunks of whole lines."""
    from tidegate.lake.rows import json_chunks

    with workspace(table, _MEMORY_BYTES) as work:
        for _, scan in work.scans(table.files()):
            view = TableView(viewed_columns(table.metadata.columns), scan.copies, None)
            yield from json_chunks(work.database.execute(view.query(scan, schema)))


def count_rows(table: Table, files: Sequence[DataFile], span: Period | None = None) -> int:
    """Only another tool's files have to be read for this."""

    def known_rows(data: DataFile) -> int | None:
        own = data.file.span
        is_within = not span or (
            own and span.start_ms <= own.start_ms and own.end_ms <= span.end_ms
        )
        return data.known_rows if is_within else None

    counts = list(map(known_rows, files))
    total = sum(filter(None, counts))
    if unknown := [each for each, rows in zip(files, counts, strict=True) if rows is None]:
        columns = only(table.metadata.columns, [TIME_ID])
        with workspace(table, _MEMORY_BYTES) as work:
            for _, scan in work.scans(unknown, [TIME_ID]):
                rows = f"({scan.rows(columns)}) WHERE {within(columns, span and [span])}"
                total += work.database.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]
    return total


def _files(table: Table, spans: Spans) -> list[DataFile]:
    if not spans:
        return table.files() if spans is None else []
    near = table.files(Period(min(spans).start_ms, max(spans).end_ms))
    return [each for each in near if any(overlaps(each.file, span) for span in spans)]
