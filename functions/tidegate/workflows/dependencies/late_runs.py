"""Decides what late data does to runs: which become stale, and which get a late run.

A seal event marks the runs that used an older revision (`on_sealed`). `decide_late_run` says
whether one is to follow. The run's outbox then passes the mark on (`mark_dependants`), and starts
the late run once the stale one has ended and the back-off has passed (`start_late_run`).
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from tidegate.backends.ports import Key, Task
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.sinks import catalog
from tidegate.sinks.state import SealEvent
from tidegate.times import SECOND_MS
from tidegate.workflows.definition.versions import as_scheduled, definition, keep_definition
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.dependencies.view_readers import ViewReader, readers_since
from tidegate.workflows.dependencies.waiters import Reader, readers_from, readers_of
from tidegate.workflows.runs import store
from tidegate.workflows.runs.control import load_control
from tidegate.workflows.runs.creation import create, new_run
from tidegate.workflows.runs.ids import COUNTED, parse_id
from tidegate.workflows.runs.state import External, Outbox, Run

_SPARE_MS = 10 * SECOND_MS
_NEAR_MAX = 200

# Changes a run, and says whether it did.
_Change = Callable[[Run], bool]


def on_sealed(rt: Runtime, task: Task) -> None:
    """Handles a sink's seal events: waiting runs check again, and outdated runs become stale."""
    sink = task.name
    events = catalog.seal_events(rt, sink)
    if not events:
        return
    newest: dict[int, int] = {}
    for event in events:
        newest[event.start_ms] = max(event.revision, newest.get(event.start_ms, 0))
    changes: dict[str, list[_Change]] = defaultdict(list)
    entries: dict[str, list[Key]] = defaultdict(list)
    for reader in _readers(rt, sink, events):
        changes[reader.run].append(partial(_mark_if_outdated, rt, sink, newest, reader.node))
    if late := [event for event in events if event.late]:
        for reader in _readers_before_rename(rt, sink, late):
            changes[reader.run].append(partial(decide_late_run, rt, is_wanted=False))
        for key, viewer, start_ms in _outdated_view_readers(rt, sink, late):
            changes[viewer.run].append(partial(_mark_if_view_outdated, rt, sink, viewer, start_ms))
            entries[viewer.run].append(key)
    # Oldest first, so that a late run finds the time before it already marked.
    for run_id in sorted(changes):
        if rt.remaining_ms() < _SPARE_MS:
            enqueue(rt, task)
            return
        run = store.amend(rt, run_id, partial(_apply, changes[run_id]))
        if run_id in entries and (run is None or _is_past_late_data(rt, run)):
            # So the work of the next event, or of this one's next round, does not grow.
            rt.table.delete_many(entries[run_id])
    for event in events:
        # A crash before this repeats the changes, and none of them has an effect twice.
        catalog.delete_seal_event(rt, sink, event)


def decide_late_run(rt: Runtime, run: Run, *, is_wanted: bool, sinks: Sequence[str] = ()) -> bool:
    """Marks a run stale, and decides whether a late run follows. False if nothing changes.

    Only a run of the whole workflow, for one of its schedule's times, gets a late run.
    `sinks` are those that had the late records.
    """
    is_eligible = run.kind in COUNTED and run.chosen is None
    gets_one = is_wanted and is_eligible and _makes_runs(rt, run.workflow)
    late_sinks = tuple(sorted({*run.late_sinks, *sinks}))
    # Another sink may have a shorter wait, which matters until the late run is made.
    may_hasten = late_sinks != run.late_sinks and (not run.ended or run.late_run_ms is not None)
    asks_more = gets_one and (may_hasten or not run.needs_late_run)
    if run.ended_unstarted or (run.stale and not asks_more):
        return False
    run.stale, run.needs_late_run, run.late_sinks = True, gets_one, late_sinks
    run.outbox |= Outbox.STALENESS
    return True


def inherit_staleness(rt: Runtime, run: Run, used: Run) -> bool:
    """Marks a run that used a stale one. False if nothing changes."""
    return decide_late_run(rt, run, is_wanted=used.needs_late_run, sinks=used.late_sinks)


def mark_dependants(rt: Runtime, run: Run) -> None:
    """Passes a run's staleness on to the runs that used it."""

    def mark(dependant: Run, node: int) -> bool:
        if dependant.external_of(node) is External.MET:
            return inherit_staleness(rt, dependant, run)
        # It may be deciding right now that it is met.
        return store.recheck(dependant, node, rt.now_ms())

    for reader in readers_of(rt, run):
        store.amend(rt, reader.run, partial(mark, node=reader.node))


def start_late_run(rt: Runtime, run: Run) -> bool:
    """Starts the late run that follows `run`, unless a newer run has. False if none can come.

    If it is too early, this only sets `late_run_ms`, at which the run's step calls it again.
    """
    others = store.runs_of_same_time(rt, run)
    if any(other.replaces(run) for other in others):
        return True
    if run.ended_unstarted or not _makes_runs(rt, run.workflow):
        return False
    if (due_ms := _late_run_due_ms(rt, run)) > rt.now_ms():
        run.late_run_ms = due_ms
        return True
    number = 1 + max((_number(other) for other in others if other.kind == "late"), default=0)
    # Today's graph, over the window that `run` had.
    then = definition(rt, run.definition)
    digest = as_scheduled(rt, keep_definition(rt, run.workflow), then.schedule, then.timezone)
    late = new_run(rt, run.workflow, digest, run.scheduled_ms, "late", str(number))
    late.serial = max(rt.now_ms(), *(other.rank + 1 for other in [run, *others]))
    late.interval, late.reads_other_periods = run.interval, run.reads_other_periods
    create(rt, late)
    return True


