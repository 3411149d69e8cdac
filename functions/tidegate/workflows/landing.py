"""Acts on sealed periods: starts the runs that wait for them, and marks stale ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from tidegate.backends.ports import Key, Wake
from tidegate.runtime import Runtime
from tidegate.sinks import catalog
from tidegate.sinks.catalog import Notice
from tidegate.times import SECOND_MS
from tidegate.work import wake
from tidegate.workflows import lineage
from tidegate.workflows.definitions import graph_of
from tidegate.workflows.lateness import mark_stale
from tidegate.workflows.state import Outside, Run
from tidegate.workflows.store import amend, is_replaced, nudge
from tidegate.workflows.view_readers import ViewReader, readers_since
from tidegate.workflows.waiters import Reader, readers_from

_SPARE_MS = 10 * SECOND_MS

# Changes a run, and says whether it did.
Change = Callable[[Run], bool]


def on_sealed(rt: Runtime, task: Wake) -> None:
    sink = task.name
    notices = catalog.notices(rt, sink)
    if not notices:
        return
    late = [notice for notice in notices if notice.late]
    newest: dict[int, int] = {}
    for notice in notices:
        newest[notice.start_ms] = max(notice.revision, newest.get(notice.start_ms, 0))
    changes: dict[str, list[Change]] = defaultdict(list)
    entries: dict[str, list[Key]] = defaultdict(list)
    for reader in _readers(rt, sink, notices):
        changes[reader.run].append(partial(_tell, rt, sink, newest, reader.node))
    for reader in _readers_before_rename(rt, sink, late):
        changes[reader.run].append(partial(mark_stale, rt, renew=False))
    for key, viewer, start_ms in _viewers(rt, sink, late):
        changes[viewer.run].append(partial(_tell_viewer, rt, viewer, start_ms))
        entries[viewer.run].append(key)
    # Oldest first, so that a late run finds the time before it already marked.
    for run_id in sorted(changes):
        if rt.remaining_ms() < _SPARE_MS:
            wake(rt, task)
            return
        run = amend(rt, run_id, partial(_apply, changes[run_id]))
        if run_id in entries and (run is None or _is_done_with(rt, run)):
            # So the work of the next notice, or of this one's next round, does not grow.
            rt.table.delete_many(entries[run_id])
    for notice in notices:
        # A crash before this repeats the telling, which changes nothing twice.
        catalog.dismiss(rt, sink, notice)


def _readers(rt: Runtime, sink: str, notices: Sequence[Notice]) -> Iterator[Reader]:
    for reader in readers_from(rt, f"sink:{sink}", min(each.start_ms for each in notices)):
        first_ms, last_ms = reader.window
        # A notice may span many periods: all those before the sink began.
        if any(each.start_ms <= last_ms and first_ms < each.end_ms for each in notices):
            yield reader


def _readers_before_rename(rt: Runtime, sink: str, late: Sequence[Notice]) -> Iterator[Reader]:
    """They read those periods from a sink that no longer gets their late records."""
    if late:
        known = lineage.current(rt)
        holders = {gap.holder for gap in known.gaps if gap.sink == sink}
        for holder in sorted(holders & known.retired.keys()):
            yield from _readers(rt, holder, late)


def _viewers(
    rt: Runtime, sink: str, late: Sequence[Notice]
) -> Iterator[tuple[Key, ViewReader, int]]:
    """Each with its entry's key, and the start of the first period whose late records it missed."""
    if not late:
        return
    added = {notice: _added_keys(rt, sink, notice) for notice in late}
    for each in readers_since(rt, sink, min(notice.start_ms for notice in late)):
        if starts := [n.start_ms for n, keys in added.items() if each.value.missed(n, keys)]:
            yield each.key, each.value, min(starts)


def _added_keys(rt: Runtime, sink: str, notice: Notice) -> list[str]:
    objects = catalog.period_objects(rt, sink, notice.start_ms, notice.revision)
    return [each.key for each in objects if each.revision == notice.revision]


def _apply(changes: Sequence[Change], run: Run) -> bool:
    return sum(change(run) for change in changes) > 0


def _tell(rt: Runtime, sink: str, newest: Mapping[int, int], node: int, run: Run) -> bool:
    if run.outside_of(node) is not Outside.MET:
        return nudge(run, node, rt.now_ms())
    used = run.revisions_of(node).get(sink, {})
    if all(revision >= newest.get(start_ms, 0) for start_ms, revision in used.items()):
        return False
    return mark_stale(rt, run, renew=_reruns(rt, run))


def _tell_viewer(rt: Runtime, viewer: ViewReader, start_ms: int, run: Run) -> bool:
    state = run.nodes[viewer.node]
    if state.attempt < viewer.attempt:
        # The step that starts it is under way. The write makes that step register again.
        return not run.ended
    if state.attempt > viewer.attempt or not state.started_ms:
        return False
    # A late run reads periods after its own time only because it is late. If those renewed it,
    # a trickle of late records would rerun every time that there has ever been, again and again.
    is_own = run.kind != "late" or start_ms < run.scheduled_ms
    was_in_turn, run.in_turn = run.in_turn, True
    return mark_stale(rt, run, renew=is_own and _reruns(rt, run)) or not was_in_turn


def _reruns(rt: Runtime, run: Run) -> bool:
    workflow = rt.project.workflows.get(run.workflow) or graph_of(rt, run).workflow
    return workflow.on_late == "rerun"


def _is_done_with(rt: Runtime, run: Run) -> bool:
    """Whether more late data would change nothing about it."""
    return run.stale and (not _reruns(rt, run) or is_replaced(rt, run))
