"""Makes a view of each set of fetched objects, whatever their formats and shapes."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import msgspec
from duckdb import DuckDBPyConnection

from tidegate.errors import TidegateError
from tidegate.events.type_hints import Tree
from tidegate.lake.columns import quote_name
from tidegate.lake.iceberg.fields import viewed_fields
from tidegate.lake.iceberg.scans import Scan
from tidegate.lake.iceberg.views import TABLE_FILE, TableView
from tidegate.lake.schema.declarations import declare, leaf, list_field
from tidegate.lake.schema.fields import SCHEMA_FILE, UNUSED, Field, Schema, unpack
from tidegate.lake.schema.inference import VALUE_COLUMN
from tidegate.lake.views.partitions import with_partitions
from tidegate.lake.views.sources import Fetched, Partitions, Sources
from tidegate.lake.views.union import no_rows, schema_of, union_of

T = TypeVar("T")

_GUESSES_MAX = 2000
# An untyped null fits nearly anywhere. The others are for `date_trunc`, `unnest` and the like.
_GUESSED_TYPES = (UNUSED, leaf("TIMESTAMP"), list_field(UNUSED), leaf("DOUBLE"))
_MISSING_NAME = re.compile(
    r'(?:column|column named) "([^"]+)" (?:not found|does not exist|in \w+ list not found)'
    r'|column "([^"]+)" referenced that exists in the SELECT clause'
    r'|column named "([^"]+)"|table "([^".]+)[^"]*" not found',
    re.IGNORECASE,
)


class Views:
    def __init__(self, database: DuckDBPyConnection) -> None:
        self._database = database
        self._empty: dict[str, dict[str, Field]] = {}  # each empty view's columns

    def create(
        self,
        name: str,
        columns: dict[str, str],
        files: list[Any],
        folder: str,
        seeds: Sequence[Tree] = (),
        directories: Sequence[Partitions] = (),
    ) -> None:
        """Each of `files` is an object's number, key, format and partitions.

        The folder holds their copies and, for a sink that stores one, its schema. For a table, it
        also holds the `TableView`. For a part of a view, `directories` are those of all of it.
        """
        schema = _stored_schema(folder)
        if Path(folder, TABLE_FILE).exists():
            self._create_of_table(name, Path(folder), schema)
            return
        schema = declare(schema, columns)
        with self._sources(name, files, folder, directories) as sources:
            if rows := union_of(sources, schema, seeds):
                self._create(name, with_partitions(sources, rows))
            else:
                self._empty[name] = {each.name: each for each in schema.root.parts.values()}
                self._create_empty(name)

    def infer(
        self,
        name: str,
        columns: dict[str, str],
        files: list[Any],
        folder: str,
        seeds: Sequence[Tree],
        directories: Sequence[Partitions],
    ) -> Schema:
        """The schema that `create` would give the objects. They are not converted."""
        with self._sources(name, files, folder, directories) as sources:
            return schema_of(sources, declare(_stored_schema(folder), columns), seeds)

    @contextmanager
    def _sources(
        self, name: str, files: list[Any], folder: str, directories: Sequence[Partitions]
    ) -> Iterator[Sources]:
        objects = [Fetched(number, Path(folder, str(number)), *rest) for number, *rest in files]
        try:
            yield Sources(self._database, name, Path(folder), objects, directories)
        except TidegateError as error:
            raise TidegateError(f"view {name} cannot be read: {error}") from None

    def _create_of_table(self, name: str, folder: Path, schema: Schema) -> None:
        view = msgspec.msgpack.decode((folder / TABLE_FILE).read_bytes(), type=TableView)
        if view.copies.data:
            self._create(name, view.query(Scan(self._database, folder, view.copies), schema))
        else:
            self._empty[name] = viewed_fields(view.columns, schema)
            self._create_empty(name)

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
        self._create(name, no_rows(self._empty[name] or {VALUE_COLUMN: UNUSED}))

    def _create(self, name: str, query: str) -> None:
        self._database.execute(f"CREATE OR REPLACE VIEW {quote_name(name)} AS {query}")


def _stored_schema(folder: str) -> Schema:
    stored = Path(folder, SCHEMA_FILE)
    return unpack(stored.read_bytes()) if stored.exists() else Schema()
