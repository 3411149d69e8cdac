"""What became of a batch's items. It is kept apart from their records, as it changes later."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from tidegate.lake.periods import Period

Kind = Literal["accepted", "duplicate", "filtered", "quarantined"]

# In the order of intake, each item leaves this much room for those that it may open into later.
ITEM_ROOM = 10**6


class Sent(msgspec.Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """Events that an item gave a target."""

    target: str
    directory: str = ""
    period: Period | None = None
    invalid: str = ""  # why the sink could not use them
    events: int = 1


class Outcome(msgspec.Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    kind: Kind
    reason: str = ""
    # A quarantined item has some once a replay has given it to a sink.
    sent: tuple[Sent, ...] = ()
    # It was quarantined before it had a dedupe key, so only the claims tell if it is a repeat.
    is_unkeyed: bool = False


REPEATED = Outcome("duplicate", "its dedupe key was seen within the window")
REDELIVERED = Outcome("duplicate", "its source delivered the same position again")


class History(msgspec.Struct, frozen=True, omit_defaults=True):
    batch: str  # the digits of its place in the order of intake, by which its failures name it
    time_ms: int
    outcomes: list[Outcome]  # each only once
    indexes: list[int]  # for each item, into `outcomes`
    # For each item: its record's row, and its own row at intake. Empty where that is its index.
    parents: list[int] = []
    rows: list[int] = []
    min_ingest_ms: dict[str, int] = {}  # by sink, where a seal had passed `time_ms`
    seq: int = 0  # of its journal entry
    # For each item, if an erase has cut any into those that it opens into: its place in the room.
    pieces: list[int] = []
    # By an item's row and then by target: the entry of the redrive that last sent it there.
    revived_seqs: dict[int, dict[str, int]] = {}

    @property
    def items(self) -> list[Outcome]:
        return list(map(self.outcomes.__getitem__, self.indexes))

    @property
    def each_parent(self) -> Sequence[int]:
        return self.parents or range(len(self.indexes))

    @property
    def each_row(self) -> Sequence[int]:
        return self.rows or range(len(self.indexes))

    @property
    def offsets(self) -> list[int]:
        """Each item's place in the order of intake, from the batch's."""
        pieces = self.pieces or repeat(0)
        return [row * ITEM_ROOM + piece for row, piece in zip(self.each_row, pieces, strict=False)]

    def with_items(self, items: Sequence[Outcome]) -> Self:
        """It keeps no outcome that no item has, since a directory's name may be personal."""
        numbers = {each: n for n, each in enumerate(dict.fromkeys(items))}
        return replace(self, outcomes=list(numbers), indexes=list(map(numbers.__getitem__, items)))

    def index_of(self, order: int) -> int | None:
        """Of the item that has this place in the order of intake, or that opened into it."""
        row, rows = (order - int(self.batch)) // ITEM_ROOM, self.each_row
        index = bisect_right(rows, row) - 1
        while index > 0 and self.pieces and rows[index - 1] == row:
            if self.pieces[index] <= (order - int(self.batch)) % ITEM_ROOM:
                break
            index -= 1
        return index if index >= 0 and rows[index] == row else None


class Archived(NamedTuple):
    """One batch. See `records.pack`."""

    history: History
    records: bytes


class Revival(msgspec.Struct, frozen=True, array_like=True):
    """What a redrive made of a failure, to be added to its batch's history."""

    batch: str
    time_ms: int
    order: str
    target: str  # for which it was invalid; empty if it was quarantined
    items: list[Outcome]  # that it opened into
    seq: int = 0  # of its journal entry
    # For each item, if an erase has cut any into those that it opens into: its place in the room.
    pieces: list[int] = []


def added_up(sent: Iterable[Sent]) -> tuple[Sent, ...]:
    events: Counter[Sent] = Counter()
    for each in sent:
        events[replace(each, events=1)] += each.events
    return tuple(replace(each, events=amount) for each, amount in events.items() if amount > 0)


def merged(items: Sequence[Outcome]) -> Outcome:
    """One outcome for several items, of which the one that got furthest speaks for all."""
    ranks = ("accepted", "quarantined", "filtered", "duplicate")
    first = min(items, key=lambda each: ranks.index(each.kind))
    return replace(first, sent=added_up(sent for each in items for sent in each.sent))


def revived(history: History, revivals: Iterable[Revival]) -> History:
    items, seqs = history.items, dict(history.revived_seqs)
    for each in revivals:
        if (index := history.index_of(int(each.order))) is not None:
            items[index] = _after(items[index], each)
            row, targets = history.each_row[index], (s.target for s in merged(each.items).sent)
            seqs[row] = seqs.get(row, {}) | dict.fromkeys(targets, each.seq)
    return replace(history.with_items(items), revived_seqs=seqs)


def _after(old: Outcome, revival: Revival) -> Outcome:
    new = merged(revival.items)
    mended = (each for each in old.sent if each.target == revival.target and each.invalid)
    undone = [replace(each, events=-1) for each in mended][:1]
    outcome = new if old.kind == "quarantined" and not revival.target else old
    return replace(
        outcome, sent=added_up([*old.sent, *undone, *new.sent]), is_unkeyed=old.is_unkeyed
    )
