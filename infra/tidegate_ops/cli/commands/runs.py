"""`run`, `runs`, `show`, `logs` and `why`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from tidegate import operations
from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate_ops.cli import run_views
from tidegate_ops.cli.output import warn
from tidegate_ops.cli.session import AsJson, Commands, Session, StackName, open_session

commands = Commands()

WorkflowName = Annotated[str, typer.Argument(metavar="WORKFLOW")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="Such as load@20261101T050000Z.")]
NodeNames = Annotated[
    list[str] | None, typer.Option("--node", metavar="NODE", help="Only this node; repeatable.")
]
NodeArgument = Annotated[str, typer.Argument(metavar="NODE")]
At = Annotated[str | None, typer.Option(metavar="TIME", help="Its scheduled time; by default now.")]


@commands.with_session
def run(
    session: Session,
    workflow: WorkflowName,
    at: At = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a parameter; repeatable.")
    ] = None,
    node: NodeNames = None,
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="JSON; - for standard input.")
    ] = None,
) -> None:
    """Run a workflow, or chosen nodes of it, to its end."""
    # Imported here: other commands start without the engine.
    from tidegate_ops.cli.follower import follow_run

    run_id = operations.runs.start_run(
        session.rt,
        workflow,
        at_ms=None if at is None else session.time(at),
        params=dict(map(_parameter, param or ())),
        nodes=node or (),
        input_value=None if input_file is None else _read_input(input_file),
    )["id"]
    if sys.stderr.isatty():
        warn(f"Started {run_id}")
    follow_run(session, run_id)
    shown = operations.runs.show_run(session.rt, run_id)
    session.answer(shown, run_views.print_run)
    if shown["status"] != "succeeded":
        warn_why(session, run_id)
        raise typer.Exit(1)


@commands.with_session
def runs(
    session: Session,
    workflow: WorkflowName,
    status: Annotated[
        list[str] | None,
        typer.Option("--status", metavar="STATUS", help="Such as failed; repeatable."),
    ] = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Scheduled then or later.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Included; a date wholly.")
    ] = None,
) -> None:
    """List a workflow's runs, oldest first."""
    from tidegate.workflows.runs.filters import run_filter

    wanted = run_filter(session.rt, status or (), first, last)
    found = operations.runs.list_runs(session.rt, workflow, wanted)
    none = f"{workflow} has no {'such ' if status or first or last else ''}runs"
    session.answer(found, run_views.print_runs if found else none)


@commands.with_session
def show(session: Session, run_id: RunId) -> None:
    """Show a run's graph, with each node's status, times and output."""
    session.answer(operations.runs.show_run(session.rt, run_id), run_views.print_run)


@commands.command()
def logs(
    ctx: typer.Context,
    run_id: RunId,
    node: NodeArgument,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing until the node has ended.")
    ] = False,
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Print the log of each attempt of a node."""
    from tidegate_ops.cli.log_follower import follow_log

    with open_session(ctx, stack, watching=True) as opened:
        session = replace(opened, as_json=as_json)
        if not follow:
            session.answer(
                operations.logs.node_logs(session.rt, run_id, node), run_views.print_logs
            )
        elif not follow_log(session, run_id, node):
            raise typer.Exit(1)


@commands.with_session
def why(session: Session, run_id: RunId) -> None:
    """Say what a run waits for, or why it failed."""
    found = operations.runs.why(session.rt, run_id)
    lines = [f"{run_id}: {found['status']}", *run_views.reason_lines(found["reasons"])]
    session.answer(found, "\n".join(lines))


def warn_why(session: Session, run_id: str) -> None:
    found = operations.runs.why(session.rt, run_id)
    outcome = "failed" if found["ended"] else "has not ended, and will go on when it can"
    warn("\n".join([f"{run_id} {outcome}:", *run_views.reason_lines(found["reasons"])]))


def _parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name.strip() or not equals:
        raise UsageError(f"--param {text!r} is not NAME=VALUE; write it as --param day=2026-11-01")
    if text != text.encode(errors="replace").decode():
        raise UsageError(f"--param {name!a} is not UTF-8 text; check the terminal's encoding")
    return name.strip(), value


def _read_input(path: Path) -> Any:
    from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES

    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(OUTPUT_MAX_BYTES + 1)
        if len(data) > OUTPUT_MAX_BYTES:
            raise UsageError(f"{path} is over {OUTPUT_MAX_BYTES >> 20}MB; pass the data's path")
        return exact_json.loads_payload(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}); check its path") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it as UTF-8") from None
    except ValueError as error:
        raise UsageError(f"{path} is not one JSON value ({error}); correct it") from None
