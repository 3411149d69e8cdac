"""`freeze`, `unfreeze`, `rerun`, `kill`, `set-success` and `accept-gap`."""

from typing import Annotated, Any

import typer

from tidegate_ops.cli.commands.runs import RunId
from tidegate_ops.cli.output import print_json, say
from tidegate_ops.cli.session import AsJson, Session, StackName, open_session

commands = typer.Typer()

Target = Annotated[str, typer.Argument(metavar="WORKFLOW-or-RUN")]
NodeName = Annotated[str | None, typer.Option("--node", metavar="NODE", help="Only this node.")]


@commands.command()
def freeze(
    ctx: typer.Context,
    target: Target,
    node: NodeName = None,
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Keep a workflow, a run or a node from running. What depends on it waits."""
    _set_frozen(ctx, stack, target, node, as_json, frozen=True)


@commands.command()
def unfreeze(
    ctx: typer.Context,
    target: Target,
    node: NodeName = None,
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Let what was frozen go on."""
    _set_frozen(ctx, stack, target, node, as_json, frozen=False)


@commands.command()
def rerun(
    ctx: typer.Context,
    run_id: RunId,
    node: NodeName = None,
    downstream: Annotated[
        bool, typer.Option("--downstream", help="Also the nodes and runs that depend on it.")
    ] = False,
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Run a run's nodes again, as far as their `rerun` settings allow."""
    from tidegate.operations import repairs

    with open_session(ctx, stack) as session:
        result = repairs.rerun(session.rt, run_id, node=node, downstream=downstream)
        _conclude(session, result, f"Rerunning {_subject(run_id, node)}", as_json)


@commands.command()
def kill(
    ctx: typer.Context,
    target: Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or a backfill's.")],
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Stop a run, with its jobs and child runs, or a whole backfill."""
    from tidegate.operations import repairs

    with open_session(ctx, stack) as session:
        _conclude(session, repairs.kill(session.rt, target), f"Killed {target}", as_json)


@commands.command("set-success")
def set_success(
    ctx: typer.Context,
    run_id: RunId,
    node: Annotated[str, typer.Option("--node", metavar="NODE")],
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Count a node as succeeded without running it, so that the run goes on."""
    from tidegate.operations import repairs

    with open_session(ctx, stack) as session:
        result = repairs.set_success(session.rt, run_id, node)
        _conclude(session, result, f"Set {_subject(run_id, node)} to succeeded", as_json)


@commands.command("accept-gap")
def accept_gap(
    ctx: typer.Context,
    sink: Annotated[str, typer.Argument(metavar="SINK")],
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Let runs read a renamed or removed sink, although it lacks a part of their data."""
    from tidegate.operations import repairs

    with open_session(ctx, stack) as session:
        result = repairs.accept_gap(session.rt, sink)
        lines = [f"Accepted that {each}" for each in result["accepted"]]
        _conclude(session, result, "\n".join(lines) or f"Sink {sink} has no gap", as_json)


def _set_frozen(
    ctx: typer.Context,
    stack: str | None,
    target: str,
    node: str | None,
    as_json: bool,
    *,
    frozen: bool,
) -> None:
    from tidegate.operations import repairs

    with open_session(ctx, stack) as session:
        result = repairs.set_frozen(session.rt, target, frozen, node=node)
        verb = "Froze" if frozen else "Unfroze"
        _conclude(session, result, f"{verb} {_subject(target, node)}", as_json)


def _subject(target: str, node: str | None) -> str:
    return f"node {node} of {target}" if node else target


def _conclude(session: Session, result: dict[str, Any], done: str, as_json: bool) -> None:
    from tidegate.operations.runs import run_summary

    session.catch_up()
    if "status" in result:
        result = run_summary(session.rt, result["id"])
        done += f"; the run's status is {result['status']}"
    if as_json:
        print_json(result)
    else:
        say(done)
