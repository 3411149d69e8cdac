"""Removes rows by their positions. A data file keeps one delete file, which each change renews."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import read_parquet
from tidegate.lake.iceberg import bounds
from tidegate.lake.iceberg.columns import Columns, each_column
from tidegate.lake.iceberg.scans import FILE, POSITION
from tidegate.tables.commits import Change
from tidegate.tables.table import DataFile
from tidegate.tables.workspace import Workspace

# Small, since each data file's positions are read by themselves.
_ROW_GROUP_ROWS = 32 * 1024


def may_hold(
    work: Workspace, key: Columns, keys: str, among: list[DataFile] | None = None
) -> list[DataFile]:
    """The files whose bounds allow one of the keys. The query `keys` has their stored types."""
    files = work.table.files() if among is None else among
    for column in key:
        query = f"SELECT DISTINCT {quote_name(column.name)}::VARCHAR FROM ({keys})"
        texts = work.database.execute(query).fetchall() if files else []
        values = [bounds.comparable(column.kind, text) for (text,) in texts]
        # A float's text is not its value, and NaN has no order.
        if None in values or column.kind in ("float", "double"):
            continue
        values.sort()
        files = [each for each in files if _has_any(values, each.file.range_of(column))]
    return files


def _has_any(ordered: Sequence[Any], ends: tuple[Any, Any] | None) -> bool:
    return not ends or bisect_left(ordered, ends[0]) < bisect_right(ordered, ends[1])


def delete_rows(
    work: Workspace,
    change: Change,
    files: Sequence[DataFile],
    columns: Columns,
    chosen: Callable[[str], str],
) -> None:
    """Only `columns` are fetched. `chosen` narrows a query of live rows to those that must go.

    Each row has `FILE` and `POSITION`, which it must keep. Call this once for a change.
    """
    found: list[tuple[list[DataFile], str]] = []
    for some, scan in work.scans(files, [each.id for each in each_column(columns)]):
        rows = chosen(scan.rows(columns, placed=True))
        new = _saved(work, f"SELECT {FILE}, {POSITION} FROM ({rows})")
        touched = f"SELECT DISTINCT {FILE} {new}"
        old = f"SELECT DISTINCT * FROM ({scan.deleted}) SEMI JOIN ({touched}) USING ({FILE})"
        found.append((some, f"FROM ({new} UNION ALL {_saved(work, f'{old} ORDER BY {FILE}')})"))
    for some, deleted in found:
        counts = work.database.execute(f"SELECT {FILE}, count(*) {deleted} GROUP BY 1 ORDER BY 1")
        for number, amount in counts.fetchall():
            target = some[number]
            if amount == target.file.rows:
                change.removed.append(target.entry)
                continue
            change.removed += (each for each in target.deletes if each.file.target)
            positions = f"SELECT {POSITION} {deleted} WHERE {FILE} = {number} ORDER BY 1"
            change.added.append(work.write_deletes(target.file, positions))


def _saved(work: Workspace, query: str) -> str:
    """A query of its rows, from the disk: there may be too many for memory."""
    path = work.folder / work.rt.unique_name()
    options = f"FORMAT parquet, ROW_GROUP_SIZE {_ROW_GROUP_ROWS}"
    work.database.execute(f"COPY ({query}) TO {quote_text(str(path))} ({options})")
    return f"FROM {read_parquet([path])}"
