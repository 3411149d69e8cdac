"""Pairs the items that a batch opens into today with those that the archive has of it."""

import dataclasses
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from tidegate.intake.outcomes import Outcomes
from tidegate.intake.routing.routes import Outputs, SinkRoute
from tidegate.journal.archive.history import History, Outcome
from tidegate.repair.turns import RefusalError
from tidegate.times import iso


@dataclasses.dataclass
class Aligned:
    """As many of a batch's records as open at once. A row is that of one of today's items."""

    history: History
    old: list[Outcome]  # of the whole batch's archived items
    outcomes: Outcomes
    owners: Sequence[int]  # by row, the archived item that it stands for
    items: range  # the archived items of these records

    @property
    def is_aligned(self) -> bool:
        return self.owners == self.items

    @property
    def route(self) -> SinkRoute | None:
        return next((each for each in self.outcomes.outputs if isinstance(each, SinkRoute)), None)

    @property
    def outputs(self) -> Outputs:
        return next(iter(self.outcomes.outputs.values()), Outputs([], [], [], [], []))

    @outputs.setter
    def outputs(self, outputs: Outputs) -> None:
        self.outcomes.outputs = dict.fromkeys(self.outcomes.outputs, outputs)

    def old_of(self, row: int) -> Outcome:
        return self.old[self.owners[row]]

    def rows_by_item(self) -> list[list[int]]:
        found = {k: list(v) for k, v in groupby(range(len(self.owners)), self.owners.__getitem__)}
        return [found.get(item, []) for item in self.items]

    def others_of(self, rows: Sequence[int]) -> set[str]:
        return {name for name, own in self.outcomes.passed_over.items() if not own.isdisjoint(rows)}


def align(
    history: History, parents: Sequence[int], first_record: int
) -> tuple[Sequence[int], list[int]]:
    """For each of today's items: the archived one that it stands for, and its order's offset.

    If a record opens into more items than it did, its last archived one stands for the rest.
    """
    archived = history.each_parent
    if not first_record and list(parents) == list(archived):
        return range(len(parents)), history.offsets if history.rows else []
    owners, offsets, own_offsets = list[int](), list[int](), history.offsets
    for parent, own in groupby(parents):
        first, end = (bisect_left(archived, first_record + parent + n) for n in (0, 1))
        for item, _ in enumerate(own, first):
            owners.append(owner := min(item, end - 1))
            offsets.append(own_offsets[owner] + item - owner)
    return owners, offsets


def require_known_repeats(
    history: History, old: list[Outcome], owners: Sequence[int], items: range
) -> None:
    """If a record opens into other items than it did, only its outcome as a whole carries over."""
    if owners == items or all(each.kind != "duplicate" for each in history.outcomes):
        return
    parents = history.each_parent
    today = Counter(parents[item] for item in owners)
    for parent, own in groupby(items, parents.__getitem__):
        repeats = [old[item].kind == "duplicate" for item in own]
        if today[parent] != len(repeats) and any(repeats) and not all(repeats):
            raise RefusalError(
                f"a record taken in at {iso(history.time_ms)} opens into other items than it did, "
                "and some of those were duplicates; put the pipe's `unwrap` back to replay"
            )
