"""What the parts of a JSONPath mean (RFC 9535). `path_grammar` reads them from text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

from tidegate.events.exact_json import exact, is_number


class Missing(Enum):
    """Nothing is there, which is not the same as null."""

    MISSING = "missing"


MISSING = Missing.MISSING

Key = str | int
# An object or an array, and one of its keys.
Location = tuple[Any, Key]
# Part of a filter. It takes the item being tried (`@`) and the whole document (`$`).
Expression = Callable[[Any, Any], Any]


class Filter(NamedTuple):
    test: Expression


class Wildcard:
    """`*`"""


Selector = Key | slice | Wildcard | Filter


class Segment(NamedTuple):
    selectors: tuple[Selector, ...]
    descends: bool = False


def plain_steps(segments: Sequence[Segment]) -> tuple[Key, ...] | None:
    """The names and indexes of a path that has nothing else."""
    steps = []
    for (first, *others), descends in segments:
        if descends or others or not isinstance(first, str | int):
            return None
        steps.append(first)
    return tuple(steps)


def select_places(segments: Sequence[Segment], start: Any, root: Any) -> list[Location]:
    places: list[Location] = [([start], 0)]
    for selectors, descends in segments:
        values: Iterable[Any] = [holder[key] for holder, key in places]
        if descends:
            values = (inner for value in values for inner in _containers_within(value))
        places = [
            (value, key)
            for value in values
            for selector in selectors
            for key in selected_keys(selector, value, root)
        ]
    return places


def select(segments: Sequence[Segment], start: Any, root: Any) -> list[Any]:
    return [holder[key] for holder, key in select_places(segments, start, root)]


def has_key(value: Any, key: Key) -> bool:
    if isinstance(key, str):
        return isinstance(value, dict) and key in value
    return isinstance(value, list) and -len(value) <= key < len(value)


def selected_keys(selector: Selector, value: Any, root: Any) -> Iterable[Key]:
    if isinstance(selector, str):
        return (selector,) if has_key(value, selector) else ()
    if isinstance(selector, int):
        return (selector % len(value),) if has_key(value, selector) else ()
    if isinstance(selector, slice):
        return range(len(value))[selector] if isinstance(value, list) and selector.step != 0 else ()
    if isinstance(selector, Filter):
        return [key for key in _keys(value) if selector.test(value[key], root)]
    return _keys(value)


def _keys(value: Any) -> Iterable[Key]:
    if isinstance(value, dict):
        return value
    return range(len(value)) if isinstance(value, list) else ()


def _containers_within(value: Any) -> Iterator[Any]:
    """The value itself, then the objects and arrays inside it, in the document's order."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            yield value
            waiting.extend(reversed(value.values() if isinstance(value, dict) else value))


def _equal(left: Any, right: Any) -> bool:
    """Unlike Python's `==`: true is not 1, and numbers are compared to the last digit."""
    if is_number(left) and is_number(right):
        return exact(left) == exact(right)
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(map(_equal, left.values(), map(right.get, left)))
    if isinstance(left, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    return bool(left == right)


def _less(left: Any, right: Any) -> bool:
    if is_number(left) and is_number(right):
        return exact(left) < exact(right)
    return isinstance(left, str) and isinstance(right, str) and left < right


COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": _equal,
    "!=": lambda left, right: not _equal(left, right),
    "<": _less,
    ">": lambda left, right: _less(right, left),
    "<=": lambda left, right: _less(left, right) or _equal(left, right),
    ">=": lambda left, right: _less(right, left) or _equal(left, right),
}


def length_of(value: Any) -> int | Missing:
    return len(value) if isinstance(value, str | list | dict) else MISSING


def only(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else MISSING
