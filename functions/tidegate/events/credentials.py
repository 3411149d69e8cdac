"""Finds the credentials among a record's headers and query fields, and takes them out."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from tidegate.events.layouts import LAYOUTS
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
_DISTINCT_CHARS = 8
_URL_FIELD = re.compile(r"(?<=[?&#])([^=?&#\s]+)=([^&#\s]+)")


class Credential(NamedTuple):
    name: str
    value: str


@lru_cache(maxsize=4096)
def is_credential(name: str, in_query: bool = False) -> bool:
    plain = re.sub("[^a-z0-9]", "", name.lower())
    if in_query and plain in _ONLY_IN_A_QUERY:
        return True
    return bool(_CREDENTIAL.search(plain) and not _CURSOR.search(plain))


def find(
    source_type: str, data: Any, attributes: Mapping[str, Any] | None
) -> frozenset[Credential]:
    """With `attributes`, the sender made the CloudEvent, and its `data` holds no headers."""
    if attributes:
        return frozenset(_among(attributes, in_query=False))
    found: set[Credential] = set()
    for field in LAYOUTS[source_type].headers:
        headers = data
        for name in field.split("."):
            headers = headers.get(name) if isinstance(headers, dict) else None
        if headers:
            found.update(_among(headers, in_query=field == "queryString"))
    return frozenset(found)


def any_in_columns(source_type: str, data: Mapping[str, Sequence[Any]]) -> bool:
    """As `find`, for a batch with a list for each field of `data`."""
    tops = {field.partition(".")[0] for field in LAYOUTS[source_type].headers} & data.keys()
    return any(
        find(source_type, {top: each}, None) for top in tops for each in filter(None, data[top])
    )


def _among(headers: Any, *, in_query: bool) -> Iterator[Credential]:
    is_list = isinstance(headers, list)
    pairs = ((each["name"], each["value"]) for each in headers) if is_list else headers.items()
    for name, given in pairs:
        for value in given if isinstance(given, list) else [given]:
            if not (value and isinstance(value, str)):
                continue
            if is_credential(name, in_query):
                yield Credential(name, value)
            elif "?" in value or "#" in value:
                # A Referer, or the address that a proxy was asked for.
                for field, text in _URL_FIELD.findall(value):
                    if is_credential(unquote(field), True):
                        yield Credential(field, text)


def redacted_names(credentials: Iterable[Credential]) -> set[str]:
    """Those whose values were taken out before, as a stored failure's are."""
    return {name for name, value in credentials if value == REDACTED}


class Redactor:
    """Follows each credential to wherever a transform has moved it under its own name.

    A value that a transform has hashed, or has copied to another name, is left as it is.
    """

    def __init__(self, credentials: frozenset[Credential]) -> None:
        self._credentials = credentials
        self._longest_first = sorted(credentials, key=lambda each: (-len(each.value), each))

    def copy_of(self, value: Any, name: str = "") -> Any:
        if isinstance(value, str):
            return REDACTED if (name, value) in self._credentials else self._in_text(value)
        if isinstance(value, list):
            return [self.copy_of(item, name) for item in value]
        if not isinstance(value, dict):
            return value
        # An item of a header list gives its value's name beside it.
        listed = value.get("name")
        if not isinstance(listed, str):
            listed = "value"
        return {
            key: self.copy_of(item, listed if key == "value" else key)
            for key, item in value.items()
        }

    def record(self, record: Record) -> Record:
        """The payload stays as it came, since it is the only copy."""
        data, attributes = self.copy_of(record.data), self.copy_of(record.attributes)
        return replace(record, data=data, attributes=attributes)

    def in_reason(self, reason: str) -> str:
        """An exception may quote a value without its name."""
        for _, value in self._longest_first:
            if value in reason:
                reason = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", REDACTED, reason)
        return reason

    def _in_text(self, text: str) -> str:
        """As in a URL, or in headers that a transform has written as text."""
        for name, value in self._longest_first:
            if value in text and name in text:
                # A short value may well stand elsewhere in the text by chance.
                after_name = rf"""{re.escape(name)}[\\"']*\s*[:=][\s\[\\"']*"""
                before = after_name if len(value) < _DISTINCT_CHARS else ""
                text = re.sub(rf"({before}){re.escape(value)}(?!\w)", rf"\1{REDACTED}", text)
        return text
