"""The table, in SQLite."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from tidegate.backends.embedded.database import Database
from tidegate.backends.limits import check_writes, conflict_over
from tidegate.backends.ports import Delete, Due, Expect, Item, Key, Put, Task, Write

_PAGE_ITEMS = 100
_SELECT = "select partition, sort, body, version, due_ms, wake from items"
_BY_KEY = "where partition = ? and sort = ?"
_LAST_CHARACTER = "\U0010ffff"


class EmbeddedTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: Key) -> Item | None:
        rows = self._database.read(f"{_SELECT} {_BY_KEY}", key)
        return _item(rows[0]) if rows else None

    def get_many(self, keys: Sequence[Key]) -> dict[Key, Item]:
        return {key: item for key in keys if (item := self.get(key))}

    def write(self, *writes: Write) -> str:
        check_writes(writes)
        version = os.urandom(8).hex()
        with self._database.transaction() as connection:
            for write in writes:
                _require(connection, write)
                if isinstance(write, Put):
                    due = write.due
                    due_ms, task = (due.at_ms, json.dumps(due.task)) if due else (None, None)
                    connection.execute(
                        "replace into items values (?, ?, ?, ?, ?, ?, ?)",
                        (*write.key, write.body, version, due_ms, task, write.expires_ms),
                    )
                elif isinstance(write, Delete):
                    connection.execute(f"delete from items {_BY_KEY}", write.key)
        if any(isinstance(write, Delete) and write.scrubs for write in writes):
            self._database.scrub()
        return version

    def delete_many(self, keys: Sequence[Key]) -> None:
        if keys:
            with self._database.transaction() as connection:
                connection.executemany(f"delete from items {_BY_KEY}", keys)

    def query(
        self,
        partition: str,
        *,
        prefix: str = "",
        after: str | None = None,
        before: str | None = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[Item]:
        # One bound on each side lets SQLite seek; NUL is the next character after "nothing".
        low = prefix if after is None else max(prefix, after + "\0")
        high = prefix + _LAST_CHARACTER if before is None else min(prefix + _LAST_CHARACTER, before)
        while limit is None or limit > 0:
            page_items = min(limit or _PAGE_ITEMS, _PAGE_ITEMS)
            rows = self._database.read(
                f"{_SELECT} where partition = ? and sort >= ? and sort < ? "
                f"order by sort {'desc' if reverse else 'asc'} limit ?",
                (partition, low, high, page_items),
            )
            yield from map(_item, rows)
            if len(rows) < page_items:
                return
            low, high = (low, rows[-1][1]) if reverse else (rows[-1][1] + "\0", high)
            limit = None if limit is None else limit - page_items

    def due(self, until_ms: int) -> Iterator[Due]:
        rows = self._database.read(
            "select min(due_ms) as first, wake from items where due_ms <= ? "
            "group by wake order by first, wake",
            (until_ms,),
        )
        return (_due(*row) for row in rows)

    def next_due_ms(self, after_ms: int = -1) -> int | None:
        select = "select min(due_ms) from items where due_ms > ?"
        [(due_ms,)] = self._database.read(select, (after_ms,))
        return None if due_ms is None else int(due_ms)

    def expire(self, now_ms: int) -> None:
        """What DynamoDB's time to live does."""
        with self._database.transaction() as connection:
            connection.execute("delete from items where expires_ms <= ?", (now_ms,))


def _require(connection: sqlite3.Connection, write: Write) -> None:
    if write.expect is Expect.ANYTHING:
        return
    row = connection.execute(f"select version from items {_BY_KEY}", write.key).fetchone()
    if write.expect != (row[0] if row else Expect.ABSENT):
        raise conflict_over(write.key)


def _due(due_ms: int, task: str) -> Due:
    return Due(due_ms, Task(*json.loads(task)))


def _item(row: Sequence[Any]) -> Item:
    partition, sort, body, version, due_ms, task = row
    return Item(Key(partition, sort), body, version, None if task is None else _due(due_ms, task))
