"""Acts on sealed periods: starts the runs that wait for them, and marks stale ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from tidegate.backends.ports import Key, Task
from tidegate.errors import TidegateError
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.sinks import catalog
from tidegate.sinks.catalog import SealEvent
from tidegate.times import SECOND_MS
from tidegate.workflows.definition.graph import WHOLE
from tidegate.workflows.definition.versions import as_scheduled, definition, keep_definition
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.dependencies.view_readers import ViewReader, readers_since
from tidegate.workflows.dependencies.waiters import Reader, readers_from, readers_of
from tidegate.workflows.runs import repairs
from tidegate.workflows.runs.control import load_control
from tidegate.workflows.runs.creation import create, new_run
from tidegate.workflows.runs.ids import COUNTED, parse_id
from tidegate.workflows.runs.state import External, Outbox, Run
from tidegate.workflows.runs.store import amend, counted_runs, graph_of, is_replaced, nudge

_NEAR_MAX = 200


def mark_stale(rt: Runtime, run: Run, *, renew: bool) -> bool:
    """False if that changes nothing. Only a whole run of a schedule's time is renewed."""
    renew = renew and run.kind in COUNTED and run.chosen is None and _makes_runs(rt, run.workflow)
    if run.is_void or (run.stale and (run.renew or not renew)):
        return False
    run.stale, run.renew = True, renew
    run.outbox |= Outbox.STALENESS
    return True


def mark_dependants(rt: Runtime, run: Run) -> None:
    def mark(dependant: Run, node: int) -> bool:
        if dependant.external_of(node) is External.MET:
            return mark_stale(rt, dependant, renew=run.renew)
        # It may be deciding right now that it is met.
        return nudge(dependant, node, rt.now_ms())

    for reader in readers_of(rt, run) if run.kind in COUNTED else ():
        amend(rt, reader.run, partial(mark, node=reader.node))


def renew(rt: Runtime, run: Run) -> bool:
    """Start the late run that follows `run`, unless a newer run has. False if none can come."""
    others = list(counted_runs(rt, run.workflow, run.scheduled_ms, run.scheduled_ms))
    if any(other.replaces(run) for other in others):
        return True
    if run.is_void or not _makes_runs(rt, run.workflow):
        return False
    number = 1 + max((int(o.id.rpartition("-")[2]) for o in others if o.kind == "late"), default=0)
    # Today's graph, over the window that `run` had.
    then = definition(rt, run.definition)
    digest = as_scheduled(rt, keep_definition(rt, run.workflow), then.schedule, then.timezone)
    late = new_run(rt, run.workflow, digest, run.scheduled_ms, "late", str(number))
    late.serial = max(rt.now_ms(), *(other.rank + 1 for other in [run, *others]))
    late.interval, late.in_turn = run.interval, run.in_turn
    create(rt, late)
    return True


def earlier_renewal(rt: Runtime, late: Run) -> Run | None:
    """The run of the time before, while that time's late run is to come or to end.

    Each late run waits for just that one, so they go oldest first at a constant cost.
    """
    near = list(
        counted_runs(rt, late.workflow, 0, late.scheduled_ms - 1, reverse=True, limit=_NEAR_MAX)
    )
    runs = [run for run in near if run.scheduled_ms == near[0].scheduled_ms and not run.is_void]
    for run in runs:
        is_owed = run.renew and not any(other.replaces(run) for other in runs)
        if not run.stuck and (is_owed or (run.kind == "late" and not run.ended)):
            return run
    return None


def withdraw(rt: Runtime, void: Run) -> None:
    """A run has ended without starting, so it does not renew the stale runs of its time.

    A late run is not made again until more late data comes. One that a backfill had spared is.
    """

    def reconsider(run: Run) -> bool:
        run.renew = run.renew and void.kind != "late"
        run.outbox |= Outbox.NOTIFY
        return True

    others = list(counted_runs(rt, void.workflow, void.scheduled_ms, void.scheduled_ms))
    for run in others:
        if run.renew and run.rank < void.rank and not any(each.replaces(run) for each in others):
            amend(rt, run.id, reconsider)


def _makes_runs(rt: Runtime, workflow: str) -> bool:
    settings = rt.project.workflows.get(workflow)
    return bool(settings and settings.schedule) and load_control(rt, workflow).value.enabled


