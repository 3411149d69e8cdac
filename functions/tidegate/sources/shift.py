"""One invocation's turn at a broker: read a batch, commit it, and only then acknowledge it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tidegate import leases
from tidegate.brokers.access import BrokerError, talking_to
from tidegate.events.record import Record
from tidegate.observability import logger
from tidegate.pipes.intake import PipeStoppedError, take_in
from tidegate.pipes.journal import read_head
from tidegate.project.sources import origin_of
from tidegate.project.values import MB
from tidegate.runtime import Runtime
from tidegate.sources.polled import Poller, Progress, amend_poller
from tidegate.sources.readers.base import Reader
from tidegate.times import MINUTE_MS, SECOND_MS

CHECKPOINT_MS = 5 * SECOND_MS
# Short, so that a killed poller is soon replaced. Two pollers at once would only repeat records.
LEASE_MS = MINUTE_MS
# Left at the end of an invocation, for the last batch and the handover.
HANDOVER_MS = MINUTE_MS
BATCH_MAX_BYTES = 6 * MB  # as Lambda's mappings

_READ_WAIT_MS = 250
# Even with an interval of 0, what is already there takes a moment to read.
_INTERVAL_MIN_MS = 50
_RETRY_PAUSE_MAX_S = 16
# A batch that outlasted the lease would be read again, and again, by the next poller.
_COMMIT_AIM_MS = 10 * SECOND_MS
_FIRST_COUNT = 100


class Shift:
    def __init__(self, rt: Runtime, pipe: str, sleep: Callable[[float], None]) -> None:
        self.poller = Poller()  # as last stored
        self._rt = rt
        self._pipe = pipe
        self._sleep = sleep
        self._source = rt.project.pipe(pipe).source
        self._lease = leases.take(rt)
        self._waiting: list[Record] = []  # read, and put off by a transform
        self._retry_pause_s = 1
        self._count_in_time = _FIRST_COUNT  # how many records intake gets through within its aim

    def begin(self) -> Poller | None:
        """Take the lease, if it is this project's turn and nobody has it."""

        def take(poller: Poller) -> Poller | None:
            is_free = not leases.is_held(self._rt, poller.lease) and not poller.progress.finished
            is_ours = poller.project == self._rt.project.digest
            is_time = poller.next_ms <= self._rt.now_ms()
            is_taken = self._holds(poller) or (is_free and is_ours and is_time)
            return replace(poller, lease=self._renewed()) if is_taken else None

        taken = amend_poller(self._rt, self._pipe, take)
        self.poller = taken or self.poller
        return taken

    def end(self, next_ms: int, **changes: Any) -> None:
        self._save(None, lease=None, next_ms=next_ms, **changes)

    def require_running(self) -> None:
        if (state := read_head(self._rt, self._pipe).value.state) != "enabled":
            raise PipeStoppedError(f"pipe {self._pipe} is {state}")

    def work(self, reader: Reader) -> int:
        """Read until the shift is over. Returns when the next one should begin."""
        try:
            with talking_to(self._source.type):
                reader.open()
            return self._read_until_over(reader)
        finally:
            with suppress(BrokerError), talking_to(self._source.type):
                reader.close()

    def _read_until_over(self, reader: Reader) -> int:
        rt = self._rt
        over_ms = rt.deadline_ms - min(HANDOVER_MS, rt.remaining_ms() // 2)
        # The first checkpoint comes before any read, so that a crash cannot move `latest`.
        recovered: dict[str, Any] = {}
        while self._checkpoint(reader, recovered) and rt.now_ms() < over_ms:
            if (idle_until_ms := self.poller.progress.idle_until_ms) > rt.now_ms():
                return idle_until_ms
            self.require_running()
            until_ms = min(rt.now_ms() + CHECKPOINT_MS, over_ms)
            while rt.now_ms() < until_ms and (self._waiting or not reader.is_exhausted()):
                self._commit(reader, self._gather(reader))
            if self.poller.failures:
                logger.info(f"Pipe {self._pipe} is reading its source again")
            recovered = {"failures": 0, "problem": ""}
        return rt.now_ms()

    def _checkpoint(self, reader: Reader, changes: dict[str, Any]) -> bool:
        """Renew the lease, and store how far we are. False if the shift must end."""
        with talking_to(self._source.type):
            progress = None if self._waiting else reader.progress()
        is_ours = self._save(progress, lease=self._renewed(), **changes)
        is_current = self.poller.project == self._rt.project.digest
        return is_ours and is_current and not self.poller.progress.finished

    def _save(self, progress: Progress | None, **changes: Any) -> bool:
        """False if the lease has gone: to another poller, or with the pipe."""

        def change(poller: Poller) -> Poller | None:
            if not self._holds(poller):
                return None
            if progress and poller.origin == origin_of(self._source):
                caught_up_ms = max(progress.caught_up_ms, poller.progress.caught_up_ms)
                poller = replace(poller, progress=replace(progress, caught_up_ms=caught_up_ms))
            return replace(poller, **changes)

        saved = amend_poller(self._rt, self._pipe, change)
        self.poller = saved or self.poller
        return saved is not None

    def _holds(self, poller: Poller) -> bool:
        return poller.lease is not None and poller.lease.token == self._lease.token

    def _renewed(self) -> leases.Lease:
        until_ms = min(self._rt.now_ms() + LEASE_MS, self._rt.deadline_ms)
        return replace(self._lease, until_ms=until_ms)

    def _gather(self, reader: Reader) -> list[Record]:
        """A batch closes at its count, its size, or one interval after its first record."""
        limits, batch = self._source.batch, list(self._waiting)
        size_bytes = sum(len(record.payload or b"") for record in batch)
        count_max, closes_ms = min(limits.count, self._count_in_time), None
        with talking_to(self._source.type):
            while len(batch) < count_max and size_bytes < BATCH_MAX_BYTES:
                left_ms = _READ_WAIT_MS if closes_ms is None else closes_ms - self._rt.now_ms()
                if left_ms <= 0 or reader.is_exhausted():
                    break
                record = reader.read(min(left_ms, _READ_WAIT_MS) / SECOND_MS)
                if record is not None:
                    batch.append(record)
                    size_bytes += len(record.payload or b"")
                    interval_ms = max(limits.interval_ms, _INTERVAL_MIN_MS)
                    closes_ms = closes_ms or self._rt.now_ms() + interval_ms
                elif closes_ms is None or len(batch) >= (reader.window or count_max):
                    break
        return batch

    def _commit(self, reader: Reader, batch: list[Record]) -> None:
        if not batch:
            return
        began_ms = self._rt.now_ms()
        # A crash just after this leaves the batch unacknowledged, and the broker offers it again.
        self._waiting = take_in(self._rt, self._pipe, batch)
        took_ms = max(1, self._rt.now_ms() - began_ms)
        self._count_in_time = max(1, len(batch) * _COMMIT_AIM_MS // took_ms)
        put_off = set(map(id, self._waiting))
        if committed := [record for record in batch if id(record) not in put_off]:
            with talking_to(self._source.type):
                reader.acknowledge(committed)
            self._retry_pause_s = 1
        else:
            # They stay with us. Given back, they would count against a queue's delivery limit.
            self._sleep(self._retry_pause_s)
            self._retry_pause_s = min(2 * self._retry_pause_s, _RETRY_PAUSE_MAX_S)
