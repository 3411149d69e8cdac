"""Makes a view of each set of fetched objects, whatever their formats and shapes."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TypeVar

import duckdb
from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from tidegate.errors import TidegateError
from tidegate.project.sinks import Compression
from tidegate.sinks.codecs import CODECS
from tidegate.sinks.columns import column_type, quote_name, quote_text
from tidegate.sinks.parquet import write_parquet

T = TypeVar("T")
File = tuple[str, str, Compression]  # its path, its format and its compression

_GUESSES_MAX = 2000
# An untyped null fits nearly anywhere. The others are for `date_trunc`, `unnest` and the like.
_GUESSED_TYPES = ('"NULL"', "TIMESTAMP", '"NULL"[]', "DOUBLE")
_MISSING_NAME = re.compile(
    r'(?:column|column named) "([^"]+)" (?:not found|does not exist|in \w+ list not found)'
    r'|column named "([^"]+)"|table "([^".]+)[^"]*" not found',
    re.IGNORECASE,
)
_NUMBERS = re.compile(r"u?(?:tiny|small|big|huge)int|u?integer|float|double|decimal")
_NESTED = ("struct", "list", "array", "map")


class Views:
    def __init__(self, database: DuckDBPyConnection) -> None:
        self._database = database
        self._empty: dict[str, dict[str, str]] = {}  # each empty view's columns

    def create(self, name: str, columns: dict[str, str], files: list[File], folder: str) -> None:
        declared = {column: column_type(sql_type).sql for column, sql_type in columns.items()}
        if not files:
            self._empty[name] = declared
            self._create_empty(name)
            return
        try:
            sources = list(self._sources(files, columns, Path(folder)))
            self._create(name, self._joined(sources, declared))
        except (TidegateError, duckdb.InvalidInputException, EOFError) as error:
            raise TidegateError(f"view {name} cannot be read: {error}") from None

    def bind(self, run: Callable[[duckdb.Statement], T], statement: duckdb.Statement) -> T:
        """With no records to infer from, an empty view gets whichever columns are asked of it."""
        guess: tuple[str, str] | None = None  # the view and column that were added last
        misfits: list[duckdb.BinderException] = []  # what each of its types has come to
        for _ in range(_GUESSES_MAX):
            try:
                return run(statement)
            except duckdb.BinderException as error:
                found = _MISSING_NAME.search(str(error).partition("\n")[0])
                if found and (added := self._lacking(found[found.lastindex or 0])):
                    guess, misfits = added, []
                else:
                    misfits.append(error)
            if guess is None or len(misfits) == len(_GUESSED_TYPES):
                raise misfits[0]
            view, column = guess
            self._empty[view][column] = _GUESSED_TYPES[len(misfits)]
            self._create_empty(view)
        return run(statement)

    def _lacking(self, column: str) -> tuple[str, str] | None:
        """The first empty view without the column, and the column."""
        for name, columns in self._empty.items():
            if column.lower() not in map(str.lower, columns):
                return name, column
        return None

    def _create_empty(self, name: str) -> None:
        columns = self._empty[name] or {"value": '"NULL"'}
        self._create(name, _no_rows(columns))

    def _create(self, name: str, query: str) -> None:
        self._database.execute(f"CREATE OR REPLACE VIEW {quote_name(name)} AS {query}")

    def _sources(self, files: list[File], columns: dict[str, str], folder: Path) -> Iterator[str]:
        """Table functions that together read the files."""
        # Lines are converted one partition at a time, so that each keeps its directory.
        lines: dict[Path, list[File]] = {}
        paths: dict[str, list[str]] = {"parquet": [], "csv": [], "json": []}
        for file in files:
            if file[1] == "jsonl":
                lines.setdefault(Path(file[0]).parent, []).append(file)
            else:
                paths[file[1]].append(_decompressed(file))
        for directory, held in lines.items():
            converted = directory / "converted.parquet"
            chunks = (chunk for file in held for chunk in _consumed(file, ending=b"\n"))
            write_parquet(self._database, chunks, columns, converted, "snappy")
            paths["parquet"].append(str(converted))
        partitioned = any(Path(path).parent != folder for path, _, _ in files)
        options = f"hive_partitioning = {partitioned}"
        for same_schema in self._by_schema(paths.pop("parquet")):
            yield f"read_parquet({_listed(same_schema)}, {options})"
        options += ", union_by_name = true, sample_size = -1"
        yield from (
            f"read_{kind}({_listed(each)}, {options})" for kind, each in paths.items() if each
        )

    def _by_schema(self, paths: list[str]) -> list[list[str]]:
        if len(paths) <= 1:
            return [paths] if paths else []
        groups = self._database.execute(f"""
            SELECT list(file_name ORDER BY file_name) AS paths FROM (
                SELECT file_name, list((name, num_children, duckdb_type) ORDER BY column_id) shape
                FROM parquet_schema({_listed(paths)}) GROUP BY file_name
            ) GROUP BY shape ORDER BY paths[1]
        """)
        return [same_schema for (same_schema,) in groups.fetchall()]

    def _joined(self, sources: list[str], declared: dict[str, str]) -> str:
        """The sources by column name. A column whose types cannot be joined becomes JSON."""
        relations = [self._database.sql(f"FROM {source}") for source in sources]
        seen: dict[str, dict[str, DuckDBPyType]] = {}
        for relation in relations:
            for column, sql_type in zip(relation.columns, relation.types, strict=True):
                seen.setdefault(column.lower(), {})[str(sql_type)] = sql_type
        forms = {column: _common_form(list(types.values())) for column, types in seen.items()}
        forms |= {column.lower(): f"{{}}::{_braced(t)}" for column, t in declared.items()}
        selects = [_no_rows(declared)] if declared else []
        for source, relation in zip(sources, relations, strict=True):
            picked = (
                f"{forms[column.lower()].format(quote_name(column))} AS {quote_name(column)}"
                for column in relation.columns
            )
            selects.append(f"SELECT {', '.join(picked)} FROM {source}")
        return _union(selects)


def _common_form(types: list[DuckDBPyType]) -> str:
    """How to select a column, as a format string, so that its types join."""
    if all(_joinable(one, other) for one, other in combinations(types, 2)):
        return "{}"
    has_parts = any(each.id in _NESTED or str(each) == "JSON" for each in types)
    return "to_json({})" if has_parts else "{}::VARCHAR"


def _joinable(one: DuckDBPyType, other: DuckDBPyType) -> bool:
    if str(one) == str(other) or "null" in (one.id, other.id):
        return True
    if one.id == other.id and one.id in ("struct", "list"):
        parts = {name.lower(): part for name, part in other.children}
        shared = [
            (part, parts[name.lower()]) for name, part in one.children if name.lower() in parts
        ]
        return all(_joinable(*pair) for pair in shared)  # type: ignore[arg-type]
    return bool(_NUMBERS.fullmatch(one.id) and _NUMBERS.fullmatch(other.id))


def _union(selects: Sequence[str]) -> str:
    """As a balanced tree: a chain of hundreds would pass DuckDB's limit on depth."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) UNION ALL BY NAME ({_union(selects[half:])})"


def _no_rows(columns: dict[str, str]) -> str:
    nulls = (f"NULL::{sql_type} AS {quote_name(name)}" for name, sql_type in columns.items())
    return f"SELECT {', '.join(nulls)} WHERE false"


def _listed(paths: list[str]) -> str:
    return f"[{', '.join(map(quote_text, paths))}]"


def _braced(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _decompressed(file: File) -> str:
    path, format_name, compression = file
    if format_name == "parquet" or compression == "none":
        return path
    with Path(f"{path}.plain").open("wb") as plain:
        plain.writelines(_consumed(file))
    return plain.name


def _consumed(file: File, ending: bytes = b"") -> Iterator[bytes]:
    """A file's content. The file is then removed, to make room."""
    path, _, compression = file
    with Path(path).open("rb") as opened:
        chunks = CODECS[compression].read(opened)
        yield next(chunks, b"").removeprefix(BOM_UTF8)
        yield from chunks
    yield ending
    Path(path).unlink()
