"""What every reader does, and how one knows that it has caught up."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from tidegate.connectors.poller_state import Progress
from tidegate.events.record import Record
from tidegate.runtime.invocation import Runtime

_ENDS_MAX = 100

S = TypeVar("S")


class Reader(ABC, Generic[S]):
    """Polls one pipe's source. Only `open` and what follows it do I/O.

    Any call may raise. The reader is then closed, and the broker offers again whatever was
    not acknowledged.
    """

    # With this many records unacknowledged, silence may mean that the broker waits for us.
    window: int | None = None

    def __init__(self, rt: Runtime, pipe: str, source: S, bookmark: bytes) -> None:
        self._rt, self._pipe, self._source = rt, pipe, source

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def read(self, wait_s: float) -> Record | None:
        """The next record, or None if none came in about that time."""

    def acknowledge(self, records: Sequence[Record]) -> None:
        """These are committed. Within a partition they are the oldest that were read.

        A reader whose only state is the journal's position or its bookmark has nothing to do.
        """

    def hold(self) -> None:
        """Keep what is unacknowledged from being delivered again. Raises if the broker has gone.

        Called every few seconds, also while nothing is read.
        """

    def returns_of(self, record: Record) -> int:
        """How many earlier deliveries of this unacknowledged record count against a limit.

        It does no I/O, and may be called after `close`.
        """
        return 0

    @abstractmethod
    def progress(self) -> Progress:
        """Called every few seconds, when every record that was read has been acknowledged."""

    def is_exhausted(self) -> bool:
        """Whether there will never be more to read. Only a source's past can be."""
        return False

    def close(self) -> None:
        """Called once, however far `open` got."""


class EndHistory:
    """Where a source ended at past times, on any scale that rises as it is read."""

    def __init__(self) -> None:
        self._ahead: list[tuple[int, int]] = []
        self._caught_up_ms = 0

    def note(self, at_ms: int, end: int) -> None:
        """All that the source held at `at_ms` lies before `end`."""
        # The oldest are kept, so that a long backlog clears step by step.
        self._ahead[_ENDS_MAX - 1 :] = []
        self._ahead.append((at_ms, end))

    def caught_up_ms(self, reached: int) -> int:
        """The latest time whose end has been reached."""
        passed = (at_ms for at_ms, end in self._ahead if end <= reached)
        self._caught_up_ms = max([self._caught_up_ms, *passed])
        self._ahead = [each for each in self._ahead if each[0] > self._caught_up_ms]
        return self._caught_up_ms
