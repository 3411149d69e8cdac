"""Turns a message of Debezium's into the `data` of a change event."""

from codecs import BOM_UTF8
from typing import Any, NamedTuple

import msgspec

from tidegate.connectors.cdc.source import Row
from tidegate.connectors.source import instant
from tidegate.events import exact_json
from tidegate.events.errors import BAD_RECORD, BadRecordError, kind_of
from tidegate.events.payloads import as_json
from tidegate.events.type_hints import TypeHints
from tidegate.intake.registries.schema import RegisteredSchema
from tidegate.intake.unwrap.debezium.positions import MYSQL, POSTGRES, position_of
from tidegate.intake.unwrap.debezium.schemas import Columns, columns_of, hints_for
from tidegate.intake.unwrap.debezium.stand_ins import logged_of, may_be_made_up, not_resent

_OPERATIONS = {"r": "load", "c": "insert", "u": "update", "d": "delete", "t": "truncate"}
_ROUTER_FIELD = "__dbz__physicalTableIdentifier"  # in the key, where tables share a topic


class Part(NamedTuple):
    """A message's key or value."""

    json: bytes
    schema: RegisteredSchema | None = None  # if it came through a registry


class Change(NamedTuple):
    data: dict[str, Any]  # plain JSON values, as `exact_json.loads` gives them
    hints: TypeHints  # of `data`


class _WithSchema(msgspec.Struct, forbid_unknown_fields=True):
    """As JsonConverter writes it. The schema is most of the bytes, and stays unparsed."""

    schema: msgspec.Raw
    payload: msgspec.Raw


_split = msgspec.json.Decoder(_WithSchema).decode


def change_of(value: Part, key: Part | None) -> Change | None:
    """None for a message that is about no row. Raises `BadRecordError`."""
    message, schema = _opened(value)
    if message is None or _is_about_no_row(message):
        return None
    operation, source = _checked(message)
    connector = source.get("connector")
    columns = columns_of(schema, connector in MYSQL)
    # The key's columns are the row's, so one schema spells both alike.
    key_row = key_in(key)
    key_row = key_row and columns.converted(key_row)
    before, after, unchanged = _images(message, columns)
    if connector == POSTGRES and operation == "delete" and before and key_row:
        before = logged_of(before, key_row, columns.defaults)
    data = {
        "operation": operation,
        "database": source.get("db") or None,
        "table": _table(source),
        "key": key_row,
        "before": before,
        "after": after,
        "position": position_of(source, operation == "load"),
        "sourceTimestamp": instant(source.get("ts_ms")),
    }
    if unchanged:
        data["unchanged"] = unchanged
    return Change(data, hints_for(columns, tuple(key_row or ())))


def _opened(part: Part) -> tuple[Any, bytes | RegisteredSchema | None]:
    if part.schema:
        return as_json(part.json), part.schema
    try:
        parts = _split(part.json.removeprefix(BOM_UTF8))
    except BAD_RECORD:
        return as_json(part.json), None
    schema = bytes(parts.schema)
    return as_json(bytes(parts.payload)), None if schema == b"null" else schema


def _is_about_no_row(message: Any) -> bool:
    """Each test is narrow, as a flattened row that passed one would be lost."""
    if not isinstance(message, dict):
        return False
    names, has_source = message.keys(), isinstance(message.get("source"), dict)
    if "op" in names:
        return has_source and message["op"] == "m" and "message" in names
    is_heartbeat = names == {"ts_ms"}
    is_marker = names >= {"status", "id", "event_count", "data_collections"}
    return is_heartbeat or is_marker or (has_source and names >= {"databaseName", "ddl"})


def _checked(message: Any) -> tuple[str, dict[str, Any]]:
    """Its operation and its `source`."""
    if not isinstance(message, dict):
        raise BadRecordError(
            f"the payload is {kind_of(message)}, and a change of Debezium's is an object; "
            "put the opener that it needs before debezium in unwrap"
        )
    source = message.get("source")
    if "op" not in message or not isinstance(source, dict):
        raise BadRecordError(
            "the payload is not a change of Debezium's, as it lacks `op` or `source`; if "
            "ExtractNewRecordState has flattened it, remove either that transform "
            "or unwrap: debezium"
        )
    if source.get("connector") == "mongodb":
        raise BadRecordError(
            "the change is MongoDB's, whose documents unwrap: debezium does not read; "
            "use unwrap: {json: $.after} in its place"
        )
    operation = _OPERATIONS.get(str(message["op"]))
    if not operation:
        raise _malformed(f"`op` is not one of {', '.join(_OPERATIONS)}")
    if not source.get("table"):
        raise _malformed("`source` names no table")
    for name in ("db", "schema", "table"):
        if not isinstance(source.get(name), str | None):
            raise _malformed(f"`source.{name}` is {kind_of(source[name])}, not text")
    for name in ("before", "after"):
        is_needed = name == "after" and operation not in ("delete", "truncate")
        if not isinstance(message.get(name), dict if is_needed else dict | None):
            raise _malformed(f"`{name}` is {kind_of(message.get(name))}, not a row")
    return operation, source


def _malformed(cause: str) -> BadRecordError:
    return BadRecordError(f"the change's {cause}; remove the Connect transform that alters it")


def key_in(key: Part | None) -> Row | None:
    """None unless it names its columns, since a mask could not find them in text."""
    try:
        row = _opened(key)[0] if key else None
    except BadRecordError:
        return None
    if not isinstance(row, dict):
        return None
    row.pop(_ROUTER_FIELD, None)
    return row


def _images(message: dict[str, Any], columns: Columns) -> tuple[Row | None, Row | None, list[str]]:
    """The row before and after, and the columns whose values the change did not carry."""
    before, after = message.get("before"), message.get("after")
    if before:
        for name in not_resent(before):
            del before[name]
        before = columns.converted(before)
    if not after:
        return before, after, []
    missing = [] if message["op"] == "r" else not_resent(after)
    after = columns.converted(after | dict.fromkeys(missing))
    unchanged = []
    for name in missing:
        if before and not may_be_made_up(before.get(name), columns.defaults.get(name)):
            after[name] = exact_json.clone(before[name])
        else:
            del after[name]
            unchanged.append(name)
    return before, after, unchanged


def _table(source: dict[str, Any]) -> str:
    """As PostgreSQL prints a table's name."""
    schema, table = source.get("schema"), source["table"]
    return f"{schema}.{table}" if schema and schema != "public" else str(table)
