"""Looks up the status of a run's external dependencies, and registers to be told of changes."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tidegate.backends.ports import ConflictError
from tidegate.lake.periods import Period, period_unit
from tidegate.project.workflows import Dependency
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog
from tidegate.times import compact
from tidegate.workflows.definition.graph import WHOLE, Graph
from tidegate.workflows.definition.renames import Gap, is_keyed, whole_sinks
from tidegate.workflows.definition.windows import SINGLE, Window, narrowed, periods_in, run_window
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.dependencies.late_runs import (
    decide_late_run,
    earlier_late_run,
    inherit_staleness,
)
from tidegate.workflows.dependencies.lineage import ALL_TIME
from tidegate.workflows.dependencies.waiters import await_notification, register_reader
from tidegate.workflows.runs.control import Control, current_control
from tidegate.workflows.runs.scopes import interval_of
from tidegate.workflows.runs.spans import Backfill, Span, load_backfill
from tidegate.workflows.runs.state import External, Run, Status, as_ranges
from tidegate.workflows.runs.store import counted_runs, graph_of

_ROUNDS_MAX = 5
_PASSED = (Status.SUCCEEDED, Status.SKIPPED)


def look_up_dependencies(
    rt: Runtime, run: Run, graph: Graph, node: int, *, listen: bool = True
) -> None:
    """Sets the node's `external` status in `run`. Without `listen` nothing is written."""
    found = _Lookup(rt, run, graph, node, listen)
    results = {
        found.of_sink(wait) if wait.sink else found.of_workflow(wait)
        for wait in binding_waits(run, graph, node)
    }
    if gaps_for(rt, run, graph, node):
        results.add(External.BLOCKED)
    if node == WHOLE and run.waits_for_earlier_late_run and results <= {External.MET}:
        results.add(found.of_earlier_late_run())
    external = next((o for o in (External.BLOCKED, External.PENDING) if o in results), External.MET)
    run.set_external(node, external)
    if external is External.MET:
        if node in run.periods and run.revisions_of(node) != found.periods:
            decide_late_run(rt, run, is_wanted=False)  # the nodes that a rerun kept saw older data
        if found.periods:
            run.periods[node] = {sink: as_ranges(used) for sink, used in found.periods.items()}
        if followed := {each.id: each.repair_serial for each in found.used if each.cascade}:
            run.followed[node] = followed
        for used in found.used:
            if used.stale:
                inherit_staleness(rt, run, used)


def binding_waits(run: Run, graph: Graph, node: int) -> list[Dependency]:
    """Leaves out other workflows for a debug run of chosen nodes, which needs only its data."""
    is_debug = run.kind == "manual" and run.chosen is not None
    return [wait for wait in graph.waits.get(node, ()) if wait.sink or not is_debug]


def upstream_of(rt: Runtime, run: Run, graph: Graph, wait: Dependency) -> "Upstream | None":
    """Finds the upstream times that a dependency means. Returns None if there are none."""
    assert wait.workflow is not None and wait.match is not None
    names = lineage.current(rt).names_of(wait.workflow)
    control = current_control(rt, names[0])
    backfill = _own_backfill(rt, run, wait)
    whole = _window(run, graph, wait)
    window: Window | None = whole
    if wait.match in SINGLE:
        span = backfill[1] if backfill else None
        window = narrowed(wait.match, whole, span.history) if span else None
        if not (window and span and (any(span.times(*window)) or span.is_done(window.last_ms))):
            window = narrowed(wait.match, whole, control.history) if control.history else None
            is_coming = window and any(control.coming(*window))
            if not is_coming and (window is None or window.last_ms < control.edited_ms):
                window = _last_made(rt, names, whole)
    return Upstream(run, wait, names, control, window, backfill) if window else None


def awaited_periods(rt: Runtime, run: Run, graph: Graph, wait: Dependency) -> list[Period] | None:
    """Returns None if the project no longer has that sink, or the sink no longer has periods."""
    assert wait.sink is not None and wait.match is not None
    sink = rt.project.sinks.get(wait.sink)
    if sink is None or period_unit(sink) is None:
        return None
    by_days = wait.match == "previous_day" or (graph.schedule and graph.schedule.at_most_daily)
    window, day_zone = _window(run, graph, wait), graph.zone if by_days else None
    return periods_in(window, wait, sink, rt.project.zone(sink), day_zone)


