"""The file's values, each with its line and its spelling."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tidegate.project.values import KeyPath

FILE_BYTES_MAX = 1024 * 1024
DEPTH_MAX = 64
# Both count what aliases, variables and included files expand to.
VALUES_MAX = 200_000
CHARACTERS_MAX = 16 * 1024 * 1024


@dataclass(frozen=True)
class Located:
    """A finding, at its line."""

    line: int
    problem: str
    fix: str
    warning: bool = False
    key_path: KeyPath = ()


class StopReading(Exception):
    """A mistake that leaves nothing more to check."""

    def __init__(self, line: int, problem: str, fix: str) -> None:
        self.finding = Located(line, problem, fix)


@dataclass(slots=True)
class Value:
    """`data` is a dict or a list of values, or a scalar whose source text is `text`."""

    line: int
    data: Any
    text: str = ""
    # Its mistake is already reported.
    unreadable: bool = False
    # The keys that were taken out of it for their mistakes. In a list, "" stands for an item.
    lost: set[str] = field(default_factory=set)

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
        """Take the place of plain `data`. The parts that it shares keep their lines and text."""
        if data != self.plain():
            self.data, self.text = self._like(data).data, data if isinstance(data, str) else ""

    def _like(self, data: Any) -> "Value":
        for known in (self, *self.children):
            if known.plain() == data:
                return replace(known)
        if isinstance(data, list):
            return Value(self.line, [self._like(item) for item in data])
        if isinstance(data, dict):
            return Value(self.line, {key: self._like(item) for key, item in data.items()})
        return Value(self.line, data, str(data))

    def set_text(self, text: str) -> None:
        self.data = self.text = text


class Allowance:
    """Counts the values and the text of one file, so that no small file expands to a vast one."""

    def __init__(self) -> None:
        self._values = 0
        self._characters = 0

    def spend(self, line: int, characters: int, depth: int = 0) -> None:
        self._values += 1
        self._characters += characters
        if depth > DEPTH_MAX:
            problem = f"values are nested more than {DEPTH_MAX} deep"
            raise StopReading(line, problem, "flatten them")
        if self._values > VALUES_MAX or self._characters > CHARACTERS_MAX:
            raise StopReading(
                line,
                f"with its aliases, variables and files expanded, the project is over the limit "
                f"of {VALUES_MAX:,} values or {CHARACTERS_MAX >> 20}MB of text",
                "repeat less, or split the project",
            )

    def copy(self, value: Value, line: int, depth: int) -> Value:
        """A copy of `value` for use at `line`. What is inside it keeps its own lines."""
        self.spend(line, len(value.text), depth)
        data = value.data
        if value.is_list:
            data = [self._copy_inner(item, line, depth) for item in data]
        elif value.is_mapping:
            self.spend(line, sum(map(len, data)))
            data = {key: self._copy_inner(item, line, depth) for key, item in data.items()}
        return Value(line, data, value.text, value.unreadable)

    def _copy_inner(self, value: Value, line: int, depth: int) -> Value:
        copied = self.copy(value, line, depth + 1)
        copied.line = value.line
        return copied
