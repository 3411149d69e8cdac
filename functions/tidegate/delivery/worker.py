"""A target's worker: pushes due batches, with retry, tolerance and dead letters.

A batch that fails is parked with a copy of its events. Its partition waits for it if the source is
ordered, and so do the Kinesis shards that follow from it; every other partition goes on.
"""

from collections.abc import Iterator
from itertools import islice

from tidegate.backends import blobs, stored
from tidegate.backends.ports import Delete, Task, Write
from tidegate.delivery import batch_timers, dead_letters
from tidegate.delivery.targets import push
from tidegate.journal import log, shards, watchlist
from tidegate.journal.archive import deliveries
from tidegate.journal.cursors import Batch, Position, lease_cursor, parked_batches, parked_key
from tidegate.journal.log import Head
from tidegate.journal.prepared import UNORDERED, Item, partition_name
from tidegate.journal.target_reader import TargetReader
from tidegate.observability import count, logger
from tidegate.project.pipes import Batch as Limits
from tidegate.runtime.alerts import alert_hourly, commit_with_alert
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import MINUTE_MS

# No push starts with less time than this.
PUSH_MIN_MS = 5 * MINUTE_MS
# Keeps the cursor small when each message group is a partition. Further partitions wait their turn.
WAITING_PARTITIONS_MAX = 500
_SCAN_MAX_ENTRIES = 20_000
_STRANDED_RECHECK_MS = 60 * MINUTE_MS
_REMOVED_LIMITS = {"count": 1000, "size": "4MB"}


def deliver(rt: Runtime, task: Task) -> None:
    worker = _Worker(rt, task.name, task.detail)
    if worker.fenced.is_taken:
        return
    with worker.fenced.guarded():
        seen_seq, due_ms = worker.work()
        worker.fenced.release(due_ms)
    # A task that came while we held the lease was dropped.
    if not worker.cursor.blocked and worker.newest_seq() > seen_seq:
        enqueue(rt, task)
    if worker.reader.has_fetched_a_blob:
        enqueue(rt, Task("journal", task.name))


