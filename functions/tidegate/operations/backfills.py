"""Previews, starts, follows, kills and resumes backfills."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict, final

from msgspec import structs

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Key, Task
from tidegate.backends.stored import Stored
from tidegate.errors import NotFoundError, UnavailableError, UsageError
from tidegate.operations.runs import Run, summaries
from tidegate.project.workflows import SLOTS_MAX
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import SECOND_MS, iso
from tidegate.workflows.definition.variables import workflow_scope
from tidegate.workflows.definition.windows import interval_at
from tidegate.workflows.dependencies import lineage, waiting_dependants
from tidegate.workflows.runs.creation import history_from, require_startable
from tidegate.workflows.runs.idempotency import backfill_marker, resume_marker, started_by
from tidegate.workflows.runs.spans import ID_PREFIX, PARTITION, Span, load_backfill
from tidegate.workflows.runs.spans import Backfill as StoredBackfill
from tidegate.workflows.runs.state import Status
from tidegate.workflows.triggers import backfill, backfill_missing
from tidegate.workflows.triggers.backfill_missing import Result, Time
from tidegate.workflows.triggers.backfill_plan import plan_spans, planned_runs

# How long the caller helps with a kill before it is left to a worker.
_KILLING_MS = 15 * SECOND_MS
# The times that are left out are kept in the backfill's one item. A stretch counts as two.
_LEFT_MAX = 20_000

_Range = TypedDict("_Range", {"from": str, "to": str})


class Backfill(_Range):
    id: str
    workflow: str
    workflows: list[str]
    parallel: int
    reverse: bool
    created: str
    total: int
    killed: bool
    resumes: str | None


@final
class BackfillProgress(Backfill):
    counts: dict[str, int]
    ended: bool


class PlannedRun(TypedDict):
    id: None
    workflow: str
    kind: Literal["backfill"]
    scheduled_time: str
    status: Literal["not_run"]
    stale: bool
    params: dict[str, str]
    nodes: list[str]
    result: str | None  # the run that has given this time a good result, or is on its way to one
    left_out: bool


@dataclass(frozen=True)
class Request:
    workflow: str
    from_ms: int
    to_ms: int  # included
    nodes: Sequence[str] = ()
    downstream: bool = False
    parallel: int = 1
    reverse: bool = False
    missing: bool = False
    resumes: StoredBackfill | None = None


def preview_backfill(rt: Runtime, request: Request) -> list[PlannedRun]:
    """The runs that the backfill would make, in their order, among the times that need none."""
    require_startable(rt, request.workflow)
    every = _every_time(rt, request)
    results = backfill_missing.results_of(rt, every, request.resumes)
    spans = {span.workflow: span for span in _needed(rt, request, every, results)}
    # A time that is left to its own waiting run is not listed.
    listed = [structs.replace(span, done=()) for span in spans.values()]
    previews: list[PlannedRun] = []
    for time_ms, span in planned_runs(listed, reverse=request.reverse):
        result = results.get((span.workflow, time_ms))
        workflow = rt.project.workflow(span.workflow)
        zone = span.history.era_at(time_ms).schedule.zone
        scope = workflow_scope(workflow.params, time_ms, zone, interval_at(span.history, time_ms))
        previews.append(
            {
                "id": None,
                "workflow": span.workflow,
                "kind": "backfill",
                "scheduled_time": iso(time_ms),
                "status": "not_run",
                "stale": False,
                "params": scope.params,
                "nodes": list(span.chosen or workflow.nodes),
                "result": result.run_id if result else None,
                "left_out": spans[span.workflow].is_done(time_ms),
            }
        )
    return previews


def start_backfill(
    rt: Runtime, request: Request, *, idempotency_key: str | None = None
) -> Backfill:
    """A key that was used before gives the backfill that it started."""
    return _start(rt, request, backfill_marker(request.workflow, idempotency_key))


def resume_backfill(rt: Runtime, backfill_id: str, *, parallel: int | None = None) -> Backfill:
    """Start a backfill of what this one left undone. If it is still going, that is the answer."""
    found = _last_of(rt, backfill_id)
    if found.killed:
        _kill_runs(rt, found)
    elif not backfill_progress(rt, found.id)["ended"]:
        return _described(found)
    return _start(rt, _remainder(rt, found, parallel), resume_marker(found.id))


def preview_resume(rt: Runtime, backfill_id: str) -> list[PlannedRun]:
    return preview_backfill(rt, _remainder(rt, _last_of(rt, backfill_id), None))


def backfill_progress(rt: Runtime, backfill_id: str) -> BackfillProgress:
    """The backfill, with its runs counted by status."""
    found = find_backfill(rt, backfill_id).value
    counts = Counter(run.status.word for run in backfill.runs_of(rt, found))
    ended = counts[Status.SUCCEEDED.word] + counts[Status.FAILED.word]
    is_made = found.killed or found.made == found.total
    has_ended = is_made and ended == counts.total()
    return {**_described(found), "counts": dict(counts), "ended": has_ended}


def backfill_runs(rt: Runtime, backfill_id: str) -> list[Run]:
    """Oldest first."""
    return summaries(rt, list(backfill.runs_of(rt, find_backfill(rt, backfill_id).value)))


def list_backfills(rt: Runtime, *, limit: int = 50) -> list[Backfill]:
    """Newest first."""
    found = stored.load_all(rt.table, PARTITION, StoredBackfill, reverse=True, limit=limit)
    return [_described(each.value) for each in found]


def kill_backfill(rt: Runtime, backfill_id: str) -> BackfillProgress:
    """Kill the backfill's runs, and make no more."""
    found = find_backfill(rt, backfill_id)
    backfill.kill(rt, found.value)
    _kill_runs(rt, found.value)
    return backfill_progress(rt, backfill_id)