def rerun_dependants(rt: Runtime, run: Run) -> None:
    """Safe to repeat: a dependant that has used the new result is left alone."""
    waiting: dict[str, set[int]] = defaultdict(set)
    for reader in readers_of(rt, run) if run.kind in COUNTED else ():
        if parse_id(reader.run).kind in COUNTED:
            waiting[reader.run].add(reader.node)
    for run_id, nodes in waiting.items():
        amend(rt, run_id, partial(_rerun, rt, run, nodes))


def _rerun(rt: Runtime, upstream: Run, nodes: set[int], run: Run) -> bool:
    graph = graph_of(rt, run)
    used = [node for node in nodes if _used_old_result(rt, upstream, run, node)]
    if not used or is_replaced(rt, run):
        return False
    try:
        repairs.rerun(run, graph, graph.order if WHOLE in used else used, downstream=True)
    except TidegateError:
        # It is running, or its `rerun` settings forbid it.
        return mark_stale(rt, run, renew=False)
    run.repair_serial = max(rt.now_ms() + 1, upstream.repair_serial)
    return True


def _used_old_result(rt: Runtime, upstream: Run, run: Run, node: int) -> bool:
    started_ms = run.started_ms_of(node)
    if run.external_of(node) is not External.MET or not started_ms:
        return False
    if run.followed.get(node, {}).get(upstream.id) == upstream.repair_serial:
        return False
    # One that was let through before the rerun may have started in the middle of it.
    return started_ms < max(upstream.repair_serial, upstream.ended_ms or 0) and any(
        wait.workflow == upstream.workflow and wait.node in (None, *upstream.cascade)
        for wait in graph_of(rt, run).waits[node]
    )


_SPARE_MS = 10 * SECOND_MS

# Changes a run, and says whether it did.
Change = Callable[[Run], bool]


def on_sealed(rt: Runtime, task: Task) -> None:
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
            enqueue(rt, task)
            return
        run = amend(rt, run_id, partial(_apply, changes[run_id]))
        if run_id in entries and (run is None or _is_done_with(rt, run)):
            # So the work of the next notice, or of this one's next round, does not grow.
            rt.table.delete_many(entries[run_id])
    for notice in notices:
        # A crash before this repeats the telling, which changes nothing twice.
        catalog.dismiss(rt, sink, notice)


def _readers(rt: Runtime, sink: str, notices: Sequence[SealEvent]) -> Iterator[Reader]:
    for reader in readers_from(rt, f"sink:{sink}", min(each.start_ms for each in notices)):
        first_ms, last_ms = reader.window
        # A notice may span many periods: all those before the sink began.
        if any(each.start_ms <= last_ms and first_ms < each.end_ms for each in notices):
            yield reader


def _readers_before_rename(rt: Runtime, sink: str, late: Sequence[SealEvent]) -> Iterator[Reader]:
    """They read those periods from a sink that no longer gets their late records."""
    if late:
        known = lineage.current(rt)
        holders = {gap.holder for gap in known.gaps if gap.sink == sink}
        for holder in sorted(holders & known.retired.keys()):
            yield from _readers(rt, holder, late)


def _viewers(
    rt: Runtime, sink: str, late: Sequence[SealEvent]
) -> Iterator[tuple[Key, ViewReader, int]]:
    """Each with its entry's key, and the start of the first period whose late records it missed."""
    if not late:
        return
    added = {notice: _added_keys(rt, sink, notice) for notice in late}
    for each in readers_since(rt, sink, min(notice.start_ms for notice in late)):
        if starts := [n.start_ms for n, keys in added.items() if each.value.missed(n, keys)]:
            yield each.key, each.value, min(starts)


def _added_keys(rt: Runtime, sink: str, notice: SealEvent) -> list[str]:
    objects = catalog.period_objects(rt, sink, notice.start_ms, notice.revision)
    return [each.key for each in objects if each.revision == notice.revision]


def _apply(changes: Sequence[Change], run: Run) -> bool:
    return sum(change(run) for change in changes) > 0


def _tell(rt: Runtime, sink: str, newest: Mapping[int, int], node: int, run: Run) -> bool:
    if run.external_of(node) is not External.MET:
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
