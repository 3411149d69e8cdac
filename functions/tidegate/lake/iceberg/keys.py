"""A key's one spelling, which stays the same when its columns widen."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tidegate.events import exact_json
from tidegate.lake.columns import MISFIT, column_type, spell_number
from tidegate.lake.schema.fields import NUMBER, UNUSED, Field, Schema

_TRAILING_ZEROS = re.compile(r"(?:(\.[0-9]*[1-9])0*|\.0+)(?=Z?\Z)")


class Keys:
    def __init__(self, schema: Schema, key: Iterable[str]) -> None:
        self.names = sorted(key)
        self.fields = [schema.root.parts.get(name, UNUSED) for name in self.names]
        self._spellers = list(map(_speller, self.fields))

    def texts(self, record: Mapping[str, Any]) -> list[str] | None:
        """Each value as DuckDB can cast it. None if one does not fit its column."""
        try:
            return [spell(record[n]) for n, spell in zip(self.names, self._spellers, strict=True)]
        except MISFIT:
            return None

    def hash_of(self, record: Mapping[str, Any]) -> str:
        return hashed(self.texts(record) or [exact_json.as_text(record[n]) for n in self.names])


def hashed(texts: Sequence[str]) -> str:
    return hashlib.blake2b(exact_json.encode(texts), digest_size=16).hexdigest()


def why_no_key(record: Any, key: Iterable[str]) -> str | None:
    for name in key:
        value = record.get(name) if isinstance(record, dict) else None
        if isinstance(value, dict | list):
            return f"key: column {name} is an object or an array; use a text or a number"
        if value is None:
            return f"key: the record has no value for column {name}"
    return None


def _speller(field: Field) -> Callable[[Any], str]:
    storage = field.storage or "VARCHAR"
    convert = column_type(storage).convert
    if storage.endswith(("INT", "INTEGER")):
        return lambda value: str(convert(value))
    if field.kinds == NUMBER and storage != "VARCHAR":
        return lambda value: spell_number(exact_json.number(str(convert(value))))
    if storage.startswith("TIME"):
        return lambda value: _TRAILING_ZEROS.sub(
            r"\1", convert(value).replace(" ", "T").replace("+00", "Z")
        )
    return lambda value: exact_json.as_text(convert(value))
