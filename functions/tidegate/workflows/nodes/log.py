"""An attempt's log: bounded, and without secrets."""

import codecs
from typing import NamedTuple

from tidegate.workflows.definition.redaction import Secrets, StreamScrubber

HEAD_BYTES = 256 * 1024
TAIL_BYTES = 768 * 1024

_ERROR_MAX_CHARS = 2000


class LogEnds(NamedTuple):
    """What is kept of a log: all of it, or its start and its end."""

    head: bytes
    tail: bytes
    size_bytes: int  # with what is left out between them

    @property
    def tail_offset(self) -> int:
        return self.size_bytes - len(self.tail)


NO_LOG = LogEnds(b"", b"", 0)


class Log:
    """Keeps the start and the end of what is written. What it has given out never changes."""

    def __init__(self, secrets: Secrets | None = None) -> None:
        self._secrets = secrets or Secrets()
        self._unscrubbed = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._scrubber = StreamScrubber(self._secrets)
        self._kept = bytearray()
        self._size_bytes = 0

    def write(self, data: bytes) -> None:
        self._unscrubbed += data
        if len(self._unscrubbed) > TAIL_BYTES:
            self._take_in(final=False)

    def say(self, line: str) -> None:
        self.write(f"{line}\n".encode(errors="replace"))

    def ends(self, *, final: bool) -> LogEnds:
        """Until it is final, it stops short of what may be half a character or half a secret."""
        self._take_in(final=final)
        kept = bytes(self._kept)
        return LogEnds(kept[:HEAD_BYTES], kept[HEAD_BYTES:], self._size_bytes)

    def brief(self, error: str) -> str:
        """An error as it may be stored and shown."""
        text = self._secrets.scrub(error).encode(errors="replace").decode()
        return text if len(text) <= _ERROR_MAX_CHARS else f"{text[:_ERROR_MAX_CHARS]}..."

    def _take_in(self, *, final: bool) -> None:
        # Secrets go first: one that was cut in two could no longer be found.
        text = self._decoder.decode(self._unscrubbed, final)
        data = self._scrubber.scrub(text, final=final).encode()
        self._unscrubbed.clear()
        self._kept += data
        self._size_bytes += len(data)
        del self._kept[HEAD_BYTES:-TAIL_BYTES]
