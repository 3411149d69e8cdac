"""Adds a column to a view for each `name=value` directory. A record's own value always wins."""

import json
import re

from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.views.cells import TEXT, Cells
from tidegate.lake.views.sources import OBJECT_NUMBER, Sources

# As in Hive. `version=1.10` is a name, not a quantity.
_TYPES = ("BIGINT", "DATE", "TIMESTAMP")
_NUMBERS = re.compile(r"u?(?:tinyint|smallint|integer|bigint)|float|double|decimal")


def with_partitions(sources: Sources, rows: str) -> str:
    """`rows` is a query with `OBJECT_NUMBER`, if any of the objects has a partition."""
    partitions: dict[str, _Partition] = {}
    for number, directories in sources.directories.items():
        for name, value in directories.items():
            if name.lower() not in partitions:
                partitions[name.lower()] = _Partition(sources, name)
            partitions[name.lower()].values[number] = value
    if not partitions:
        return rows
    names = sources.database.sql(rows).columns
    columns = {name.lower(): name for name in names if name != OBJECT_NUMBER}
    picked = {key: quote_name(name) for key, name in columns.items()}
    for key, partition in partitions.items():
        if key in columns:
            holders = {number for number, own in sources.own_columns.items() if key in own}
            picked[key] = f"{partition.beside(picked[key], rows, holders)} AS {picked[key]}"
        else:
            picked[key] = f"{partition.alone()} AS {quote_name(partition.name)}"
    return f"SELECT {', '.join(picked.values())} FROM ({rows})"


class _Partition:
    def __init__(self, sources: Sources, name: str) -> None:
        self._database, self._view = sources.database, sources.view
        self.name = name
        self.values: dict[int, str | None] = dict.fromkeys(sources.own_columns)  # by object number

    def alone(self) -> str:
        """SQL for the value of each row's directory."""
        return self._lookup("all", self.values, self._type())

    def beside(self, own: str, rows: str, holders: set[int]) -> str:
        """SQL for the records' own column, which the directory fills in for objects without it."""
        [own_type] = self._database.sql(f"SELECT {own} FROM ({rows})").types
        text = self._lookup("text", self.values, TEXT)
        differing = f"""
            SELECT 1 FROM ({rows}) WHERE {own}::VARCHAR <> {text}
            AND {own} IS DISTINCT FROM try_cast({text} AS {own_type}) LIMIT 1"""
        if self._database.execute(differing).fetchall():
            # The two mean different things, so the directory says nothing of any record.
            print(
                f"View {self._view}: the records' {self.name} differs from the directories' "
                f"{self.name}=, so the column holds the records' values alone"
            )
            return own
        sql_type = self._type()
        if str(own_type) == TEXT and sql_type == "DATE" and all(self.values.values()):
            own = f"{own}::DATE"
        elif len(holders) == len(self.values):
            return own
        elif (
            not (sql_type == "BIGINT" and _NUMBERS.fullmatch(own_type.id))
            and str(own_type) != sql_type
        ):
            own, sql_type = f"{own}::VARCHAR", TEXT
        fill = {n: None if n in holders else value for n, value in self.values.items()}
        return f"coalesce({own}, {self._lookup('fill', fill, sql_type)})"

    def _type(self) -> str:
        values = [value for value in self.values.values() if value is not None]
        cells = Cells()
        cells.observe(values)
        is_bare = all(value and value == value.strip(" ") and value != "-0" for value in values)
        return cells.sql_type() if is_bare and cells.sql_type() in _TYPES else TEXT

    def _lookup(self, role: str, values: dict[int, str | None], sql_type: str) -> str:
        """SQL for the one of `values` that belongs to each row's object."""
        variable = f"tidegate {json.dumps([self._view, self.name, role])}"
        self._database.execute(
            f"""SET VARIABLE {quote_name(variable)} = from_json(?, '["VARCHAR"]')::{sql_type}[]""",
            [json.dumps([values.get(number) for number in range(max(values) + 1)])],
        )
        return f"getvariable({quote_text(variable)})[{OBJECT_NUMBER} + 1]"
