"""Hands a batch of queue messages to their workers."""

from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import NamedTuple

from tidegate.backends.ports import ConflictError, Task
from tidegate.errors import UnavailableError
from tidegate.observability import about, count, logger
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue, open_envelope


class _Worker(NamedTuple):
    function: str  # takes (Runtime, Task); imported on first use, to keep cold starts short
    subject: str  # what the task's name is, for logs


_WORKERS = {
    "inbox": _Worker("tidegate.intake.drainer:drain", "pipe"),
    "journal": _Worker("tidegate.delivery.collector:collect", "pipe"),
    "deliver": _Worker("tidegate.delivery.worker:deliver", "pipe"),
    "failures": _Worker("tidegate.journal.failures:expire", "pipe"),
    "stranded": _Worker("tidegate.operations.pending:watch", "part"),
    "sink": _Worker("tidegate.sinks.writer:write", "sink"),
    "poll": _Worker("tidegate.intake.poller:poll", "pipe"),
    "probe": _Worker("tidegate.connectors.prober:probe", "pipe"),
    "schedule": _Worker("tidegate.workflows.triggers.scheduler:start_due", "workflow"),
    "run": _Worker("tidegate.workflows.engine.steps:step", "run"),
    "node": _Worker("tidegate.workflows.engine.steps:work_on_node", "run"),
    "backfill": _Worker("tidegate.workflows.triggers.backfill:advance", "backfill"),
    "sealed": _Worker("tidegate.workflows.dependencies.late_runs:on_sealed", "sink"),
    "doctor": _Worker("tidegate.runtime.self_test:receive", "probe"),
}


def dispatch(rt: Runtime, bodies: Mapping[str, str]) -> dict[str, Exception]:
    """Work once on each distinct task. Returns what went wrong, by message id."""
    errors: dict[str, Exception] = {}
    outcomes: dict[Task, Exception | None] = {}
    for message_id, body in bodies.items():
        try:
            envelope = open_envelope(body)
        except (UnavailableError, ValueError) as error:
            logger.warning("A message cannot be read", reason=str(error))
            errors[message_id] = error
            continue
        if envelope.task not in outcomes:
            outcomes[envelope.task] = _work(replace(rt, hops=envelope.hops), envelope.task)
        if failure := outcomes[envelope.task]:
            errors[message_id] = failure
    return errors


def _work(rt: Runtime, task: Task) -> Exception | None:
    worker = _WORKERS.get(task.kind)
    if worker is None:
        return UnavailableError(f"work of kind {task.kind!r} needs a newer Tidegate")
    with about(**{worker.subject: task.name}):
        try:
            resolve_name(worker.function)(rt, task)
        except ConflictError:
            # Another writer got there first, and may not have seen the work behind this task.
            enqueue(rt, task)
        except UnavailableError as error:
            logger.warning("Work is put off by an outage", kind=task.kind, reason=str(error))
            count(Outages=1)
            return error
        except Exception as error:
            logger.exception("Work failed", kind=task.kind)
            count(WorkErrors=1)
            return error
    return None
