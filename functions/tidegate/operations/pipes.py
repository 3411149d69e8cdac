"""Counts a pipe's records, and stops and starts it."""

from collections import Counter
from typing import Literal, NotRequired, TypedDict

from tidegate.backends import stored
from tidegate.backends.ports import Due
from tidegate.connectors.health import State, health_of
from tidegate.errors import TidegateError
from tidegate.journal import inbox, log
from tidegate.journal.cursors import Cursor, cursor_key, parked_batches, read_cursor
from tidegate.journal.log import Head
from tidegate.journal.prepared import OUTCOMES, total
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.sinks.catalog import writer_state
from tidegate.sinks.state import TIMERS, UNSEALED
from tidegate.times import iso

PipeStatus = Literal["enabled", "disabled", "blocked"]


class TargetStats(TypedDict):
    target: str
    routed: int
    delivered: int
    invalid: int
    dead_lettered: int
    discarded: int
    pending: int
    error: NotRequired[str]
    late_until: NotRequired[str]


class SourceHealth(TypedDict):
    """`lag_ms` and `backlog` are null where the source does not tell."""

    state: State
    last_success: str | None
    last_error: str | None
    last_error_time: str | None
    lag_ms: int | None
    backlog: int | None


class PipeStats(TypedDict):
    state: PipeStatus
    reason: NotRequired[str]
    rejected: int
    received: int
    duplicate: int
    filtered: int
    quarantined: int
    accepted: int
    targets: list[TargetStats]
    health: SourceHealth


class Stats(TypedDict):
    pipes: dict[str, PipeStats]


class PipeState(TypedDict):
    pipe: str
    state: PipeStatus
    resumed: NotRequired[list[str]]


def stats(rt: Runtime) -> Stats:
    """Every pipe's counts, as `tidegate stats` gives them."""
    return {"pipes": {name: pipe_stats(rt, name) for name in rt.project.pipes}}


def pipe_stats(rt: Runtime, pipe: str) -> PipeStats:
    """One pipe's state and counts."""
    named = [target.name for target in rt.project.pipe(pipe).to]
    known = dict.fromkeys([*named, *log.read_head(rt, pipe).value.newest])
    # Read before the counts of what was routed, so that `pending` is never negative.
    progress = {target: _progress(rt, pipe, target) for target in known}
    head = log.read_head(rt, pipe).value
    counts = _counts(rt, pipe, head)
    targets = [_target_stats(rt, pipe, name, each, counts) for name, each in progress.items()]
    for each in targets:
        if until_ms := _late_until_ms(rt, pipe, each["target"]):
            each["late_until"] = iso(until_ms)
    reasons = [head.blocked] if head.blocked else []
    reasons += [
        f"{name} is blocked ({cursor.blocked.error}); `tidegate resume {pipe}` tries the batch "
        "again, and with --skip dead-letters it"
        for name, (cursor, _) in progress.items()
        if cursor.blocked and not cursor.skip
    ]
    found: PipeStats = {
        "state": "blocked" if reasons and not head.disabled else head.state,
        "rejected": counts["rejected"],
        "received": sum(counts[outcome] for outcome in OUTCOMES),
        "duplicate": counts["duplicate"],
        "filtered": counts["filtered"],
        "quarantined": counts["quarantined"],
        "accepted": counts["accepted"],
        "targets": [each for each in targets if each["target"] in named or each["pending"]],
        "health": _health(rt, pipe),
    }
    if reasons:
        found["reason"] = "; ".join(reasons)
    return found


def _late_until_ms(rt: Runtime, pipe: str, target: str) -> int | None:
    """When the last of the late records that wait in a sink get their revision."""
    task = log.task_of(pipe, target)
    marks = UNSEALED.values(rt, task.name) if task.kind == "sink" else []
    last = max((mark.timer for mark in marks), default="")
    timer = TIMERS.get(rt, task.name, last) if last else None
    return timer.value.at_ms if timer else None


def _health(rt: Runtime, pipe: str) -> SourceHealth:
    state, attempts, lag_ms, backlog = health_of(rt, pipe)
    return {
        "state": state,
        "last_success": iso(attempts.success_ms) if attempts.success_ms else None,
        "last_error": attempts.error or None,
        "last_error_time": iso(attempts.error_ms) if attempts.error else None,
        "lag_ms": lag_ms,
        "backlog": backlog,
    }


