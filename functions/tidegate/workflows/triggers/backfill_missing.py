"""Which times of a backfill need no run, for `--missing` and `--resume`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.project.model import Project
from tidegate.project.workflows import Dependency, dependencies_of, reachable
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.versions import resolved
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.runs.control import current_control
from tidegate.workflows.runs.ids import run_id
from tidegate.workflows.runs.spans import Backfill, Span
from tidegate.workflows.runs.state import Run, Status
from tidegate.workflows.runs.store import counted_runs, graph_of
from tidegate.workflows.triggers.backfill_plan import awaited_window

Time = tuple[str, int]  # a workflow, and one of its scheduled times

_PASSED = (Status.SUCCEEDED, Status.SKIPPED)


class Result(NamedTuple):
    """The run that has given a time a good result, or that is on its way to one."""

    run_id: str
    ended_ms: int | None = None
    node_ends: Mapping[str, int] = {}


def results_of(rt: Runtime, spans: Sequence[Span], resumed: Backfill | None) -> dict[Time, Result]:
    """For a time that `resumed` was to run again, what came before it does not count."""
    owed = {(s.workflow, at) for s in (resumed.spans if resumed else ()) for at in s.times()}
    found: dict[Time, Result] = {}
    for span in spans:
        if (control := current_control(rt, span.workflow)).enabled:
            for time_ms in control.coming(max(span.first_ms, rt.now_ms()), span.last_ms):
                found[span.workflow, time_ms] = Result(run_id(span.workflow, time_ms))
        for time_ms, runs in _runs_by_time(rt, span).items():
            if resumed and (span.workflow, time_ms) in owed:
                runs = [run for run in runs if run.rank >= resumed.rank]
            if result := _result([(run, graph_of(rt, run)) for run in runs], span.chosen):
                found[span.workflow, time_ms] = result
    return found


def leave_out(
    project: Project, spans: Sequence[Span], results: Mapping[Time, Result]
) -> list[Span]:
    """Leaves a time out if it has a result, and nothing that it waited for is or will be newer."""
    missing = {(s.workflow, at) for s in spans for at in s.times()} - results.keys()
    dependants: dict[Time, list[Time]] = defaultdict(list)
    for time, wait, awaited in _waits(project, spans):
        dependants[awaited].append(time)
        if time in results and _is_outdated(results[time], wait, results.get(awaited)):
            missing.add(time)
    missing |= reachable(missing, dependants.__getitem__)
    return [
        replace(
            span, left=frozenset(at for at in span.times() if (span.workflow, at) not in missing)
        )
        for span in spans
    ]


def _runs_by_time(rt: Runtime, span: Span) -> dict[int, list[Run]]:
    found: dict[int, list[Run]] = defaultdict(list)
    for name in lineage.current(rt).names_of(span.workflow):
        for run in counted_runs(rt, name, span.first_ms, span.last_ms):
            found[run.scheduled_ms].append(run)
    return found


def _result(runs: Sequence[tuple[Run, Graph]], chosen: Sequence[str] | None) -> Result | None:
    """Asks the newest run that has the nodes, as a dependant would."""
    for run, graph in sorted(runs, key=lambda each: -each[0].rank):
        nodes = {graph.names[index]: run.nodes[index] for index in graph.order}
        has_nodes = run.chosen is None if chosen is None else nodes.keys() >= set(chosen)
        if not has_nodes or run.ended_unstarted or run.stuck:
            continue
        if not run.ended:
            return Result(run.id)
        passed = chosen is not None and all(nodes[name].status in _PASSED for name in chosen)
        if run.stale or not (passed or run.status is Status.SUCCEEDED):
            return None
        return Result(run.id, run.ended_ms, {name: each.ended_ms for name, each in nodes.items()})
    return None


def _waits(project: Project, spans: Sequence[Span]) -> Iterator[tuple[Time, Dependency, Time]]:
    """Each time of a dependant, with each time of another span that it waits for."""
    upstream = {span.workflow: (span, list(span.times())) for span in spans}
    for span in spans[1:]:
        for wait in dependencies_of(resolved(project, span.workflow)):
            theirs, times = upstream.get(wait.workflow or "", (span, []))
            if theirs is span or not (wait.node is None or theirs.includes(wait.node)):
                continue
            for time_ms in upstream[span.workflow][1]:
                if window := awaited_window(span.history, wait, time_ms, theirs.history):
                    first, end = (bisect_left(times, at) for at in (window[0], window[1] + 1))
                    for at in times[first:end]:
                        yield (span.workflow, time_ms), wait, (theirs.workflow, at)


def _is_outdated(own: Result, wait: Dependency, awaited: Result | None) -> bool:
    if own.ended_ms is None or awaited is None or awaited.ended_ms is None:
        return False
    return awaited.node_ends.get(wait.node or "", awaited.ended_ms) > own.ended_ms
