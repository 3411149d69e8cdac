"""Goes through a pipe's records, newest first, and opens each place only when its turn comes."""

import heapq
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple, NotRequired, TypedDict

from msgspec.structs import replace

from tidegate.backends.stored import Stored
from tidegate.errors import UsageError
from tidegate.journal import failures
from tidegate.journal.archive.history import ITEM_ROOM, Archived, History, Kind
from tidegate.journal.archive.parts import Part
from tidegate.journal.origins import NANOSECONDS, Origin, origin_at
from tidegate.journal.prepared import Failure
from tidegate.repair.trace.holdings import Holdings
from tidegate.repair.trace.payloads import Match, Opener, Shown
from tidegate.repair.trace.refusals import Refusals
from tidegate.repair.trace.statuses import Statuses, TracedTarget, as_invalid
from tidegate.repair.trace.text import Sought
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso

_CURSOR = re.compile(r"([0-9]{1,15})-([0-9]{1,20})-([0-9]{1,9})")


class Traced(TypedDict):
    """A source record, or one item of it. `payload` is the text that it opens to."""

    id: str
    received: str
    outcome: Kind
    reason: str | None
    payload: str | None
    targets: list[TracedTarget]
    omitted: NotRequired[bool]


class _Found(NamedTuple):
    history: History
    match: Match


# A function opens a place, none of whose records is newer than the origin that it is queued by.
_Queued = Callable[[], None] | _Found | Failure


class Search:
    def __init__(
        self, rt: Runtime, pipe: str, text: str, from_ms: int, to_ms: int, after: str
    ) -> None:
        self._rt, self._opener = rt, Opener(rt, pipe, Sought(text))
        self._oldest, self._newest, self._skipped = Origin(from_ms, 0), _last_of(to_ms), 0
        if after:
            if not (found := _CURSOR.fullmatch(after)):
                raise UsageError("that is not a cursor; pass the `next` of the page before")
            if (origin := Origin(int(found[1]), int(found[2]))) <= self._newest:
                self._newest, self._skipped = origin, int(found[3])
        self._holdings = held = Holdings(rt, pipe)
        self._statuses, self._refusals = Statuses(rt, pipe, held), Refusals(rt, pipe, held)
        self._queue: list[tuple[int, int, bool, int, _Queued]] = []
        self._numbers = count()
        for part in held.parts:
            span = Origin(part.value.first_ms, 0), _last_of(part.value.last_ms)
            self._add(*span, partial(self._open_part, part))
        for group in held.groups:
            first_ms, last_ms = group.value.received_ms or (0, int(group.key.sort[:13]))
            self._add(Origin(first_ms, 0), _last_of(last_ms), partial(self._open_group, group))
        self._add_batches(held.loose)
        self._add_failures([each for prepared in held.inbox for each in prepared.failures])

    def __iter__(self) -> Iterator[tuple[str, Traced | None]]:
        """Each record with the cursor that follows it, and now and then a cursor alone."""
        queue = self._queue
        while queue:
            origin, first = Origin(-queue[0][0], -queue[0][1]), queue[0][-1]
            if callable(first):
                if origin < self._newest:
                    yield _cursor(origin, 0), None
                heapq.heappop(queue)
                first()
                continue
            alike = []
            while queue and queue[0][:2] == (-origin.time_ms, -origin.serial):
                alike.append(heapq.heappop(queue)[-1])
            for number, traced in enumerate(self._records(origin, alike), 1):
                if origin < self._newest or number > self._skipped:
                    yield _cursor(origin, number), traced

    def _add(self, oldest: Origin, newest: Origin, queued: _Queued) -> None:
        if oldest <= self._newest and self._oldest <= newest:
            rank = (-newest.time_ms, -newest.serial, not callable(queued), next(self._numbers))
            heapq.heappush(self._queue, (*rank, queued))

    def _open_part(self, part: Stored[Part]) -> None:
        self._add_batches(self._holdings.batches_of(part, self._opener.may_match))

    def _add_batches(self, batches: list[Archived]) -> None:
        for each in batches:
            if each.history.indexes:
                span = _origin(each.history, 0), _origin(each.history, -1)
                self._add(*span, partial(self._open_batch, each))

    def _open_batch(self, archived: Archived) -> None:
        for match in self._opener.matches(archived):
            origin = _origin(archived.history, match.item)
            self._add(origin, origin, _Found(archived.history, match))

    def _open_group(self, group: Stored[failures.Group]) -> None:
        self._add_failures(failures.read_latest(self._rt, group))

    def _add_failures(self, failed: list[Failure]) -> None:
        content = b""
        for each in failed:
            # In the inbox, only the first failure of a record holds it.
            content = each.content or content
            origin = failures.origin_of(each)
            self._add(origin, origin, each if each.content else replace(each, content=content))

    def _records(self, origin: Origin, alike: list[_Queued]) -> Iterator[Traced]:
        """All that is known of one item. A redrive or an erase may have cut it into several."""
        failed = [each for each in alike if isinstance(each, Failure)]
        failed = [each for each in failed if each.id not in self._refusals.explained]
        pieces: dict[str, list[Failure]] = {}
        for each in failed:
            pieces.setdefault(each.id if each.kind == "quarantined" else "", []).append(each)
        # Of one that was seen both in the inbox and further on, the later sighting counts.
        sightings = sorted(
            (f for f in alike if isinstance(f, _Found)), key=lambda f: -f.history.seq
        )
        for history, match in {each.match.shown.id: each for each in sightings}.values():
            own = [*pieces.pop(match.shown.id, ()), *pieces.pop("", ())]
            yield self._of_archived(origin, history, match, own)
        for own in pieces.values():
            # A source record says more than an event that was made of it.
            own.sort(key=lambda each: each.kind == "dead")
            shown = list(map(self._opener.of_failure, own))
            if any(map(self._opener.is_sought, shown)):
                yield _of_failures(origin, shown[0], own)

    def _of_archived(
        self, origin: Origin, history: History, match: Match, failed: list[Failure]
    ) -> Traced:
        outcome, targets = match.outcome, list[TracedTarget]()
        # A failure has the reason of its last redrive.
        reasons = {each.target: each.reason for each in failed}
        seqs = history.revived_seqs.get(history.each_row[match.item], {})
        for sent in outcome.sent:
            refused = self._refusals.reasons(history, match, sent)
            if len(refused) < sent.events:
                targets += self._statuses.of(sent, origin, seqs.get(sent.target, history.seq))
            targets += [as_invalid(sent.target)] if refused else []
            if reason := sent.invalid or next(iter(refused), ""):
                reasons.setdefault(sent.target, reason)
        reasons = {"": outcome.reason} | reasons
        return _traced(origin, match.shown, outcome.kind, reasons, targets)


