"""`tidegate match`: try event patterns, with no project."""

import codecs
from collections.abc import Iterator
from typing import Annotated

import typer

from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.events.errors import PatternError
from tidegate.events.patterns import compile_pattern
from tidegate_ops.cli.inputs import open_input
from tidegate_ops.cli.output import print_json, say
from tidegate_ops.cli.session import AsJson

commands = typer.Typer()

_LINE_MAX_BYTES = 16 * 1024 * 1024
_FORM = 'write each line as {"pattern": {...}, "event": {...}}'


@commands.command()
def match(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The cases; - is standard input.")],
    as_json: AsJson = False,
) -> None:
    """Try event patterns.

    Each line {"pattern": ..., "event": ...} prints a line: true, false or invalid: why.
    """
    verdicts = map(_verdict, _cases(file))
    if as_json:
        print_json(list(verdicts))
        return
    for verdict in verdicts:
        say(exact_json.as_text(verdict))


def _verdict(line: bytes) -> bool | str:
    try:
        case = exact_json.loads(line)
    except ValueError as error:
        return f"invalid: the line is not JSON ({error}); {_FORM}"
    if not isinstance(case, dict) or not {"pattern", "event"} <= case.keys():
        return f"invalid: the line needs a pattern and an event; {_FORM}"
    try:
        matches = compile_pattern(case["pattern"])
    except PatternError as error:
        return f"invalid: {error}"
    if not isinstance(case["event"], dict):
        return f"invalid: the event is not an object; {_FORM}"
    return matches(case["event"])


def _cases(file: str) -> Iterator[bytes]:
    with open_input(file) as stream:
        for count, line in enumerate(iter(lambda: stream.readline(_LINE_MAX_BYTES + 1), b""), 1):
            if len(line) > _LINE_MAX_BYTES:
                limit = f"{_LINE_MAX_BYTES >> 20}MB"
                raise UsageError(f"{file}:{count}: the line is over {limit}; {_FORM}")
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                yield line
