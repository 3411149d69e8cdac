"""Makes runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Key, Task
from tidegate.errors import TidegateError, UnavailableError, UsageError
from tidegate.events import exact_json
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import SECOND_MS
from tidegate.workflows.definition.timetable import History
from tidegate.workflows.definition.versions import as_scheduled, definition, keep_definition
from tidegate.workflows.definition.windows import interval_at
from tidegate.workflows.runs.control import TRIES_MAX, Control, current_control
from tidegate.workflows.runs.idempotency import run_marker, start_once, started_by
from tidegate.workflows.runs.ids import COUNTED, Kind, parse_id, run_id
from tidegate.workflows.runs.slots import live_pool
from tidegate.workflows.runs.state import QUEUED, Freezes, NodeState, Run
from tidegate.workflows.runs.store import LoadedRun, commit, counted_runs, creation_writes, load_run
from tidegate.workflows.runs.values import store_json

_SERIAL = Key("serial")


class Serial(msgspec.Struct, frozen=True):
    """Numbers what people start, and ranks it above every run that was made before."""

    number: int = 0
    rank: int = 0


def next_serial(rt: Runtime) -> Serial:
    for _ in range(TRIES_MAX):
        last = stored.load_or(rt.table, _SERIAL, Serial())
        serial = Serial(last.value.number + 1, max(last.value.rank, rt.now_ms()) + 1)
        with suppress(ConflictError):
            # A crash just after leaves a number unused.
            rt.table.write(stored.swap(last, serial))
            return serial
    raise ConflictError("too many runs are being started at once; try again")


def new_run(
    rt: Runtime,
    workflow: str,
    digest: str,
    time_ms: int,
    kind: Kind,
    suffix: str = "",
    *,
    history: History | None = None,
) -> Run:
    """Makes a run that is not yet stored, and is queued for one of its workflow's slots."""
    interval = None
    if history and history.edits:
        interval = interval_at(history, time_ms)
        if kind in COUNTED:
            era = history.era_at(time_ms)
            digest = as_scheduled(rt, digest, era.cron, era.timezone)
    settings = definition(rt, digest)
    identity = run_id(workflow, time_ms, kind, suffix)
    deadline_ms = settings.deadline_ms if kind in ("scheduled", "event") else None
    return Run(
        id=identity,
        workflow=workflow,
        kind=kind,
        scheduled_ms=time_ms,
        created_ms=rt.now_ms(),
        definition=digest,
        nodes=[NodeState() for _ in settings.nodes],
        serial=0 if kind == "event" else rt.now_ms(),
        pool=live_pool(workflow, settings.max_active, parse_id(identity).sort),
        slot=QUEUED,
        deadline_ms=None if deadline_ms is None else time_ms + deadline_ms,
        interval=interval,
    )


def new_scheduled_run(rt: Runtime, name: str, digest: str, control: Control, time_ms: int) -> Run:
    run = new_run(rt, name, digest, time_ms, "scheduled", history=control.history)
    run.freezes = control.presets.get(time_ms, Freezes())
    return run


def history_from(rt: Runtime, workflow: str, first_ms: int) -> History | None:
    """The schedules that a request from this time on means: none that never had a run."""
    history = current_control(rt, workflow).history
    if history and history.edits and first_ms < (edit_ms := history.edits[-1].ended_ms):
        earlier = counted_runs(rt, workflow, 0, edit_ms - 1, reverse=True)
        if not any(run.kind == "scheduled" for run in earlier):
            return history.unedited
    return history


def _history_by_hand(rt: Runtime, workflow: str, time_ms: int) -> History | None:
    """A past time that only today's schedule has is taken as that schedule means it."""
    history = history_from(rt, workflow, time_ms)
    if history and history.edits and history.before(time_ms + 1) != time_ms:
        return None if history.unedited.before(time_ms + 1) == time_ms else history
    return history


def create(rt: Runtime, run: Run) -> None:
    """Stores a run, unless there is one with its id, and enqueues its first step."""
    try:
        commit(rt, LoadedRun(run), rt.now_ms())
    except ConflictError:
        if load_run(rt, run.id) is None:
            raise UnavailableError(f"{run.id} lost a race for the table; try again") from None
    enqueue(rt, Task("run", run.id))


def require_startable(rt: Runtime, workflow: str) -> None:
    if rt.project.workflow(workflow).referenceable:
        raise UsageError(
            f"workflow {workflow} is referenceable, so it runs only through a `subflow` node "
            "or `on_failure`; run a workflow that calls it"
        )


def start_event_run(rt: Runtime, workflow: str, *, at_ms: int, key: str, input_json: bytes) -> str:
    """The same `at_ms` and `key` give the same run, and runs are listed in their order."""
    suffix = f"{at_ms % SECOND_MS:03d}-{key}"
    control = current_control(rt, workflow)
    if workflow not in rt.project.workflows or not control.enabled:
        # A push that is repeated after a crash has succeeded, whatever has changed since.
        if load_run(rt, identity := run_id(workflow, at_ms, "event", suffix)):
            return identity
        rt.project.workflow(workflow)
        raise TidegateError(f"workflow {workflow} is disabled; run `tidegate enable {workflow}`")
    digest = keep_definition(rt, workflow)
    run = new_run(rt, workflow, digest, at_ms, "event", suffix, history=control.history)
    run.input = store_json(rt, run.id, "input", input_json)
    create(rt, run)
    return run.id


def start_manual_run(
    rt: Runtime,
    workflow: str,
    *,
    at_ms: int,
    params: Mapping[str, Any],
    chosen: Sequence[str] | None,
    input_json: bytes | None,
    idempotency_key: str | None,
) -> str:
    """Returns the run's id. With a key that was used before, it is the earlier run's."""
    marker = run_marker(workflow, idempotency_key)
    if earlier := started_by(rt, marker):
        return earlier
    serial = next_serial(rt)
    digest = keep_definition(rt, workflow)
    history = _history_by_hand(rt, workflow, at_ms)
    run = new_run(rt, workflow, digest, at_ms, "manual", f"{serial.number:04d}", history=history)
    run.serial, run.chosen = serial.rank, None if chosen is None else tuple(chosen)
    if params:
        run.params = store_json(rt, run.id, "params", exact_json.dumps(params))
    if input_json is not None:
        run.input = store_json(rt, run.id, "input", input_json)
    if marker is None:
        create(rt, run)
        return run.id
    started = start_once(rt, marker, run.id, *creation_writes([run], rt.now_ms()))
    enqueue(rt, Task("run", started))
    return started
