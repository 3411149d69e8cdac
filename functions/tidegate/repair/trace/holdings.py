"""Where a pipe's records are: in its inbox, its journal, its archive's parts and its failures.

They move on while we read, so the places are read in the order of that flow. A record may then be
seen twice, but is never missed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tidegate.backends import stored
from tidegate.backends.ports import MissingObjectError
from tidegate.backends.stored import Stored
from tidegate.intake import archiving
from tidegate.journal import failures, inbox, log
from tidegate.journal.archive import parts
from tidegate.journal.archive.history import Archived, Revival, revived
from tidegate.journal.archive.parts import Part
from tidegate.journal.prepared import PreparedBatch
from tidegate.runtime.invocation import Runtime

T = TypeVar("T")
R = TypeVar("R")

# Stands for the journal entry of what is still in the inbox.
IN_INBOX = 2**62
_THREADS = 8


def fetched(read: Callable[[T], R], names: Iterable[T]) -> Iterator[tuple[T, R]]:
    """Several at a time. What has moved on since it was listed is left out."""

    def attempt(name: T) -> tuple[T, R] | None:
        try:
            return name, read(name)
        except MissingObjectError:
            return None

    with ThreadPoolExecutor(_THREADS) as pool:
        yield from filter(None, pool.map(attempt, names))


class Holdings:
    def __init__(self, rt: Runtime, pipe: str) -> None:
        self._rt, self._pipe = rt, pipe
        posted = list(fetched(lambda item: inbox.open_item(rt, item.value), inbox.items(rt, pipe)))
        self.head = log.read_head(rt, pipe).value
        drained = set(inbox.read_drained(rt, pipe).value.keys)
        waiting = {item.key for item in inbox.items(rt, pipe)} - drained if posted else set()
        self.inbox: list[PreparedBatch] = []
        self._revivals: dict[str, list[Revival]] = defaultdict(list)
        loose = list(self._from_journal())
        for item, batches in posted:
            self.inbox += batches
            if segment := archiving.segment_of(batches, {}, {}):
                segment = parts.numbered(segment, IN_INBOX)
                loose += segment.batches
                # One that the journal has too would be counted twice.
                self._keep(segment.revivals if item.key in waiting else ())
        self.parts = list(parts.parts(rt, pipe))
        packed_seq = self.parts[-1].value.last_seq if self.parts else 0
        self.loose = [self._revived(each, 0) for each in loose if each.history.seq > packed_seq]
        self.groups = list(failures.groups(rt, pipe))

    def _from_journal(self) -> Iterator[Archived]:
        rt, pipe = self._rt, self._pipe
        packed_seq = parts.read_state(rt, pipe).value.packed_seq
        entries = log.entries(rt, pipe, packed_seq, self.head.archived_seq)
        for _, segment in fetched(lambda pair: parts.read_segment(rt, *pair), entries):
            yield from segment.batches
            self._keep(segment.revivals)

    def _keep(self, revivals: Iterable[Revival]) -> None:
        for each in revivals:
            self._revivals[each.batch].append(each)

    def batches_of(self, part: Stored[Part], is_wanted: Callable[[bytes], bool]) -> list[Archived]:
        """Each webhook is a batch, so histories are read only if some records are wanted."""
        rt, value = self._rt, part.value
        try:
            wanted = [
                pair for pair in enumerate(parts.read_records(rt, value)) if is_wanted(pair[1])
            ]
            histories = parts.read_histories(rt, value) if wanted else []
        except MissingObjectError:
            again = stored.load(rt.table, part.key, Part)
            if again and again.version == part.version:
                raise
            return self.batches_of(again, is_wanted) if again else []
        known_seq = max(value.last_seq, value.revived_seq)
        return [self._revived(Archived(histories[n], each), known_seq) for n, each in wanted]

    def _revived(self, archived: Archived, known_seq: int) -> Archived:
        new = [r for r in self._revivals.get(archived.history.batch, ()) if r.seq > known_seq]
        return archived._replace(history=revived(archived.history, new)) if new else archived