class _Worker:
    def __init__(self, rt: Runtime, pipe: str, name: str) -> None:
        self.rt, self.pipe, self.name = rt, pipe, name
        self._part = f"pipe:{pipe}/{name}"
        self.settings = rt.project.pipes.get(pipe)
        targets = self.settings.to if self.settings else []
        self.target = next((target for target in targets if target.name == name), None)
        self.limits = self.target.batch if self.target else Limits.model_validate(_REMOVED_LIMITS)
        self.fenced = lease_cursor(rt, pipe, name)
        self.cursor = self.fenced.state
        self.reader = TargetReader(rt, pipe, name)
        self._turns = [self._send_parked, self._send_new]
        # For each partition, those that must be sent before it.
        self._ancestors: dict[str, list[str]] = {}

    def newest_seq(self) -> int:
        return log.read_head(self.rt, self.pipe).value.newest.get(self.name, 0)

    def work(self) -> tuple[int, int | None]:
        """Send all that is due. Returns the newest entry that it knew of, and when more is due."""
        if self._is_stranded():
            return self._keep_stranded()
        self._recover()
        head = log.read_head(self.rt, self.pipe).value
        newest_seq = head.newest.get(self.name, 0)
        while not self.cursor.blocked:
            if self.rt.remaining_ms() < PUSH_MIN_MS:
                return newest_seq, self.rt.now_ms()
            seen_before = self.cursor.seen_seq
            self._scan(newest_seq)
            self._find_ancestors(head)
            due_ms = self._send_next()
            if due_ms != 0 and self.cursor.seen_seq == seen_before:
                return newest_seq, due_ms
        return newest_seq, None

    def _is_stranded(self) -> bool:
        """On a stack, only `deploy --discard` gives up on the events of a removed target."""
        return not (self.target or self.rt.is_local or watchlist.is_discarded(self.rt, self._part))

    def _keep_stranded(self) -> tuple[int, int | None]:
        cursor, newest_seq = self.cursor, self.newest_seq()
        # Once they have been seen, the collector stops sending tasks for them.
        self._scan(newest_seq)
        if not (cursor.waiting or cursor.parked or cursor.sending or cursor.blocked):
            return newest_seq, None
        watchlist.watch(self.rt, self._part)
        return newest_seq, self.rt.now_ms() + _STRANDED_RECHECK_MS

    def _recover(self) -> None:
        """Settle a blocked batch that has been given up, and a batch whose worker died."""
        cursor = self.cursor
        if cursor.blocked and (cursor.skip or self.target is None):
            batch, cursor.blocked, cursor.skip = cursor.blocked, None, False
            self._give_up(batch, self._items(batch))
        if in_flight := cursor.sending:
            items = self._items(in_flight)
            # Recording a run is safe to repeat, and runs no code that could have killed us.
            if in_flight.attempts == 0 or (self.target and self.target.workflow):
                self._attempt(in_flight, items)
            else:
                self._fail(in_flight, items, "the worker died or ran out of time")

    def _scan(self, newest_seq: int) -> None:
        cursor = self.cursor
        entries = self.reader.partitions_by_entry(cursor.seen_seq, newest_seq)
        for seq, partitions in islice(entries, _SCAN_MAX_ENTRIES):
            is_full = len(cursor.waiting) >= WAITING_PARTITIONS_MAX
            if is_full and set(partitions) - cursor.waiting.keys():
                return
            cursor.seen_seq = seq
            for partition in partitions:
                cursor.waiting.setdefault(partition, Position(seq, 0))

    def _find_ancestors(self, head: Head) -> None:
        """`head` must be no older than the entries that have been scanned."""
        pending = {*self.cursor.waiting, *self.cursor.held}
        is_sharded = self.settings and self.settings.source.has_shards
        if is_sharded and len(pending) > 1 and pending - self._ancestors.keys():
            names = [partition[1:] for partition in pending - {UNORDERED}]
            found = shards.ancestors(shards.held_partitions(self.rt, self.pipe, head, names))
            self._ancestors = {
                partition: list(map(partition_name, found.get(partition[1:], ())))
                for partition in pending
            }

    def _send_next(self) -> int | None:
        """Make one attempt, and return 0; or, if none is due, return when one will be."""
        dues: list[int | None] = []
        for send in self._turns:
            if (due_ms := send()) == 0:
                # Retries and new batches take turns, so that neither starves the other.
                self._turns.sort(key=lambda each: each == send)
                return 0
            dues.append(due_ms)
        return min(filter(None, dues), default=None)

    def _send_parked(self) -> int | None:
        cursor = self.cursor
        for parked in parked_batches(self.rt, self.pipe, self.name, 1) if cursor.parked else ():
            if parked.value.retry_ms > self.rt.now_ms() and self.target:
                return parked.value.retry_ms
            cursor.parked -= 1
            self._attempt(parked.value, self._items(parked.value), Delete(parked.key))
            return 0
        return None

    def _send_new(self) -> int | None:
        waiting, held = self.cursor.waiting, self.cursor.held
        dues: list[int] = []
        free = waiting.keys() - held if len(held) < WAITING_PARTITIONS_MAX else ()
        for partition in sorted(free, key=lambda name: (waiting[name], name)):
            if any(each in waiting or each in held for each in self._ancestors.get(partition, ())):
                continue
            cut = batch_timers.cut_batch(self._waiting(partition, waiting[partition]), self.limits)
            if cut.due_ms <= self.rt.now_ms():
                self._attempt(self._take(partition, len(cut.items)), cut.items)
                return 0
            dues.append(cut.due_ms)
        return min(dues, default=None)

    def _take(self, partition: str, amount: int) -> Batch:
        cursor = self.cursor
        start = cursor.waiting.pop(partition)
        rest = islice(self.reader.items(partition, start, cursor.seen_seq), amount, amount + 1)
        for position, _ in rest:
            cursor.waiting[partition] = position
        cursor.batches += 1
        cursor.last_cut_ms = max(cursor.last_cut_ms, self.rt.now_ms())
        return Batch(cursor.batches, cursor.last_cut_ms, partition, amount, start)

    def _attempt(self, batch: Batch, items: list[Item], *writes: Write) -> None:
        batch.first_attempt_ms = batch.first_attempt_ms if batch.attempts else self.rt.now_ms()
        batch.attempts += 1
        self.cursor.sending = batch
        # A crash just after this is a failed attempt. The write also records the last success.
        self.fenced.commit(*writes)
        if self.target is None:
            self._fail(batch, items, "the target has been removed", may_retry=False)
        elif (size_bytes := len(items[0].body)) > self.limits.size_bytes:
            reason = f"the event has {size_bytes:,} bytes, over batch.size; raise that, and redrive"
            self._fail(batch, items, reason, may_retry=False)
        elif error := push(self.rt, self.pipe, self.target, batch, items):
            self._fail(batch, items, error)
        else:
            self.cursor.delivered += batch.count
            count(Delivered=batch.count)
            self._finish(batch)

    def _fail(self, batch: Batch, items: list[Item], error: str, *, may_retry: bool = True) -> None:
        rt, cursor, settings = self.rt, self.cursor, self.settings
        logger.info("A push failed", target=self.name, attempts=batch.attempts)
        count(FailedPushes=1)
        batch.error = error
        retry_ms = None
        if may_retry and settings:
            retry_ms = batch_timers.next_attempt_ms(
                settings.retry, batch.attempts, batch.first_attempt_ms, rt.now_ms(), rt.random
            )
        must_block = self.target and settings and settings.tolerance == "prohibited"
        if retry_ms is None and not must_block:
            self._give_up(batch, items)
            return
        batch.blob = batch.blob or log.stow(rt, self.pipe, stored.encode(items))
        batch.start, cursor.sending = None, None
        if batch.partition != UNORDERED and batch.partition not in cursor.held:
            cursor.held.append(batch.partition)
        if retry_ms is None:
            self._block(batch)
            return
        batch.retry_ms = retry_ms
        cursor.parked += 1
        # A crash just after this leaves the batch parked, and the cursor due when its lease ends.
        self.fenced.commit(stored.put(parked_key(self.pipe, self.name, batch), batch))

    def _block(self, batch: Batch) -> None:
        self.cursor.blocked = batch
        commit_with_alert(
            self.rt,
            self.fenced.commit,
            "pipe_blocked",
            f"Pipe {self.pipe} is blocked",
            f"A batch for {self.name} has failed for the last time. `tidegate stats` says why; "
            f"`tidegate resume {self.pipe}` tries it again, and with --skip dead-letters it.",
        )

    def _give_up(self, batch: Batch, items: list[Item]) -> None:
        to = self.settings.dead_letter if self.settings else None
        if to == "none":
            deliveries.note(self.rt, self.pipe, self.name, batch.number, items, "discarded")
            self.cursor.discarded += batch.count
            self._finish(batch)
            return
        writes = dead_letters.send(self.rt, self.pipe, self.name, batch, items, to)
        deliveries.note(self.rt, self.pipe, self.name, batch.number, items, "dead_lettered")
        self.cursor.dead_lettered += batch.count
        self._finish(batch, *writes)
        count(DeadLettered=batch.count)
        alert_hourly(
            self.rt,
            "dead_letters",
            f"Pipe {self.pipe} has dead letters",
            f"`tidegate failures {self.pipe}` gives their reasons, and `redrive` replays them.",
        )

    def _finish(self, batch: Batch, *writes: Write) -> None:
        self.cursor.sending = None
        if batch.partition in self.cursor.held:
            self.cursor.held.remove(batch.partition)
        if writes or batch.blob:
            # A crash just after this leaves the batch's copy, for the sweep.
            self.fenced.commit(*writes)
            blobs.discard(self.rt.objects.bucket(), [batch.blob] if batch.blob else [])

    def _items(self, batch: Batch) -> list[Item]:
        if batch.start:
            return list(islice(self._waiting(batch.partition, batch.start), batch.count))
        data = blobs.fetch(self.rt.objects.bucket(), batch.blob or blobs.Blob())
        return stored.decode(data, list[Item])

    def _waiting(self, partition: str, start: Position) -> Iterator[Item]:
        return (item for _, item in self.reader.items(partition, start, self.cursor.seen_seq))
