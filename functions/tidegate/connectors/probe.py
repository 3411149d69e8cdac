"""What every probe does."""

from typing import Protocol

import msgspec


class EndOffsets(msgspec.Struct, frozen=True):
    """How far a source reached at one time."""

    at_ms: int
    marks: dict[str, int] = {}  # offsets by partition, or a queue's counters


class Progress(msgspec.Struct, frozen=True):
    """How far the looks at the same ends have read, where one look cannot read it all."""

    through: str = ""  # the partitions up to this one are clear, except those in `cursors`
    cursors: dict[str, str] = {}
    is_cut_short: bool = False  # so the next look should follow soon


class Probe(Protocol):
    """Made as `Probe(rt, pipe, source)`, for one look at the source."""

    def end_offsets(self) -> EndOffsets: ...

    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        """What is not yet committed, up to `ends`, in words.

        `first` are the ends from when the pipe was new: where `start: latest` began.
        """

    def resume(self, cleared_ms: int, progress: Progress) -> None:
        """Called before `behind`. All that the source held at `cleared_ms` is committed."""
        return

    def progress(self) -> Progress:
        """After `behind`: what the next look at the same ends resumes from."""
        return Progress()

    def close(self) -> None:
        """Most probes hold nothing open."""
        return
