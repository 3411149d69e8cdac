"""Adds to a view's schema the Parquet objects that have only types: release 0.1's, and others'.

Their types are joined, but for the columns in which they disagree: those are read.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from tidegate.lake import layouts, parquet_files
from tidegate.lake.layouts import Layout
from tidegate.lake.parquet_files import observe_values
from tidegate.lake.paths import SINK_OBJECT
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import list_field
from tidegate.lake.schema.fields import (
    ARRAY,
    FIELDS_MAX,
    UNUSED,
    Field,
    Schema,
    changes,
    with_members,
)
from tidegate.lake.schema.inference import join_all, join_schemas
from tidegate.lake.views.sources import Fetched

_Spellings = dict[str, tuple[str, "_Spellings"]]  # by lower-case name: a key, and those within it
_Alike = tuple[list[Fetched], Layout]


class TypedObjects:
    def __init__(self, database: DuckDBPyConnection, inference: Inference) -> None:
        self._database, self._inference = database, inference

    def take(self, objects: list[Fetched]) -> list[_Alike]:
        """Returns them in groups that have one layout."""
        found = list(self._layouts(objects))
        old = [each for each in found if each[1].origin != "other"]
        others = [each for each in found if each[1].origin == "other"]
        typed = [Schema(layout.schema.root) for _, layout in found]
        before = self._inference.schema

        def changed_keys(after: Schema) -> set[str]:
            keys = {change.path[0] for each in [before, *typed] for change in changes(each, after)}
            return keys - before.declared.keys()

        trial = join_schemas(before, join_all(typed))
        doubtful = changed_keys(trial) | {key for _, layout in found for key in _vague_keys(layout)}
        if before.rest or trial.root.size > FIELDS_MAX:
            # Only their records show which of a sink's keys have room.
            doubtful |= {
                key for _, layout in old for key in layout.schema.root.parts
            } - before.root.parts.keys()
        doubtful -= before.declared.keys()
        self._take_old(old, doubtful)
        has_rest = any(layout.schema.rest for _, layout in old)
        # What one object has in its rest may disagree with another's column.
        if has_rest and (more := changed_keys(self._inference.schema) - doubtful):
            self._inference.schema = before
            self._take_old(old, doubtful := doubtful | more)
        self._take_others(others, doubtful)
        return found

    def _take_old(self, found: list[_Alike], doubtful: set[str]) -> None:
        """One after another, as the writer adopts them, so that keys get the same names."""
        inference, begun, unread = self._inference, set[int](), list[Schema]()
        in_order = sorted(
            (o.number, o.path, n) for n, (alike, _) in enumerate(found) for o in alike
        )
        for index, run in groupby(in_order, itemgetter(2)):
            layout = found[index][1]
            root, is_new = layout.schema.root, index not in begun
            begun.add(index)
            if doubtful.isdisjoint(root.parts) and not layout.schema.rest:
                unread += [layout.schema] * is_new
                continue
            self._join(unread)
            unread.clear()
            if is_new:
                named = parquet_files.with_names_of(inference.schema, root)
                sure = _only(root, root.parts.keys() - doubtful)
                inference.schema = join_schemas(named, Schema(sure))
            self._observe([path for _, path, _ in run], layout, doubtful)
        self._join(unread)

    def _take_others(self, found: list[_Alike], doubtful: set[str]) -> None:
        roots = [layout.schema.root for _, layout in found]
        self._join(Schema(_emptied(each, doubtful)) for each in roots)
        for alike, layout in found:
            self._observe([each.path for each in alike], layout, doubtful)
        # Where there was no value to read, the types are all that there is.
        observed = self._inference.schema.root
        self._join(Schema(_unfilled(_only(each, doubtful), observed)) for each in roots)

    def _observe(self, paths: list[Path], layout: Layout, keys: set[str]) -> None:
        read = replace(layout.schema, root=_only(layout.schema.root, keys))
        if read.root.members or read.rest:
            observe_values(self._inference, self._database, paths, Layout(read, layout.origin))

    def _layouts(self, objects: list[Fetched]) -> Iterator[_Alike]:
        spellings: _Spellings = {}
        _respelled(self._inference.schema.root, spellings)
        for of_sink in (True, False):
            by_path = {o.path: o for o in objects if bool(SINK_OBJECT.search(o.key)) == of_sink}
            for paths in layouts.by_types(self._database, list(by_path)):
                layout = layouts.typed_layout(self._database, paths[0], of_sink=of_sink)
                root = _respelled(layout.schema.root, spellings)
                # A sink's names stand for keys, which differ by case. Other names are SQL's.
                layout = layout if of_sink else layout._replace(schema=Schema(root))
                yield [by_path[path] for path in paths], layout

    def _join(self, others: Iterable[Schema]) -> None:
        self._inference.schema = join_schemas(self._inference.schema, join_all(others))


def _vague_keys(layout: Layout) -> Iterator[str]:
    """The columns whose types say less than their values do."""
    for key, column in layout.schema.root.parts.items():
        has_json = layout.origin != "other" and layouts.has_json(column)
        if has_json or layouts.has_null_type(column):
            yield key


def _only(root: Field, keys: set[str]) -> Field:
    return with_members(UNUSED, {key: each for key, each in root.parts.items() if key in keys})


def _emptied(root: Field, keys: set[str]) -> Field:
    """Those members keep only their names, and so their places in the order."""
    members = {k: parquet_files.untyped(m) if k in keys else m for k, m in root.parts.items()}
    return with_members(UNUSED, members)


def _unfilled(typed: Field, observed: Field) -> Field:
    """The parts of `typed` for which `observed` has no type."""
    if typed.kinds and not observed.kinds:
        return typed
    if typed.kinds == observed.kinds == ARRAY:
        return list_field(_unfilled(typed.element or UNUSED, observed.element or UNUSED))
    if typed.members is None or observed.members is None:
        return UNUSED
    known = observed.members
    return with_members(
        UNUSED, {k: _unfilled(m, known[k]) for k, m in typed.members.items() if k in known}
    )


def _respelled(field: Field, spellings: _Spellings) -> Field:
    """Gives each column the key of the first one that had its name, in any letter case."""
    if field.element is not None:
        field = replace(field, element=_respelled(field.element, spellings))
    if field.members is None:
        return field
    members: dict[str, Field] = {}
    for key, each in field.members.items():
        first, within = spellings.setdefault(each.name.lower(), (key, {}))
        members[key if first in members else first] = _respelled(each, within)
    return replace(field, members=members)
