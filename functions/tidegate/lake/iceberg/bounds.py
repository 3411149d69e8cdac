"""The least and greatest values of a file's column, by which readers skip files."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.types import NestedField, PrimitiveType

_TEXT_MAX_CHARS = 32
_LAST_BEFORE_SURROGATES = "\ud7ff"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _microseconds(text: str) -> int:
    return (datetime.fromisoformat(text).replace(tzinfo=UTC) - _EPOCH) // timedelta(microseconds=1)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "long": int,
    "float": float,
    "double": float,
    "decimal": Decimal,
    "string": str,
    "date": lambda text: (date.fromisoformat(text) - _EPOCH.date()).days,
    "timestamp": _microseconds,
    "timestamptz": _microseconds,
}


def comparable(kind: str, text: str | None) -> Any:
    """A value in DuckDB's spelling, as Iceberg orders it. None for one that gets no bound."""
    parse = _PARSERS.get(kind.partition("(")[0])
    try:
        return parse(text) if parse and text is not None else None
    except ValueError:  # infinity, or a year of other than four digits
        return None


def lower_bound(kind: str, text: str | None) -> bytes | None:
    value = comparable(kind, text)
    if isinstance(value, str):
        value = value[:_TEXT_MAX_CHARS]
    return _encoded(kind, -0.0 if isinstance(value, float) and not value else value)


def upper_bound(kind: str, text: str | None) -> bytes | None:
    value = comparable(kind, text)
    if isinstance(value, str) and len(value) > _TEXT_MAX_CHARS:
        ends = [n for n in range(_TEXT_MAX_CHARS) if value[n] < _LAST_BEFORE_SURROGATES]
        value = value[: ends[-1]] + chr(ord(value[ends[-1]]) + 1) if ends else None
    return _encoded(kind, 0.0 if isinstance(value, float) and not value else value)


def decoded(kind: str, bound: bytes | None) -> Any:
    """As `comparable` gives it."""
    return None if bound is None else from_bytes(_type_of(kind), bound)


def _encoded(kind: str, value: Any) -> bytes | None:
    return None if value is None else to_bytes(_type_of(kind), value)


@lru_cache(maxsize=256)
def _type_of(kind: str) -> PrimitiveType:
    found = NestedField(1, "bound", kind).field_type
    assert isinstance(found, PrimitiveType)
    return found
