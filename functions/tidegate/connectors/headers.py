"""A message's headers: as an object of text, and as a list where an object cannot hold them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from tidegate.connectors.source import is_text, text_of
from tidegate.events.payloads import UTF_8, charset_in

Pairs = list[tuple[Any, object]]


def as_object(pairs: Pairs) -> dict[str, str]:
    """Of headers that share a name, the last counts."""
    return {text_of(name): text_of(value) for name, value in pairs}


def with_list(field: str, pairs: Pairs) -> dict[str, list[dict[str, Any]]]:
    """The field that lists the headers which `as_object` would lose or disguise, if any."""
    names = [name for name, _ in pairs]
    counts = Counter(names) if len(set(names)) < len(names) else {}
    listed = [
        {"name": text_of(name), "value": None if value is None else text_of(value)}
        | ({} if is_text(value) else {"encoding": "base64"})
        for name, value in pairs
        if counts.get(name, 1) > 1 or not is_text(value)
    ]
    return {field: listed} if listed else {}


def declared_charset(headers: Iterable[tuple[str, str]]) -> str:
    """From `content-type`, which Spring spells `contentType`."""
    for name, value in headers:
        if len(name) in (11, 12) and name.lower() in ("content-type", "contenttype"):
            return charset_in(value)
    return UTF_8
