"""The stored state of a replay or an erase. One is under way at a time, and ended ones are kept."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.blobs import STRAY_AFTER_MS
from tidegate.backends.ports import Check, ConflictError, Delete, Due, Expect, Key, Put, Task
from tidegate.errors import TidegateError, UnavailableError
from tidegate.lake.codecs import CODECS
from tidegate.repair.erase.plan import ErasePlan
from tidegate.repair.replay.plan import ReplayPlan
from tidegate.runtime import repair_lock
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.leases import Lease
from tidegate.runtime.tasks import enqueue
from tidegate.times import DAY_MS

Kind = Literal["replay", "erase"]

TASK = Task("repair", "all")
WORK_PREFIX = "repairs/"
_ENDED = "repairs"
_LAST = Key("repair", "last")
_EXAMPLE = Key("repair", "example")
_ENDED_KEPT_MS = 90 * DAY_MS
_ID_DIGITS = 12
_RACES_MAX = 50


class Report(msgspec.Struct):
    """All that is kept of a job once it has ended."""

    id: str
    kind: Kind
    target: str
    dry_run: bool
    started_ms: int
    ended_ms: int = 0
    step: str = "waiting to start"
    done: int = 0  # of the step's `total`, in its own unit
    total: int = 0
    trouble: str = ""  # why the last try failed
    refusal: str = ""
    # Of a record that fails. It may quote the record, so it is kept only until the next job ends.
    example: str = ""
    packed_result: bytes = b""

    @property
    def result(self) -> Any:
        text = b"".join(CODECS["zstd"].decompress([self.packed_result]))
        return msgspec.json.decode(text or b"null")


class Job(msgspec.Struct):
    report: Report
    plan: ReplayPlan | ErasePlan
    lease: Lease | None = None
    tries: int = 0  # since it last got any further
    waits: int = 0  # in a row
    inboxes_ms: int = 0  # see `Turn.await_inboxes`
    held: str = ""  # the sink whose writer it has replaced
    is_final: bool = False  # it has begun to change data, so it can only go on


class _Last(msgspec.Struct, frozen=True):
    number: int = 0
    token: str = ""  # by which its caller knows a write whose answer was lost


def start(rt: Runtime, target: str, plan: ReplayPlan | ErasePlan, *, dry_run: bool) -> Report:
    kind: Kind = "replay" if isinstance(plan, ReplayPlan) else "erase"
    if not rt.can_repair:
        raise TidegateError(
            f"stack {rt.stack} runs an earlier release of Tidegate, which cannot {kind}; "
            f"run `tidegate deploy --stack {rt.stack}` first"
        )
    now_ms, last = rt.now_ms(), stored.load_or(rt.table, _LAST, _Last())
    own = _Last(last.value.number + 1, rt.unique_name())
    job = Job(Report(f"{kind}-{own.number:04d}", kind, target, dry_run, now_ms), plan)
    lock = stored.put(repair_lock.KEY, job, Expect.ABSENT, Due(now_ms, TASK))
    try:
        # A crash just after this leaves the job due, for the tick.
        rt.table.write(lock, stored.swap(last, own))
    except ConflictError:
        if stored.load_or(rt.table, _LAST, _Last()).value != own:
            other = current(rt)
            raise TidegateError(
                f"{other.report.id if other else 'another repair'} is under way, and one runs at a "
                "time; wait until `tidegate repairs` shows that it has ended"
            ) from None
    enqueue(rt, TASK)
    return job.report


def current(rt: Runtime) -> Job | None:
    found = stored.load(rt.table, repair_lock.KEY, Job)
    return found.value if found else None


def find(rt: Runtime, name: str) -> Report | None:
    if (job := current(rt)) and job.report.id == name:
        return job.report
    found = stored.load(rt.table, _ended_key(name), Report)
    if not found or found.value.id != name:
        return None
    owner, example = stored.load_or(rt.table, _EXAMPLE, ["", ""]).value
    return replace(found.value, example=example if owner == name else "")


def newest(rt: Runtime, limit: int) -> list[Report]:
    job = current(rt)
    ended = stored.load_all(rt.table, _ENDED, Report, reverse=True, limit=limit)
    others = [each.value for each in ended if not (job and job.report.id == each.value.id)]
    return [*([job.report] if job else []), *others][:limit]


def as_ended(rt: Runtime, report: Report) -> list[Put]:
    ended = replace(report, ended_ms=rt.now_ms(), trouble="", example="")
    expires_ms = ended.ended_ms + _ENDED_KEPT_MS
    due = Due(ended.ended_ms + STRAY_AFTER_MS, TASK)
    return [
        stored.put(_ended_key(report.id), ended, expires_ms=expires_ms),
        stored.put(_EXAMPLE, [report.id, report.example], due=due),
    ]


def sweep(rt: Runtime) -> None:
    """A day after the last job: removes its example, and what overtaken workers have written."""
    found = stored.load(rt.table, _EXAMPLE, list[str])
    if found and found.due and found.due.at_ms <= rt.now_ms():
        listed = [each.key for each in rt.objects.state.list(WORK_PREFIX)]
        rt.table.write(Check(repair_lock.KEY, Expect.ABSENT))  # so none of them is in use
        rt.objects.state.delete(listed)
        rt.table.write(Delete(found.key, found.version))


def amend(rt: Runtime, name: str, change: Callable[[Job], None], due_ms: int) -> None:
    """Unless it has ended. This overtakes its worker."""
    for _ in range(_RACES_MAX):
        found = stored.load(rt.table, repair_lock.KEY, Job)
        if not found or found.value.report.id != name:
            return
        change(found.value)
        with suppress(ConflictError):
            rt.table.write(stored.swap(found, found.value, Due(due_ms, TASK)))
            return
    raise UnavailableError(f"{name} is busy; try again")


def refuse(rt: Runtime, name: str, reason: str, example: str = "") -> None:
    """Has the job clean up and end, if it has changed nothing yet."""

    def change(job: Job) -> None:
        if job.is_final:
            raise TidegateError(f"{name} has begun to change data, and must finish; let it end")
        if not job.report.packed_result:
            job.report.refusal = job.report.refusal or reason
            job.report.example = example

    amend(rt, name, change, rt.now_ms())
    enqueue(rt, TASK)


def _ended_key(name: str) -> Key:
    return Key(_ENDED, name.partition("-")[2][:_ID_DIGITS].zfill(_ID_DIGITS))
