"""`query`, `schema` and `tables`."""

from typing import Annotated

import typer

from tidegate import operations
from tidegate.times import parse_end_time
from tidegate_ops.cli.output import print_json_array, print_table, warn
from tidegate_ops.cli.query_results import print_rows
from tidegate_ops.cli.session import Commands, Session
from tidegate_ops.local.signals import interruptible

commands = Commands()


@commands.with_session
def query(
    session: Session,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="The result is the last statement's.")],
    first: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Start with this time's period.")
    ] = None,
    last: Annotated[
        str | None,
        typer.Option("--to", metavar="TIME", help="End with this time's period; a date wholly."),
    ] = None,
) -> None:
    """Run SQL on this machine, with a view for each sink and each table."""
    from_ms = None if first is None else session.time(first)
    to_ms = None if last is None else parse_end_time(last, session.rt.project.zone())
    with operations.query.run(
        session.rt, sql, from_ms=from_ms, to_ms=to_ms, note=warn, guard=interruptible
    ) as result:
        if session.as_json:
            print_json_array(result.rows)
        else:
            print_rows(result.columns, result.rows)


@commands.with_session
def schema(session: Session, sink: Annotated[str, typer.Argument(metavar="SINK")]) -> None:
    """Print the columns of a sink, or of a table, and their types."""
    if found := operations.schemas.columns(session.rt, sink):
        rows = [(each["name"], each["type"]) for each in found]
        session.answer(found, lambda _: print_table(("name", "type"), rows))
    else:
        session.answer(found, f"Sink {sink} has no columns until it has published a record.")


@commands.with_session
def tables(session: Session) -> None:
    """List the project's Iceberg tables."""
    if found := operations.tables.summaries(session.rt):
        names = ("name", "rows", "files", "bytes", "metadata_location")
        session.answer(found, lambda _: print_table(names, [list(each.values()) for each in found]))
    elif session.rt.project.tables:
        session.answer(found, "No table has been made yet; see `tidegate stats`.")
    else:
        session.answer(found, "The project has no table; give a sink one, as `table: NAME`.")
