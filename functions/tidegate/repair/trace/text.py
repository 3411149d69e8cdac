"""Looks for a text in payloads, however their JSON has spelled it."""

import json
import re

from tidegate.errors import UsageError

TEXT_MAX_CHARACTERS = 1000

_ESCAPE = re.compile(
    r'\\(?:ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|u[\da-f]{4}|["\\/bfnrt])', re.IGNORECASE | re.ASCII
)
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
# JSON may be the text of a string within JSON, and so on.
_LEVELS_MAX = 4


class Sought:
    def __init__(self, text: str) -> None:
        if len(text) > TEXT_MAX_CHARACTERS:
            raise UsageError(f"the text has over {TEXT_MAX_CHARACTERS:,} characters; give a part")
        if text != text.encode(errors="replace").decode():
            raise UsageError("the text is not UTF-8; check the terminal's encoding")
        self.text = text
        # Senders seldom escape ASCII letters and digits, so these rule out the most.
        word = max(re.findall("[0-9A-Za-z]+", text), key=len, default=text)
        self._parts = [(each.encode(), _escapes_of(each)) for each in dict.fromkeys([word, text])]

    def may_be_in(self, data: bytes) -> bool:
        """A quick test, of any number of payloads in UTF-8."""
        for part, escapes in self._parts:  # noqa: SIM110 (a generator would double its time)
            if not (part in data or escapes.search(data)):
                return False
        return True

    def is_in(self, payload: str) -> bool:
        for _ in range(_LEVELS_MAX):
            if self.text in payload or "\\" not in payload:
                break
            payload = _ESCAPE.sub(_unescaped, payload)
        return self.text in payload


def _escapes_of(text: str) -> re.Pattern[bytes]:
    """Finds an escape of any of its characters."""
    units = {"u" + each.encode("utf-16-be")[:2].hex() for each in text}
    short = {re.escape(_SHORT_ESCAPES[each]) for each in text if each in _SHORT_ESCAPES}
    return re.compile(rf"\\(?i:{'|'.join(sorted(units | short))})".encode())


def _unescaped(found: re.Match[str]) -> str:
    try:
        return str(json.loads(f'"{found[0]}"'))
    except ValueError:  # a capital where JSON has none
        return found[0]
