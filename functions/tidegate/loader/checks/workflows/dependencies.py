"""Checks external dependencies, and describes what each one waits for."""

import re
from collections.abc import Iterator
from itertools import islice

from tidegate.lake.periods import period_unit
from tidegate.loader.checks.findings import Finding, Findings, suggest
from tidegate.project.model import Project
from tidegate.project.values import KeyPath, spell_duration
from tidegate.project.workflows import Dependency, Match, Workflow, each_node
from tidegate.workflows.definition.timetable import NEVER_MS, fires
from tidegate.workflows.definition.windows import (
    LOOKBACK_MAX_MS,
    match_of,
    own_schedule,
    periods_in,
    run_window,
)

_RUNS: dict[Match, str] = {
    "day": "every run of {} scheduled on the same local day",
    "previous_day": "every run of {} scheduled on the day before",
    "interval": "every run of {} scheduled after its own previous time, up to this one",
    "nearest": "the last run of {} scheduled at or before its own time",
    "previous": "the last run of {} scheduled before its own time",
}
_PERIODS: dict[Match, str] = {
    "interval": "from its previous scheduled time up to its own",
    "previous_day": "of the day before",
}
_UP_TO_END = re.compile(r"(?i)(?:<=?|\band)\s*(?:timestamptz\s*)?'?\$\{ *interval\.end")
_SAMPLE_FROM_MS = 1_767_225_600_000  # 2026
_SAMPLED_TIMES = 3


def each_wait(name: str, workflow: Workflow) -> Iterator[tuple[KeyPath, str | None, Dependency]]:
    """Each dependency, with its key path and the top-level node that waits, if it is a node's."""
    top = ("workflows", name)
    for number, wait in enumerate(workflow.after):
        yield (*top, "after", number), None, wait
    for key_path, node in each_node(workflow.nodes, top):
        for number, each in enumerate(node.after):
            if isinstance(each, Dependency):
                yield (*key_path, "after", number), str(key_path[len(top) + 1]), each


def _checked_match(project: Project, workflow: Workflow, wait: Dependency) -> Match | None:
    """As `match_of`. A schedule that does not parse is reported elsewhere."""
    try:
        return match_of(project, workflow, wait)
    except ValueError:
        return "nearest"


def check_waits(project: Project, name: str) -> Findings:
    workflow = project.workflows[name]
    for key_path, _, wait in each_wait(name, workflow):
        if workflow.referenceable:
            problem = "a referenceable workflow may have no outside dependency"
            yield Finding(key_path, problem, "move it to the subflow node that calls this workflow")
        elif (wait.workflow is None) == (wait.sink is None) or (wait.sink and wait.node):
            fix = "write {workflow: W}, {workflow: W, node: N} or {sink: S}"
            yield Finding(key_path, "this dependency does not name one thing", fix)
        elif wait.sink:
            found = list(_check_sink_wait(project, workflow, wait.sink, wait.match, key_path))
            yield from found or _check_view_reaches_end(project, workflow, wait, key_path)
        else:
            yield from _check_workflow_wait(project, workflow, wait, key_path)
        if wait.lookback_ms:
            yield from _check_lookback(project, wait, (*key_path, "lookback"))


def describe_waits(project: Project) -> list[str]:
    """One sentence for each external dependency of a project that has passed the checks."""
    sentences = []
    for name, workflow in project.workflows.items():
        for _, node, wait in each_wait(name, workflow):
            match = match_of(project, workflow, wait) or "nearest"
            if wait.sink:
                unit = period_unit(project.sink(wait.sink))
                back = spell_duration(wait.lookback_ms)
                more = f", and those of a lookback of {back}," if wait.lookback_ms else ""
                what = f"the {unit}s of sink {wait.sink} {_PERIODS[match]}{more} to be sealed"
            else:
                what = (f"node {wait.node} in " if wait.node else "") + _RUNS[match]
                what = what.format(wait.workflow)
            shift = f", in a window {spell_duration(wait.shift_ms)} later" if wait.shift_ms else ""
            who = f"node {node} of {name}" if node else name
            sentences.append(f"{who} waits for {what}{shift}")
    return sentences


