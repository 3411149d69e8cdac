"""SQL over the sinks and tables, in this process. It is for a laptop, so it has no API route."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from tidegate.errors import TidegateError, UsageError
from tidegate.lake.columns import column_names, quote_text
from tidegate.lake.database import connect
from tidegate.lake.periods import FOREVER, Period
from tidegate.lake.rows import json_rows
from tidegate.lake.views.lazy import LazyViews
from tidegate.lake.views.mistakes import refuse_download, with_advice
from tidegate.lake.views.statements import explained, split
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog
from tidegate.sinks.watermark import Calendar, calendar_clash, calendar_of
from tidegate.times import iso
from tidegate.workflows.nodes import lake
from tidegate.workflows.nodes.lake import Readable
from tidegate.workflows.nodes.sql.views import fetch, sink_view, table_view
from tidegate.workflows.nodes.steady import read_whole

_MACHINE = "this machine"
_TOO_LARGE = "read less with --from and --to, or set TMPDIR to a folder on a larger disk"

Note = Callable[[str], None]
Guard = Callable[[Callable[[], None]], AbstractContextManager[object]]


class Result(NamedTuple):
    columns: list[str]
    rows: Iterator[bytes]  # each a JSON object, as a `sql` node gives it


@contextmanager
def run(
    rt: Runtime,
    sql: str,
    *,
    from_ms: int | None = None,
    to_ms: int | None = None,
    note: Note,
    guard: Guard = nullcontext,
) -> Iterator[Result]:
    """The last statement's result, whose rows can be read until the block ends.

    Both ends of the range are included. `note` is told what a user should know about a view.
    `guard` is entered around the work, with a function by which another thread can stop DuckDB.
    """
    if from_ms is not None and to_ms is not None and from_ms > to_ms:
        raise UsageError(f"--from {iso(from_ms)} is after --to {iso(to_ms)}; swap them")
    if re.search("[\ud800-\udfff]", sql):
        raise UsageError("the SQL is not UTF-8; save or type it in that encoding")
    sinks = {name.lower() for name in rt.project.sinks}
    tables = {name.rpartition(".")[2]: name for name in rt.project.tables}
    names = [*rt.project.sinks, *(name for name in tables if name not in sinks)]
    fetched: list[dict[str, Any]] = []
    with TemporaryDirectory(prefix="tidegate-query-") as scratch:

        def load(name: str) -> dict[str, Any]:
            sink = rt.project.sinks.get(name)
            if table := sink.table if sink else tables[name]:
                view = table_view(rt, name, table, _spans(rt, name, table, from_ms, to_ms, note))
            else:
                view = sink_view(rt, name, name, _objects(rt, name, from_ms, to_ms, note))
            folder = Path(scratch, str(len(fetched)))
            fetched.append(fetch(rt, view, folder, machine=_MACHINE, too_large=_TOO_LARGE))
            return fetched[-1]

        def rows(database: DuckDBPyConnection) -> Iterator[bytes]:
            with explained(fetched, _MACHINE, _TOO_LARGE):
                yield from json_rows(database)

        with _database(Path(scratch), rt.root) as database, guard(database.interrupt):
            with explained(fetched, _MACHINE, _TOO_LARGE), with_advice(sql, names):
                views = LazyViews(database, names, lambda name: read_whole(lambda: load(name)))
                statements = split(database, sql)
                for statement in statements:
                    refuse_download(statement.query)
                for statement in statements:
                    views.execute(statement)
            # Outside `explained`, since the caller's own errors, such as a closed pipe, come here.
            columns = column_names(name for name, *_ in database.description or [])
            yield Result(columns, rows(database))


@contextmanager
def _database(scratch: Path, root: Path) -> Iterator[DuckDBPyConnection]:
    with closing(connect(scratch, 256 * MB, threads=1)) as database:
        # DuckDB's own defaults fit the machine, and know a container's limits.
        database.execute("RESET memory_limit; RESET threads")
        # A node's SQL names files from the project's folder.
        database.execute(f"SET file_search_path = {quote_text(str(root))}")
        try:
            yield database
        finally:
            # After a Ctrl-C its other threads work on, and closing would wait for them.
            database.interrupt()


def _spans(
    rt: Runtime, view: str, table: str, from_ms: int | None, to_ms: int | None, note: Note
) -> list[Period] | None:
    """The whole periods of a table's sink that overlap the range."""
    if from_ms is None and to_ms is None:
        return None
    sink = rt.project.tables[table]
    if not (sink and (calendar := calendar_of(rt, sink)) and not rt.project.sink(sink).key):
        why = "is keyed" if sink else "has no periods"
        note(
            f"View {view}: the table {why}, so --from and --to do not apply and all of it is "
            "read; narrow it with `where`"
        )
        return None
    start_ms, end_ms, words = _range(calendar, from_ms, to_ms)
    note(f"View {view}: the rows in {words}")
    first, last = FOREVER
    return [Period(first if start_ms is None else start_ms, last if end_ms is None else end_ms)]


def _range(
    calendar: Calendar, from_ms: int | None, to_ms: int | None
) -> tuple[int | None, int | None, str]:
    start_ms = None if from_ms is None else calendar.period_at(from_ms).start_ms
    end_ms = None if to_ms is None else calendar.period_at(to_ms).end_ms
    since = "" if start_ms is None else f" from {iso(start_ms)}"
    until = "" if end_ms is None else f" until {iso(end_ms)}"
    return start_ms, end_ms, f"the {calendar.unit}s{since}{until}"


def _objects(
    rt: Runtime, sink: str, from_ms: int | None, to_ms: int | None, note: Note
) -> list[Readable]:
    """The objects of the whole periods that overlap the range."""
    calendar = calendar_of(rt, sink)
    has_range = from_ms is not None or to_ms is not None
    if calendar is None or not has_range:
        objects = lake.all_objects(rt, sink)
        if not objects:
            note(f"View {sink}: the sink has published nothing yet; see `tidegate stats`")
        elif has_range:
            note(
                f"View {sink}: the sink has no periods, since its path has no {{dd}}, so --from "
                "and --to do not apply and all of it is read; narrow it with `where`"
            )
        return objects
    if clash := calendar_clash(catalog.writer_state(rt, sink), calendar):
        raise TidegateError(f"--from and --to cannot select periods of sink {sink}: {clash}")
    start_ms, end_ms, words = _range(calendar, from_ms, to_ms)
    objects = lake.readable(catalog.objects_between(rt, sink, start_ms, end_ms))
    count = "1 object" if len(objects) == 1 else f"{len(objects):,} objects"
    note(f"View {sink}: {count} in {words}")
    if catalog.has_objects_without_period(rt, sink):
        note(f"View {sink}: a range leaves out the objects from before its path had {{dd}}")
    return objects
