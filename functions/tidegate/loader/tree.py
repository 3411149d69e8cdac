"""The YAML tree that the loader and the designer share. Each value knows where it is written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tidegate.project.values import KeyPath

PROJECT_FILE = "tidegate.yaml"
BOM = "\ufeff"
LINE_BREAK = re.compile(r"\r\n|\r|\n")

FILE_BYTES_MAX = 1024 * 1024
INCLUDED_FILES_MAX = 1000
INCLUDED_BYTES_MAX = 8 * 1024 * 1024
DEPTH_MAX = 64
# Both count all of a project's files, and what their aliases, variables and scripts expand to.
VALUES_MAX = 200_000
CHARACTERS_MAX = 16 * 1024 * 1024


class Location(NamedTuple):
    file: str  # its path from the project's folder
    line: int


class Span(NamedTuple):
    """Offsets into a file's text, counted from after its byte order mark."""

    start: int = 0
    end: int = 0


@dataclass(frozen=True)
class Located:
    """A finding, at its file and line."""

    location: Location
    problem: str
    fix: str
    warning: bool = False
    key_path: KeyPath = ()

    @property
    def line(self) -> int:
        return self.location.line


class StopReading(Exception):
    """A mistake that leaves nothing more to check."""

    def __init__(self, location: Location, problem: str, fix: str) -> None:
        self.finding = Located(location, problem, fix)


class OverBudget(StopReading):
    """The project is too large, so there is no use in reading its other files."""


@dataclass(slots=True)
class Value:
    """`data` is a dict or a list of values, or a scalar whose source text is `text`."""

    location: Location  # of its key, if it has one
    data: Any
    text: str = ""
    # Its mistake is already reported.
    unreadable: bool = False
    # The keys that were taken out of it for their mistakes. In a list, "" stands for an item.
    lost: set[str] = field(default_factory=set)

    # How it is written. A copy that an alias or a variable makes has none of this.
    span: Span = field(default_factory=Span)
    style: str = ""  # "flow", "block", "alias", a scalar's quote, its | or >, or "" if it is bare
    key: Span = field(default_factory=Span)
    colon_end: int = 0
    # Its own items or entries, in order. A `<<` is one entry here, and is expanded in `data`.
    written: "dict[str | int, Value]" = field(default_factory=dict)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.data, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.data, list)

    @property
    def is_scalar(self) -> bool:
        return not isinstance(self.data, dict | list)

    @property
    def is_flow(self) -> bool:
        return self.style == "flow"

    @property
    def is_blank(self) -> bool:
        return self.data is None and not self.text

    @property
    def entries(self) -> "dict[str, Value]":
        return self.data if isinstance(self.data, dict) else {}

    @property
    def children(self) -> "list[Value]":
        return self.data if isinstance(self.data, list) else list(self.entries.values())

    def child(self, key: str | int) -> "Value | None":
        if isinstance(self.data, list) and isinstance(key, int):
            return self.data[key] if 0 <= key < len(self.data) else None
        return self.entries.get(str(key))

    def under(self, key: str) -> "dict[str, Value]":
        """The entries of the mapping at `key`, if there is one."""
        return self.entries[key].entries if key in self.entries else {}

    def along(self, key_path: KeyPath) -> "Iterator[Value]":
        """This value, then each on the way to `key_path`, as far as the file has them."""
        value: Value | None = self
        for key in (*key_path, None):
            if value is None:
                return
            yield value
            value = None if key is None else value.child(key)

    def plain(self) -> Any:
        if self.is_list:
            return [item.plain() for item in self.data]
        if self.is_mapping:
            return {key: item.plain() for key, item in self.data.items()}
        return self.data

    def is_sound(self) -> bool:
        return not self.unreadable and all(child.is_sound() for child in self.children)

    def become(self, data: Any) -> None:
        """Takes on plain `data`. The parts that stay the same keep their locations and text."""
        if data != self.plain():
            self.data, self.text = self._like(data).data, data if isinstance(data, str) else ""

    def _like(self, data: Any) -> "Value":
        for known in (self, *self.children):
            if known.plain() == data:
                return replace(known)
        if isinstance(data, list):
            return Value(self.location, [self._like(item) for item in data])
        if isinstance(data, dict):
            return Value(self.location, {key: self._like(item) for key, item in data.items()})
        return Value(self.location, data, str(data))


class Budget:
    """Counts values and text, so that no small file expands to a vast one."""

    def __init__(self) -> None:
        self._values = self._characters = 0

    def spend(self, location: Location, characters: int, depth: int = 0) -> None:
        self._values += 1
        self._characters += characters
        if depth > DEPTH_MAX:
            problem = f"values are nested more than {DEPTH_MAX} deep"
            raise StopReading(location, problem, "flatten them")
        if self._values > VALUES_MAX or self._characters > CHARACTERS_MAX:
            limit = f"the limit of {VALUES_MAX:,} values or {CHARACTERS_MAX >> 20}MB of text"
            problem = f"with its aliases, variables and files expanded, the project is over {limit}"
            raise OverBudget(location, problem, "repeat less, or split the project")

    def copy(self, value: Value, location: Location, depth: int) -> Value:
        """The copy keeps its locations. `location` is where a limit is reported."""
        self.spend(location, len(value.text), depth)
        data = value.data
        if value.is_list:
            data = [self.copy(item, location, depth + 1) for item in data]
        elif value.is_mapping:
            self.spend(location, sum(map(len, data)))
            data = {key: self.copy(item, location, depth + 1) for key, item in data.items()}
        return Value(value.location, data, value.text, value.unreadable)
