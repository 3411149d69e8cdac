"""Finds the credentials among a record's headers and query fields, and takes them out."""

import re
from functools import lru_cache
from itertools import chain
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from tidegate.events.batches import RecordBatch
from tidegate.events.columns import values_at
from tidegate.events.layouts import Layout, field_of
from tidegate.events.paths import MISSING
from tidegate.events.record import Record

REDACTED = "[REDACTED]"
# A webhook drops these headers at once.
NEVER_STORED = frozenset({"authorization", "proxy-authorization", "cookie"})

# Names are compared in lower case, without punctuation.
_KINDS_OF_KEY = (
    "access|admin|api|app|application|auth|client|consumer|functions|license|master|private|"
    "sas|secret|security|service|session|shared|signing|subscription|webhook|write"
)
_CREDENTIAL = re.compile(
    "(token|secret|password|passwd|pwd|passphrase|credentials?|authorization|authentication|auth|"
    f"cookie|jwt|jwtassertion|oidcdata|amzsignature|({_KINDS_OF_KEY})key)$"
)
_CURSOR = re.compile(
    "(page|paging|pagination|next|continuation|cursor|sync|delta|skip|resume|idempotency)token$"
)
# In a header, these are as often a record's own key or a checksum.
_ONLY_IN_A_QUERY = {"key", "pass", "sig"}
_URL_FIELD = re.compile(r"(?<=[?&#])([^=?&#\s]++)=([^&#\s]++)")
_NESTED_URLS_MAX = 2
# A shorter value may well stand in a text by chance.
_DISTINCT_CHARS = 8
_SOUGHT_IN_TEXT_MAX = 20

# By a header's name and value, what is stored in place of that value.
Replacements = dict[tuple[str, str], str]


@lru_cache(maxsize=4096)
def is_credential(name: str, in_query: bool = False) -> bool:
    plain = re.sub("[^a-z0-9]", "", name.lower())
    if in_query and plain in _ONLY_IN_A_QUERY:
        return True
    return bool(_CREDENTIAL.search(plain) and not _CURSOR.search(plain))


def credentials_by_row(layout: Layout, batch: RecordBatch) -> dict[int, "Credentials"]:
    if not _may_hold_any(layout, batch):
        return {}
    found = (credentials_of(layout, record) for record in batch)
    return {row: each for row, each in enumerate(found) if each}


def _may_hold_any(layout: Layout, batch: RecordBatch) -> bool:
    """A quick look at the headers of many records, which mostly have the same names."""
    headers = [
        each
        for field in layout.headers
        if isinstance(batch.data, list) or field.partition(".")[0] in batch.data
        for each in filter(None, values_at(batch.data, field.split(".")))
        if each is not MISSING
    ]
    try:
        values = "".join(chain.from_iterable(map(dict.values, headers)))
    except TypeError:  # a header list, or a header that is not text
        return True
    return (
        "=" in values
        or any(is_credential(name, True) for name in set(chain.from_iterable(headers)))
        or batch.has_attributes
    )


def credentials_of(layout: Layout, record: Record) -> "Credentials | None":
    # With attributes, the sender made the CloudEvent, and its `data` holds no headers.
    found = _among(record.attributes) if record.attributes else _in_data(layout, record.data)
    return Credentials(layout, record, found) if found else None