def gaps_for(rt: Runtime, run: Run, graph: Graph, node: int) -> list[Gap]:
    """The gaps that would have a node, or the whole run, read only a part of its data."""
    read_whole = () if node == WHOLE else whole_sinks(rt.project, graph.nodes[node])
    windows = [(sink, ALL_TIME) for sink in sorted(read_whole)]
    for wait in graph.waits.get(node, ()):
        if wait.sink and is_keyed(rt.project, wait.sink):
            windows.append((wait.sink, ALL_TIME))
        elif wait.sink and (periods := awaited_periods(rt, run, graph, wait)):
            windows.append((wait.sink, Period(periods[0].start_ms, periods[-1].end_ms)))
    gaps = (gap for each in windows for gap in lineage.gaps_in(rt, run.workflow, *each))
    return list(dict.fromkeys(gaps))


class UpstreamStatus(NamedTuple):
    """The status of one upstream time, and the run that decides it, if there is one yet."""

    time_ms: int
    external: External
    run: Run | None = None


@dataclass(frozen=True)
class Upstream:
    """The times of another workflow that a run waits for."""

    waiter: Run
    wait: Dependency
    names: list[str]  # the workflow's name today, and then its earlier names
    control: Control  # read before the runs, so that a time behind its cursor has its run
    window: Window
    # The waiter's own backfill, and its span of this workflow, if that makes what is awaited.
    backfill: tuple[Backfill, Span] | None

    @property
    def workflow(self) -> str:
        return self.names[0]

    def statuses(self, rt: Runtime) -> list[UpstreamStatus]:
        found: dict[int, list[Run]] = defaultdict(list)
        for name in self.names:
            for run in counted_runs(rt, name, *self.window):
                found[run.scheduled_ms].append(run)
        own = set(self.backfill[1].times(*self.window)) if self.backfill else set()
        # A past time with no such run was dropped, or lies outside the effective period.
        made = {at for at, runs in found.items() if any(self._is_awaited(rt, r) for r in runs)}
        coming = set(self.control.coming(*self.window))
        statuses = (
            self._status_at(rt, at, found[at], is_own=at in own, is_coming=at in coming)
            for at in sorted({*made, *own, *coming})
        )
        return [each for each in statuses if each]

    def _status_at(
        self, rt: Runtime, time_ms: int, runs: list[Run], *, is_own: bool, is_coming: bool
    ) -> UpstreamStatus | None:
        if is_own and self.backfill:
            runs = [run for run in runs if run.rank >= self.backfill[0].rank]
        candidates = [run for run in runs if self._includes(rt, run)]
        if not candidates and any(run.kind == "scheduled" for run in runs):
            return None  # it ran before the awaited node was added
        candidates.sort(key=lambda run: -run.rank)
        # A run that never started decides its time only if no other does, or will.
        started = [run for run in candidates if not run.ended_unstarted]
        if started or (is_coming and not is_own):
            candidates = started
        for run in candidates:
            leads = run.leads or self._stands_in(run)
            if leads and not run.stuck and self._has_passed(rt, run) is None:
                return UpstreamStatus(time_ms, External.PENDING, run)
        for run in candidates:
            if (passed := self._has_passed(rt, run)) is None:
                continue
            # One late run of each time is waited for. In a trickle, some time always awaits more.
            is_new = passed and run.kind == "late" and run.created_ms > self.waiter.created_ms
            if run.needs_late_run and self.waiter.kind == "late" and not is_new:
                return UpstreamStatus(time_ms, External.PENDING, candidates[0])
            return UpstreamStatus(time_ms, External.MET if passed else External.BLOCKED, run)
        moving = [run for run in candidates if not run.stuck]
        if candidates and not moving:
            return UpstreamStatus(time_ms, External.BLOCKED, candidates[0])
        return UpstreamStatus(time_ms, External.PENDING, moving[0] if moving else None)

    def _is_awaited(self, rt: Runtime, run: Run) -> bool:
        if run.kind != "backfill" or (run.leads and not run.ended and not run.stuck):
            return True
        return self._stands_in(run) and self._includes(rt, run)

    def _stands_in(self, run: Run) -> bool:
        """Whether the waiter's backfill has left that time to the runs that it already had."""
        return self.backfill is not None and self.backfill[1].is_done(run.scheduled_ms)

    def _includes(self, rt: Runtime, run: Run) -> bool:
        if self.wait.node is None:
            # A backfill's chosen nodes stand for the whole, also where an earlier one ran them.
            span = self.backfill[1] if self.backfill else None
            is_in_span = span and span.first_ms <= run.scheduled_ms <= span.last_ms
            return run.chosen in (None, span.chosen if span and is_in_span else None)
        graph = graph_of(rt, run)
        return graph.index.get(self.wait.node) in graph.included

    def _has_passed(self, rt: Runtime, run: Run) -> bool | None:
        """Whether what is awaited of a run passed. None while it has not ended."""
        if self.wait.node is None:
            return run.status is Status.SUCCEEDED if run.ended else None
        status = run.nodes[graph_of(rt, run).index[self.wait.node]].status
        if status in _PASSED:
            return True
        return False if run.ended or status is Status.FAILED else None


