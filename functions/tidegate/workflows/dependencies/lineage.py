"""Stores the renames that edits have made, and says which windows of a sink have gaps."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.backends import snapshots, stored
from tidegate.backends.ports import ConflictError, Key
from tidegate.journal import log
from tidegate.lake.periods import Period
from tidegate.project.model import Project
from tidegate.project.workflows import dependencies_of
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import TICK_MS
from tidegate.sinks import catalog
from tidegate.times import DAY_MS, iso
from tidegate.workflows.definition import renames
from tidegate.workflows.definition.graph import WHOLE
from tidegate.workflows.definition.renames import Gap, Lineage
from tidegate.workflows.definition.timetable import NEVER_MS
from tidegate.workflows.dependencies.view_readers import register_earlier
from tidegate.workflows.runs.control import TRIES_MAX
from tidegate.workflows.runs.state import Run
from tidegate.workflows.runs.store import amend, open_runs, recheck

ALL_TIME = Period(0, NEVER_MS)

_KEY = Key("lineage")
# The runs that an older gap blocks have been seen by now.
_RECENT_MS = 2 * DAY_MS


class Caution(NamedTuple):
    key_path: tuple[str, str]  # in the project file
    problem: str
    fix: str


def current(rt: Runtime) -> Lineage:
    """The lineage as it will be once the tick has reconciled this project."""
    return _updated(rt, _load(rt).value)


def reconcile(rt: Runtime) -> None:
    before = _load(rt)
    if before.value.project == rt.project.digest:
        return
    if not before.value.project:
        register_earlier(rt)
    outline = snapshots.keep(rt.objects, renames.outline_of(rt.project))
    lineage = replace(_updated(rt, before.value), outline=outline)
    try:
        # A crash just after this loses an alert; the runs that wait still say why.
        rt.table.write(stored.swap(before, lineage))
    except ConflictError:
        if _load(rt).value.project != rt.project.digest:
            raise
        return  # another tick or command was first
    for gap in lineage.gaps:
        if gap not in before.value.gaps and _readers(rt, gap) and lacks(rt, lineage, gap, ALL_TIME):
            alert_hourly(
                rt, "sink_gap", f"Sink {gap.sink} has a gap", "; ".join(_caution(rt, gap)[1:])
            )


def gaps_in(rt: Runtime, workflow: str, sink: str, window: Period) -> list[Gap]:
    """The gaps that would make a workflow read only a part of this window."""
    lineage = current(rt)
    names = ("", *lineage.names_of(workflow))
    return [
        gap
        for gap in lineage.gaps
        if gap.sink == sink and gap.workflow in names and lacks(rt, lineage, gap, window)
    ]


def lacks(rt: Runtime, lineage: Lineage, gap: Gap, window: Period) -> bool:
    """Whether a gap reaches into the window. With a holder, only where that may have records."""
    if not gap.holder:
        return gap.start_ms < window.end_ms and window.start_ms < gap.end_ms
    retired = lineage.retired.get(gap.holder)
    # If it stopped just then, all its records are missing, also those dated after the edit.
    has_stopped = retired is not None and retired.ended_ms == gap.end_ms
    if has_stopped and catalog.first_period_ms(rt, gap.holder, window) is not None:
        return True
    first_ms = catalog.first_period_ms(rt, gap.holder, ALL_TIME)
    heads = (log.read_head(rt, pipe).value for pipe in gap.pipes)
    if first_ms is None and not any(f"sink:{gap.holder}" in head.newest for head in heads):
        return False
    first_ms = min(first_ms or NEVER_MS, _began_ms(rt, gap.holder))
    return first_ms < window.end_ms and window.start_ms < gap.end_ms


def describe(gap: Gap) -> str:
    if gap.holder == gap.sink:
        return (
            f"sink {gap.sink} lacks what it stored before its `table` changed at {iso(gap.end_ms)}"
        )
    if gap.holder:
        return f"sink {gap.sink} lacks what sink {gap.holder} took in before {iso(gap.end_ms)}"
    until = "on" if gap.end_ms == NEVER_MS else f"to {iso(gap.end_ms)}"
    return f"no pipe fed sink {gap.sink} from {iso(gap.start_ms)} {until}"


def cautions(rt: Runtime) -> list[Caution]:
    """The warnings to show before this project is deployed or run. It only reads."""
    before = _load(rt).value
    lineage = _updated(rt, before)
    found = [
        _caution(rt, gap)
        for gap in lineage.gaps
        if _readers(rt, gap)
        and (gap not in before.gaps or _still_matters(rt, gap))
        and lacks(rt, lineage, gap, ALL_TIME)
    ]
    for old, new in lineage.renamed.items():
        if old not in before.renamed and new in rt.project.workflows:
            problem = (
                f"workflow {new} takes the place of {old}, so dependants wait for the runs of both"
            )
            fix = f"repair a time of {old} with `tidegate rerun`, or a backfill of {new}"
            found.append(Caution(("workflows", new), problem, fix))
    return found


def accept_gaps(rt: Runtime, sink: str) -> list[Gap]:
    """Forgets the sink's gaps, and lets the runs that they blocked go on. Returns the gaps."""
    accepted: dict[Gap, None] = {}
    for _ in range(TRIES_MAX):
        before = _load(rt)
        if not (gaps := [gap for gap in before.value.gaps if gap.sink == sink]):
            break
        accepted |= dict.fromkeys(gaps)
        kept = [gap for gap in before.value.gaps if gap.sink != sink]
        with suppress(ConflictError):
            # A crash just after this leaves runs waiting, until the command is repeated.
            rt.table.write(stored.swap(before, replace(before.value, gaps=kept)))
    else:
        raise ConflictError("the project is being changed by others; try again")
    for name, workflow in rt.project.workflows.items():
        is_reader = sink in renames.sinks_of(rt.project, workflow)
        for run_id in list(open_runs(rt, name)) if is_reader else ():
            amend(rt, run_id, partial(_recheck_unstarted, rt.now_ms()))
    return list(accepted)


