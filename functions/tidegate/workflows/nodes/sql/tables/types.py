"""Chooses types that hold both a table's values and a result's, and spells the conversions."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.iceberg.columns import (
    LIST,
    MAP,
    STRUCT,
    Column,
    Columns,
    given_type,
    leaf_column,
    stored_type,
)

# No reader takes a column of no type, but our views give it so, and then it fits any query.
UNTYPED = Column("", "string", given_type='"NULL"')

_EXACT_NUMBER = re.compile(r"INTEGER|BIGINT|DECIMAL\([0-9]+,([0-9]+)\)")
_FLOATS = {"FLOAT", "DOUBLE"}
_TEXTS = {"VARCHAR", "UUID", "TIME"}

# A column, and those within it down to the one that is meant.
Lineage = tuple[Column, ...]


class Values(Protocol):
    def is_blank(self, field: Lineage) -> bool:
        """Whether it holds only nulls."""

    def fit(self, field: Lineage, sql_type: str) -> bool:
        """Whether each value is the same in that type."""


class Join:
    def __init__(self, stored: Values, result: Values) -> None:
        self._stored, self._result = stored, result
        # The fields whose new types ask for the table's files to be written again.
        self.rewritten: list[str] = []

    def columns(
        self, old: Columns, new: Columns, in_old: Lineage = (), in_new: Lineage = ()
    ) -> Columns:
        """The table's, in their order, and then those that only the result has."""
        left = {each.name.lower(): each for each in new}
        joined = []
        for each in old:
            other = left.pop(each.own_name.lower(), None)
            found = self._field((*in_old, each), (*in_new, other)) if other else _plain(each)
            joined.append(replace(found, name=each.own_name))
        return (*joined, *left.values())

    def _field(self, stored: Lineage, result: Lineage) -> Column:
        old, new, path = stored[-1], result[-1], ".".join(each.name for each in stored)
        if old.parts and old.kind == new.kind:
            return Column("", old.kind, self.columns(old.parts, new.parts, stored, result))
        if given_type(old) == given_type(new) or self._result.is_blank(result):
            return _plain(old)
        if self._stored.is_blank(stored):
            # A file may lack a whole column, but not the element of a list that it has.
            self.rewritten += [path] * (len(stored) > 1)
            return new
        for each in _candidates(given_type(old), given_type(new)):
            if each == given_type(new) or self._result.fit(result, each):
                if each == given_type(old):
                    return _plain(old)
                if self._stored.fit(stored, each):
                    self.rewritten.append(path)
                    return leaf_column("", each)
        raise TidegateError(
            f"column {path} is {given_type(new)} in the result and {given_type(old)} in the table, "
            f"and no type holds the values of both exactly; cast it to {given_type(old)} in the "
            "query, or give it a new name"
        )


def _plain(column: Column) -> Column:
    """As a writer asks for it."""
    parts = tuple(map(_plain, column.parts))
    return Column(column.own_name, column.kind, parts, given_type=column.given_type)


def _candidates(old: str, new: str) -> list[str]:
    """The types that may hold both, the best first. Values of different kinds never join."""
    pair = {old, new}
    if pair <= _TEXTS:
        return ["VARCHAR"]
    if pair == {"DATE", "TIMESTAMP"}:
        return [old, "TIMESTAMP"]
    if not all(each in _FLOATS or _EXACT_NUMBER.fullmatch(each) for each in pair):
        return []
    if pair & _FLOATS:
        # A decimal would come back from a float, but other readers would see it rounded.
        return [each for each in dict.fromkeys((old, "DOUBLE", new)) if each != "FLOAT"]
    scale = max(int(found[1] or 0) for each in pair if (found := _EXACT_NUMBER.fullmatch(each)))
    return [old, "BIGINT" if pair == {"INTEGER", "BIGINT"} else f"DECIMAL(38,{scale})"]


def changes(value: str, old: str, new: str) -> str:
    """The condition that a value does not come back from the new type as it was."""
    if new == "VARCHAR":
        return "false"
    return f"TRY_CAST(TRY_CAST({value} AS {new}) AS {old}) IS DISTINCT FROM {value}"


def values_of(rows: str, field: Lineage) -> str:
    """A query of the field's values, as `v`."""
    query = f"SELECT {quote_name(field[0].name)} AS v FROM ({rows})"
    for outer, inner in pairwise(field):
        items = {LIST: "unnest(v)", MAP: f"unnest(map_{inner.name}s(v))"}
        value = items.get(outer.kind, f"struct_extract(v, {quote_text(inner.name)})")
        query = f"SELECT {value} AS v FROM ({query})"
    return query


def conformed(rows: str, old: Columns, new: Columns, *more: str) -> str:
    """A query of the rows in the stored types of the new columns, and of `more` as they are."""
    by_name = {each.own_name.lower(): each for each in old}
    picked = []
    for each in new:
        source = by_name.get(each.own_name.lower())
        value = _converted(quote_name(source.name) if source else "", source, each, each.name)
        picked.append(f"{value} AS {quote_name(each.name)}")
    return f"SELECT {', '.join([*picked, *more])} FROM ({rows})"


def _converted(value: str, old: Column | None, new: Column, path: str) -> str:
    """Where the two differ in shape, the old one is known to be blank."""
    if old is None or ((old.parts or new.parts) and old.kind != new.kind):
        return f"NULL::{stored_type(new)}"
    if not new.parts:
        return f"{value}::{stored_type(new)}"
    by_name, parts = {each.own_name.lower(): each for each in old.parts}, []
    for each in new.parts:
        source = by_name.get(each.own_name.lower())
        part = part_of(value, new.kind, source.name, path) if source else ""
        parts.append(_converted(part, source, each, f"{path}.{each.name}"))
    return assembled(value, new, parts, path)


def part_of(value: str, kind: str, name: str, path: str) -> str:
    """The SQL of one part of a nested value, for `assembled`."""
    holder = value if kind == STRUCT else _item(path)
    return holder if kind == LIST else f"struct_extract({holder}, {quote_text(name)})"


def assembled(value: str, column: Column, parts: Sequence[str], path: str) -> str:
    """The SQL of a nested value with these parts in place of its own."""
    if column.kind == LIST:
        return f"list_transform({value}, lambda {_item(path)}: {parts[0]})"
    pairs = zip(column.parts, parts, strict=True)
    members = ", ".join(f"{quote_text(each.name)}: {part}" for each, part in pairs)
    if column.kind == MAP:
        entries = f"list_transform(map_entries({value}), lambda {_item(path)}: {{{members}}})"
        return f"map_from_entries({entries})"
    return f"CASE WHEN {value} IS NOT NULL THEN {{{members}}} END"


def _item(path: str) -> str:
    """A lambda's parameter, which differs from those of the lambdas around it."""
    return f"__tidegate_{len(path)}"
