"""The SQL that reads local copies of a table's files: columns by their ids, less the deletes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import quote_paths, read_parquet
from tidegate.lake.iceberg.columns import STRUCT, Column, Columns, each_column, renamed, stored_type

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Where a row is: the number of its file's copy, and its place in that.
FILE, POSITION = "__tidegate_file", "__tidegate_position"

DELETE_COLUMNS = (
    Column("file_path", "string", id=2147483546),
    Column("pos", "long", id=2147483545),
)
# In a sink's files but in no schema, so other readers pass it over. See `lake.schema.values`.
PATCHES = Column("__tidegate_patches", "string", id=2_000_000_000)

_FILES_AT_ONCE = 64

_Layout = tuple[tuple[int, str], ...]  # each field's id, and its name in the file


class Copies(NamedTuple):
    """Each copy is named by its number."""

    data: dict[int, str]  # each with its location
    deletes: list[int]


class Scan:
    def __init__(self, database: "DuckDBPyConnection", folder: Path, copies: Copies) -> None:
        self._database, self._folder, self.copies = database, folder, copies

    @property
    def field_ids(self) -> set[int]:
        """Of all that the files hold."""
        return {field_id for layout in self._layouts for field_id, _ in layout}

    def rows(self, columns: Columns, *, placed: bool = False) -> str:
        """With their stored types. With `placed`, each row also has `FILE` and `POSITION`."""
        names = {each.id: each.name for each in each_column(columns)}
        groups: dict[Columns, list[int]] = {}
        for layout, numbers in self._layouts.items():
            groups.setdefault(_as_held(columns, names, layout), []).extend(numbers)
        parts = [self._select(columns, held, sorted(numbers)) for held, numbers in groups.items()]
        rows = " UNION ALL ".join(parts) or _no_rows(columns)
        alive = f"ANTI JOIN ({self.deleted}) USING ({FILE}, {POSITION})" * bool(self.copies.deletes)
        picked = [quote_name(each.name) for each in columns] + [FILE, POSITION] * placed
        return f"SELECT {', '.join(picked)} FROM ({rows}) {alive}"

    @property
    def deleted(self) -> str:
        """The `FILE` and `POSITION` of each deleted row, perhaps more than once."""
        if not self.copies.deletes:
            return _no_rows(())
        locations = ", ".join(map(quote_text, self.copies.data.values()))
        path, position = (f"c{each.id}" for each in DELETE_COLUMNS)
        return f"""
            SELECT {FILE}, {position} AS {POSITION}
            FROM {self._read(DELETE_COLUMNS, self.copies.deletes)} JOIN (
                SELECT unnest([{locations}]) AS {path}, unnest({[*self.copies.data]}) AS {FILE}
            ) USING ({path})"""

    def _select(self, columns: Columns, held: Columns, numbers: list[int]) -> str:
        picked = [
            f"{renamed(f'c{new.id}', old, new)} AS {quote_name(new.name)}"
            for old, new in zip(held, columns, strict=True)
        ]
        picked += [f"{numbers}[file_index::BIGINT + 1] AS {FILE}", f"file_row_number AS {POSITION}"]
        return f"SELECT {', '.join(picked)} FROM {self._read(held, numbers)}"

    def _read(self, columns: Columns, numbers: Sequence[int]) -> str:
        """DuckDB finds a column by its id, but a struct's members by their names."""
        types = ", ".join(
            f"{each.id}: {{name: 'c{each.id}', type: {quote_text(stored_type(each))}, "
            "default_value: NULL}"
            for each in columns
        )
        return read_parquet(self._paths(numbers), f"schema = MAP {{{types}}}")

    def _paths(self, numbers: Iterable[int]) -> list[Path]:
        return [self._folder / str(each) for each in numbers]

    @cached_property
    def _layouts(self) -> dict[_Layout, list[int]]:
        layouts: dict[_Layout, list[int]] = {}
        paths = self._paths(self.copies.data)
        for start in range(0, len(paths), _FILES_AT_ONCE):
            found = self._database.execute(f"""
                SELECT layout, list(parse_filename(file_name)::INTEGER) FROM (
                    SELECT file_name,
                        list((field_id, name) ORDER BY column_id) FILTER (field_id > 0) AS layout
                    FROM parquet_schema({quote_paths(paths[start : start + _FILES_AT_ONCE])})
                    GROUP BY file_name
                ) GROUP BY layout ORDER BY min(file_name)""").fetchall()
            for layout, numbers in found:
                if not layout:
                    raise TidegateError(
                        f"{self.copies.data[numbers[0]]} was added to the table with no field ids; "
                        "rewrite it, as Athena's OPTIMIZE and Spark's rewrite_data_files do"
                    )
                layouts.setdefault(tuple(layout), []).extend(numbers)
        return layouts


def _as_held(columns: Columns, names: Mapping[int, str], layout: _Layout) -> Columns:
    """With the names that members have in a file. Java's writers respell any unusual one."""
    moved = {name.lower() for field_id, name in layout if names.get(field_id) != name}
    if not moved:
        return columns
    held = dict(layout)
    first_members = {outer: name for (outer, _), (_, name) in pairwise(layout)}

    def with_members(column: Column) -> Column:
        parts = tuple(map(with_members, column.parts))
        if column.kind == STRUCT:
            parts = tuple(map(named, parts))
            if column.id in held and not any(each.id in held for each in parts):
                # DuckDB reads no struct without one of the members that the file has.
                parts += (Column(first_members[column.id], "string"),)
        return replace(column, parts=parts)

    def named(member: Column) -> Column:
        absent = f"__tidegate_{member.id}" if member.name.lower() in moved else member.name
        return replace(member, name=held.get(member.id, absent))

    return tuple(map(with_members, columns))


def _no_rows(columns: Columns) -> str:
    nulls = [f"NULL::{stored_type(each)} AS {quote_name(each.name)}" for each in columns]
    return f"SELECT {', '.join([*nulls, f'0 AS {FILE}', f'0 AS {POSITION}'])} WHERE false"
