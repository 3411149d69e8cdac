"""`backfill`."""

from collections import Counter
from typing import Annotated

import typer

from tidegate import operations
from tidegate.times import parse_end_time
from tidegate_ops.cli import run_views
from tidegate_ops.cli.commands.runs import NodeNames, WorkflowName, warn_why
from tidegate_ops.cli.output import print_table, say, warn
from tidegate_ops.cli.progress import progress
from tidegate_ops.cli.session import Commands, Session

commands = Commands()

_EXPLAINED_MAX = 3


@commands.with_session
def backfill(
    session: Session,
    workflow: WorkflowName,
    first: Annotated[str, typer.Option("--from", metavar="TIME", help="Included.")],
    last: Annotated[str, typer.Option("--to", metavar="TIME", help="Included; a date wholly.")],
    node: NodeNames = None,
    downstream: Annotated[
        bool, typer.Option("--downstream", help="Also the nodes and workflows that depend on it.")
    ] = False,
    parallel: Annotated[int, typer.Option(metavar="N", help="How many runs at a time.")] = 1,
    reverse: Annotated[bool, typer.Option("--reverse", help="Newest first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs.")] = False,
) -> None:
    """Run a workflow for each of its scheduled times in a range."""
    from tidegate_ops.cli.follower import follow_backfill

    to_ms = parse_end_time(last, session.rt.project.zone())
    request = operations.backfills.Request(
        workflow, session.time(first), to_ms, node or (), downstream, parallel, reverse
    )
    if dry_run:
        session.answer(operations.backfills.preview_backfill(session.rt, request), _print_preview)
        return
    started = operations.backfills.start_backfill(session.rt, request)
    warn(f"Started {_runs(started['total'])}; to stop, run `tidegate kill {started['id']}`")
    with progress() as report:
        follow_backfill(session, started["id"], lambda n: report("Runs ended", n, started["total"]))
    runs = operations.backfills.backfill_runs(session.rt, started["id"])
    session.answer(runs, run_views.print_runs)
    unsuccessful = [run["id"] for run in runs if run["status"] != "succeeded"]
    for run_id in unsuccessful[:_EXPLAINED_MAX]:
        warn_why(session, run_id)
    if missing := started["total"] - len(runs) + len(unsuccessful):
        warn(f"{missing:,} of {_runs(started['total'])} did not succeed")
        raise typer.Exit(1)


def _print_preview(previews: list["operations.backfills.PlannedRun"]) -> None:
    rows = [
        (each["workflow"], each["scheduled_time"], " ".join(map("=".join, each["params"].items())))
        for each in previews
    ]
    print_table(["Workflow", "Scheduled", "Parameters"], rows)
    counts = Counter(each["workflow"] for each in previews)
    shares = ", ".join(f"{amount:,} of {name}" for name, amount in counts.items())
    say(f"\nIt would make {_runs(len(previews))}: {shares}")


def _runs(amount: int) -> str:
    return "1 run" if amount == 1 else f"{amount:,} runs"
