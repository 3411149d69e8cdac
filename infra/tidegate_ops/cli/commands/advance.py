"""`advance`: jump the local clock, doing the work on the way."""

from contextlib import suppress
from typing import Annotated

import typer

from tidegate.backends.clocks import WallClock
from tidegate.errors import UsageError
from tidegate.project.values import parse_duration
from tidegate.times import iso
from tidegate_ops.cli.output import print_json, say
from tidegate_ops.cli.session import AsJson, Session, open_session, options
from tidegate_ops.local.clock import saved_clock
from tidegate_ops.local.host import STORE_FOLDER

commands = typer.Typer()

_YEAR_2250_MS = 8_835_955_200_000


@commands.command()
def advance(
    ctx: typer.Context,
    until: Annotated[str, typer.Argument(metavar="TIME|DURATION", help="2026-11-01, or 10m.")],
    as_json: AsJson = False,
) -> None:
    """Do all the work due until then, jumping the local clock."""
    given = options(ctx)
    if given.stack:
        raise UsageError("a deployed stack runs on the wall clock; leave out --stack")
    folder = given.root / STORE_FOLDER
    began_ms = None if given.now else (saved_clock(folder) or WallClock()).now_ms()
    with open_session(ctx, advancing=True) as session:
        until_ms = _instant(session, until)
        if began_ms is not None and began_ms <= until_ms:
            # Another `advance` may have gone further while this one waited for it.
            until_ms = max(until_ms, session.rt.now_ms())
        if session.host:
            session.host.advance_to(until_ms)
    if as_json:
        print_json({"now": iso(until_ms)})
    else:
        say(f"The local clock is at {iso(until_ms)}.")


def _instant(session: Session, text: str) -> int:
    with suppress(ValueError):
        if (until_ms := session.rt.now_ms() + parse_duration(text)) > _YEAR_2250_MS:
            raise UsageError(f"{text} from now is after the year 2250; use a shorter duration")
        return until_ms
    try:
        return session.time(text)
    except UsageError as error:
        raise UsageError(f"{error}, or give a duration such as 15s, 10m, 2h or 3d") from None
