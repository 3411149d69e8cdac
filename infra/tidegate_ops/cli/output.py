"""How commands print. Users' text is never read as markup or as terminal codes."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tidegate.events import exact_json

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH = 400


_answers: list[TextIO] = []


@contextmanager
def only_answers_on_stdout() -> Iterator[None]:
    """Within this, what users' code prints goes to standard error."""
    _answers.append(_stdout())
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _answers.pop()


@contextmanager
def answers_on_stderr() -> Iterator[None]:
    """For what is shown before a question, and is no part of the command's answer."""
    _answers.append(sys.stderr)
    try:
        yield
    finally:
        _answers.pop()


def _stdout() -> TextIO:
    return _answers[-1] if _answers else sys.stdout


def console(*, stderr: bool = False) -> Console:
    file = sys.stderr if stderr else _stdout()
    width = None if file.isatty() else _PIPED_WIDTH
    return Console(file=file, width=width, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(text: str = "", end: str = "\n") -> None:
    print(printable(text), end=end, file=_stdout(), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(exact_json.dumps(value).decode(), file=_stdout(), flush=True)


def print_json_array(items: Iterable[bytes]) -> None:
    """Prints each item, which is JSON already, as it comes. An error leaves the array open."""
    file, separator = _stdout(), "["
    for item in items:
        file.write(separator + item.decode())
        separator = ","
    print("[]" if separator == "[" else "]", file=file, flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if type(value) is int:
        return Text(f"{value:,}", justify="right")
    return Text(printable("" if value is None else str(value)))
