"""An attempt's log: bounded, and without secrets."""

from tidegate.workflows.definition.redaction import Secrets

HEAD_BYTES = 256 * 1024
TAIL_BYTES = 768 * 1024

_ERROR_MAX_CHARS = 2000


class Log:
    """Keeps the start and the end of what is written."""

    def __init__(self, secrets: Secrets | None = None) -> None:
        self._kept = bytearray()
        self._dropped_bytes = 0
        self._secrets = secrets or Secrets()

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

    def brief(self, error: str) -> str:
        """An error as it may be stored and shown."""
        text = self._secrets.scrub(error).encode(errors="replace").decode()
        return text if len(text) <= _ERROR_MAX_CHARS else f"{text[:_ERROR_MAX_CHARS]}..."

    def _trim(self) -> None:
        # Secrets go first: one that was cut in two could no longer be found.
        if self._secrets.values:
            text = self._secrets.scrub(self._kept.decode(errors="surrogateescape"))
            self._kept = bytearray(text.encode(errors="surrogateescape"))
        if (excess_bytes := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess_bytes]
            self._dropped_bytes += excess_bytes