class Credentials:
    """One record's. A value that a transform has hashed, or given another name, is left alone."""

    def __init__(self, layout: Layout, record: Record, found: Replacements) -> None:
        self._layout = layout
        self._record = record
        self._found = found

    @property
    def redacted_names(self) -> set[str]:
        """Those whose values were taken out before, as a stored failure's are."""
        return {name for name, value in self._found if value == REDACTED}

    def out_of_event(self, event: dict[str, Any], *, may_have_moved: bool) -> dict[str, Any]:
        event = self._out_of_headers(event)
        if not may_have_moved:
            return event
        # What the payload itself holds is data, and must stay as it is.
        payload = self._payload() or b""
        longest = sorted(self._found, key=lambda pair: -len(pair[1]))[:_SOUGHT_IN_TEXT_MAX]
        moved = {pair: self._found[pair] for pair in longest if pair[1].encode() not in payload}
        return dict(_replaced(event, moved, in_text=True))

    def out_of_record(self) -> Record:
        record = self._record
        event = self._out_of_headers({"data": record.data, **(record.attributes or {})})
        data = event.pop("data")
        return replace(record, data=data, attributes=event or None, payload=self._payload())

    def out_of_reason(self, reason: str) -> str:
        """An exception may quote a value without its name."""
        for pair in sorted(self._found, key=lambda pair: -len(pair[1])):
            if pair[1] in reason:
                word = rf"(?<![^\W_]){re.escape(pair[1])}(?![^\W_])"
                reason = re.sub(word, REDACTED, reason)
        return reason

    def _payload(self) -> bytes | None:
        """A structured CloudEvent's bytes are its whole envelope, which `data` makes needless."""
        record = self._record
        return None if record.attributes and not record.payload_is_data else record.payload

    def _out_of_headers(self, event: dict[str, Any]) -> dict[str, Any]:
        if self._record.attributes:
            attributes = {name: value for name, value in event.items() if name != "data"}
            return event | dict(_replaced(attributes, self._found))
        for field in self._layout.headers:
            event = self._out_of_field(event, ["data", *field.split(".")])
        return event

    def _out_of_field(self, value: Any, steps: list[str]) -> Any:
        if not steps:
            return _replaced(value, self._found)
        if not (isinstance(value, dict) and steps[0] in value):
            return value
        return value | {steps[0]: self._out_of_field(value[steps[0]], steps[1:])}


def _in_data(layout: Layout, data: Any) -> Replacements:
    found: Replacements = {}
    for field in layout.headers:
        if headers := field_of(data, field):
            found |= _among(headers, in_query=field == "queryString")
    return found


def _among(headers: Any, *, in_query: bool = False) -> Replacements:
    is_list = isinstance(headers, list)
    pairs = ((each["name"], each["value"]) for each in headers) if is_list else headers.items()
    found: Replacements = {}
    for name, given in pairs:
        for value in given if isinstance(given, list) else [given]:
            if not (value and isinstance(value, str)):
                continue
            if is_credential(name, in_query):
                found[name, value] = REDACTED
            elif "=" in value and (safe := _redacted_url(value)) != value:
                found[name, value] = safe
    return found


def _redacted_url(url: str, depth: int = _NESTED_URLS_MAX) -> str:
    """As a Referer is, or the address that a proxy was asked for. A field may hold another."""

    def field(found: re.Match[str]) -> str:
        name, value = found[1], unquote(found[2])
        is_secret = is_credential(unquote(name), True) or (
            depth and _redacted_url(value, depth - 1) != value
        )
        return f"{name}={REDACTED}" if is_secret else found[0]

    return _URL_FIELD.sub(field, url)


def _replaced(value: Any, found: Replacements, name: str = "", *, in_text: bool = False) -> Any:
    if isinstance(value, str):
        return found.get((name, value)) or (_replaced_in_text(value, found) if in_text else value)
    if isinstance(value, list):
        return [_replaced(item, found, name, in_text=in_text) for item in value]
    if not isinstance(value, dict):
        return value
    # An item of a header list gives its value's name beside it.
    listed = value["name"] if isinstance(value.get("name"), str) else "value"
    return {
        key: _replaced(item, found, listed if key == "value" else key, in_text=in_text)
        for key, item in value.items()
    }


def _replaced_in_text(text: str, found: Replacements) -> str:
    """Where a transform has written the headers as text."""
    for (name, value), safe in found.items():
        if len(value) >= _DISTINCT_CHARS and value in text and name in text:
            text = text.replace(value, safe)
    return text
