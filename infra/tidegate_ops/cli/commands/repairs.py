"""`freeze`, `unfreeze`, `rerun`, `kill`, `set-success` and `accept-gap`."""

from functools import partial
from typing import Annotated

import typer

from tidegate import operations
from tidegate_ops.cli import repair_views
from tidegate_ops.cli.commands.runs import RunId
from tidegate_ops.cli.output import warn
from tidegate_ops.cli.session import Commands, Session

commands = Commands()

Target = Annotated[str, typer.Argument(metavar="WORKFLOW-or-RUN")]
NodeName = Annotated[str | None, typer.Option("--node", metavar="NODE", help="Only this node.")]
RequiredNode = Annotated[str, typer.Option("--node", metavar="NODE")]
AnyId = Annotated[
    str, typer.Argument(metavar="ID", help="Of a run, a backfill, a replay or an erase.")
]
Downstream = Annotated[
    bool, typer.Option("--downstream", help="Also the nodes and runs that depend on it.")
]
Latest = Annotated[
    bool,
    typer.Option(
        "--latest", help="Take today's graph and code. With no --node, rerun what failed."
    ),
]


@commands.with_session
def freeze(session: Session, target: Target, node: NodeName = None) -> None:
    """Keep a workflow, a run or a node from running. What depends on it waits."""
    _set_frozen(session, target, node, frozen=True)


@commands.with_session
def unfreeze(session: Session, target: Target, node: NodeName = None) -> None:
    """Let what was frozen go on."""
    _set_frozen(session, target, node, frozen=False)


@commands.with_session
def rerun(
    session: Session,
    run_id: RunId,
    node: NodeName = None,
    downstream: Downstream = False,
    latest: Latest = False,
) -> None:
    """Run a run's nodes again, as far as their `rerun` settings allow."""
    result = operations.repairs.rerun(
        session.rt, run_id, node=node, downstream=downstream, latest=latest
    )
    for name in result["outdated"]:
        kept = "keeps its earlier result" if latest else "runs as it was"
        fix = f"--node {name} --downstream" if latest else "--latest"
        warn(
            f"Node {name} has changed since this run was made, and {kept}; "
            f"to run today's code, use `tidegate rerun {run_id} {fix}`"
        )
    named = ", ".join(result["nodes"]) if latest else node
    _conclude(session, result, f"Rerunning {_subject(run_id, named)}")


@commands.with_session
def kill(session: Session, target: AnyId, node: NodeName = None) -> None:
    """Stop a run or one node of it, a whole backfill, a replay or an erase."""
    if target.startswith(("replay-", "erase-")) and "@" not in target and node is None:
        from tidegate_ops.cli.repair_follower import follow_repair

        operations.rewrites.kill_repair(session.rt, target)
        # Until it has cleaned up, no other can start.
        found = follow_repair(session, target)
        session.answer(found, partial(repair_views.print_repair, session.rt.project))
        return
    result = operations.repairs.kill(session.rt, target, node=node)
    _conclude(session, result, f"Killed {_subject(target, node)}")


@commands.with_session
def set_success(session: Session, run_id: RunId, node: RequiredNode) -> None:
    """Count a node as succeeded without running it, so that the run goes on."""
    result = operations.repairs.set_success(session.rt, run_id, node)
    _conclude(session, result, f"Set {_subject(run_id, node)} to succeeded")


@commands.with_session
def accept_gap(session: Session, sink: Annotated[str, typer.Argument(metavar="SINK")]) -> None:
    """Let runs read a renamed or removed sink, although it lacks a part of their data."""
    result = operations.repairs.accept_gap(session.rt, sink)
    lines = [f"Accepted that {each}" for each in result["accepted"]]
    _conclude(session, result, "\n".join(lines) or f"Sink {sink} has no gap")


def _set_frozen(session: Session, target: str, node: str | None, *, frozen: bool) -> None:
    result = operations.repairs.set_frozen(session.rt, target, frozen, node=node)
    _conclude(session, result, f"{'Froze' if frozen else 'Unfroze'} {_subject(target, node)}")


def _subject(target: str, node: str | None) -> str:
    return f"node {node} of {target}" if node else target


def _conclude(session: Session, result: "operations.repairs.Repaired", done: str) -> None:
    session.catch_up()
    if "status" in result:
        now = operations.runs.run_summary(session.rt, result["id"])
        session.answer({**result, **now}, f"{done}; the run's status is {now['status']}")
    else:
        session.answer(result, done)
