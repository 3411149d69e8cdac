"""`replay`, `erase` and `repairs`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate import operations
from tidegate.errors import TidegateError
from tidegate_ops.cli import repair_views
from tidegate_ops.cli.output import answers_on_stderr, warn
from tidegate_ops.cli.session import Commands, Session

if TYPE_CHECKING:
    from tidegate.operations.rewrites import Repair

commands = Commands()

_LISTED_MAX = 50

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask, and make no dry run first.")]


@commands.with_session
def replay(
    session: Session,
    sink: Annotated[str, typer.Argument(metavar="SINK")],
    first: Annotated[
        str, typer.Option("--from", metavar="TIME", help="In the sink's zone; its whole period.")
    ],
    last: Annotated[str, typer.Option("--to", metavar="TIME", help="Included; a date wholly.")],
    drop: Annotated[bool, typer.Option("--drop", help="Let periods end with fewer rows.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count each period's rows, before and after.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Rebuild a sink's periods from its pipes' archives, through today's stages."""
    span = operations.rewrites.replay_range(session.rt, sink, first, last)

    def start(dry_run: bool) -> "Repair":
        return operations.rewrites.start_replay(session.rt, sink, *span, drop=drop, dry_run=dry_run)

    if not (dry_run or yes):
        if _preview(session, start)["result"]["needs_drop"] and not drop:
            raise TidegateError("nothing was changed; add --drop if those rows should go")
        _ask(f"Replace what these periods of {sink} hold?")
    _conclude(session, _carry_out(session, start(dry_run)))


@commands.with_session
def erase(
    session: Session,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A sink or a table.")],
    where: Annotated[
        str, typer.Option(metavar="SQL", help="One expression, such as \"user_id = 'u7'\".")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    yes: Yes = False,
) -> None:
    """Remove the rows that match, for good, with the archived and failed records that give them."""

    def start(dry_run: bool) -> "Repair":
        return operations.rewrites.start_erase(session.rt, target, where, dry_run=dry_run)

    if not (dry_run or yes):
        _preview(session, start)
        _ask("Erase them? It cannot be undone.")
    _conclude(session, _carry_out(session, start(dry_run)))


@commands.with_session
def repairs(
    session: Session, name: Annotated[str | None, typer.Argument(metavar="[ID]")] = None
) -> None:
    """List the newest replays and erases, or show one with its result."""
    if name:
        printer = partial(repair_views.print_repair, session.rt.project)
        session.answer(operations.rewrites.status(session.rt, name), printer)
    else:
        found = operations.rewrites.newest(session.rt, _LISTED_MAX)
        none = "There has been no replay or erase in the last 90 days."
        session.answer(found, repair_views.print_repairs if found else none)


def _preview(session: Session, start: Callable[[bool], "Repair"]) -> "Repair":
    if sys.stdin is None or not sys.stdin.isatty():
        raise TidegateError(
            "nothing was changed, as there is no terminal to ask on; "
            "add --dry-run to see what it would do, or --yes to do it"
        )
    found = _carry_out(session, start(True))
    with answers_on_stderr():
        repair_views.print_result(session.rt.project, found)
    return found


def _ask(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise TidegateError("nothing was changed")


def _carry_out(session: Session, started: "Repair") -> "Repair":
    from tidegate_ops.cli.repair_follower import follow_repair

    name = started["id"]
    place = "under `tidegate dev` or `advance`" if session.host else "in the stack"
    warn(
        f"Started {name}{', a dry run' if started['dry_run'] else ''}. If this command ends, it "
        f"goes on {place}: `tidegate repairs` shows it, and `tidegate kill {name}` stops it."
    )
    found = follow_repair(session, name)
    if found["status"] == "refused":
        example = f"\n{repair_views.example_of(found)}" if found["example"] else ""
        raise TidegateError(f"nothing was changed: {found['error']}{example}")
    if found["status"] == "running":
        why = f": {found['error']}" if found["error"] else ""
        raise TidegateError(
            f"{name} has not ended, and will go on when it can; it is {found['step']}{why}"
        )
    return found


def _conclude(session: Session, ended: "Repair") -> None:
    session.answer(ended["result"], lambda _: repair_views.print_result(session.rt.project, ended))
