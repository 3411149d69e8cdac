"""A snapshot's rows, a chunk at a time.

A chunk takes its place at the point that the binlog has been read to, and is read only once the
server shows every change before that point. So a row is never older than a change that came
before it. It may be newer than some that come after it, but those end on the same value.
"""

import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from tidegate.backends import stored
from tidegate.connectors.access import BrokerError
from tidegate.connectors.cdc.binlog.events import Position
from tidegate.connectors.cdc.binlog.server import BinlogServer
from tidegate.connectors.cdc.snapshot.catalog import Catalog
from tidegate.connectors.cdc.snapshot.chunks import CHUNK_MAX_BYTES, opened
from tidegate.connectors.cdc.snapshot.plan import Cursor, Plan, first_plan
from tidegate.connectors.cdc.snapshot.tables import Cells, Table
from tidegate.connectors.cdc.snapshot.visibility import is_visible
from tidegate.connectors.cdc.source import BINLOG_PARTITION, is_wanted
from tidegate.journal.log import Head
from tidegate.observability import logger
from tidegate.project.source_types.cdc import CdcSource
from tidegate.project.sources import start_time_ms
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS

FIRST_CHUNK_ROWS = 100

_CHUNK_MAX_ROWS = 10_000
_PAUSE_S = 0.02
_INVISIBLE_MAX_MS = 30 * SECOND_MS


class Load(NamedTuple):
    table: Table
    cells: Cells | None  # None: the table is loaded anew, so what came of it earlier is void
    cursors: tuple[bytes, bytes]


class Snapshot:
    def __init__(
        self,
        rt: Runtime,
        pipe: str,
        source: CdcSource,
        server: BinlogServer,
        head: Head,
        plan: Plan | None,
    ) -> None:
        self._rt, self._pipe, self._server = rt, pipe, server
        self._patterns = tuple(sorted(source.tables or ["*"])) if source.snapshot else ()
        # Changes from before `start` are skipped, so no row may be read before then.
        self._start_ms = start_time_ms(source.start, rt.project.zone()) or 0
        partition = head.partitions.get(BINLOG_PARTITION)
        self._encoded = partition.cursor if partition else b""
        self._cursor = stored.decode(self._encoded, Cursor) if self._encoded else Cursor()
        self._tables: deque[tuple[str, str]] = deque()  # those left in this pass
        self._unchecked: deque[tuple[str, str]] = deque()
        self._due = Position(0, 0)
        self._limit = FIRST_CHUNK_ROWS
        self._follow(plan or first_plan(head.epoch, self._cursor))

    def _follow(self, plan: Plan) -> None:
        self._plan = plan = plan.wanting(self._patterns)
        if not (plan.loading and self._patterns):
            return
        catalog, cursor = Catalog(self._server), self._cursor
        doubts, tables = list(catalog.doubts(self._patterns)), catalog.to_load(plan)
        if cursor.number == plan.number:
            tables = [each for each in tables if (each, False) >= (cursor.table, cursor.is_done)]
        else:
            self._unchecked = deque(tables)
            if doubts:
                subject = f"The snapshot of pipe {self._pipe} may lack tables"
                alert_hourly(self._rt, "data_at_risk", subject, ". ".join(doubts))
        self._tables, self._due = deque(tables), self._server.end()

    def checkpoint(self) -> Plan:
        """Called when all that was given is committed. The plan is stored before any more is."""
        if self._plan.loading and not self._tables:
            if self._patterns:
                logger.info(f"Pipe {self._pipe} has finished its snapshot")
            self._follow(self._plan.finished())
        return self._plan

    def is_due(self, reached: Position) -> bool:
        """The binlog is read to its end between chunks, so that no file is purged unread."""
        return bool(self._tables) and reached >= self._due and self._rt.now_ms() >= self._start_ms

    def step(self, reached: Position) -> Iterator[Load | None]:
        """One chunk. It gives None now and then, so that the caller can look at its clock."""
        while self._unchecked:  # so that a table that cannot be loaded is named at once
            with opened(self._server, *self._unchecked.popleft()):
                pass
            yield None
        yield from self._until_visible(reached)
        yield from self._chunk(self._tables[0])
        self._due = self._server.end()
        yield None

    def _until_visible(self, reached: Position) -> Iterator[None]:
        until_ms = self._rt.now_ms() + _INVISIBLE_MAX_MS
        while not is_visible(self._server, reached):
            if self._rt.now_ms() >= until_ms:
                raise BrokerError(
                    f"{self._server.name} has logged a transaction that it has yet to commit, so "
                    "the snapshot waits; look for a semi-synchronous replica that does not answer, "
                    "and on MySQL keep binlog_order_commits on"
                )
            time.sleep(_PAUSE_S)
            yield None

    def _chunk(self, names: tuple[str, str]) -> Iterator[Load]:
        cursor, number = self._cursor, self._plan.number
        is_begun = (cursor.number, cursor.table) == (number, names)
        with opened(self._server, *names) as found:
            if found is None:
                logger.warning(f"Pipe {self._pipe} cannot load {'.'.join(names)}, which has gone")
                self._next_table()
                return
            table, index = found.table, found.table.index.description
            goes_on = is_begun and cursor.index == index
            rows, size_bytes, is_last = found.read(cursor.key if goes_on else None, self._limit)
        if not goes_on:
            logger.info(f"Pipe {self._pipe} is loading {'.'.join(names)}")
            if is_begun or is_wanted(self._plan.earlier, *names):
                yield Load(table, None, self._move(Cursor(number, names, index)))
        for count, cells in enumerate(rows, 1):
            is_done = is_last and count == len(rows)
            key = None if is_done else table.index_key(cells)
            yield Load(table, cells, self._move(Cursor(number, names, index, key, is_done)))
        if is_last:
            self._next_table()
        else:
            # Below the limit on bytes, since a chunk that is cut short aborts its connection.
            fitting = len(rows) * CHUNK_MAX_BYTES // (2 * size_bytes)
            self._limit = max(1, min(fitting, 4 * self._limit, _CHUNK_MAX_ROWS))

    def _move(self, cursor: Cursor) -> tuple[bytes, bytes]:
        before, self._cursor, self._encoded = self._encoded, cursor, stored.encode(cursor)
        return before, self._encoded

    def _next_table(self) -> None:
        self._tables.popleft()
        self._limit = FIRST_CHUNK_ROWS
