"""Starts a replay or an erase, which a worker then carries out, and says how far it has got."""

from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta

from tidegate.errors import NotFoundError, TidegateError
from tidegate.repair import jobs
from tidegate.repair.erase.plan import plan_erase
from tidegate.repair.jobs import Kind, Report
from tidegate.repair.replay.plan import plan_replay
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso, parse_end_time, parse_time


class Repair(TypedDict):
    """One that is refused has changed nothing. `error` says why, or why it is being tried again.

    `example` names a stored record on which today's stages fail, until the next job has ended.
    """

    id: str
    kind: Kind
    target: str
    dry_run: bool
    status: Literal["running", "succeeded", "refused"]
    started: str
    ended: str | None
    step: str
    done: int
    total: int
    error: str | None
    example: str | None
    result: Annotated[Any, Meta(description="What the command prints with --json, once it ends.")]


def replay_range(rt: Runtime, sink: str, first: str, last: str) -> tuple[int, int]:
    """Times are read in the sink's zone, so that a date means the directory of that name."""
    zone = rt.project.zone(rt.project.sink(sink))
    return parse_time(first, zone), parse_end_time(last, zone)


def start_replay(
    rt: Runtime, sink: str, from_ms: int, to_ms: int, *, drop: bool = False, dry_run: bool = False
) -> Repair:
    """Of the periods that hold those two times, and all between."""
    plan = plan_replay(rt, sink, from_ms, to_ms, drop=drop)
    return _described(jobs.start(rt, sink, plan, dry_run=dry_run))


def start_erase(rt: Runtime, target: str, where: str, *, dry_run: bool = False) -> Repair:
    """`target` is a sink's name or a table's."""
    return _described(jobs.start(rt, target, plan_erase(rt, target, where), dry_run=dry_run))


def status(rt: Runtime, repair: str) -> Repair:
    """How far a replay or an erase has got, or its result."""
    if not (found := jobs.find(rt, repair)):
        raise NotFoundError(f"there is no replay or erase {repair!r}; see `tidegate repairs`")
    return _described(found)


def newest(rt: Runtime, limit: int) -> list[Repair]:
    return list(map(_described, jobs.newest(rt, limit)))


def kill_repair(rt: Runtime, repair: str) -> Repair:
    """Stop a replay or an erase that has changed nothing yet."""
    if status(rt, repair)["status"] == "succeeded":
        raise TidegateError(f"{repair} has already succeeded; there is nothing to kill")
    jobs.refuse(rt, repair, "it was killed")
    return status(rt, repair)


def _described(report: Report) -> Repair:
    ended = bool(report.ended_ms)
    return {
        "id": report.id,
        "kind": report.kind,
        "target": report.target,
        "dry_run": report.dry_run,
        "status": "running" if not ended else "refused" if report.refusal else "succeeded",
        "started": iso(report.started_ms),
        "ended": iso(report.ended_ms) if ended else None,
        "step": report.step,
        "done": report.done,
        "total": report.total,
        "error": report.refusal or report.trouble or None,
        "example": report.example or None,
        "result": report.result if ended else None,
    }
