"""What a bare value means, by YAML 1.2's core schema. A number keeps its digits."""

import re
from decimal import Decimal

from tidegate.events import exact_json

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
# Longer ones stay text, as Python does not convert them.
_NUMBER_LENGTH_MAX = 2000
_INTEGER = re.compile(r"[-+]?[0-9]+")
_OTHER_BASE = re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_YAML_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,9})?")


def meaning(text: str) -> object:
    """`.inf` and `.nan` stay text, since JSON has no such numbers."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "-+.0123456789" or len(text) > _NUMBER_LENGTH_MAX:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if _JSON_NUMBER.fullmatch(text):
        return exact_json.number(text)
    if _YAML_NUMBER.fullmatch(text):
        return exact_json.number(str(Decimal(text)))
    return text


def quoted(text: str, *, single: bool = False) -> str:
    """Printable text as a YAML string, in the quotes that need no escapes."""
    if single or '"' in text or "\\" in text:
        return "'" + text.replace("'", "''") + "'"
    return f'"{text}"'
