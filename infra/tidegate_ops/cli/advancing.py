"""`advance`: jump the local clock, doing the work on the way."""

from contextlib import suppress
from typing import Annotated

import typer

from tidegate.errors import UsageError
from tidegate.project.values import parse_duration
from tidegate.times import iso
from tidegate_ops.cli.output import print_json, say
from tidegate_ops.cli.session import AsJson, Session, open_session, options

commands = typer.Typer()

_YEAR_2250_MS = 8_835_955_200_000


@commands.command()
def advance(
    ctx: typer.Context,
    until: Annotated[str, typer.Argument(metavar="TIME|DURATION", help="2026-11-01, or 10m.")],
    as_json: AsJson = False,
) -> None:
    """Do all the work due until then, jumping the local clock."""
    if options(ctx).stack:
        raise UsageError("a deployed stack runs on the wall clock; leave out --stack")
    with open_session(ctx, advancing=True) as session:
        until_ms = _instant(session, until)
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