def earlier_late_run(rt: Runtime, late: Run) -> Run | None:
    """Returns the run of the time before, while that time's late run has yet to start or to end.

    Each late run waits for just that one, so they go oldest first at a constant cost.
    """
    last_ms = late.scheduled_ms - 1
    near = list(store.counted_runs(rt, late.workflow, 0, last_ms, reverse=True, limit=_NEAR_MAX))
    runs = [r for r in near if r.scheduled_ms == near[0].scheduled_ms and not r.ended_unstarted]
    for run in runs:
        is_open = run.kind == "late" and not run.ended
        if not run.stuck and (is_open or _awaits_late_run(run, runs)):
            return run
    return None


def reconsider_late_runs(rt: Runtime, unstarted: Run) -> None:
    """Handles a run that ended without starting, and so replaces no stale run of its time.

    If it was a late run, the next is made only when more late data comes. If it was a backfill's,
    the late run that it had made needless is made after all.
    """

    def reconsider(run: Run) -> bool:
        run.needs_late_run = run.needs_late_run and unstarted.kind != "late"
        run.outbox |= Outbox.NOTIFY
        return True

    others = store.runs_of_same_time(rt, unstarted)
    for run in others:
        if _awaits_late_run(run, others) and run.rank < unstarted.rank:
            store.amend(rt, run.id, reconsider)


def _late_run_due_ms(rt: Runtime, run: Run) -> int:
    """Late run N goes with a period's revision N + 1, and waits as long after the run before it.

    Counting from when that run was made, and not from when it became stale, keeps the waits of a
    sink, its runs and their dependants from adding up.
    """
    if run.kind != "late":
        return 0
    sinks = filter(None, map(rt.project.sinks.get, run.late_sinks))
    return run.created_ms + min((sink.late_wait_ms(_number(run) + 2) for sink in sinks), default=0)


def _number(late: Run) -> int:
    return int(parse_id(late.id).suffix)


def _awaits_late_run(run: Run, same_time: Sequence[Run]) -> bool:
    return run.needs_late_run and not any(other.replaces(run) for other in same_time)


def _makes_runs(rt: Runtime, workflow: str) -> bool:
    settings = rt.project.workflows.get(workflow)
    return bool(settings and settings.schedule) and load_control(rt, workflow).value.enabled


def _readers(rt: Runtime, sink: str, events: Sequence[SealEvent]) -> Iterator[Reader]:
    for reader in readers_from(rt, f"sink:{sink}", min(each.start_ms for each in events)):
        first_ms, last_ms = reader.window
        # An event may span many periods: all those before the sink began.
        if any(each.start_ms <= last_ms and first_ms < each.end_ms for each in events):
            yield reader


def _readers_before_rename(rt: Runtime, sink: str, late: Sequence[SealEvent]) -> Iterator[Reader]:
    """Yields those that read these periods from a sink that no longer gets their late records."""
    known = lineage.current(rt)
    holders = {gap.holder for gap in known.gaps if gap.sink == sink}
    for holder in sorted(holders & known.retired.keys()):
        yield from _readers(rt, holder, late)


def _outdated_view_readers(
    rt: Runtime, sink: str, late: Sequence[SealEvent]
) -> Iterator[tuple[Key, ViewReader, int]]:
    """Yields each one with its entry's key, and the first period whose late records it missed."""
    added = {event: _changed_keys(rt, sink, event) for event in late}
    for each in readers_since(rt, sink, min(event.start_ms for event in late)):
        if starts := [e.start_ms for e, keys in added.items() if each.value.missed(e, keys)]:
            yield each.key, each.value, min(starts)


def _changed_keys(rt: Runtime, sink: str, event: SealEvent) -> list[str]:
    """A table sink has none, and its readers need none: each reads the whole sink."""
    objects = catalog.period_objects(rt, sink, {event.start_ms: event.revision})
    added = [each.key for each in objects if each.revision == event.revision]
    return [*added, *(event.repaired or ())]


def _apply(changes: Sequence[_Change], run: Run) -> bool:
    return sum(change(run) for change in changes) > 0


def _mark_if_outdated(
    rt: Runtime, sink: str, newest: Mapping[int, int], node: int, run: Run
) -> bool:
    if run.external_of(node) is not External.MET:
        return store.recheck(run, node, rt.now_ms())
    used = run.revisions_of(node).get(sink, {})
    if all(revision >= newest.get(start_ms, 0) for start_ms, revision in used.items()):
        return False
    return decide_late_run(rt, run, is_wanted=_wants_late_runs(rt, run), sinks=[sink])


def _mark_if_view_outdated(
    rt: Runtime, sink: str, viewer: ViewReader, start_ms: int, run: Run
) -> bool:
    state = run.nodes[viewer.node]
    if state.attempt < viewer.attempt:
        # The step that starts it is under way. The write makes that step register again.
        return not run.ended
    if state.attempt > viewer.attempt or not state.started_ms:
        return False
    # A late run reads periods after its own time only because it is late. If those gave it another
    # late run, a trickle of late records would rerun every past time again and again.
    is_own = run.kind != "late" or start_ms < run.scheduled_ms
    was_known, run.reads_other_periods = run.reads_other_periods, True
    is_wanted = is_own and _wants_late_runs(rt, run)
    return decide_late_run(rt, run, is_wanted=is_wanted, sinks=[sink]) or not was_known


def _wants_late_runs(rt: Runtime, run: Run) -> bool:
    workflow = rt.project.workflows.get(run.workflow) or store.graph_of(rt, run).workflow
    return workflow.on_late == "rerun"


def _is_past_late_data(rt: Runtime, run: Run) -> bool:
    """Whether more late data would change nothing about the run."""
    return run.stale and (not _wants_late_runs(rt, run) or store.is_replaced(rt, run))