def _of_failures(origin: Origin, shown: Shown, failed: list[Failure]) -> Traced:
    targets: list[TracedTarget] = []
    for each in failed:
        if each.kind == "invalid":
            targets.append(as_invalid(each.target))
        elif each.kind == "dead":
            targets.append({"target": each.target, "status": "dead_lettered", "where": None})
        targets += ({"target": name, "status": "delivered", "where": None} for name in each.landed)
    outcome: Kind = "quarantined" if failed[0].kind == "quarantined" else "accepted"
    return _traced(origin, shown, outcome, {each.target: each.reason for each in failed}, targets)


def _traced(
    origin: Origin,
    shown: Shown,
    outcome: Kind,
    reasons: dict[str, str],
    targets: list[TracedTarget],
) -> Traced:
    """`reasons` are by target, and the pipe's own has none."""
    reason = "; ".join(f"{name}: {why}" if name else why for name, why in reasons.items() if why)
    return {
        "id": shown.id,
        "received": iso(origin.time_ms),
        "outcome": outcome,
        "reason": reason or None,
        "payload": shown.payload,
        "targets": list({tuple(each.values()): each for each in targets}.values()),
    }


def _origin(history: History, index: int) -> Origin:
    return origin_at(history.time_ms, int(history.batch) + history.each_row[index] * ITEM_ROOM)


def _last_of(time_ms: int) -> Origin:
    return Origin(time_ms, NANOSECONDS)


def _cursor(origin: Origin, shown: int) -> str:
    """What is left: all before that origin, and its own records but for so many."""
    return f"{origin.time_ms}-{origin.serial}-{shown}"
