"""The command that a script's `#!` line asks for."""

import re
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from tidegate.workflows.definition.parameters import ExpressionError

_LINE = re.compile(r"\s*#!([^\r\n]*)")
# Lambda's `sh` is bash, so bash runs these everywhere, and a script acts alike on a laptop.
_RUN_BY_BASH = ("bash", "sh", "dash", "ash")


class Interpreter(NamedTuple):
    command: list[str]  # the script's path follows
    is_bash: bool


def interpreter_of(script: str) -> Interpreter:
    found = _LINE.match(script)
    try:
        words = shlex.split(found[1], comments=True) if found else []
    except ValueError:
        raise ExpressionError("the script's #! line has an open quote", "close it") from None
    if not words:
        return Interpreter(["bash"], is_bash=True)
    positions = [0]
    if PurePosixPath(words[0]).name == "env":
        # `-S` asks env to split the line, which is done already.
        rest = (re.sub(r"\A(?:-S|--split-string=?)", "", word) for word in words[1:])
        words = ["env", *filter(None, rest)]
        positions = list(range(1, len(words)))
    for position in positions:
        if PurePosixPath(words[position]).name in _RUN_BY_BASH:
            return Interpreter([*words[:position], "bash", *words[position + 1 :]], is_bash=True)
    return Interpreter(words, is_bash=False)
