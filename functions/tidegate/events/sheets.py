"""Many JSON values of one shape, held as a list for each field.

Work on a whole list runs in C, at a fraction of the cost of a step of Python for each value.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, repeat
from operator import itemgetter
from typing import Any, TypeAlias

import msgspec

from tidegate.events.paths.selectors import Key

# The values themselves, or the fields of objects that all have the same names.
Sheet: TypeAlias = "Sequence[Any] | dict[str, Sheet]"


def values_at(sheet: Sheet, chosen: list[bool], steps: Sequence[Key]) -> list[Any]:
    """What each chosen value has there, where an object may be fit only for encoding.

    Raises `LookupError` or `TypeError` if one of them has nothing there.
    """
    if steps and isinstance(sheet, dict):
        return values_at(sheet[steps[0]], chosen, steps[1:])  # type: ignore[index]
    values: list[Any] = list(compress(_encodable(sheet), chosen))
    for step in steps:
        if isinstance(step, int) and set(map(type, values)) != {list}:
            raise TypeError("only an array has indexes")
        values = list(map(itemgetter(step), values))
    return values


def plain_values(sheet: Sheet) -> Iterable[Any]:
    """Each value, with its objects as dictionaries."""
    if not isinstance(sheet, dict):
        return sheet
    rows = zip(*map(plain_values, sheet.values()), strict=True)
    return map(dict, map(zip, repeat(tuple(sheet)), rows))


def _encodable(sheet: Sheet) -> Sequence[Any] | Iterator[msgspec.Struct]:
    if not isinstance(sheet, dict):
        return sheet
    return map(_struct_with(tuple(sheet)), *map(_encodable, sheet.values()))


@lru_cache(maxsize=64)
def _struct_with(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Row", names, gc=False)
