"""Which times of a backfill need no run, for `--missing` and `--resume`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.project.model import Project
from tidegate.project.workflows import Dependency, dependencies_of, reachable
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.graph import WHOLE, Graph
from tidegate.workflows.definition.versions import resolved
from tidegate.workflows.definition.windows import interval_at
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.dependencies.waiting_dependants import serial_times
from tidegate.workflows.runs.control import current_control, load_control
from tidegate.workflows.runs.ids import run_id
from tidegate.workflows.runs.scopes import interval_of
from tidegate.workflows.runs.spans import Backfill, Span, load_backfill
from tidegate.workflows.runs.state import Run, Status
from tidegate.workflows.runs.store import counted_runs, graph_of
from tidegate.workflows.triggers.backfill_plan import awaited_window
from tidegate.workflows.triggers.scheduler import caught_up

Time = tuple[str, int]  # a workflow, and one of its scheduled times

_PASSED = (Status.SUCCEEDED, Status.SKIPPED)


class Result(NamedTuple):
    """The run that has given a time a good result, or that is on its way to one."""

    run_id: str
    stored: tuple[Run, Graph] | None = None  # None if the schedule has yet to make it


def results_of(rt: Runtime, spans: Sequence[Span], resumed: Backfill | None) -> dict[Time, Result]:
    """For a time that `resumed` was to run again, what came before it does not count."""
    names_of = lineage.current(rt).names_of
    earlier = resumed.spans if resumed else ()
    owed = {names_of(span.workflow)[0]: set(span.times()) for span in earlier}
    found: dict[Time, Result] = {}
    for span in spans:
        for time_ms in _coming(rt, span):
            found[span.workflow, time_ms] = Result(run_id(span.workflow, time_ms))
        for time_ms, runs in _runs_by_time(rt, names_of(span.workflow), span).items():
            if resumed and time_ms in owed.get(span.workflow, ()):
                runs = [run for run in runs if run.rank >= resumed.rank]
            if result := _result([(run, graph_of(rt, run)) for run in runs], span):
                found[span.workflow, time_ms] = result
    return found


def leave_out(
    rt: Runtime, spans: Sequence[Span], results: Mapping[Time, Result], resumed: Backfill | None
) -> list[Span]:
    """Leaves a time out if it has a result, and nothing that it waited for is or will be newer."""
    times = {span.workflow: list(span.times()) for span in spans}
    missing = {(name, at) for name, every in times.items() for at in every} - results.keys()
    dependants: dict[Time, list[Time]] = defaultdict(list)
    for time, wait, awaited in _waits(rt.project, spans, times):
        dependants[awaited].append(time)
        if time in results and _is_outdated(results[time], wait, results.get(awaited)):
            missing.add(time)
    missing |= reachable(missing, dependants.__getitem__)

    def stretches(name: str) -> Iterator[tuple[int, int]]:
        for is_missing, stretch in groupby(times[name], lambda at: (name, at) in missing):
            if not is_missing:
                done = list(stretch)
                yield done[0], done[-1]

    root, *others = (replace(span, done=tuple(stretches(span.workflow))) for span in spans)
    serial = serial_times(rt, root).difference(resumed.spans[0].times() if resumed else ())
    return [replace(root, left=frozenset(serial)), *others]


def _coming(rt: Runtime, span: Span) -> Iterator[int]:
    """Once a schedule has started, these include the past times that it has to catch up on."""
    name, now_ms = span.workflow, rt.now_ms()
    control = caught_up(current_control(rt, name), rt.project.workflow(name), now_ms)
    has_started = load_control(rt, name).value.cursor_ms is not None
    if control.enabled:
        yield from control.coming(max(span.first_ms, 0 if has_started else now_ms), span.last_ms)


def _runs_by_time(rt: Runtime, names: Sequence[str], span: Span) -> dict[int, list[Run]]:
    """Leaves out the runs that a backfill's kill has yet to reach."""

    @cache
    def is_killed(suffix: str) -> bool:
        backfill = load_backfill(rt, suffix)
        return backfill is not None and backfill.value.killed

    found: dict[int, list[Run]] = defaultdict(list)
    for name in names:
        for run in counted_runs(rt, name, span.first_ms, span.last_ms):
            if run.ended or run.repaired or not (run.backfill and is_killed(run.backfill)):
                found[run.scheduled_ms].append(run)
    return found


def _result(runs: Sequence[tuple[Run, Graph]], span: Span) -> Result | None:
    """Asks the newest run that has the nodes, as a dependant would."""
    chosen = span.chosen
    for run, graph in sorted(runs, key=lambda each: -each[0].rank):
        nodes = {graph.names[index]: run.nodes[index] for index in graph.order}
        has_nodes = run.chosen is None if chosen is None else nodes.keys() >= set(chosen)
        if not has_nodes or run.ended_unstarted or run.stuck:
            continue
        if interval_of(run, graph) != interval_at(span.history, run.scheduled_ms):
            return None  # an edit of the schedule has given this time another window
        passed = chosen is not None and all(nodes[name].status in _PASSED for name in chosen)
        is_good = not run.stale and (passed or run.status is Status.SUCCEEDED)
        return Result(run.id, (run, graph)) if is_good or not run.ended else None
    return None


def _waits(
    project: Project, spans: Sequence[Span], times: Mapping[str, list[int]]
) -> Iterator[tuple[Time, Dependency, Time]]:
    """Each time of a dependant, with each time of a span, also its own, that it waits for."""
    by_name = {span.workflow: span for span in spans}
    for span in spans[1:]:
        for wait in dependencies_of(resolved(project, span.workflow)):
            theirs = by_name.get(wait.workflow or "")
            if theirs is None or not (wait.node is None or theirs.includes(wait.node)):
                continue
            upstream = times[theirs.workflow]
            for time_ms in times[span.workflow]:
                if window := awaited_window(span.history, wait, time_ms, theirs.history):
                    first, end = (bisect_left(upstream, at) for at in (window[0], window[1] + 1))
                    for at in upstream[first:end]:
                        yield (span.workflow, time_ms), wait, (theirs.workflow, at)


def _is_outdated(own: Result, wait: Dependency, awaited: Result | None) -> bool:
    """Whether the part that waits began before what it waits for had ended."""
    if own.stored is None or awaited is None or awaited.stored is None:
        return False
    (run, graph), (upstream, theirs) = own.stored, awaited.stored
    nodes = [
        node
        for node, waits in graph.waits.items()
        if any((each.workflow, each.node) == (wait.workflow, wait.node) for each in waits)
    ]
    node = theirs.index.get(wait.node or "")
    ended_ms = upstream.ended_ms
    if node is not None and upstream.nodes[node].status in _PASSED:
        ended_ms = upstream.nodes[node].ended_ms
    starts = filter(None, map(run.started_ms_of, nodes or [WHOLE]))
    return any(ended_ms is None or started_ms < ended_ms for started_ms in starts)
