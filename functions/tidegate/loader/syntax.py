"""Parses the text. A line that can be mended is reported, mended, and the reading goes on."""

import re

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import Reader

from tidegate.loader.composer import compose
from tidegate.loader.mending import explained, guesses, is_progress
from tidegate.loader.tree import FILE_BYTES_MAX, Located, StopReading, Value

# Each guess costs a parse up to the next mistake.
_REPARSED_CHARACTERS_MAX = 2 * FILE_BYTES_MAX
_GUESSES_MAX = 300


def parse(text: str, findings: list[Located]) -> Value:
    """The tree. Adds to `findings`, and raises `StopReading` where it cannot go on."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    _refuse_unreadable(text)
    lines = text.split("\n")
    outcome = _attempt(lines)
    guesses_left = min(_GUESSES_MAX, _REPARSED_CHARACTERS_MAX // (len(text) + 1))
    while isinstance(error := outcome, MarkedYAMLError):
        for guess in guesses(lines, error):
            if (guesses_left := guesses_left - 1) < 0:
                raise explained(error, lines)
            outcome = _attempt(guess.lines)
            if not isinstance(outcome, MarkedYAMLError) or is_progress(error, outcome, guess.lines):
                findings += guess.findings
                lines = guess.lines
                break
        else:
            raise explained(error, lines)
    root, found = error
    findings += found
    return root


def _refuse_unreadable(text: str) -> None:
    if len(text.encode(errors="replace")) > FILE_BYTES_MAX:
        raise too_large()
    if found := Reader.NON_PRINTABLE.search(text):
        raise StopReading(
            text.count("\n", 0, found.start()) + 1,
            f"the character U+{ord(found[0]):04X} is not allowed in YAML",
            "remove it, and save the file as UTF-8",
        )


def too_large() -> StopReading:
    return StopReading(
        1,
        f"the file is over the limit of {FILE_BYTES_MAX >> 20}MB",
        "move long scripts into files of their own, as {file: NAME}, or split the project",
    )


def _attempt(lines: list[str]) -> tuple[Value, list[Located]] | MarkedYAMLError:
    try:
        return compose("\n".join(lines))
    except MarkedYAMLError as error:
        return error
