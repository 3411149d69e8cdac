"""Says how far an archived item's events have got with each of their targets."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple, TypedDict

from tidegate.backends import blobs, stored
from tidegate.backends.ports import Key, MissingObjectError
from tidegate.journal import log
from tidegate.journal.archive import deliveries
from tidegate.journal.archive.deliveries import Delivery
from tidegate.journal.archive.history import Sent
from tidegate.journal.cursors import Position, parked_batches, read_cursor
from tidegate.journal.origins import Origin
from tidegate.journal.prepared import Item
from tidegate.journal.target_reader import Partitions
from tidegate.lake.paths import INVALID_PREFIX, TABLE_PREFIX
from tidegate.lake.periods import Period
from tidegate.repair.trace.holdings import IN_INBOX, Holdings, fetched
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import state
from tidegate.sinks.catalog import writer_state

Status = Literal["pending", "delivered", "invalid", "dead_lettered", "discarded"]


class TracedTarget(TypedDict):
    """`where` is a sink's directory or table, or a workflow's run."""

    target: str
    status: Status
    where: str | None


class _Unpublished(NamedTuple):
    appended_seq: int
    unappended: set[int]  # the later entries that have lines for the sink
    # By directory and period: the first entry with lines in an open or a pending file.
    first_seqs: dict[tuple[str, Period | None], int]
    table: str


def as_invalid(target: str) -> TracedTarget:
    where = f"{INVALID_PREFIX}{target.removeprefix('sink:')}/"
    return {"target": target, "status": "invalid", "where": where}


class Statuses:
    """It reads what it needs of each target once, and only when it is first asked."""

    def __init__(self, rt: Runtime, pipe: str, holdings: Holdings) -> None:
        self._rt, self._pipe, self._holdings = rt, pipe, holdings
        self._unpublished = cache(self._read_unpublished)
        self._unsent = cache(self._read_unsent)
        self._deliveries = cache(self._read_deliveries)

    def of(self, sent: Sent, origin: Origin, seq: int) -> list[TracedTarget]:
        """`seq` is that of the journal entry that carried the events."""
        target = sent.target
        if sent.invalid:
            return [as_invalid(target)]
        if not target.startswith("sink:"):
            ends = self._pushes(sent, origin)
            return [{"target": target, "status": end, "where": at or None} for end, at in ends]
        sink, is_table = self._unpublished(target), sent.directory == TABLE_PREFIX
        first_seq = sink.first_seqs.get((sent.directory, None if is_table else sent.period))
        is_in_file = first_seq is not None and first_seq <= seq <= sink.appended_seq
        is_pending = is_in_file or seq in sink.unappended or seq == IN_INBOX
        where = sink.table if is_table else sent.directory
        status: Status = "pending" if is_pending else "delivered"
        return [{"target": target, "status": status, "where": where or None}]

    def _read_unpublished(self, target: str) -> _Unpublished:
        """A replay may have given the sink what no entry had for it."""
        rt, sink = self._rt, target.removeprefix("sink:")
        entries = log.entries(rt, self._pipe, 0, self._holdings.head.newest.get(target, 0))
        seqs = [seq for seq, entry in entries if target in entry.segments]
        writer = writer_state(rt, sink)
        first_seqs: dict[tuple[str, Period | None], int] = {}
        for file in (*state.OPEN_FILES.values(rt, sink), *state.PENDING_FILES.values(rt, sink)):
            if file.records.get(self._pipe):
                key, seq = (file.directory, file.period), file.first_seqs.get(self._pipe, 0)
                first_seqs[key] = min(seq, first_seqs.get(key, seq))
        today = rt.project.sinks.get(sink)
        appended_seq = writer.backlogs.get(self._pipe, state.Backlog()).appended_seq
        unappended = {seq for seq in seqs if seq > appended_seq}
        table = (today and today.table) or writer.table
        return _Unpublished(appended_seq, unappended, first_seqs, table)

    def _pushes(self, sent: Sent, origin: Origin) -> list[tuple[Status, str]]:
        """A redriven event takes back a dead letter. One that left no note was delivered."""
        unsent = self._unsent(sent.target).get(origin, [])
        ends = Counter[tuple[Status, str]]({("pending", ""): len(unsent)})
        ends["dead_lettered", ""] -= sum(unsent)
        key = deliveries.minute_key(self._pipe, sent.target, origin)
        for each in self._deliveries(key).get(origin.serial, ()):
            ends[each.end, each.where] += 1
            ends["dead_lettered", ""] -= origin.serial in each.redriven
        ends = +ends
        ends["delivered", ""] += sent.events - ends.total()
        return list(+ends)

    def _read_deliveries(self, key: Key) -> dict[int, list[Delivery]]:
        by_serial = defaultdict(list)
        for each in deliveries.of_minute(self._rt, key):
            for serial in each.serials:
                by_serial[serial].append(each)
        return by_serial

    def _read_unsent(self, target: str) -> dict[Origin | None, list[bool]]:
        """For each event that waits, whether it has been redriven."""
        found = defaultdict(list)
        once = {(each.origin, each.id): each.is_redriven for each in self._unsent_items(target)}
        for (origin, _), is_redriven in once.items():
            found[origin].append(is_redriven)
        return found

    def _unsent_items(self, target: str) -> Iterator[Item]:
        rt, pipe = self._rt, self._pipe
        for prepared in self._holdings.inbox:
            for items in prepared.items.get(target, {}).values():
                yield from items
        cursor = read_cursor(rt, pipe, target)
        starts = dict(cursor.waiting)
        if cursor.sending and cursor.sending.start:
            starts[cursor.sending.partition] = cursor.sending.start
        listed = log.entries(rt, pipe, cursor.done_seq, self._holdings.head.seq)
        own = (pair for pair in listed if target in pair[1].segments)
        for (seq, _), partitions in fetched(
            lambda pair: log.read_segment(rt, pair[1], target, Partitions), own
        ):
            for partition, items in partitions.items():
                start = starts.get(partition, Position(cursor.seen_seq + 1, 0))
                if seq >= start.seq:
                    yield from islice(items, start.item if seq == start.seq else 0, None)
        parked = [each.value for each in parked_batches(rt, pipe, target)]
        # A batch moves between the cursor and the parked items.
        later = read_cursor(rt, pipe, target)
        for batch in (cursor.sending, cursor.blocked, *parked, later.sending, later.blocked):
            if batch and batch.blob:
                try:
                    data = blobs.fetch(log.bucket_of(rt, batch.blob.key), batch.blob)
                except MissingObjectError:
                    continue
                yield from stored.decode(data, list[Item])
