"""The worker that looks after a table which nodes write. A sink's table is left to its writer.

A node never touches the worker's item. It leaves a note of its own, which is due until the worker
has added it to the schedule.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import (
    TRANSACTION_MAX_WRITES,
    Delete,
    Due,
    Key,
    RefusedError,
    Task,
)
from tidegate.errors import UnavailableError
from tidegate.lake.formats import sink_memory_bytes
from tidegate.lake.periods import Period
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.leases import FencedLease, Lease
from tidegate.tables.schedule import Schedule
from tidegate.times import DAY_MS, MINUTE_MS

# The property with the ids of the columns by which nodes find the rows to replace.
KEY_IDS = "tidegate.key-ids"

_NOTE = "note#"
_STEP_MAX_MS = 5 * MINUTE_MS
# The writes of a loop or a backfill are tidied together, and seldom race with that.
_DELAY_MS = MINUTE_MS


class State(msgspec.Struct):
    lease: Lease | None = None
    schedule: Schedule = msgspec.field(default_factory=Schedule)


@contextmanager
def changing(rt: Runtime, name: str, span: Period) -> Iterator[None]:
    """Has the table looked after, whatever becomes of the commit that is made within this."""
    key, task = Key(_partition(name), _NOTE + rt.unique_name()), Task("table", name)
    # A crash just after this leaves a note that falls due once the invocation must have ended.
    rt.table.write(stored.put(key, span, due=Due(rt.deadline_ms + _DELAY_MS, task)))

    def note_now() -> None:
        with suppress(UnavailableError):
            rt.table.write(stored.put(key, span, due=Due(rt.now_ms() + _DELAY_MS, task)))

    try:
        yield
    except Exception:
        note_now()  # an attempt that stalled may have uploaded files since its note was taken
        raise
    note_now()


def look_after(rt: Runtime, task: Task) -> None:
    worker = FencedLease(rt, Key(_partition(task.name)), State(), task)
    if worker.is_taken:
        return
    with worker.guarded():
        _take_notes(worker, task.name)
        if worker.state.schedule.is_due(rt.now_ms()):
            for _ in _steps(worker, task.name):
                if rt.remaining_ms() < _STEP_MAX_MS:
                    break
        worker.release(worker.state.schedule.due_ms(rt.now_ms()))


def _take_notes(worker: FencedLease[State], name: str) -> None:
    rt, limit = worker.rt, TRANSACTION_MAX_WRITES - 1
    notes = stored.load_all(rt.table, _partition(name), Period, prefix=_NOTE)
    due = [each for each in notes if each.due and each.due.at_ms <= rt.now_ms()]
    for each in due:
        worker.state.schedule.touch(each.value, rt.now_ms(), rt.project.retention.snapshots_ms)
    for start in range(0, len(due), limit):
        worker.commit(*(Delete(each.key, each.version) for each in due[start : start + limit]))


def _steps(worker: FencedLease[State], name: str) -> Iterator[None]:
    rt, state = worker.rt, worker.state
    # A stack that no longer writes the table may have neither the rights nor the libraries for it.
    if name not in rt.project.tables:
        state.schedule = Schedule()
        return
    from tidegate.tables.table import SINK, load_own
    from tidegate.tables.upkeep import Upkeep

    try:
        table = load_own(rt, name)
    except RefusedError as error:
        alert_hourly(
            rt,
            "upkeep_failing",
            f"Table {name} cannot be tidied",
            f"{error}. It is tried each day.",
        )
        state.schedule.retry_ms = rt.now_ms() + DAY_MS
        return
    if not table or SINK in table.metadata.properties:
        state.schedule = Schedule()
        return
    worker.commit()
    key = msgspec.json.decode(table.metadata.properties.get(KEY_IDS, "[]"), type=list[int])
    memory_bytes = sink_memory_bytes(rt.project.runtime)
    yield from Upkeep(table, state.schedule, memory_bytes, worker.commit, key=key).steps()


def _partition(name: str) -> str:
    return f"table#{name}"
