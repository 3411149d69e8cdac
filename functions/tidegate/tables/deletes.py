"""Removes rows by their positions. A data file keeps one delete file, which each change renews."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from tidegate.lake.columns import quote_name
from tidegate.lake.iceberg import bounds
from tidegate.lake.iceberg.columns import Columns, each_column
from tidegate.lake.iceberg.scans import FILE, POSITION
from tidegate.tables.commits import Change
from tidegate.tables.table import DataFile
from tidegate.tables.workspace import Workspace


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
    for some, scan in work.scans(files, [each.id for each in each_column(columns)]):
        result = work.database.execute(f"""
            WITH doomed AS MATERIALIZED (
                SELECT {FILE}, {POSITION} FROM ({chosen(scan.rows(columns, placed=True))})
            )
            SELECT {FILE}, count(*), array_to_string(list_sort(list({POSITION})), ',') FROM (
                FROM doomed UNION FROM ({scan.deleted}) SEMI JOIN doomed USING ({FILE})
            ) GROUP BY {FILE} ORDER BY {FILE}""").fetchall()
        for number, amount, positions in result:
            target = some[number]
            if amount == target.file.rows:
                change.removed.append(target.entry)
            else:
                change.removed += (each for each in target.deletes if each.file.target)
                change.added.append(work.write_deletes(target.file, positions))
