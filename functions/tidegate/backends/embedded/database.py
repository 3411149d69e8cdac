"""One SQLite file, shared by threads and processes."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tidegate.backends.embedded.folder import locked, make_private, restrict
from tidegate.backends.stored import FORMAT_VERSION, require_known_format
from tidegate.errors import UnavailableError

_BUSY_TIMEOUT_S = 30

_SCHEMA = f"""
begin immediate;
create table if not exists items (
    partition text not null, sort text not null, body blob not null, version text not null,
    due_ms integer, wake text, expires_ms integer, primary key (partition, sort)
);
create index if not exists items_due on items (due_ms) where due_ms is not null;
create index if not exists items_expiry on items (expires_ms) where expires_ms is not null;
create table if not exists messages (
    id integer primary key autoincrement,
    queue text not null, body text not null, visible_ms integer not null
);
create index if not exists messages_visible on messages (visible_ms, id);
pragma user_version = {FORMAT_VERSION};
commit;
"""


class Database:
    """With `durable`, a commit survives a power cut; without, only the death of the process."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._guard():
            make_private(path.parent)
            # SQLite fails at once, and does not wait, if two change the journal's mode together.
            with locked(path.parent):
                self._open(durable)

    def _open(self, durable: bool) -> None:
        self._connection = sqlite3.connect(
            self._path, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
        )
        restrict(self._path, 0o600)  # SQLite gives its other files the same mode
        self._connection.execute(f"pragma synchronous = {'full' if durable else 'normal'}")
        self._connection.execute("pragma secure_delete = on")
        [(version,)] = self.read("pragma user_version")
        require_known_format(version)
        if not version:
            self._connection.execute("pragma journal_mode = wal")
            self._connection.executescript(_SCHEMA)

    def read(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self._guard():
            return self._connection.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._guard(), self._connection:
            self._connection.execute("begin immediate")
            yield self._connection

    def scrub(self) -> None:
        """The log keeps earlier versions of pages, and a page may keep rows that have moved."""
        with self._guard():
            self._connection.executescript("vacuum; pragma wal_checkpoint(truncate);")

    def close(self) -> None:
        with self._guard():
            self._connection.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise UnavailableError(f"{self._path}: {error}") from error
