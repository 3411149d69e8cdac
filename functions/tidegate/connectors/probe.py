"""What every probe does."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import msgspec

from tidegate.runtime.invocation import Runtime

S = TypeVar("S")


class EndOffsets(msgspec.Struct, frozen=True):
    """How far a source reached at one time."""

    at_ms: int
    marks: dict[str, int] = {}  # offsets by partition, or a queue's counters


class Progress(msgspec.Struct, frozen=True):
    """How far the looks at the same end offsets have read, where one look cannot read it all."""

    through: str = ""  # the partitions up to this one are clear, except those in `cursors`
    cursors: dict[str, str] = {}
    is_cut_short: bool = False  # so the next look should follow soon


class Probe(ABC, Generic[S]):
    """One look at a pipe's source."""

    def __init__(self, rt: Runtime, pipe: str, source: S) -> None:
        self._rt, self._pipe, self._source = rt, pipe, source
        # Set before `behind`. All that the source held at this time is committed.
        self.cleared_ms = 0
        # Set before `behind`, which updates it if it cannot read all at once.
        self.progress = Progress()

    def end_offsets(self) -> EndOffsets:
        """Only the time, for a source that tells no offsets."""
        return EndOffsets(self._rt.now_ms())

    @abstractmethod
    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        """What is not yet committed, up to `ends`, in words.

        `first` are the end offsets from when the pipe was new: where `start: latest` began.
        """

    def close(self) -> None:
        """Most probes hold nothing open."""
