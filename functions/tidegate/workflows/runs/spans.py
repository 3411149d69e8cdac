"""What is stored of a backfill: for each workflow, a range of times."""

from bisect import bisect_right
from collections.abc import Iterator

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.backends.stored import Stored
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.timetable import NEVER_MS, Edit, History, fires

PARTITION = "backfills"
ID_PREFIX = "backfill-"


class Span(msgspec.Struct, frozen=True):
    workflow: str
    cron: str
    timezone: str
    first_ms: int
    last_ms: int
    chosen: tuple[str, ...] | None = None
    definition: str = ""
    edits: tuple[Edit, ...] = ()  # if its times are those of earlier schedules too
    left: frozenset[int] = frozenset()  # times whose own runs wait for the backfill's
    # The first and last of each stretch of times that have a good result, or soon will.
    done: tuple[tuple[int, int], ...] = ()

    @property
    def history(self) -> History:
        return History(self.cron, self.timezone, self.edits)

    def times(self, first_ms: int = 0, last_ms: int = NEVER_MS) -> Iterator[int]:
        every = fires(self.history, max(first_ms, self.first_ms), min(last_ms, self.last_ms))
        return (at for at in every if at not in self.left and not self.is_done(at))

    def is_done(self, time_ms: int) -> bool:
        after = bisect_right(self.done, (time_ms, NEVER_MS))
        return after > 0 and time_ms <= self.done[after - 1][1]

    def includes(self, node: str | None) -> bool:
        """Whether it runs that node, or with None, every node."""
        return self.chosen is None or node in self.chosen


class Backfill(msgspec.Struct, frozen=True):
    suffix: str  # of its own id, and of each of its runs'
    spans: list[Span]
    parallel: int
    reverse: bool
    rank: int
    created_ms: int
    total: int
    made: int = 0  # how many of its runs have been stored
    killed: bool = False
    downstream: bool = False
    resumes: str | None = None  # the id of the backfill whose work it finishes

    @property
    def id(self) -> str:
        return ID_PREFIX + self.suffix


def backfill_key(suffix: str) -> Key:
    return Key(PARTITION, suffix.zfill(12))


def load_backfill(rt: Runtime, suffix: str) -> Stored[Backfill] | None:
    return stored.load(rt.table, backfill_key(suffix), Backfill)
