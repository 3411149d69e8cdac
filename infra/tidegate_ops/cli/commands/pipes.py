"""`stats`, `enable`, `disable`, `resume`, `failures` and `redrive`."""

from datetime import timedelta
from functools import partial
from typing import Annotated

import typer

from tidegate import operations
from tidegate.errors import NotFoundError, UsageError
from tidegate.journal.prepared import FailureKind
from tidegate.operations import failures as failure_operations
from tidegate.operations import pipes
from tidegate.operations.failures import Choice, Failure, Redriven
from tidegate.times import SECOND_MS
from tidegate_ops.cli.output import print_table, say
from tidegate_ops.cli.session import Commands, PipeName, Session

commands = Commands()

_PIPE_COUNTS = ("rejected", "received", "duplicate", "filtered", "quarantined", "accepted")
_TARGET_COUNTS = ("routed", "delivered", "invalid", "dead_lettered", "discarded", "pending")
_SHOWN_FAILURES_MAX = 200


PipeOrWorkflow = Annotated[
    str, typer.Argument(metavar="NAME", help="A pipe or a workflow; or pipe:NAME, workflow:NAME.")
]
Kind = Annotated[FailureKind | None, typer.Option(case_sensitive=False, help="Default: all.")]
From = Annotated[str | None, typer.Option("--from", metavar="TIME")]
To = Annotated[str | None, typer.Option("--to", metavar="TIME", help="A date is whole.")]
Skip = Annotated[bool, typer.Option("--skip", help="Dead-letter the blocked batch.")]
NewEpoch = Annotated[
    bool, typer.Option("--new-epoch", help="Take a recreated topic's records as new.")
]


@commands.with_session
def stats(session: Session) -> None:
    """Count each pipe's records, from its source to its targets."""
    session.answer(pipes.stats(session.rt), print_stats)


def print_stats(found: pipes.Stats) -> None:
    by_pipe = found["pipes"]
    if not by_pipe:
        say("The project has no pipes.")
        return
    print_table(
        ("pipe", "state", *_PIPE_COUNTS),
        ([name, each["state"], *map(each.get, _PIPE_COUNTS)] for name, each in by_pipe.items()),
    )
    say()
    targets = [(name, target) for name, each in by_pipe.items() for target in each["targets"]]
    print_table(
        ("pipe", "target", *_TARGET_COUNTS),
        ([name, target["target"], *map(target.get, _TARGET_COUNTS)] for name, target in targets),
    )
    say()
    print_table(
        ("pipe", "source", "last success", "lag", "backlog", "last error"),
        ([name, *_health_cells(each["health"])] for name, each in by_pipe.items()),
    )
    for name, each in by_pipe.items():
        if "reason" in each:
            say(f"\n{name}: {each['reason']}")
        elif each["health"]["state"] == "failing":
            say(f"\n{name}: its source is failing: {each['health']['last_error']}")
    for name, target in targets:
        if "error" in target:
            say(f"\n{name}: {target['target']} is being retried after: {target['error']}")
        if "late_until" in target:
            say(f"\n{name}: late records in {target['target']} wait until {target['late_until']}")