def find_backfill(rt: Runtime, backfill_id: str) -> Stored[StoredBackfill]:
    number = re.fullmatch(f"{ID_PREFIX}([0-9]{{1,12}})", backfill_id)
    if number is None or (found := load_backfill(rt, number[1])) is None:
        raise NotFoundError(
            f"there is no backfill {backfill_id[:100]!r}; its id ends the id of each of its runs"
        )
    return found


def _kill_runs(rt: Runtime, killed: StoredBackfill) -> None:
    task = Task("backfill", killed.id)
    briefly = replace(rt, deadline_ms=min(rt.deadline_ms, rt.now_ms() + _KILLING_MS))
    try:
        backfill.advance(briefly, task)
    except (ConflictError, UnavailableError):
        # It is killed all the same, and stays due until a worker has ended its runs.
        enqueue(rt, task)


def _last_of(rt: Runtime, backfill_id: str) -> StoredBackfill:
    """The backfill itself, or the last of those that have resumed it."""
    found = find_backfill(rt, backfill_id).value
    while following := started_by(rt, resume_marker(found.id)):
        found = find_backfill(rt, following).value
    return found


def _remainder(rt: Runtime, found: StoredBackfill, parallel: int | None) -> Request:
    root = found.spans[0]
    return Request(
        lineage.current(rt).names_of(root.workflow)[0],
        root.first_ms,
        root.last_ms,
        root.chosen or (),
        found.downstream or len(found.spans) > 1,
        found.parallel if parallel is None else parallel,
        found.reverse,
        missing=True,
        resumes=found,
    )


def _start(rt: Runtime, request: Request, marker: Key | None) -> Backfill:
    require_startable(rt, request.workflow)
    started = started_by(rt, marker) or backfill.start(
        rt,
        _spans(rt, request),
        parallel=request.parallel,
        reverse=request.reverse,
        downstream=request.downstream,
        resumes=request.resumes.id if request.resumes else None,
        marker=marker,
    )
    return _described(find_backfill(rt, started).value)


def _spans(rt: Runtime, request: Request) -> list[Span]:
    every = _every_time(rt, request)
    results = backfill_missing.results_of(rt, every, request.resumes) if request.missing else {}
    return _needed(rt, request, every, results)


def _needed(
    rt: Runtime, request: Request, spans: list[Span], results: dict[Time, Result]
) -> list[Span]:
    if request.missing:
        spans = backfill_missing.leave_out(rt, spans, results, request.resumes)
    spans = waiting_dependants.leave_out(rt, spans)
    if sum(len(span.left) + 2 * len(span.done) for span in spans) > _LEFT_MAX:
        raise UsageError(
            "too many separate times have a result or a waiting run; backfill shorter ranges"
        )
    return spans


def _every_time(rt: Runtime, request: Request) -> list[Span]:
    if not 1 <= request.parallel <= SLOTS_MAX:
        raise UsageError(f"a backfill runs 1 to {SLOTS_MAX:,} at a time; change `parallel`")
    return plan_spans(
        rt.project,
        lambda workflow: history_from(rt, workflow, request.from_ms),
        request.workflow,
        request.from_ms,
        request.to_ms,
        nodes=request.nodes,
        downstream=request.downstream,
        now_ms=rt.now_ms(),
    )


def _described(found: StoredBackfill) -> Backfill:
    root = found.spans[0]
    return {
        "id": found.id,
        "workflow": root.workflow,
        "from": iso(root.first_ms),
        "to": iso(root.last_ms),
        "workflows": [span.workflow for span in found.spans],
        "parallel": found.parallel,
        "reverse": found.reverse,
        "created": iso(found.created_ms),
        "total": found.total,
        "killed": found.killed,
        "resumes": found.resumes,
    }
