"""Carries a backfill out. Its runs have a pool of their own, so they take no live run's slot."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Due, Expect, Key, Task
from tidegate.backends.stored import Stored
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import SECOND_MS
from tidegate.workflows.definition.versions import keep_definition
from tidegate.workflows.dependencies import waiting_dependants
from tidegate.workflows.runs import repairs, slots, store
from tidegate.workflows.runs.control import TRIES_MAX
from tidegate.workflows.runs.creation import new_run, next_serial
from tidegate.workflows.runs.idempotency import start_once
from tidegate.workflows.runs.ids import run_id
from tidegate.workflows.runs.spans import ID_PREFIX, Backfill, Span, backfill_key, load_backfill
from tidegate.workflows.runs.state import Pool, Run
from tidegate.workflows.triggers.backfill_plan import planned_runs

_SPARE_MS = 5 * SECOND_MS


def start(
    rt: Runtime,
    spans: Sequence[Span],
    *,
    parallel: int,
    reverse: bool,
    downstream: bool,
    resumes: str | None,
    marker: Key | None,
) -> str:
    """Returns the backfill's id: this one's, or that of the one that took `marker` first."""
    total = len(planned_runs(spans, reverse=reverse))
    kept = [replace(span, definition=keep_definition(rt, span.workflow)) for span in spans]
    serial = next_serial(rt)
    suffix = f"{serial.number:04d}"
    backfill = Backfill(
        suffix,
        kept,
        parallel,
        reverse,
        serial.rank,
        rt.now_ms(),
        total,
        downstream=downstream,
        resumes=resumes,
    )
    record = stored.put(backfill_key(suffix), backfill, Expect.ANYTHING, _due(rt, backfill))
    # A crash just after leaves it due, and the worker makes its runs.
    started = start_once(rt, marker, backfill.id, record)
    enqueue(rt, Task("backfill", started))
    return started


def kill(rt: Runtime, backfill: Backfill) -> None:
    """From this write on, none of its runs starts. A crash leaves the rest to the worker.

    It has no condition, which would keep losing to a worker that is making runs. It may set
    `made` back, but nothing reads that of a killed backfill.
    """
    key, killed = backfill_key(backfill.suffix), replace(backfill, killed=True)
    for _ in range(TRIES_MAX):
        with suppress(ConflictError):
            rt.table.write(stored.put(key, killed, due=_due(rt, killed)))
            return
    raise ConflictError(f"{backfill.id} is changing too quickly; try again")


def advance(rt: Runtime, task: Task) -> None:
    """Makes the missing runs and starts the first, or kills those that are left."""
    found = load_backfill(rt, task.name.removeprefix(ID_PREFIX))
    if found is None or found.due is None:
        return
    if found.value.killed:
        is_done = _kill_runs(rt, found.value)
    else:
        found = _make_runs(rt, found)
        if is_done := found.value.made == found.value.total:
            waiting_dependants.make_wait(rt, found.value)
            slots.admit(rt, pool_of(found.value))
    if is_done:
        # A crash before this repeats the last part, which changes nothing twice.
        rt.table.write(stored.swap(found, found.value))
    else:
        enqueue(rt, task)


def pool_of(backfill: Backfill, turn: int = 0) -> Pool:
    return Pool(backfill.id, backfill.parallel, f"{turn:06d}")


def planned_ids(backfill: Backfill) -> list[str]:
    """The ids of its runs, in the order in which they start."""
    plan = planned_runs(backfill.spans, reverse=backfill.reverse)
    return [run_id(span.workflow, time_ms, "backfill", backfill.suffix) for time_ms, span in plan]


def runs_of(rt: Runtime, backfill: Backfill) -> Iterator[Run]:
    for span in backfill.spans:
        runs = store.counted_runs(rt, span.workflow, span.first_ms, span.last_ms)
        yield from (run for run in runs if run.backfill == backfill.suffix)


def _due(rt: Runtime, backfill: Backfill) -> Due:
    return Due(rt.now_ms(), Task("backfill", backfill.id))


def _make_runs(rt: Runtime, found: Stored[Backfill]) -> Stored[Backfill]:
    backfill = found.value
    plan = planned_runs(backfill.spans, reverse=backfill.reverse)
    while backfill.made < len(plan) and rt.remaining_ms() > _SPARE_MS:
        some = enumerate(plan[backfill.made : backfill.made + store.RUNS_AT_ONCE], backfill.made)
        runs = [_new_run(rt, backfill, turn, *planned) for turn, planned in some]
        backfill = replace(backfill, made=backfill.made + len(runs))
        # The runs and their count move together. They are not due until they are given a slot.
        progress = stored.swap(found, backfill, found.due)
        version = rt.table.write(progress, *store.creation_writes(runs, None))
        found = Stored(found.key, backfill, version, found.due)
    return found


def _new_run(rt: Runtime, backfill: Backfill, turn: int, time_ms: int, span: Span) -> Run:
    name, digest, suffix = span.workflow, span.definition, backfill.suffix
    run = new_run(rt, name, digest, time_ms, "backfill", suffix, history=span.history)
    run.backfill, run.serial, run.chosen = suffix, backfill.rank, span.chosen
    run.pool, run.leads = pool_of(backfill, turn), backfill.downstream
    return run


def _kill_runs(rt: Runtime, backfill: Backfill) -> bool:
    """Returns False if time ran out first."""

    def kill_run(run: Run) -> bool:
        return repairs.kill(run, store.graph_of(rt, run), rt.now_ms(), alert=False)

    for holder in slots.front(rt, pool_of(backfill))[0]:
        store.amend(rt, holder, kill_run)
    for run in runs_of(rt, backfill):
        if rt.remaining_ms() <= _SPARE_MS:
            return False
        if not run.ended:
            store.amend(rt, run.id, kill_run)
    return True
