"""An attempt's log: bounded, and without secrets."""

import json
from urllib.parse import quote

HEAD_BYTES = 256 * 1024
TAIL_BYTES = 768 * 1024

_ERROR_MAX_CHARS = 2000
_HIDDEN = b"***"
# Hiding each line of a key file must not hide every `}` that the code prints.
_SECRET_LINE_MIN_CHARS = 8


class Log:
    """Keeps the start and the end of what is written."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped_bytes = 0
        self._secrets: list[bytes] = []

    def hide(self, secret: str) -> None:
        lines = [line for line in secret.splitlines() if len(line) >= _SECRET_LINE_MIN_CHARS]
        escaped = [json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, safe="")]
        spellings = {text.encode() for text in [secret, secret.strip(), *lines, *escaped] if text}
        self._secrets = sorted({*self._secrets, *spellings}, key=len, reverse=True)

    def write(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > HEAD_BYTES + 2 * TAIL_BYTES:
            self._trim()

    def say(self, line: str) -> None:
        self.write(f"{line}\n".encode(errors="replace"))

    def text(self) -> str:
        self._trim()
        kept = self._kept
        if self._dropped_bytes:
            gap = f"\n[{self._dropped_bytes} bytes of the log are left out here]\n".encode()
            kept = kept[:HEAD_BYTES] + gap + kept[HEAD_BYTES:]
        return kept.decode(errors="replace")

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret.decode(), _HIDDEN.decode())
        return text

    def brief(self, error: str) -> str:
        """An error as it may be stored and shown."""
        text = self.scrub(error).encode(errors="replace").decode()
        return text if len(text) <= _ERROR_MAX_CHARS else f"{text[:_ERROR_MAX_CHARS]}..."

    def _trim(self) -> None:
        # Secrets go first: one that was cut in two could no longer be found.
        for secret in self._secrets:
            self._kept = self._kept.replace(secret, _HIDDEN)
        if (excess_bytes := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess_bytes]
            self._dropped_bytes += excess_bytes
