"""A table's columns, and their types as Iceberg, DuckDB and a catalog spell them."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.lake.columns import quote_name, quote_text

STRUCT, LIST, MAP = "struct", "list", "map"

# Of the column by which our tables are partitioned.
TIME_ID = 1

# For each of Iceberg's types: DuckDB's, and the catalog's.
_TYPES = {
    "boolean": ("BOOLEAN", "boolean"),
    "int": ("INTEGER", "int"),
    "long": ("BIGINT", "bigint"),
    "float": ("FLOAT", "float"),
    "double": ("DOUBLE", "double"),
    "date": ("DATE", "date"),
    "time": ("TIME", "string"),
    "timestamp": ("TIMESTAMP", "timestamp"),
    "timestamptz": ("TIMESTAMPTZ", "timestamp"),
    "string": ("VARCHAR", "string"),
    "uuid": ("UUID", "string"),
    "binary": ("BLOB", "binary"),
    "fixed": ("BLOB", "binary"),
}
# Athena or Spark lacks each of these.
_STORED_AS = {
    **dict.fromkeys(("TIME", "UUID", "JSON"), "VARCHAR"),
    **dict.fromkeys(("TINYINT", "SMALLINT", "UTINYINT", "USMALLINT"), "INTEGER"),
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
}
_KINDS = {sql_type: kind for kind, (sql_type, _) in reversed(_TYPES.items())}
_PARTS = {LIST: ("element",), MAP: ("key", "value")}


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field, at any depth. A list's one part is its element; a map has its key and value."""

    name: str
    kind: str  # one of Iceberg's primitive types, or STRUCT, LIST or MAP
    parts: "tuple[Column, ...]" = ()
    id: int = 0  # until it is in a table
    required: bool = False
    doc: str = ""
    # What Iceberg cannot hold, and the table's properties note.
    given_type: str = ""  # DuckDB's, where the table has another in its place
    given_name: str = ""  # likewise

    @property
    def own_name(self) -> str:
        return self.given_name or self.name


Columns = tuple[Column, ...]
Notes = dict[int, tuple[str, str]]  # by id: the given type and name


def leaf_column(name: str, sql_type: str) -> Column:
    """For a type with no parts, as DuckDB spells it. Raises `KeyError` if no table can hold it."""
    stored = _STORED_AS.get(sql_type, sql_type)
    kind = stored.lower().replace(",", ", ") if stored.startswith("DECIMAL(") else _KINDS[stored]
    return Column(name, kind, given_type="" if stored == sql_type else sql_type)


def stored_type(column: Column) -> str:
    """The DuckDB type that its files hold."""
    return _spelled(column, given=False)


def given_type(column: Column) -> str:
    """The DuckDB type that our views give it."""
    return _spelled(column, given=True)


def _spelled(column: Column, *, given: bool) -> str:
    parts = [_spelled(each, given=given) for each in column.parts]
    if column.kind == STRUCT:
        pairs = zip(column.parts, parts, strict=True)
        return f"STRUCT({', '.join(f'{quote_name(each.name)} {part}' for each, part in pairs)})"
    if parts:
        return f"{parts[0]}[]" if column.kind == LIST else f"MAP({', '.join(parts)})"
    return (given and column.given_type) or _primitive(column)[0]


def hive_type(column: Column) -> str:
    parts = map(hive_type, column.parts)
    if column.kind == STRUCT:
        pairs = zip(column.parts, parts, strict=True)
        return f"struct<{','.join(f'{each.name}:{part}' for each, part in pairs)}>"
    if column.parts:
        return f"{'array' if column.kind == LIST else MAP}<{','.join(parts)}>"
    return _primitive(column)[1]


def _primitive(column: Column) -> tuple[str, str]:
    kind = column.kind.replace(" ", "")
    if kind.startswith("decimal("):
        return kind.upper(), kind
    if found := _TYPES.get(kind.partition("[")[0]):
        return found
    raise TidegateError(f"column {column.name} has the type {kind}, which cannot be read here")


def each_column(columns: Iterable[Column]) -> Iterator[Column]:
    """At all depths."""
    for each in columns:
        yield each
        yield from each_column(each.parts)


def only(columns: Iterable[Column], ids: Container[int]) -> Columns:
    kept = (replace(each, parts=only(each.parts, ids)) for each in columns if each.id in ids)
    return tuple(each for each in kept if each.parts or each.kind not in (STRUCT, LIST, MAP))


def with_own_names(column: Column) -> Column:
    parts = tuple(map(with_own_names, column.parts))
    return replace(column, name=column.own_name, parts=parts, given_name="")


def renamed(value: str, old: Column, new: Column, depth: int = 0) -> str:
    """The SQL that gives a value's members their new names. A cast would go by the old ones.

    Those that `old` has beyond the last of `new` are left out.
    """
    if old.parts == new.parts:
        return value
    pairs, item = list(zip(old.parts, new.parts, strict=False)), f"item{depth}"
    if new.kind == LIST:
        return f"list_transform({value}, lambda {item}: {renamed(item, *pairs[0], depth + 1)})"
    holder = item if new.kind == MAP else value
    members = ", ".join(
        f"{quote_text(after.name)}: "
        + renamed(f"struct_extract({holder}, {quote_text(before.name)})", before, after, depth + 1)
        for before, after in pairs
    )
    if new.kind == MAP:
        entries = f"list_transform(map_entries({value}), lambda {item}: {{{members}}})"
        return f"map_from_entries({entries})"
    return f"CASE WHEN {value} IS NOT NULL THEN {{{members}}} END"


def notes_of(columns: Iterable[Column]) -> Notes:
    noted = (each for each in each_column(columns) if each.given_type or each.given_name)
    return {each.id: (each.given_type, each.given_name) for each in noted}


def from_json(field: Mapping[str, Any], notes: Notes) -> Column:
    of, parts = field["type"], list[Any]()
    if isinstance(of, str):
        kind = of.replace(" ", "").replace(",", ", ")
    else:
        kind = of["type"]
        parts = of.get("fields") or [
            {"name": n, "id": of[f"{n}-id"], "required": of.get(f"{n}-required", True)}
            | {"type": of[n]}
            for n in _PARTS.get(kind, ())
        ]
    return Column(
        field["name"],
        kind,
        tuple(from_json(each, notes) for each in parts),
        field["id"],
        field["required"],
        field.get("doc") or "",
        *notes.get(field["id"], ()),
    )


def to_json(column: Column) -> dict[str, Any]:
    parts = [to_json(each) for each in column.parts]
    of: Any = {"type": column.kind} if column.kind in (STRUCT, LIST, MAP) else column.kind
    if column.kind == STRUCT:
        of["fields"] = parts
    for name, part in zip(_PARTS.get(column.kind, ()), parts, strict=False):
        of |= {f"{name}-id": part["id"], name: part["type"]}
        of |= {} if name == "key" else {f"{name}-required": part["required"]}
    field = {"id": column.id, "name": column.name, "required": column.required, "type": of}
    return field | ({"doc": column.doc} if column.doc else {})
