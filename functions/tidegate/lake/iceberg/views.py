"""A view of a table's fetched files."""

from collections.abc import Sequence

import msgspec

from tidegate.lake.columns import quote_name
from tidegate.lake.iceberg.columns import TIME_ID, Columns
from tidegate.lake.iceberg.fields import viewed_fields
from tidegate.lake.iceberg.scans import Copies, Scan
from tidegate.lake.periods import Period
from tidegate.lake.schema.fields import Schema, sql_type

# An encoded `TableView`, beside the copies.
TABLE_FILE = "table"


class TableView(msgspec.Struct, frozen=True):
    columns: Columns
    copies: Copies
    spans: list[Period] | None  # of its time column; None is all of it

    def query(self, scan: Scan, schema: Schema) -> str:
        """With the types that a Parquet sink of that schema would give."""
        stored = {each.name for each in self.columns}
        picked = (
            f"{quote_name(name) if name in stored else 'NULL'}::{sql_type(each, blanks=True)}"
            f" AS {quote_name(name)}"
            for name, each in viewed_fields(self.columns, schema).items()
        )
        rows = f"({scan.rows(self.columns)}) WHERE {within(self.columns, self.spans)}"
        return f"SELECT {', '.join(picked)} FROM {rows}"


def within(columns: Columns, spans: Sequence[Period] | None) -> str:
    """The condition that a row's time is in one of the spans."""
    if not spans:
        return "true" if spans is None else "false"
    [time] = (f"epoch_us({quote_name(each.name)})" for each in columns if each.id == TIME_ID)
    return " OR ".join(f"({time} >= {s.start_ms}000 AND {time} < {s.end_ms}000)" for s in spans)
