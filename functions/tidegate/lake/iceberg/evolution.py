"""Gives a table the columns that a writer wants. Readers match a file's columns by their ids."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.lake.iceberg.columns import STRUCT, TIME_ID, Column, Columns, given_type

# Readers add columns of these names themselves, and so do we. DuckDB's writer keeps the last.
_RESERVED = re.compile(
    r"_(file|pos|deleted|spec_id|partition|row_id|last_updated_sequence_number)"
    r"|_(run_)?time_(day|hour)|\$(path|partition|file_modified_time)"
    r"|__tidegate_(patches|file|position)|(.*\.)?__duckdb_field_id",
    re.DOTALL,
)


class Retyped(NamedTuple):
    path: str
    old: Column
    new: Column


class Evolved(NamedTuple):
    columns: Columns  # all of the table's
    own: Columns  # the wanted ones alone, as the table now has them
    # Each has a new id, so it is null in every file that is not rewritten in the same commit.
    retyped: list[Retyped]


def evolved(
    columns: Columns, wanted: Sequence[Column], last_id: int, *, exactly: bool = False
) -> Evolved:
    """Columns that are not wanted stay. Unless `exactly`, so does a type that Iceberg widened."""
    evolution = _Evolution(columns, last_id, exactly)
    time = tuple(each for each in columns if each.id == TIME_ID)
    others = tuple(each for each in columns if each.id != TIME_ID)
    whole, own = evolution.members(others, wanted, "")
    return Evolved(whole + time, own, evolution.retyped)


class _Evolution:
    def __init__(self, columns: Columns, last_id: int, exactly: bool) -> None:
        self._ids, self._exactly = count(last_id + 1), exactly
        self._paths = set(_paths(columns, ""))
        self.retyped: list[Retyped] = []

    def members(
        self, old: Columns, wanted: Sequence[Column], at: str, of: str = STRUCT
    ) -> tuple[Columns, Columns]:
        """As `Evolved.columns` and `Evolved.own`."""
        left = {each.own_name.lower(): each for each in old}
        pairs = [self._member(left.pop(each.name.lower(), None), each, at, of) for each in wanted]
        return (*(whole for whole, _ in pairs), *left.values()), tuple(own for _, own in pairs)

    def _member(
        self, old: Column | None, wanted: Column, at: str, of: str
    ) -> tuple[Column, Column]:
        if old is None:
            name = self._free_name(wanted, at) if of == STRUCT else wanted.name
            given_name = "" if name == wanted.name else wanted.name
            old = replace(wanted, name=name, parts=(), id=next(self._ids), given_name=given_name)
        elif not self._fits(wanted, old):
            self.retyped.append(Retyped(at + old.name, old, wanted))
            old = replace(
                old, kind=wanted.kind, parts=(), id=next(self._ids), given_type=wanted.given_type
            )
        whole, own = self.members(old.parts, wanted.parts, f"{at}{old.name}.", old.kind)
        return replace(old, parts=whole), replace(old, parts=own)

    def _fits(self, wanted: Column, old: Column) -> bool:
        if wanted.parts or old.parts:
            return wanted.kind == old.kind
        if given_type(wanted) == given_type(old):
            return True
        return not (self._exactly or old.given_type) and _is_promotion(wanted.kind, old.kind)

    def _free_name(self, wanted: Column, at: str) -> str:
        """Iceberg's Java library cannot open a table in which two fields have one dotted path."""
        for copy in count():
            name = f"{wanted.name}_{copy}" if copy else wanted.name
            paths = set(_paths([_with_unnamed_parts(replace(wanted, name=name))], at))
            if self._paths.isdisjoint(paths) and not _RESERVED.fullmatch(min(paths)):
                break
        self._paths |= paths
        return name


def _paths(columns: Sequence[Column], at: str) -> Iterator[str]:
    for each in columns:
        yield (path := (at + each.name).lower())
        yield from _paths(each.parts, f"{path}.")


def _with_unnamed_parts(column: Column) -> Column:
    """Only the parts of lists and maps, whose names are fixed."""
    parts = () if column.kind == STRUCT else tuple(map(_with_unnamed_parts, column.parts))
    return replace(column, parts=parts)


def _is_promotion(narrow: str, wide: str) -> bool:
    one, other = (re.fullmatch(r"decimal\((\d+), (\d+)\)", each) for each in (narrow, wide))
    if one and other:
        return one[2] == other[2] and int(one[1]) <= int(other[1])
    return (narrow, wide) in (("int", "long"), ("float", "double"))
