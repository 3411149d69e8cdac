"""Finds the periods whose erased rows may still have their records in the archive.

Once a transform has been edited, a stored row may match while its record no longer does.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tidegate.backends import stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES, Delete, Write
from tidegate.journal.archive.history import History
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.matcher import Verdict
from tidegate.repair.erase.plan import ErasePlan, Sought
from tidegate.repair.erase.published import objects
from tidegate.sinks import state
from tidegate.sinks.state import Steps

# The job's item holds them.
_PERIODS_MAX = 5000
_MARKS_A_COMMIT = TRANSACTION_MAX_WRITES // 2


class Watched(NamedTuple):
    lost: set[str]  # the periods that have lost rows
    revisited: set[str]


def watched_periods(erasure: Erasure) -> Watched:
    """A keyed table's records are found by their keys, whatever else has changed."""
    if erasure.is_seeking or erasure.is_keyed:
        return Watched(set(), set())
    earlier = state.UNJUDGED.query(erasure.rt, erasure.plan.sink)
    return Watched(_that_lost_rows(erasure), {each.key.sort.partition("#")[0] for each in earlier})


def _that_lost_rows(erasure: Erasure) -> set[str]:
    found = objects.changed_periods(erasure)
    if erasure.plan.table:
        from tidegate.repair.erase.published import tables

        found.update(map(state.period_sort, tables.changed_periods(erasure)))
    return found


def note(
    erasure: Erasure,
    watched: Watched,
    history: History,
    parents: Sequence[int],
    verdicts: Sequence[Verdict],
) -> None:
    """`parents` and `verdicts` are those of today's items."""
    tallies = list(zip(watched, (erasure.plan.periods, erasure.plan.revisited), strict=True))
    sent = [
        [
            (periods, period, one.events)
            for one in each.sent
            if one.target == erasure.target and not one.invalid
            for wanted, periods in tallies
            if (period := state.period_sort(one.period)) in wanted
        ]
        for each in history.outcomes
    ]
    if not any(sent):
        return
    # If records open into other items today, each is judged as a whole.
    is_aligned = list(parents) == list(history.each_parent)
    found = defaultdict[int, set[Verdict]](set)
    for number, verdict in enumerate(verdicts):
        found[number if is_aligned else parents[number]].add(verdict)
    for number, index in enumerate(history.indexes):
        own = found.get(number if is_aligned else history.each_parent[number], set())
        for periods, period, rows in sent[index] if own else ():
            if period in periods or len(periods) < _PERIODS_MAX:
                sought = periods.setdefault(period, Sought())
                sought.rows += rows
                sought.matched += rows * (True in own)
                sought.unjudged += rows * (None in own)


def _unmatched(plan: ErasePlan) -> int:
    return plan.counts.rows - sum(each.matched for each in plan.periods.values())


def _suspects(erasure: Erasure) -> dict[str, Sought]:
    """Those with no match; or all, if more rows were erased than the matching records gave."""
    plan = erasure.plan
    is_short = _unmatched(plan) > 0 and not erasure.turn.report.dry_run
    return {p: e for p, e in plan.periods.items() if is_short or e.unjudged or not e.matched}


def is_any_left(erasure: Erasure) -> bool:
    """Whether the records that stay in the archive gave a period more rows than it now has."""
    removed = not erasure.turn.report.dry_run
    left = {p: e.rows - e.matched for p, e in _suspects(erasure).items() if not e.unjudged}
    # Or an earlier erase, of another sink, has taken them already.
    return bool(left) and any(left[p] >= rows + removed for p, rows in _rows(erasure, left))


def _rows(erasure: Erasure, periods: Collection[str]) -> Iterator[tuple[str, int]]:
    if not erasure.plan.table:
        for period in periods:
            listed = state.OBJECTS.values(erasure.rt, erasure.plan.sink, prefix=f"{period}#")
            yield period, sum(each.records for each in listed)
        return
    from tidegate.repair.erase.published import tables
    from tidegate.tables.reads import count_rows

    files = tables.open_files(erasure)
    for each in tables.changed_periods(erasure):
        if files and (period := state.period_sort(each)) in periods:
            yield period, count_rows(files.table, files.table.files(each), each)


def mark(erasure: Erasure) -> Steps:
    """For a replay, which must not bring those rows back."""
    plan = erasure.plan
    marks = {p: stored.put(state.UNFOUND.key(plan.sink, p), p) for p in _suspects(erasure)}
    writes = sorted({**marks, **_marks_of_unjudged(erasure)}.items())
    while some := [each for each in writes if each[0] > plan.after][:_MARKS_A_COMMIT]:
        yield
        plan.after = some[-1][0]
        erasure.turn.commit(*(write for _, write in some))


def _marks_of_unjudged(erasure: Erasure) -> dict[str, Write]:
    """A period's counts cannot show such a record, if another sink's erase has taken another.

    So it is marked until the same erase has judged it whole, or one has found enough records that
    have no row. 16 bits tell the same condition, and are too few to give its text away.
    """
    plan, writes = erasure.plan, dict[str, Write]()
    own = f"{zlib.crc32(plan.condition.sql.encode()) & 0xFFFF:04x}"
    for each in state.UNJUDGED.query(erasure.rt, plan.sink):
        period, _, condition = each.key.sort.partition("#")
        found = plan.revisited.get(period, Sought())
        is_judged = condition == own and not found.unjudged
        if is_judged or (not plan.counts.rows and found.matched >= each.value):
            writes[each.key.sort] = Delete(each.key)
    for period, found in plan.periods.items():
        if (rows := min(found.unjudged, _unmatched(plan))) > 0:
            key = state.UNJUDGED.key(plan.sink, f"{period}#{own}")
            writes[key.sort] = stored.put(key, rows)
    return writes