def _check_sink_wait(
    project: Project, workflow: Workflow, sink: str, match: Match | None, key_path: KeyPath
) -> Findings:
    if sink not in project.sinks:
        fix = suggest(sink, project.sinks, "add it under sinks")
        yield Finding((*key_path, "sink"), f"there is no sink named {sink}", fix)
    elif period_unit(project.sinks[sink]) is None:
        problem = f"sink {sink} has no periods, so nothing can depend on it"
        yield Finding((*key_path, "sink"), problem, "add {yyyy}/{MM}/{dd} to its path")
    if match not in (None, *_PERIODS):
        problem = f"a sink does not take match: {match}"
        yield Finding((*key_path, "match"), problem, "use interval or previous_day")
    elif match != "previous_day" and workflow.schedule is None:
        problem = "without a schedule there is no interval of periods to wait for"
        yield Finding(key_path, problem, "add a schedule, or match: previous_day")


def _check_view_reaches_end(
    project: Project, workflow: Workflow, wait: Dependency, key_path: KeyPath
) -> Findings:
    """A row that is in one run's interval, but in the next run's periods, is counted by neither."""
    sink = project.sink(wait.sink or "")
    texts = (node.sql for _, node in each_node(workflow.nodes) if isinstance(node.sql, str))
    if sink.key or not any(_UP_TO_END.search(each) and str(wait.sink) in each for each in texts):
        return
    try:
        schedule = own_schedule(project, workflow)
    except ValueError:
        return  # it is reported elsewhere
    if schedule is None:
        return
    own = wait.model_copy(update={"match": wait.match or "interval", "lookback_ms": 0})
    for time_ms in islice(fires(schedule, _SAMPLE_FROM_MS, NEVER_MS), _SAMPLED_TIMES):
        window = run_window(own.match or "interval", own.shift_ms, time_ms, schedule.zone, schedule)
        periods = periods_in(window, own, sink, project.zone(sink), None)
        if not periods or periods[-1].end_ms < time_ms:
            problem = (
                f"the view of {wait.sink} holds whole {period_unit(sink)}s, and ends before "
                "${interval.end}, so SQL that keeps only the interval's rows loses some"
            )
            fix = "schedule it where a period ends, and start it later with a node's `delay`"
            yield Finding(key_path, problem, fix, warning=True)
            return


def _check_lookback(project: Project, wait: Dependency, key_path: KeyPath) -> Findings:
    sink = project.sinks.get(wait.sink or "")
    if wait.sink is None:
        fix = "remove it; `match` and `shift` choose the runs of a workflow"
        yield Finding(key_path, "lookback applies only to a sink", fix)
    elif sink and sink.key:
        problem = f"sink {wait.sink} has a key, so its view already holds all its rows"
        yield Finding(key_path, problem, "remove lookback")
    elif sink and (unit := period_unit(sink)) and wait.lookback_ms > LOOKBACK_MAX_MS[unit]:
        most = spell_duration(LOOKBACK_MAX_MS[unit])
        fix = f"shorten it, or `read` the whole sink as {{sink: {wait.sink}, periods: all}}"
        yield Finding(key_path, f"the lookback is over {most}, the most for a sink of {unit}s", fix)


def _check_workflow_wait(
    project: Project, workflow: Workflow, wait: Dependency, key_path: KeyPath
) -> Findings:
    name, where = wait.workflow or "", (*key_path, "workflow")
    upstream = project.workflows.get(name)
    if upstream is None:
        yield Finding(where, f"there is no workflow named {name}", suggest(name, project.workflows))
        return
    if wait.node is not None and wait.node not in upstream.nodes:
        problem = f"workflow {name} has no node named {wait.node}"
        yield Finding((*key_path, "node"), problem, suggest(wait.node, upstream.nodes))
    if upstream.referenceable:
        problem = f"workflow {name} is referenceable, so nothing may depend on it"
        yield Finding(where, problem, "depend on the subflow node that calls it")
    elif upstream.schedule is None:
        problem = f"workflow {name} has no schedule, so it has no runs that count"
        yield Finding(where, problem, "give it a schedule, or call it with a subflow node")
    elif wait.match == "interval" and workflow.schedule is None:
        problem = "without a schedule there is no interval"
        yield Finding((*key_path, "match"), problem, "add a schedule, or use another match")
    elif _checked_match(project, workflow, wait) is None:
        problem = f"the schedules differ, so it is not clear which runs of {name} to wait for"
        yield Finding(key_path, problem, f"add match: one of {', '.join(_RUNS)}")