def _health_cells(found: pipes.SourceHealth) -> list[object]:
    lag_ms = found["lag_ms"]
    lag = None if lag_ms is None else timedelta(seconds=lag_ms // SECOND_MS)
    return [found["state"], found["last_success"], lag, found["backlog"], found["last_error_time"]]


@commands.with_session
def enable(session: Session, name: PipeOrWorkflow) -> None:
    """Let a pipe take records in, or a workflow make runs."""
    _set_enabled(session, name, enabled=True)


@commands.with_session
def disable(session: Session, name: PipeOrWorkflow) -> None:
    """Stop a pipe taking records in, or a workflow making runs."""
    _set_enabled(session, name, enabled=False)


def _set_enabled(session: Session, named: str, *, enabled: bool) -> None:
    kind, name = _resolve(session, named)
    state = "enabled" if enabled else "disabled"
    if kind == "pipe":
        state = pipes.set_enabled(session.rt, name, enabled)["state"]
    else:
        operations.workflows.set_enabled(session.rt, name, enabled)
    session.catch_up()
    session.answer({kind: name, "state": state}, f"{kind.title()} {name} is {state}.")


def _resolve(session: Session, named: str) -> tuple[str, str]:
    project = session.rt.project
    known = [("pipe", name) for name in project.pipes]
    known += [("workflow", name) for name in project.workflows]
    found = [each for each in known if named in (each[1], ":".join(each))]
    if len(found) > 1:
        raise UsageError(f"{named} is both; write pipe:{named} or workflow:{named}")
    if not found:
        names = ", ".join(name for _, name in known)
        raise NotFoundError(f"there is no pipe or workflow named {named!r}; use one of {names}")
    return found[0]


@commands.with_session
def resume(
    session: Session, pipe: PipeName, skip: Skip = False, new_epoch: NewEpoch = False
) -> None:
    """Unblock a pipe."""
    found = pipes.resume(session.rt, pipe, skip=skip, new_epoch=new_epoch)
    session.catch_up()
    resumed = ", ".join(found["resumed"]) or (f"pipe {pipe}, in a new epoch" if new_epoch else "")
    session.answer(found, f"Resumed {resumed}." if resumed else f"Pipe {pipe} is not blocked.")


@commands.with_session
def failures(
    session: Session, pipe: PipeName, kind: Kind = None, start: From = None, end: To = None
) -> None:
    """List a pipe's dead letters, and its quarantined and invalid records."""
    choice = Choice.parse(session.rt, kind, start, end)
    found = [failure for _, failure in failure_operations.failures(session.rt, pipe, choice)]
    session.answer(found, _print_failures if found else f"Pipe {pipe} has no such failures.")


def _print_failures(found: list[Failure]) -> None:
    columns = ("time", "kind", "id", "target", "reason")
    print_table(columns, (list(map(each.get, columns)) for each in found[:_SHOWN_FAILURES_MAX]))
    say(f"\n{len(found):,} in all. --json gives every one, with its content.")


@commands.with_session
def redrive(
    session: Session,
    pipe: PipeName,
    kind: Kind = None,
    start: From = None,
    end: To = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    drop_filtered: Annotated[
        bool, typer.Option("--drop-filtered", help="Discard what the pipe filters out, for good.")
    ] = False,
) -> None:
    """Replay failures: dead letters to their target, the rest through today's transform."""
    choice = Choice.parse(session.rt, kind, start, end)
    found = failure_operations.redrive(
        session.rt, pipe, choice, dry_run=dry_run, drop_filtered=drop_filtered
    )
    if not dry_run:
        session.catch_up()
    session.answer(found, partial(_print_redriven, drop_filtered=drop_filtered))


def _print_redriven(found: Redriven, *, drop_filtered: bool) -> None:
    dry_run = found["dry_run"]
    kinds = "{dead:,} dead, {quarantined:,} quarantined, {invalid:,} invalid".format_map(found)
    say(f"{'Would redrive' if dry_run else 'Redrove'} {found['redriven']:,}: {kinds}.")
    say(
        f"By today's pipe: {found['accepted']:,} accepted, {found['filtered']:,} filtered, "
        f"{found['became_invalid']:,} invalid, {found['failing']:,} still failing."
    )
    for reason, amount in found["reasons"].items():
        say(f"  {amount:,}: {reason}")
    if found["remaining"]:
        can_drop = found["filtered"] and not drop_filtered
        advice = " Add --drop-filtered to discard the filtered ones." if can_drop else ""
        say(f"{found['remaining']:,} {'would be' if dry_run else 'are'} kept.{advice}")
    if not found["complete"]:
        say("There was no time for them all; run it again.")
