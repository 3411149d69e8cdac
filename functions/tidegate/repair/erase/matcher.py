"""Evaluates the condition, in a database that can reach nothing but its own scratch folder."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.lake import parquet
from tidegate.lake.columns import fit_check, quote_name, quote_text
from tidegate.lake.database import connect, exhausted
from tidegate.lake.iceberg.scans import FILE, POSITION
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import leaf
from tidegate.lake.schema.fields import Schema, changes, columns_of, with_members
from tidegate.lake.schema.inference import Record
from tidegate.lake.spool import Spool
from tidegate.lake.views.union import no_rows
from tidegate.repair.erase.columns import Named
from tidegate.repair.erase.condition import Condition
from tidegate.repair.turns import RefusalError

# True: it matches. None: the condition cannot be evaluated for it.
Verdict = bool | None

_MISSING = re.compile(r'(?:Referenced column|Referenced table|a column named|find key) "([^"]+)"')


class MissingColumnError(RefusalError):
    """No row that has been seen has a column that the condition names."""


class Matcher:
    """Queries of rows have the view's columns, `POSITION` and perhaps `FILE`."""

    def __init__(
        self, database: DuckDBPyConnection, folder: Path, condition: Condition, view: str
    ) -> None:
        self.database, self.folder = database, folder
        self._condition, self._view = condition, view
        self.named = Named(condition, view)

    def require_bound(self, schema: Schema) -> None:
        rows = no_rows(columns_of(schema, blanks=True) | {POSITION: leaf("BIGINT")})
        try:
            [kind] = self.database.sql(f"SELECT {self._condition.sql} {self._from(rows)}").types
            self.database.execute(f"SELECT 1 {self.matching(rows)}")
        except duckdb.Error as error:
            raise self._unbound(error) from None
        if kind.id not in ("boolean", "null"):
            raise RefusalError(
                "the condition is not true or false; compare it with a value, as in id = 7"
            )

    def matching(self, rows: str) -> str:
        """The `FROM` and `WHERE` of a query. Run it within `evaluating`."""
        return f"{self._from(rows)} WHERE {self._condition.sql}"

    @contextmanager
    def evaluating(self, place: str) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if exhausted(error):
                raise
            raise RefusalError(
                f"the condition cannot be evaluated for a row of {place} "
                f"({_kind_of(error)}); see why with `tidegate query`, and use try_cast"
            ) from None

    def positions(self, records: Sequence[Record], schema: Schema) -> set[int]:
        """Of those that match. The schema holds them. Run it within `evaluating`."""
        with self._spooled(records, schema) as rows:
            found = self.database.execute(f"SELECT {POSITION} {self.matching(rows)}").fetchall()
        return {position for (position,) in found}

    def verdicts(self, records: Sequence[Record], schema: Schema) -> list[Verdict]:
        """For records that may not fit the schema. Each is judged in the types that it needs."""
        if not records:
            return []
        wider = _widened(schema, records)
        if not _misfits(schema, wider):
            return self._tried(records, wider)
        why_misfit = fit_check(schema.declared)
        alike: dict[object, list[int]] = defaultdict(list)
        for index, each in enumerate(records):
            alike[why_misfit(each), _shape(each)].append(index)
        found: dict[int, Verdict] = {}
        for indexes in alike.values():
            verdicts = self._verdicts_of_alike([records[n] for n in indexes], schema)
            found.update(zip(indexes, verdicts, strict=True))
        return [found[index] for index in range(len(records))]

    def _verdicts_of_alike(self, records: list[Record], schema: Schema) -> list[Verdict]:
        wider = _widened(schema, records)
        verdicts = self._tried(deepcopy(records), wider)
        if None not in verdicts or not (misfits := _misfits(schema, wider)):
            return verdicts
        # Its other columns may be enough to say that it matches.
        rest = [{k: v for k, v in each.items() if k not in misfits} for each in records]
        others = self._tried(rest, _widened(schema, rest))
        return [(b or None) if a is None else a for a, b in zip(verdicts, others, strict=True)]

    def _tried(self, records: Sequence[Record], schema: Schema) -> list[Verdict]:
        test = f"try(coalesce({self._condition.sql}, false))"
        try:
            with self._spooled(records, schema) as rows:
                query = f"SELECT {test} {self._from(rows)} ORDER BY {POSITION}"
                return [verdict for (verdict,) in self.database.execute(query).fetchall()]
        except (duckdb.Error, TidegateError) as error:
            if exhausted(error):
                raise
            return [None] * len(records)

    @contextmanager
    def _spooled(self, records: Sequence[Record], schema: Schema) -> Iterator[str]:
        with TemporaryDirectory(dir=self.folder) as folder:
            spool = Spool(schema, Path(folder))
            spool.add(records, range(len(records)))
            tag = {spool.tag_name: leaf("BIGINT")}
            rows = spool.query(columns_of(schema, blanks=True) | tag, blanks=True)
            yield f"SELECT * RENAME ({quote_name(spool.tag_name)} AS {POSITION}) FROM ({rows})"

    def _from(self, rows: str) -> str:
        view = quote_name(self._view)
        if self.named.is_whole_row:
            names = [n for n in self.database.sql(rows).columns if n not in (FILE, POSITION)]
            if self._view.lower() not in map(str.lower, names):
                # Otherwise our own columns would be part of the row.
                row = f"struct_pack({', '.join(map(quote_name, names))})"
                rows = f"SELECT *, {row} AS {view} FROM ({rows})"
        return f"FROM ({rows}) AS {view}"

    def _unbound(self, error: duckdb.Error) -> RefusalError:
        found = _MISSING.search(str(error).partition("\n")[0])
        if not (found and isinstance(error, duckdb.BinderException)):
            return RefusalError(
                f"the condition does not fit the columns of {self._view} ({_kind_of(error)}); "
                "see why with `tidegate query`"
            )
        if found[1].lower() in self._condition.quotable:
            return MissingColumnError(
                f"no record of {self._view} has the column {found[1]}; "
                "`tidegate query` with `describe` lists its columns"
            )
        return MissingColumnError(
            f"the condition names a column that no record of {self._view} has; "
            "if that is a value, put it in 'single quotes'"
        )


