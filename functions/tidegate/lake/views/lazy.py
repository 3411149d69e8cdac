"""Views that are fetched only once a statement turns out to read them.

Each starts as a placeholder: a view of a table that has been dropped. `show tables` lists it, and
reading it fails with that table's name. So DuckDB decides what a statement names, and a column,
an alias or a text that is spelled like a view fetches nothing.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.views.views import Views

_UNREAD = "tidegate_unread_"
_MISSING = re.compile(rf"Table with name {_UNREAD}([0-9]+) does not exist")
# The one column of a placeholder, which `show all tables` and `information_schema` list.
_NO_COLUMNS = quote_name("(not read yet; use describe)")


class LazyViews:
    def __init__(
        self,
        database: DuckDBPyConnection,
        names: Iterable[str],
        load: Callable[[str], dict[str, Any]],
    ) -> None:
        """`load` fetches a view, and returns the arguments of `Views.create`."""
        self._database, self._views, self._load = database, Views(database), load
        # Or a placeholder's error would abort a transaction that the user has begun.
        database.execute(
            "SET default_transaction_invalidation_policy = 'SYNTACTIC_ERRORS_DO_NOT_INVALIDATE'"
        )
        self._unread = dict(enumerate(names))
        for number, name in self._unread.items():
            database.execute(f"""
                CREATE TABLE {_UNREAD}{number} ({_NO_COLUMNS} VARCHAR);
                CREATE VIEW {quote_name(name)} AS FROM {_UNREAD}{number};
                DROP TABLE {_UNREAD}{number}
            """)

    def execute(self, statement: duckdb.Statement) -> None:
        """Leaves the statement's result on the database."""
        self._views.bind(self._execute, statement)

    def _execute(self, statement: duckdb.Statement) -> DuckDBPyConnection:
        for _ in range(len(self._unread)):
            try:
                return self._database.execute(statement)
            except duckdb.CatalogException as error:
                found = _MISSING.search(str(error))
                if not found or int(found[1]) not in self._unread:
                    raise
            self._create(self._unread.pop(int(found[1])))
        return self._database.execute(statement)

    def _create(self, name: str) -> None:
        view = self._load(name)
        [(threads, zone)] = self._database.execute(
            "SELECT current_setting('threads'), current_setting('TimeZone')"
        ).fetchall()
        # With one thread, records keep their order as they are converted. And an earlier
        # statement's zone must not change how their times are read.
        self._database.execute("SET threads = 1; SET TimeZone = 'UTC'")
        self._views.create(**view)
        self._database.execute(f"SET threads = {threads}; SET TimeZone = {quote_text(zone)}")
