"""Describes the fields that a source puts in its events' `data`."""

from typing import Any, NamedTuple

ENVELOPE = ("specversion", "id", "source", "type", "subject", "time", "datacontenttype")
# The usual names of a payload, to tell a path that was meant for another kind of source.
PAYLOAD_FIELDS = frozenset({"body", "message", "messageBody", "value"})


class Layout(NamedTuple):
    """A field is named from `data`, with dots."""

    payload: str = ""
    scalars: str = ""  # separated by spaces
    containers: str = ""  # objects and arrays whose members the sender names
    headers: tuple[str, ...] = ()  # the same, and each member may be a credential
    # Where the first of `headers` cannot hold a header as it came, this field lists it.
    header_list: str = ""
    has_row_images: bool = False  # `key`, `before` and `after` hold one row, so a mask hides each
    change_order: str = "position"  # the field by which a later change of a row is known
    has_tombstones: bool = False  # a record with no payload removes what the field `key` names


# Of a change to a database's row.
CHANGE = Layout(
    scalars="operation database table position sourceTimestamp",
    containers="key before after unchanged",
    has_row_images=True,
)


def field_of(data: Any, field: str) -> Any:
    """None if it is absent."""
    for name in field.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data
