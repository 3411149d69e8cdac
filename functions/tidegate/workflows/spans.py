"""What is stored of a backfill: for each workflow, a range of times."""

from collections.abc import Iterator

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.backends.stored import Stored
from tidegate.runtime import Runtime
from tidegate.workflows.timetable import NEVER_MS, fires, schedule_of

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

    def times(self, first_ms: int = 0, last_ms: int = NEVER_MS) -> Iterator[int]:
        schedule = schedule_of(self.cron, self.timezone)
        return fires(schedule, max(first_ms, self.first_ms), min(last_ms, self.last_ms))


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

    @property
    def id(self) -> str:
        return ID_PREFIX + self.suffix


def backfill_key(suffix: str) -> Key:
    return Key(PARTITION, suffix.zfill(12))


def load_backfill(rt: Runtime, suffix: str) -> Stored[Backfill] | None:
    return stored.load(rt.table, backfill_key(suffix), Backfill)
