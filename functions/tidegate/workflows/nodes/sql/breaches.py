"""Says which conditions of `expect` are broken, within the size of an error and with no secret."""

import msgspec

from tidegate.workflows.nodes.contract import Attempt
from tidegate.workflows.nodes.log import Log

ROWS_SHOWN = 5

_ERROR_CHARS = 1900  # within what `Log.brief` keeps
_CONDITION_MAX_CHARS = 200
_PROBLEM_MAX_CHARS = 400
_VALUE_MAX_CHARS = 100
_ROW_MIN_CHARS = 24
_ROW_MAX_CHARS = 2000
_INDENT = "\n  "


class Breach(msgspec.Struct, frozen=True):
    condition: int  # its index in `expect`
    problem: str
    rows: list[dict[str, str]]  # each value as JSON


def report(attempt: Attempt, log: Log, encoded: str) -> str:
    """Logs the breaches, and returns the error, whose rows share the room that is left."""
    scrub = attempt.scope.secrets.scrub

    def shown(text: str, max_chars: int) -> str:
        # Secrets go first: one that was cut in two could no longer be found.
        return shortened(scrub(text), max_chars)

    def spelled(row: dict[str, str]) -> str:
        return ", ".join(f"{name}: {shown(text, _VALUE_MAX_CHARS)}" for name, text in row.items())

    found = []
    for breach in msgspec.json.decode(encoded, type=list[Breach]):
        condition = shown(attempt.node.expect[breach.condition], _CONDITION_MAX_CHARS)
        line = f"expect `{condition.strip()}` {shown(breach.problem, _PROBLEM_MAX_CHARS)}"
        found.append((" ".join(line.split()), [scrub(spelled(row)) for row in breach.rows]))

    def text(row_chars: int) -> str:
        return "\n".join(
            _INDENT.join([line, *(shortened(row, row_chars) for row in rows if row_chars)])
            for line, rows in found
        )

    log.say(text(_ROW_MAX_CHARS))
    room = _ERROR_CHARS - len(text(0))
    row_chars = room // max(1, sum(len(rows) for _, rows in found)) - len(_INDENT)
    return text(row_chars if row_chars >= _ROW_MIN_CHARS else 0)


def shortened(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else f"{text[: max_chars - 3]}..."