def _recheck_unstarted(now_ms: int, run: Run) -> bool:
    waiting = [node for node in range(WHOLE, len(run.nodes)) if not run.started_ms_of(node)]
    return sum(recheck(run, node, now_ms) for node in waiting) > 0


def _load(rt: Runtime) -> stored.Stored[Lineage]:
    return stored.load_or(rt.table, _KEY, Lineage())


def _updated(rt: Runtime, lineage: Lineage) -> Lineage:
    if lineage.project == rt.project.digest:
        return lineage
    if not lineage.project:
        return Lineage(rt.project.digest, list(_first_gaps(rt)))
    before = snapshots.recall(rt.objects, lineage.outline, Project)
    return renames.revised(lineage, before, rt.project, rt.now_ms(), partial(_began_ms, rt))


def _first_gaps(rt: Runtime) -> Iterator[Gap]:
    """With no earlier project to compare, the journals still tell which sinks a pipe has fed."""
    for name, pipe in rt.project.pipes.items():
        sinks = [target.sink for target in pipe.to if target.sink]
        fed = (each.partition(":") for each in log.read_head(rt, name).value.newest)
        for holder in [each for kind, _, each in fed if kind == "sink" and each not in sinks]:
            for sink in sinks:
                state = catalog.writer_state(rt, sink)
                is_younger = not state.backlogs or _began_ms(rt, holder) + TICK_MS < state.began_ms
                if is_younger and state.began_ms > rt.now_ms() - _RECENT_MS:
                    yield Gap(sink, 0, state.began_ms, holder, frozenset([name]))


def _began_ms(rt: Runtime, sink: str) -> int:
    return catalog.writer_state(rt, sink).began_ms


def _readers(rt: Runtime, gap: Gap) -> list[str]:
    return [
        name
        for name, workflow in rt.project.workflows.items()
        if gap.workflow in ("", name) and gap.sink in renames.sinks_of(rt.project, workflow)
    ]


def _still_matters(rt: Runtime, gap: Gap) -> bool:
    readers = [rt.project.workflows[name] for name in _readers(rt, gap)]
    nodes = (node for each in readers for node in each.nodes.values())
    waits = (wait for each in readers for wait in dependencies_of(each) if wait.sink == gap.sink)
    lookback_ms = max((wait.lookback_ms for wait in waits), default=0)
    is_recent = gap.end_ms > rt.now_ms() - _RECENT_MS - lookback_ms
    is_whole = any(gap.sink in renames.whole_sinks(rt.project, node) for node in nodes)
    return is_recent or is_whole or renames.is_keyed(rt.project, gap.sink)


def _caution(rt: Runtime, gap: Gap) -> Caution:
    readers = ", ".join(_readers(rt, gap))
    problem = f"{describe(gap)}, so runs of {readers} that need that time will wait"
    keep = "the old sink until the new one has a whole window" if gap.holder else "the sink fed"
    fix = f"keep {keep}, or afterwards run `tidegate accept-gap {gap.sink}` to go on without it"
    return Caution(("sinks", gap.sink), problem, fix)
