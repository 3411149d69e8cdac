"""`backfill`."""

from collections import Counter
from typing import Annotated

import typer

from tidegate import operations
from tidegate.errors import UsageError
from tidegate.times import parse_end_time
from tidegate_ops.cli import run_views
from tidegate_ops.cli.commands.runs import NodeNames, warn_why
from tidegate_ops.cli.output import print_table, say, warn
from tidegate_ops.cli.progress import progress
from tidegate_ops.cli.session import Commands, Session

commands = Commands()

_EXPLAINED_MAX = 3


@commands.with_session
def backfill(
    session: Session,
    workflow: Annotated[str | None, typer.Argument(metavar="WORKFLOW")] = None,
    first: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Included.")] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Included; a date wholly.")
    ] = None,
    node: NodeNames = None,
    downstream: Annotated[
        bool, typer.Option("--downstream", help="Also the nodes and workflows that depend on it.")
    ] = False,
    parallel: Annotated[
        int | None, typer.Option(metavar="N", help="How many runs at a time; by default 1.")
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", help="Newest first.")] = False,
    missing: Annotated[
        bool, typer.Option("--missing", help="Leave out the times that have a good result.")
    ] = False,
    resume: Annotated[
        str | None, typer.Option(metavar="ID", help="Do what a killed or failed backfill left.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs.")] = False,
) -> None:
    """Run a workflow for each of its scheduled times in a range."""
    rt, backfills = session.rt, operations.backfills
    if resume is not None:
        if first or last or node or downstream or reverse:
            raise UsageError(
                "--resume takes its range and its nodes from that backfill; "
                "give at most --parallel and --dry-run with it"
            )
        own = backfills.find_backfill(rt, resume).value.spans[0].workflow
        if workflow not in (None, own):
            raise UsageError(f"{resume} is a backfill of {own}; leave out {workflow}")
        if dry_run:
            session.answer(backfills.preview_resume(rt, resume), _print_preview)
        else:
            _follow(session, backfills.resume_backfill(rt, resume, parallel=parallel), "Following")
        return
    if workflow is None or first is None or last is None:
        raise UsageError("give a workflow with --from and --to, or --resume ID")
    times = session.time(first), parse_end_time(last, rt.project.zone())
    at_once = 1 if parallel is None else parallel
    request = backfills.Request(workflow, *times, node or (), downstream, at_once, reverse, missing)
    if dry_run:
        session.answer(backfills.preview_backfill(rt, request), _print_preview)
    else:
        _follow(session, backfills.start_backfill(rt, request), "Started")


def _follow(session: Session, started: "operations.backfills.Backfill", verb: str) -> None:
    from tidegate_ops.cli.follower import follow_backfill

    if not started["total"]:
        session.answer([], "Each time has a good result, or a run that is on its way to one")
        return
    warn(f"{verb} {_runs(started['total'])}; to stop, run `tidegate kill {started['id']}`")
    with progress() as report:
        follow_backfill(session, started["id"], lambda n: report("Runs ended", n, started["total"]))
    runs = operations.backfills.backfill_runs(session.rt, started["id"])
    session.answer(runs, run_views.print_runs)
    unsuccessful = [run["id"] for run in runs if run["status"] != "succeeded"]
    for run_id in unsuccessful[:_EXPLAINED_MAX]:
        warn_why(session, run_id)
    if undone := started["total"] - len(runs) + len(unsuccessful):
        warn(f"{undone:,} of {_runs(started['total'])} did not succeed")
        warn(f"To do what is left, run `tidegate backfill --resume {started['id']}`")
        raise typer.Exit(1)


def _print_preview(previews: list["operations.backfills.PlannedRun"]) -> None:
    rows = [
        (
            each["workflow"],
            each["scheduled_time"],
            " ".join(map("=".join, each["params"].items())),
            f"{'left out: ' if each['left_out'] else ''}{each['result'] or ''}",
        )
        for each in previews
    ]
    print_table(["Workflow", "Scheduled", "Parameters", "Has a result"], rows)
    counts = Counter(each["workflow"] for each in previews if not each["left_out"])
    shares = ", ".join(f"{amount:,} of {name}" for name, amount in counts.items())
    say(f"\nIt would make {_runs(counts.total())}{': ' if shares else ''}{shares}")


def _runs(amount: int) -> str:
    return "1 run" if amount == 1 else f"{amount:,} runs"
