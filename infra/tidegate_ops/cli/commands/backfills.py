"""`backfill`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from tidegate.times import parse_end_time
from tidegate_ops.cli import run_views
from tidegate_ops.cli.commands.runs import NodeNames, WorkflowName, warn_why
from tidegate_ops.cli.output import console, print_json, print_table, say, warn
from tidegate_ops.cli.session import AsJson, StackName, open_session

commands = typer.Typer()

_EXPLAINED_MAX = 3
_PROGRESS_LINES = 10


@commands.command()
def backfill(
    ctx: typer.Context,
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
    as_json: AsJson = False,
    stack: StackName = None,
) -> None:
    """Run a workflow for each of its scheduled times in a range."""
    from tidegate.operations import backfills
    from tidegate_ops.cli.follower import follow_backfill

    with open_session(ctx, stack) as session:
        to_ms = parse_end_time(last, session.rt.project.zone())
        request = backfills.Request(
            workflow, session.time(first), to_ms, node or (), downstream, parallel, reverse
        )
        if dry_run:
            (print_json if as_json else _print_preview)(
                backfills.preview_backfill(session.rt, request)
            )
            return
        started = backfills.start_backfill(session.rt, request)
        warn(f"Started {_runs(started['total'])}; to stop, run `tidegate kill {started['id']}`")
        with _progress(started["total"]) as report:
            follow_backfill(session, started["id"], report)
        runs = backfills.backfill_runs(session.rt, started["id"])
        (print_json if as_json else run_views.print_runs)(runs)
        unsuccessful = [run["id"] for run in runs if run["status"] != "succeeded"]
        for run_id in unsuccessful[:_EXPLAINED_MAX]:
            warn_why(session, run_id)
        if missing := started["total"] - len(runs) + len(unsuccessful):
            warn(f"{missing:,} of {_runs(started['total'])} did not succeed")
            raise typer.Exit(1)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and a few lines anywhere else."""
    from rich.progress import MofNCompleteColumn, Progress

    terminal = console(stderr=True)
    if terminal.is_terminal:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=terminal, redirect_stdout=False) as bar:
            task = bar.add_task("Runs", total=total)
            yield lambda ended: bar.update(task, completed=ended)
        return
    reported = {0}

    def report(ended: int) -> None:
        if (share := ended * _PROGRESS_LINES // total) not in reported:
            reported.add(share)
            warn(f"{ended:,} of {_runs(total)} ended")

    yield report


def _print_preview(previews: list[dict[str, Any]]) -> None:
    rows = [
        (each["workflow"], each["scheduled_time"], _spelled(each["params"])) for each in previews
    ]
    print_table(["Workflow", "Scheduled", "Parameters"], rows)
    counts = Counter(each["workflow"] for each in previews)
    shares = ", ".join(f"{amount:,} of {name}" for name, amount in counts.items())
    say(f"\nIt would make {_runs(len(previews))}: {shares}")


def _runs(amount: int) -> str:
    return "1 run" if amount == 1 else f"{amount:,} runs"


def _spelled(params: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())
