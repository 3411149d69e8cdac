"""A result on its way to a table: its data files, and what its values and the table's allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.lake.database import read_parquet
from tidegate.lake.iceberg.columns import TIME_ID, Column, Columns, each_column, given_type
from tidegate.lake.iceberg.files import File, Partition, partition_number
from tidegate.lake.iceberg.metadata import OWN_SPEC
from tidegate.tables.table import DataFile
from tidegate.tables.workspace import Workspace
from tidegate.workflows.nodes.sql.tables.results import RUN_KEY, RUN_TIME, Result
from tidegate.workflows.nodes.sql.tables.types import Lineage, changes, conformed, values_of

TIME_COLUMN = Column(RUN_TIME, "timestamptz", id=TIME_ID)
KEY_COLUMN = Column(RUN_KEY, "string")


@dataclass
class Rows:
    result: Result
    parts: Sequence[Path]
    time_ms: int
    check: Callable[[], object]  # raises if the attempt must stop
    # By their queries. A commit that has lost a race seldom needs other files.
    files: dict[tuple[str, Columns], list[File]] = field(default_factory=dict)


def added(
    work: Workspace,
    rows: Rows,
    columns: Columns,
    key: Columns,
    run_key: str = "NULL",
    narrowed: str = "",
) -> list[File]:
    """`run_key` is SQL, and `narrowed` a join that leaves rows out."""
    partition = Partition(OWN_SPEC, (partition_number(work.table.metadata.unit, rows.time_ms),))
    given = (*rows.result.columns, KEY_COLUMN, TIME_COLUMN)
    files = []
    for path in rows.parts:
        rows.check()
        part = f"SELECT *, {run_key} AS {RUN_KEY} FROM {read_parquet([path])}"
        query = f"FROM ({conformed(part, given, columns)}) {narrowed}"
        if (query, columns) not in rows.files:
            written = work.write(query, columns, partition, measured=[each.id for each in key])
            work.upload()
            rows.files[query, columns] = written
        files += rows.files[query, columns]
    return files


def named(columns: Columns, names: Sequence[str]) -> Columns:
    wanted = {each.lower() for each in names}
    return tuple(each for each in columns if each.own_name.lower() in wanted)


class ResultValues:
    def __init__(self, work: Workspace, rows: Rows) -> None:
        self._work, self._rows = work, rows

    def is_blank(self, field: Lineage) -> bool:
        return not self._has(field, "v IS NOT NULL")

    def fit(self, field: Lineage, sql_type: str) -> bool:
        return not self._has(field, changes("v", given_type(field[-1]), sql_type))

    def _has(self, field: Lineage, condition: str) -> bool:
        return self._is_in(f"FROM {read_parquet(self._rows.parts)}", field, condition)

    def _is_in(self, rows: str, field: Lineage, condition: str) -> bool:
        self._rows.check()
        query = f"SELECT 1 FROM ({values_of(rows, field)}) WHERE {condition} LIMIT 1"
        return bool(self._work.database.execute(query).fetchall())


class StoredValues(ResultValues):
    """Of the table, but for the rows that are about to go, which only `losing` may hold."""

    def __init__(self, work: Workspace, rows: Rows, losing: Sequence[DataFile], goes: str) -> None:
        super().__init__(work, rows)
        self._losing, self._goes = {each.entry for each in losing}, goes if losing else "false"

    def is_blank(self, field: Lineage) -> bool:
        staying = (each for each in self._work.table.files() if each.entry not in self._losing)
        has_bounds = not field[-1].parts and any(f.file.range_of(field[-1]) for f in staying)
        return not has_bounds and super().is_blank(field)

    def _has(self, field: Lineage, condition: str) -> bool:
        table = self._work.table
        columns = named(table.metadata.columns, [field[0].own_name, RUN_TIME, RUN_KEY])
        for _, scan in self._work.scans(table.files(), [c.id for c in each_column(columns)]):
            staying = f"FROM ({scan.rows(columns)}) WHERE NOT ({self._goes})"
            if self._is_in(staying, field, condition):
                return True
        return False