@contextmanager
def opened(condition: Condition, view: str, memory_bytes: int) -> Iterator[Matcher]:
    with (
        parquet.workspace(memory_bytes) as (_, scratch),
        TemporaryDirectory(dir=scratch) as folder,
        closing(connect(Path(folder), memory_bytes // 2, threads=1)) as database,
    ):
        database.execute(f"SET allowed_directories = [{quote_text(folder)}]")
        database.execute("SET enable_external_access = false")
        yield Matcher(database, Path(folder), condition, view)


def _kind_of(error: duckdb.Error) -> str:
    """DuckDB's own text quotes values."""
    return type(error).__name__.replace("Exception", " error").lower()


def _widened(schema: Schema, records: Sequence[Record]) -> Schema:
    """A declared column that one of them does not fit is inferred instead."""
    checks = {key: fit_check({key: each}) for key, each in schema.declared.items()}
    declared = {key: schema.declared[key] for key in checks if not any(map(checks[key], records))}
    undeclared = schema.declared.keys() - declared.keys()
    members = {key: each for key, each in schema.root.parts.items() if key not in undeclared}
    root = with_members(schema.root, members)
    inference = Inference(replace(schema, root=root, declared=declared))
    inference.take(records)
    return inference.schema


def _misfits(schema: Schema, wider: Schema) -> set[str]:
    retyped = {each.path[0] for each in changes(schema, wider) if each.old.kinds}
    return retyped | schema.declared.keys() - wider.declared.keys()


def _shape(value: object) -> object:
    if isinstance(value, dict):
        return frozenset((key, _shape(each)) for key, each in value.items())
    if isinstance(value, list):
        return (frozenset(map(_shape, value)),)
    return type(value)