class _Lookup:
    """Gives the status of each of a node's dependencies, and collects what the node would use."""

    def __init__(self, rt: Runtime, run: Run, graph: Graph, node: int, listen: bool) -> None:
        self.rt, self.run, self.graph, self.node, self.listen = rt, run, graph, node, listen
        self.periods: dict[str, dict[int, int]] = {}
        self.used: list[Run] = []  # the upstream runs that count

    def of_sink(self, wait: Dependency) -> External:
        assert wait.sink is not None
        periods = awaited_periods(self.rt, self.run, self.graph, wait)
        if periods is None:
            return External.BLOCKED
        used = self.periods.setdefault(wait.sink, {})
        if not periods:
            return External.MET
        self._register(f"sink:{wait.sink}", Window(periods[0].start_ms, periods[-1].start_ms))
        revisions = catalog.sealed_revisions(self.rt, wait.sink, periods)
        used.update(revisions)
        return External.MET if len(revisions) == len(periods) else External.PENDING

    def of_workflow(self, wait: Dependency) -> External:
        # Register for a time that is unmet, and then check that it still is.
        awaited_ms = None
        for round_number in range(_ROUNDS_MAX):
            upstream = upstream_of(self.rt, self.run, self.graph, wait)
            if upstream is None:
                return External.MET
            for name in upstream.names if round_number == 0 else ():
                self._register(f"workflow:{name}", upstream.window)
            statuses = upstream.statuses(self.rt)
            if not (unmet := [each for each in statuses if each.external is not External.MET]):
                self.used += [each.run for each in statuses if each.run]
                return External.MET
            # One time is enough to listen for, and the last is the likeliest to be met last.
            last = max(unmet, key=lambda each: (each.external is External.BLOCKED, each.time_ms))
            if last.time_ms == awaited_ms or not self.listen:
                return last.external
            awaited_ms = last.time_ms
            for name in upstream.names:
                await_notification(self.rt, name, compact(awaited_ms), self.run, self.node)
        raise ConflictError(f"the runs of {wait.workflow} are changing too quickly; try again")

    def of_earlier_late_run(self) -> External:
        awaited_ms = None
        while earlier := earlier_late_run(self.rt, self.run):
            if earlier.scheduled_ms == awaited_ms or not self.listen:
                return External.PENDING
            awaited_ms = earlier.scheduled_ms
            await_notification(self.rt, earlier.workflow, compact(awaited_ms), self.run, WHOLE)
        return External.MET

    def _register(self, source: str, window: Window) -> None:
        if self.listen:
            register_reader(self.rt, source, self.run, self.node, window)


def _window(run: Run, graph: Graph, wait: Dependency) -> Window:
    assert wait.match is not None
    interval = interval_of(run, graph)
    return run_window(wait.match, wait.shift_ms, run.scheduled_ms, graph.zone, interval)


def _own_backfill(rt: Runtime, run: Run, wait: Dependency) -> tuple[Backfill, Span] | None:
    found = load_backfill(rt, run.backfill) if run.backfill else None
    for span in found.value.spans if found else ():
        is_included = wait.node is None or span.includes(wait.node)
        if found and span.workflow == wait.workflow and is_included:
            return found.value, span
    return None


def _last_made(rt: Runtime, names: list[str], window: Window) -> Window | None:
    """Finds the last scheduled run, whose time today's schedule cannot give after an edit."""
    times: list[int] = []
    for name in names:
        runs = counted_runs(rt, name, *window, reverse=True)
        times += islice((run.scheduled_ms for run in runs if run.kind == "scheduled"), 1)
    return Window(max(times), max(times)) if times else None
