"""A change that keeps some of a table's rows, and so has to keep its columns too."""

from collections.abc import Callable, Sequence

from tidegate.errors import TidegateError
from tidegate.lake.columns import quote_text
from tidegate.lake.database import read_parquet
from tidegate.lake.iceberg.columns import TIME_ID, Column, Columns
from tidegate.lake.iceberg.evolution import evolved
from tidegate.lake.iceberg.scans import FILE, POSITION, Scan
from tidegate.sinks.evolution import REWRITE_MAX_BYTES
from tidegate.tables import deletes
from tidegate.tables.commits import Change
from tidegate.tables.table import DataFile
from tidegate.tables.worker import KEY_IDS
from tidegate.tables.workspace import Workspace
from tidegate.workflows.nodes.sql.tables.results import RUN_TIME
from tidegate.workflows.nodes.sql.tables.rows import (
    TIME_COLUMN,
    ResultValues,
    Rows,
    StoredValues,
    added,
    named,
)
from tidegate.workflows.nodes.sql.tables.types import Join, conformed

# Narrows a query of rows, by their time and key, to those that must go.
Chosen = Callable[[str], str]


class Edit:
    def __init__(
        self, work: Workspace, rows: Rows, more: Sequence[Column], stored: StoredValues
    ) -> None:
        self._work, self._rows = work, rows
        metadata, join = work.table.metadata, Join(stored, ResultValues(work, rows))
        self._old = metadata.columns
        wanted = join.columns(
            tuple(each for each in self._old if each.id != TIME_ID), (*rows.result.columns, *more)
        )
        self.columns = evolved(self._old, wanted, metadata.last_column_id, exactly=True).columns
        self._change = Change(columns=self.columns)
        self.is_rewrite = bool(join.rewritten)
        if self.is_rewrite and sum(f.size_bytes for f in work.table.files()) > REWRITE_MAX_BYTES:
            raise TidegateError(
                f"column {join.rewritten[0]} needs a wider type, for which over 5GB of table "
                f"{work.table.name} would be written again; cast it to the table's type in the "
                "query, or give it a new name"
            )

    def ids_for(self, key: Columns) -> list[int]:
        return [each.id for each in self._sources(key)]

    def stored_keys(self, scan: Scan, key: Columns) -> str:
        """Each row's key, in its next types, with its time and its place."""
        old = self._sources(key)
        return conformed(scan.rows(old, placed=True), old, (*key, TIME_COLUMN), FILE, POSITION)

    def remove(self, files: Sequence[DataFile], key: Columns, chosen: Chosen) -> None:
        """Only `files` hold rows that must go."""
        if self.is_rewrite:
            for each in self._work.table.files():
                self._rewrite(each, key, chosen)
            return
        self._rows.check()
        deletes.delete_rows(self._work, self._change, files, (*key, TIME_COLUMN), chosen)

    def adding(self, key: Columns, run_key: str = "NULL", narrowed: str = "") -> Change:
        self._change.added += added(self._work, self._rows, self.columns, key, run_key, narrowed)
        if key:
            self._change.properties[KEY_IDS] = str([each.id for each in key])
        return self._change

    def _rewrite(self, data: DataFile, key: Columns, chosen: Chosen) -> None:
        self._rows.check()
        with self._work.scan([data]) as scan:
            going = self._work.folder / "going.parquet"
            self._work.database.execute(f"""COPY (
                SELECT {POSITION} FROM ({chosen(self.stored_keys(scan, key))})
            ) TO {quote_text(str(going))}""")
            # Only the rows that stay are known to fit the next types.
            staying = f"""FROM ({scan.rows(self._old, placed=True)})
                ANTI JOIN {read_parquet([going])} USING ({POSITION})"""
            query = conformed(staying, self._old, self.columns)
            self._change.added += self._work.write(
                query, self.columns, data.file.partition, measured=[each.id for each in key]
            )
        self._change.removed.append(data.entry)

    def _sources(self, key: Columns) -> Columns:
        return named(self._old, [*(each.own_name for each in key), RUN_TIME])
