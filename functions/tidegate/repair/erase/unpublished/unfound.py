"""Finds the periods whose erased rows may still have their records in the archive.

Once a transform has been edited, a stored row may match while its record no longer does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from tidegate.backends import stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES
from tidegate.journal.archive.history import History
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.matcher import Verdict
from tidegate.repair.erase.plan import Sought
from tidegate.repair.erase.published import objects
from tidegate.sinks import state
from tidegate.sinks.state import Steps

# The job's item holds them.
_PERIODS_MAX = 5000
_MARKS_A_COMMIT = TRANSACTION_MAX_WRITES // 2


def periods_that_lost_rows(erasure: Erasure) -> set[str]:
    """A keyed table's records are found by their keys, whatever else has changed."""
    if erasure.is_seeking or erasure.is_keyed:
        return set()
    found = objects.changed_periods(erasure)
    if erasure.plan.table:
        from tidegate.repair.erase.published import tables

        found.update(map(state.period_sort, tables.changed_periods(erasure)))
    return found


def note(
    erasure: Erasure,
    lost: set[str],
    history: History,
    parents: Sequence[int],
    verdicts: Sequence[Verdict],
) -> None:
    """`parents` and `verdicts` are those of today's items."""
    sent = [
        [
            (period, one.events)
            for one in each.sent
            if one.target == erasure.target and not one.invalid
            if (period := state.period_sort(one.period)) in lost
        ]
        for each in history.outcomes
    ]
    if not any(sent):
        return
    by_record, periods = defaultdict[int, set[Verdict]](set), erasure.plan.periods
    for parent, verdict in zip(parents, verdicts, strict=True):
        by_record[parent].add(verdict)
    for parent, index in zip(history.each_parent, history.indexes, strict=True):
        for period, rows in sent[index] if parent in by_record else ():
            if period in periods or len(periods) < _PERIODS_MAX:
                own = periods.setdefault(period, Sought())
                own.rows += rows
                own.has_matched |= True in by_record[parent]
                own.has_unjudged |= None in by_record[parent]


def is_any_left(erasure: Erasure) -> bool:
    """Whether a period lost rows whose records are all in the archive, and none of them matches."""
    plan, removed = erasure.plan, not erasure.turn.report.dry_run
    left = {p: e.rows for p, e in plan.periods.items() if not (e.has_matched or e.has_unjudged)}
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
    periods = sorted(
        p for p, each in plan.periods.items() if each.has_unjudged or not each.has_matched
    )
    while some := [each for each in periods if each > plan.after][:_MARKS_A_COMMIT]:
        yield
        plan.after = some[-1]
        erasure.turn.commit(*(stored.put(state.UNFOUND.key(plan.sink, p), p) for p in some))
