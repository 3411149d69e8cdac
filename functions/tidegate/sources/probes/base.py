"""What every probe does."""

from typing import Protocol

import msgspec


class Ends(msgspec.Struct, frozen=True):
    """How far a source reached at one time."""

    at_ms: int
    marks: dict[str, int] = {}  # offsets by partition, or a queue's counters


class Probe(Protocol):
    """Made as `Probe(rt, pipe, source)`, for one look at the source."""

    def fix_ends(self) -> Ends: ...

    def behind(self, ends: Ends, first: Ends) -> list[str]:
        """What is not yet committed, up to `ends`, in words.

        `first` are the ends from when the pipe was new: where `start: latest` began.
        """

    def close(self) -> None:
        """Most probes hold nothing open."""
        return
