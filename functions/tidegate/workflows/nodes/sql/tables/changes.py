"""Works out what a result changes in one version of a table, and writes the files for that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.errors import TidegateError
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import read_parquet
from tidegate.lake.iceberg.columns import TIME_ID, Column, Columns, each_column, given_type, only
from tidegate.lake.iceberg.evolution import evolved
from tidegate.lake.iceberg.files import File, Partition, partition_number
from tidegate.lake.iceberg.metadata import OWN_SPEC
from tidegate.lake.iceberg.scans import FILE, POSITION, Scan
from tidegate.lake.periods import Period
from tidegate.sinks.evolution import REWRITE_MAX_BYTES
from tidegate.tables import deletes
from tidegate.tables.commits import Change
from tidegate.tables.table import DataFile, overlaps
from tidegate.tables.worker import KEY_IDS
from tidegate.tables.workspace import Workspace
from tidegate.workflows.nodes.sql.tables.results import RUN_KEY, RUN_TIME, Result
from tidegate.workflows.nodes.sql.tables.types import Join, Lineage, changes, conformed, values_of

# `may_hold` keeps the keys in memory, and so many would rule out few files.
_PRUNING_MAX_KEYS = 200_000

_TIME = Column(RUN_TIME, "timestamptz", id=TIME_ID)
_KEY = Column(RUN_KEY, "string")


@dataclass
class Rows:
    """A result on its way to a table."""

    result: Result
    parts: Sequence[Path]
    time_ms: int
    check: Callable[[], object]  # raises if the attempt must stop
    # By their queries. A commit that has lost a race seldom needs other files.
    files: dict[tuple[str, Columns], list[File]] = field(default_factory=dict)


def replace_all(work: Workspace, rows: Rows) -> Change:
    metadata = work.table.metadata
    own = evolved(metadata.columns, rows.result.columns, metadata.last_column_id, exactly=True).own
    columns = (*own, *only(metadata.columns, [TIME_ID])) if own else metadata.columns
    removed = [each.entry for each in work.table.files()]
    return Change(_added(work, rows, columns, ()), removed, columns)


def replace_own(work: Workspace, rows: Rows, run_key: str | None) -> Change:
    """Of the rows of this time, those that have this `RUN_KEY`."""
    files = work.table.files(Period(rows.time_ms, rows.time_ms + 1))
    value = f"{quote_text(run_key) if run_key else 'NULL'}::VARCHAR"
    is_own = f"coalesce(epoch_us({RUN_TIME}) = {rows.time_ms}000, false)"
    if (stored := _named(work.table.metadata.columns, [RUN_KEY])) or run_key:
        is_own += f" AND {RUN_KEY} IS NOT DISTINCT FROM {value}"
    if run_key:
        held = deletes.may_hold(work, stored, f"SELECT {value} AS {RUN_KEY}", files)
        files = held if stored else []
    elif stored:
        files = [each for each in files if each.file.null_counts.get(stored[0].id) != 0]
    edit = _Edit(work, rows, [_KEY] * bool(run_key), _Stored(work, rows, files, is_own))
    key = _named(edit.columns, [RUN_KEY])
    edit.remove(files, key, lambda found: f"FROM ({found}) WHERE {is_own}")
    return edit.adding(key, run_key=value)


def merge(work: Workspace, rows: Rows, names: Sequence[str], horizon_ms: int) -> tuple[Change, int]:
    """Also returns how many of the rows are left out, since the table has them for newer times."""
    edit = _Edit(work, rows, [], _Stored(work, rows, [], "false"))
    key = _named(edit.columns, names)
    if not rows.result.rows:
        return edit.adding(key), 0
    using = ", ".join(quote_name(each.name) for each in key)
    keys = conformed(f"FROM {read_parquet(rows.parts)}", rows.result.columns, key)
    files = work.table.files()
    if rows.result.rows <= _PRUNING_MAX_KEYS and not edit.is_rewrite:
        files = deletes.may_hold(work, key, keys, files)
    later = Period(rows.time_ms + 1, horizon_ms + 1)
    is_later = f"epoch_us({RUN_TIME}) BETWEEN {later.start_ms}000 AND {horizon_ms}000"
    paths, left_out = list[Path](), 0
    for _, scan in work.scans([f for f in files if overlaps(f.file, later)], edit.ids_for(key)):
        paths.append(work.folder / f"newer-{len(paths)}.parquet")
        left_out += work.database.execute(f"""COPY (
            SELECT DISTINCT {using} FROM ({edit.stored_rows(scan, key)})
            SEMI JOIN ({keys}) USING ({using}) WHERE {is_later}
        ) TO {quote_text(str(paths[-1]))}""").fetchall()[0][0]
    fresh = f"ANTI JOIN {read_parquet(paths)} USING ({using})" if left_out else ""
    keys = f"FROM ({keys}) {fresh}"
    edit.remove(files, key, lambda found: f"FROM ({found}) SEMI JOIN ({keys}) USING ({using})")
    return edit.adding(key, narrowed=fresh), left_out


class _Edit:
    """A change that keeps some of the table's rows, and so its columns."""

    def __init__(
        self, work: Workspace, rows: Rows, more: Sequence[Column], stored: "_Stored"
    ) -> None:
        self._work, self._rows = work, rows
        metadata, join = work.table.metadata, Join(stored, _Values(work, rows))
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

    def stored_rows(self, scan: Scan, columns: Columns) -> str:
        """With these of the next columns, their times and their places."""
        new = (*(each for each in columns if each.id != TIME_ID), _TIME)
        old = self._sources(columns)
        return conformed(scan.rows(old, placed=True), old, new, FILE, POSITION)

    def remove(self, files: Sequence[DataFile], key: Columns, chosen: Callable[[str], str]) -> None:
        """`chosen` narrows a query of rows by their time and key. Only `files` hold such rows."""
        work, change = self._work, self._change
        if not self.is_rewrite:
            deletes.delete_rows(work, change, files, (*key, _TIME), chosen)
            return
        names = ", ".join(quote_name(each.name) for each in self.columns)
        ids = [each.id for each in key]
        for each in work.table.files():
            self._rows.check()
            with work.scan([each]) as scan:
                doomed = f"SELECT {POSITION} FROM ({chosen(self.stored_rows(scan, key))})"
                query = f"""SELECT {names} FROM ({self.stored_rows(scan, self.columns)})
                    ANTI JOIN ({doomed}) USING ({POSITION})"""
                change.added += work.write(query, self.columns, each.file.partition, measured=ids)
            change.removed.append(each.entry)

    def adding(self, key: Columns, run_key: str = "NULL", narrowed: str = "") -> Change:
        self._change.added += _added(self._work, self._rows, self.columns, key, run_key, narrowed)
        if key:
            self._change.properties[KEY_IDS] = str([each.id for each in key])
        return self._change

    def _sources(self, columns: Columns) -> Columns:
        return _named(self._old, [*(each.own_name for each in columns), RUN_TIME])


def _added(
    work: Workspace,
    rows: Rows,
    columns: Columns,
    key: Columns,
    run_key: str = "NULL",
    narrowed: str = "",
) -> list[File]:
    """`run_key` is SQL, and `narrowed` a join that leaves rows out."""
    partition = Partition(OWN_SPEC, (partition_number(work.table.metadata.unit, rows.time_ms),))
    given = (*rows.result.columns, _KEY, _TIME)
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


def _named(columns: Columns, names: Sequence[str]) -> Columns:
    wanted = {each.lower() for each in names}
    return tuple(each for each in columns if each.own_name.lower() in wanted)


class _Values:
    """Of the result."""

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


class _Stored(_Values):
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
        columns = _named(table.metadata.columns, [field[0].own_name, RUN_TIME, RUN_KEY])
        for _, scan in self._work.scans(table.files(), [c.id for c in each_column(columns)]):
            if self._is_in(
                f"FROM ({scan.rows(columns)}) WHERE NOT ({self._goes})", field, condition
            ):
                return True
        return False
