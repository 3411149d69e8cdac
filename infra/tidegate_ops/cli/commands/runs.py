"""`run`, `runs`, `show`, `logs` and `why`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate_ops.cli import run_views
from tidegate_ops.cli.output import print_json, say, warn
from tidegate_ops.cli.session import AsJson, Session, StackName, open_session

commands = typer.Typer()

WorkflowName = Annotated[str, typer.Argument(metavar="WORKFLOW")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="Such as load@20261101T050000Z.")]
NodeNames = Annotated[
    list[str] | None, typer.Option("--node", metavar="NODE", help="Only this node; repeatable.")
]

# The engine is imported by each command, so that the other commands start without it.


@commands.command()
def run(
    ctx: typer.Context,
    workflow: WorkflowName,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Its scheduled time; by default now.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a parameter; repeatable.")
    ] = None,
    node: NodeNames = None,
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="JSON; - for standard input.")
    ] = None,
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Run a workflow, or chosen nodes of it, to its end."""
    from tidegate.operations import runs as operations
    from tidegate_ops.cli.follower import follow_run

    with open_session(ctx, stack) as session:
        run_id = operations.start_run(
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
        shown = operations.show_run(session.rt, run_id)
        (print_json if as_json else run_views.print_run)(shown)
        if shown["status"] != "succeeded":
            warn_why(session, run_id)
            raise typer.Exit(1)


@commands.command()
def runs(
    ctx: typer.Context, workflow: WorkflowName, as_json: AsJson = False, stack: StackName = None
) -> None:
    """List a workflow's runs, oldest first."""
    from tidegate.operations.runs import list_runs

    with open_session(ctx, stack) as session:
        found = list_runs(session.rt, workflow)
        if as_json:
            print_json(found)
        elif found:
            run_views.print_runs(found)
        else:
            say(f"{workflow} has no runs")


@commands.command()
def show(
    ctx: typer.Context, run_id: RunId, as_json: AsJson = False, stack: StackName = None
) -> None:
    """Show a run's graph, with each node's status, times and output."""
    from tidegate.operations.runs import show_run

    with open_session(ctx, stack) as session:
        (print_json if as_json else run_views.print_run)(show_run(session.rt, run_id))


@commands.command()
def logs(
    ctx: typer.Context,
    run_id: RunId,
    node: Annotated[str, typer.Argument(metavar="NODE")],
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Print the log of each attempt of a node."""
    from tidegate.operations.runs import node_logs

    with open_session(ctx, stack) as session:
        found = node_logs(session.rt, run_id, node)
        if as_json:
            print_json(found)
            return
        if not found["attempts"]:
            say(f"Node {node} has not run")
        for attempt in found["attempts"]:
            since = f", started {attempt['started']}" if attempt["started"] else ""
            say(f"--- Attempt {attempt['attempt']}: {attempt['status']}{since}")
            if attempt["log"]:
                say(attempt["log"].replace("\r\n", "\n").removesuffix("\n"))
            if attempt["error"]:
                say(f"--- {attempt['error']}")


@commands.command()
def why(
    ctx: typer.Context, run_id: RunId, as_json: AsJson = False, stack: StackName = None
) -> None:
    """Say what a run waits for, or why it failed."""
    from tidegate.operations import runs as operations

    with open_session(ctx, stack) as session:
        found = operations.why(session.rt, run_id)
        if as_json:
            print_json(found)
        else:
            say(
                "\n".join(
                    [f"{run_id}: {found['status']}", *run_views.reason_lines(found["reasons"])]
                )
            )


def warn_why(session: Session, run_id: str) -> None:
    from tidegate.operations import runs as operations

    found = operations.why(session.rt, run_id)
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
