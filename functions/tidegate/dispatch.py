"""Hands a batch of queue messages to their workers."""

from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name

from tidegate.backends.ports import ConflictError, Wake
from tidegate.errors import UnavailableError
from tidegate.observability import about, count, logger
from tidegate.runtime import Runtime
from tidegate.work import WORKERS, open_envelope, wake


def dispatch(rt: Runtime, bodies: Mapping[str, str]) -> dict[str, Exception]:
    """Work once on each distinct wake. Returns what went wrong, by message id."""
    errors: dict[str, Exception] = {}
    outcomes: dict[Wake, Exception | None] = {}
    for message_id, body in bodies.items():
        try:
            envelope = open_envelope(body)
        except (UnavailableError, ValueError) as error:
            logger.warning("A message cannot be read", reason=str(error))
            errors[message_id] = error
            continue
        if envelope.wake not in outcomes:
            outcomes[envelope.wake] = _work(replace(rt, hops=envelope.hops), envelope.wake)
        if failure := outcomes[envelope.wake]:
            errors[message_id] = failure
    return errors


def _work(rt: Runtime, task: Wake) -> Exception | None:
    worker = WORKERS.get(task.kind)
    if worker is None:
        return UnavailableError(f"work of kind {task.kind!r} needs a newer Tidegate")
    with about(**{worker.subject: task.name}):
        try:
            resolve_name(worker.function)(rt, task)
        except ConflictError:
            # Another writer got there first, and may not know of what woke us.
            wake(rt, task)
        except UnavailableError as error:
            logger.warning("Work is put off by an outage", kind=task.kind, reason=str(error))
            count(Outages=1)
            return error
        except Exception as error:
            logger.exception("Work failed", kind=task.kind)
            count(WorkErrors=1)
            return error
    return None
