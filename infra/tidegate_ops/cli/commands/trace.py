"""`trace`."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate import operations
from tidegate.operations.failures import Choice
from tidegate_ops.cli.commands.pipes import From, To
from tidegate_ops.cli.output import say, warn
from tidegate_ops.cli.session import Commands, PipeName, Session

if TYPE_CHECKING:
    from tidegate.repair.trace.search import Traced

commands = Commands()

_PAYLOAD_MAX_CHARACTERS = 300


@commands.with_session
def trace(
    session: Session,
    pipe: PipeName,
    text: Annotated[
        str, typer.Argument(metavar="[TEXT]", help="A part of an id or a payload, in its case.")
    ] = "",
    start: From = None,
    end: To = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most records.")] = 100,
) -> None:
    """Find archived and failed records, newest first, and say what became of each."""
    marked = operations.traces.trace(
        session.rt, pipe, text, Choice.parse(session.rt, None, start, end)
    )
    records = (each for _, each in marked if each)
    found = list(islice(records, limit))
    session.answer(found, _print_records if found else f"Pipe {pipe} has no such record.")
    if len(found) == limit and next(records, None):
        warn(f"These are the newest {limit:,}; for more, raise --limit or give an earlier --to.")
    if not session.rt.project.pipe(pipe).archive_ms:
        warn(f"Pipe {pipe} keeps only its failures; give it `archive: 30d` to trace all records.")


def _print_records(found: list["Traced"]) -> None:
    say("\n\n".join("\n".join(_lines(each)) for each in found))


def _lines(record: "Traced") -> list[str]:
    lines = [f"{record['id']}: {record['outcome']}, received {record['received']}"]
    lines += [record["reason"]] if record["reason"] else []
    for each in record["targets"]:
        where = f", {each['where']}" if each["where"] else ""
        lines.append(f"{each['target']}: {each['status'].replace('_', '-')}{where}")
    if record["outcome"] == "accepted" and not record["targets"]:
        lines.append("no target has it")
    payload = "(no payload)" if record["payload"] is None else record["payload"].strip()
    if len(payload) > _PAYLOAD_MAX_CHARACTERS:
        payload = f"{payload[:_PAYLOAD_MAX_CHARACTERS]}… (--json gives it whole)"
    first, *rest = (" ".join(each.splitlines()) for each in (*lines, payload))
    return [first, *(f"  {each}" for each in rest)]
