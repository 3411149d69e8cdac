"""Infers a SQL type for each undeclared column, from every value that it holds.

The type is the most useful one that changes no value. DuckDB's own inference would round long
numbers, take text for dates, and fail on keys that differ only by case.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from tidegate.events.exact_json import Number
from tidegate.lake.columns import DECIMAL_MAX_DIGITS, ColumnType, column_type, list_of, struct_of

# Each field costs memory for each row, filled or not. What is beyond these is kept as JSON.
FIELDS_MAX = 1000
STRUCT_MAX_FIELDS = 200
NESTING_MAX = 12

_DOUBLE_EXACT_DIGITS = 15
_DOUBLE_EXACT_INTEGER = 2**53
_NULL = ColumnType('"NULL"', lambda value: value)


class Inferred(NamedTuple):
    type: ColumnType
    needs_converting: bool  # else DuckDB reads the values exactly as they are


@dataclass(slots=True)
class Shape:
    """All that has been seen in one field of the records."""

    kinds: set[type] = field(default_factory=set)
    fields: dict[str, "Shape"] = field(default_factory=dict)
    element: "Shape | None" = None
    lowest: int = 0  # of the integers
    highest: int = 0
    whole_digits: int = 1  # of the other numbers
    scale: int = 0
    fits_double: bool = True
    irregular: bool = False  # too wide or too deep for a struct


class RecordShapes:
    """The shapes of the undeclared columns of a stream of records."""

    def __init__(self, declared: Iterable[str]) -> None:
        self.columns: dict[str, Shape] = {}
        self.overflowed = False
        self._declared = set(declared)
        self._fields = 0

    def observe(self, record: dict[str, Any]) -> None:
        columns = self.columns
        for name, value in record.items():
            if (shape := columns.get(name)) is None:
                if name in self._declared:
                    continue
                if (shape := self._new_field(columns, name)) is None:
                    self.overflowed = True
                    continue
            if type(value) is str:
                shape.kinds.add(str)
            elif value is not None:
                self._observe(shape, value, NESTING_MAX)

    def _observe(self, shape: Shape, value: Any, depth: int) -> None:
        kind = type(value)
        shape.kinds.add(kind)
        if kind is int:
            if not shape.lowest <= value <= shape.highest:
                shape.lowest, shape.highest = min(shape.lowest, value), max(shape.highest, value)
        elif kind is Number:
            _observe_number(shape, value)
        elif kind is dict or kind is list:
            shape.irregular |= depth == 0
            if not shape.irregular:
                self._observe_parts(shape, value, depth - 1)

    def _observe_parts(self, shape: Shape, value: dict[str, Any] | list[Any], depth: int) -> None:
        if isinstance(value, list):
            element = shape.element = shape.element or Shape()
            for each in value:
                if each is not None:
                    self._observe(element, each, depth)
            return
        for name, each in value.items():
            part = shape.fields.get(name) or self._new_field(shape.fields, name)
            if part is None or len(shape.fields) > STRUCT_MAX_FIELDS:
                self._fields -= len(shape.fields)
                shape.irregular, shape.fields = True, {}
                return
            if each is not None:
                self._observe(part, each, depth)

    def _new_field(self, fields: dict[str, Shape], name: str) -> Shape | None:
        # A column that was once refused stays refused: its earlier values were not observed.
        if self._fields >= FIELDS_MAX or self.overflowed:
            return None
        self._fields += 1
        return fields.setdefault(name, Shape())


def _observe_number(shape: Shape, value: Number) -> None:
    text = value.text
    if len(text) <= _DOUBLE_EXACT_DIGITS and "e" not in text and "E" not in text:
        whole, _, fraction = text.lstrip("-").partition(".")
        whole_digits, scale = len(whole), len(fraction)
    else:
        try:
            number = Decimal(text)
            shape.fits_double &= Decimal(repr(float(value))) == number
            whole_digits, scale = number.adjusted() + 1, -int(number.as_tuple().exponent)
        except ArithmeticError:
            shape.fits_double = False
            whole_digits = scale = DECIMAL_MAX_DIGITS
    if whole_digits > shape.whole_digits or scale > shape.scale:
        shape.whole_digits = max(shape.whole_digits, whole_digits)
        shape.scale = max(shape.scale, scale)


def infer(shape: Shape, *, nested: bool = True) -> Inferred:
    """Unless `nested`, objects and arrays are kept as JSON."""
    kinds = shape.kinds
    if not kinds:
        return Inferred(_NULL, False)
    if kinds <= {int, Number}:
        return _numeric(shape)
    if kinds == {bool}:
        return Inferred(column_type("boolean"), False)
    if kinds.isdisjoint({dict, list}):
        return Inferred(column_type("varchar"), kinds != {str})
    if nested and kinds == {list} and shape.element and not shape.irregular:
        element = infer(shape.element)
        return Inferred(list_of(element.type), element.needs_converting)
    if nested and kinds == {dict} and shape.fields and _are_plain_names(shape.fields):
        fields = {name: infer(part) for name, part in shape.fields.items()}
        struct = struct_of({name: each.type for name, each in fields.items()})
        return Inferred(struct, any(each.needs_converting for each in fields.values()))
    return Inferred(column_type("json"), True)


def _numeric(shape: Shape) -> Inferred:
    if Number not in shape.kinds and shape.lowest >= -(2**63) and shape.highest < 2**63:
        return Inferred(column_type("bigint"), False)
    largest = max(shape.highest, -shape.lowest)
    if shape.fits_double and largest <= _DOUBLE_EXACT_INTEGER:
        return Inferred(column_type("double"), False)
    digits = max(shape.whole_digits, Decimal(largest).adjusted() + 1) + shape.scale
    if digits <= DECIMAL_MAX_DIGITS and shape.whole_digits < DECIMAL_MAX_DIGITS:
        return Inferred(column_type(f"decimal({digits},{shape.scale})"), True)
    return Inferred(column_type("varchar"), True)


def _are_plain_names(fields: dict[str, Shape]) -> bool:
    return len({name.lower() for name in fields if name and "\0" not in name}) == len(fields)


def column_names(keys: Iterable[str]) -> list[str]:
    """A name for each key. SQL ignores case, so `id` and `Id` become `id` and `Id_1`."""
    wanted = [key.replace("\0", "_") or "_" for key in keys]
    reserved = {name.lower() for name in wanted}
    names: dict[str, str] = {}
    for base in wanted:
        name, copy = base, 0
        while name.lower() in names or (copy and name.lower() in reserved):
            copy += 1
            name = f"{base}_{copy}"
        names[name.lower()] = name
    return list(names.values())
