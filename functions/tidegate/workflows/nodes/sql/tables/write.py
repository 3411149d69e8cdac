"""Stores a `sql` node's result in a table, by one commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tidegate.backends.ports import RefusedError
from tidegate.lake.periods import FOREVER, Period
from tidegate.lake.views.statements import explained
from tidegate.project.nodes import TableWrite
from tidegate.tables import commits, worker
from tidegate.tables.commits import Change
from tidegate.tables.table import SINK, Table, load_own
from tidegate.tables.workspace import Workspace
from tidegate.times import DAY_MS
from tidegate.workflows.nodes.contract import NodeError
from tidegate.workflows.nodes.lake import OUTGROWN
from tidegate.workflows.nodes.sql.stamps import require_current, stamp_of, with_callers
from tidegate.workflows.nodes.sql.tables import changes, private
from tidegate.workflows.nodes.sql.tables.history import (
    History,
    Writer,
    Written,
    digest,
    table_writers,
)
from tidegate.workflows.nodes.sql.tables.results import RUN_TIME, Result, parts_in
from tidegate.workflows.nodes.sql.tables.rows import Rows
from tidegate.workflows.nodes.supervision import Supervisor
from tidegate.workflows.runs.ids import parse_id
from tidegate.workflows.runs.values import read_json


class Write:
    """One `write`. It raises `NodeError`, first or in `store`, if the table is another's."""

    def __init__(self, supervisor: Supervisor, settings: TableWrite) -> None:
        rt, attempt = supervisor.rt, supervisor.attempt
        self._supervisor, self._settings, self._token = supervisor, settings, rt.unique_name()
        with _refusals():
            self._table()
        self._runs = runs = with_callers(rt, attempt.run_id)
        self._own = own = replace(stamp_of(rt, attempt, runs), time_ms=attempt.scheduled_ms)
        self._writer = Writer((*own.callers, own.node), "", digest(str(attempt.node.sql)))
        # Not a subflow's parameters: they may come from outputs, which a rerun changes.
        items = [read_json(rt, run.item)[0] for run in runs if run.kind == "loop"]
        event = parse_id(own.run).suffix if own.is_event else ""
        self._detail = digest(items, event) if items or event else ""
        self._newer: str | None = None  # the run that has superseded it
        self._left_out = 0

    def store(self, answer: Any, folder: Path, memory_bytes: int) -> dict[str, Any]:
        """Takes the child's answer and its parts. Returns the node's output."""
        rt, log, name = self._supervisor.rt, self._supervisor.log, self._settings.table
        result = msgspec.convert(answer, Result)
        rows = Rows(result, parts_in(folder), self._own.time_ms, self._supervisor.check)
        if self._settings.replace:
            require_current(rt, self._supervisor.attempt, self._runs)
            private.keep(rt, self._own.run, name, rows.parts)
        with _refusals(), worker.changing(rt, name, self._span()):
            table = self._table() or commits.create(rt, name, None, RUN_TIME, "day", {})
            commits.commit(table, memory_bytes, lambda work: self._plan(work, rows))
        output = {"table": name, "rows": result.rows}
        if self._newer:
            log.say(
                f"Table {name} holds the result of a newer run, {self._newer}, and is left as it is"
            )
            return output | {"superseded_by": self._newer}
        if self._left_out:
            log.say(f"{self._left_out:,} of the keys have rows of newer times, which are kept")
        return output

    def _table(self) -> Table | None:
        table = load_own(self._supervisor.rt, self._settings.table)
        return table and _of_nodes(table)

    def _span(self) -> Period:
        """The times whose files it may leave in need of compaction."""
        day_ms = self._own.time_ms - self._own.time_ms % DAY_MS
        return FOREVER if self._settings.key else Period(day_ms, day_ms + DAY_MS)

    def _plan(self, work: Workspace, rows: Rows) -> Change | None:
        rt, own, settings = work.rt, self._own, self._settings
        history = History.of(_of_nodes(work.table).metadata.properties)
        if any(each.token == self._token for each in history.recent):
            return None
        current = {
            each.chain: digest(str(each.node.sql))
            for each in table_writers(rt.project)
            if each.write.table == settings.table
        }
        run_key = history.run_key(self._writer, self._detail, current)
        written = Written(digest(own.time_ms, run_key), own.run, own.rank, self._token)
        self._newer = history.superseder(own, written.rows, settings, rt.now_ms())
        if self._newer:
            return None
        with explained((), "this function", OUTGROWN):
            if settings.replace:
                change = changes.replace_all(work, rows)
            elif settings.key:
                latest_ms = history.horizon_ms(own.time_ms, rt.now_ms())
                change, self._left_out = changes.merge(work, rows, settings.key, latest_ms)
            else:
                change = changes.replace_own(work, rows, run_key)
        # So even an empty result changes the table, and a stalled attempt loses its swap.
        history.record(own, written, settings, rt.now_ms())
        change.properties |= history.as_properties()
        work.upload()
        # Asked after the table was read. So a successor has either ended this attempt by now, or
        # commits later, and then this commit conflicts or the successor replaces its rows.
        self._supervisor.check()
        require_current(rt, self._supervisor.attempt, self._runs)
        return change


def _of_nodes(table: Table) -> Table:
    if sink := table.metadata.properties.get(SINK):
        raise NodeError(f"table {table.name} was made by sink {sink}; name another table")
    return table


@contextmanager
def _refusals() -> Iterator[None]:
    """A sink's records can wait until someone has acted, but a run should say what is wrong."""
    try:
        yield
    except RefusedError as error:
        raise NodeError(str(error)) from error