def set_enabled(rt: Runtime, pipe: str, enabled: bool) -> PipeState:
    """A disabled pipe takes nothing in. What it already holds is still delivered."""
    rt.project.pipe(pipe)
    log.amend_head(rt, pipe, lambda head: setattr(head, "disabled", not enabled))
    return {"pipe": pipe, "state": pipe_stats(rt, pipe)["state"]}


def resume(rt: Runtime, pipe: str, *, skip: bool = False, new_epoch: bool = False) -> PipeState:
    rt.project.pipe(pipe)
    head = log.read_head(rt, pipe).value
    if new_epoch and not head.blocked:
        raise TidegateError(
            f"pipe {pipe} is not blocked by a recreated topic, and a new epoch would store "
            "redelivered records twice; leave out --new-epoch"
        )
    if new_epoch:
        log.amend_head(rt, pipe, _begin_epoch)
    resumed = [target for target in head.newest if _resume_target(rt, pipe, target, skip)]
    if head.blocked and not new_epoch and not resumed:
        raise TidegateError(head.blocked)
    return {"pipe": pipe, "state": pipe_stats(rt, pipe)["state"], "resumed": resumed}


def _begin_epoch(head: Head) -> None:
    if head.blocked:
        head.epoch, head.partitions, head.blocked = head.epoch + 1, {}, ""


def _resume_target(rt: Runtime, pipe: str, target: str, skip: bool) -> bool:
    found = stored.load(rt.table, cursor_key(pipe, target), Cursor)
    if found is None or found.value.blocked is None:
        return False
    cursor = found.value
    cursor.lease, cursor.skip = None, skip
    if not skip and cursor.blocked:
        cursor.blocked.attempts = 0
        cursor.sending, cursor.blocked = cursor.blocked, None
    task = log.task_of(pipe, target)
    # A crash just after this leaves the cursor due, for the tick.
    rt.table.write(stored.swap(found, cursor, Due(rt.now_ms(), task)))
    enqueue(rt, task)
    return True


def pending_events(rt: Runtime, pipe: str) -> dict[str, int]:
    """The pending events of each target. The project need not have the pipe any more."""
    counts = _counts(rt, pipe, log.read_head(rt, pipe).value)
    targets = [name.removeprefix("routed ") for name in counts if name.startswith("routed ")]
    found = (_target_stats(rt, pipe, each, _progress(rt, pipe, each), counts) for each in targets)
    return {each["target"]: each["pending"] for each in found if each["pending"] > 0}


def _counts(rt: Runtime, pipe: str, head: Head) -> Counter[str]:
    drained = set(inbox.read_drained(rt, pipe).value.keys)
    waiting = (each.value.counts for each in inbox.items(rt, pipe) if each.key not in drained)
    return Counter(total(head.counts, *waiting))


def _progress(rt: Runtime, pipe: str, target: str) -> tuple[Cursor, int]:
    """The target's cursor, and how many events it has found invalid since their intake."""
    task = log.task_of(pipe, target)
    if task.kind == "sink":
        writer = writer_state(rt, task.name)
        return Cursor(delivered=writer.delivered.get(pipe, 0)), writer.invalid.get(pipe, 0)
    return read_cursor(rt, pipe, target), 0


def _target_stats(
    rt: Runtime, pipe: str, target: str, progress: tuple[Cursor, int], counts: Counter[str]
) -> TargetStats:
    cursor, refused = progress
    routed, invalid = counts[f"routed {target}"], counts[f"invalid {target}"] + refused
    dead_lettered = cursor.dead_lettered - counts[f"revived {target}"]
    found: TargetStats = {
        "target": target,
        "routed": routed,
        "delivered": cursor.delivered,
        "invalid": invalid,
        "dead_lettered": dead_lettered,
        "discarded": cursor.discarded,
        "pending": routed - cursor.delivered - invalid - dead_lettered - cursor.discarded,
    }
    for batch in parked_batches(rt, pipe, target, limit=1) if cursor.parked else ():
        found["error"] = batch.value.error
    return found
