"""Reads the records of a JSON or JSON-lines file, in bounded memory. An error names its line."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.lake.jsonl import each_line
from tidegate.project.values import MB

_RECORD_MAX_CHARS = 64 * MB
_SPACE = re.compile(r"[ \t\r\n]*")
_NUMBER_TAIL = re.compile(r"[0-9.eE+-]*")
# It only finds where a value ends.
_SCANNER = json.JSONDecoder(parse_float=str, parse_int=str)


def read_lines(chunks: Iterable[bytes]) -> Iterator[tuple[Any, int]]:
    """Yields each value with its size."""
    for number, line in enumerate(each_line(chunks), 1):
        if line and not line.isspace():
            try:
                yield exact_json.loads(line), len(line)
            except ValueError as error:
                raise TidegateError(
                    f"line {number} is not JSON in UTF-8 ({error}); write one value on each "
                    "line, or end the object's name in .json, .csv or .tsv if it is one of those"
                ) from None


def read_document(path: Path) -> Iterator[tuple[Any, int]]:
    """Yields the items of one array, or else values that follow one another, with their sizes."""
    # A byte that is not UTF-8 gets as far as its record, which is refused with its line.
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        text = _Window(file)
        if not text.take("["):
            while text.peek():
                yield text.value()
            return
        more = not text.take("]")
        while more:
            yield text.value()
            if not (more := text.take(",")) and not text.take("]"):
                raise text.error("expected , or ]")
        if text.peek():
            raise text.error("more follows the array", "for a value a line, name it .jsonl")


class _Window:
    """The part of a file's text that is being read."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._lines_before = 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._at = _end_of(_SPACE, self._text, self._at)
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def value(self) -> tuple[Any, int]:
        self.peek()
        try:
            end = self._value_end()
            value = exact_json.loads(self._text[self._at : end])
        except json.JSONDecodeError as error:
            self._at = error.pos
            raise self.error(error.msg.removesuffix(" at").lower()) from None
        except UnicodeEncodeError as error:
            self._at += error.start
            raise self.error("it is not UTF-8", "save the file as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise self.error(f"in the record that starts there: {error}") from None
        size, self._at = end - self._at, end
        return value, size

    def error(self, cause: str, fix: str = "correct it") -> TidegateError:
        line = self._lines_before + self._text.count("\n", 0, self._at) + 1
        return TidegateError(f"line {line} is not JSON ({cause}); {fix}")

    def _value_end(self) -> int:
        """A value that fails, or that reaches the window's edge, may only have been cut by it."""
        while True:
            try:
                _, end = _SCANNER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > _RECORD_MAX_CHARS:
                    error.msg += f", or the record is over {_RECORD_MAX_CHARS // MB}MB"
                    raise
                if not self._extend():
                    raise
            else:
                if _end_of(_NUMBER_TAIL, self._text, end) < len(self._text) or not self._extend():
                    return end

    def _extend(self) -> bool:
        more = self._file.read(max(MB, len(self._text) - self._at))
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
