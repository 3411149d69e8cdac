"""Between a sink's schema and a table's columns."""

from msgspec.structs import replace

from tidegate.lake.iceberg.columns import (
    LIST,
    STRUCT,
    TIME_ID,
    Column,
    Columns,
    given_type,
    leaf_column,
    with_own_names,
)
from tidegate.lake.iceberg.scans import FILE, POSITION
from tidegate.lake.schema import fields
from tidegate.lake.schema.declarations import leaf, list_field, struct_field
from tidegate.lake.schema.fields import Field, Schema, columns_of


def fields_of(schema: Schema) -> dict[str, Field]:
    """By name. A table has `_time`, so it needs no stand-in where records have no keys."""
    found = columns_of(schema)
    return {name: each for name, each in found.items() if each.name or name == schema.rest}


def wanted_by(schema: Schema) -> Columns:
    return tuple(column_for(name, each) for name, each in fields_of(schema).items())


def column_for(name: str, field: Field) -> Column:
    if field.storage == fields.STRUCT:
        members = (each for each in field.parts.values() if each.kinds)
        return Column(name, STRUCT, tuple(column_for(each.name, each) for each in members))
    if field.storage == fields.LIST and field.element:
        return Column(name, LIST, (column_for("element", field.element),))
    return leaf_column(name, field.storage)


def field_for(column: Column) -> Field:
    if column.kind == STRUCT:
        found = struct_field({each.name: field_for(each) for each in column.parts})
    elif column.kind == LIST:
        found = list_field(field_for(column.parts[0]))
    else:
        found = leaf(given_type(column))
    return replace(found, name=column.name)


def viewed_columns(columns: Columns) -> Columns:
    """With the names that a Parquet sink would give them, but for those that we need ourselves."""
    taken = {FILE, POSITION, *(each.name.lower() for each in columns if each.id == TIME_ID)}
    return tuple(
        replace(each, parts=own.parts) if own.name.lower() in taken else own
        for each, own in zip(columns, map(with_own_names, columns), strict=True)
    )


def viewed_fields(columns: Columns, schema: Schema) -> dict[str, Field]:
    """Those of `viewed_columns`, and the schema's fields that have held only blanks."""
    return _with_blanks(columns, schema.root)


def _with_blanks(columns: Columns, known: Field) -> dict[str, Field]:
    by_name = {each.name: each for each in known.parts.values()}
    left = {each.own_name: each for each in columns if each.id != TIME_ID}
    taken = {each.name.lower() for each in columns}
    found = {}
    for name, field in by_name.items():
        if column := left.pop(name, None):
            found[column.name] = _joined(column, field)
        elif name.lower() not in taken:
            found[name] = field
    return found | {each.name: field_for(each) for each in columns if each.name not in found}


def _joined(column: Column, known: Field) -> Field:
    if column.kind == STRUCT:
        return struct_field(_with_blanks(column.parts, known))
    if column.kind == LIST and known.element:
        return list_field(_joined(column.parts[0], known.element))
    return field_for(column)
