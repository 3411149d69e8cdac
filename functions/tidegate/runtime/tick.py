"""The tick's own work: it sends the tasks that are due, and reconciles a changed project."""

from collections.abc import Callable, Sequence

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Delete, Due, Key, Task
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue_when_due

_RECONCILED = Key("project")


class _Reconciled(msgspec.Struct, frozen=True, rename={"reconcilers": "adopters"}):
    digest: str = ""
    live: bool = False
    starts_schedules: bool = False
    reconcilers: int = 0  # so that a newly added reconciler runs on an unchanged project


def enqueue_due(rt: Runtime, ahead_ms: int) -> None:
    earliest: dict[Task, Due] = {}
    for due in rt.table.due(rt.now_ms() + ahead_ms):
        earliest[due.task] = min(due, earliest.get(due.task, due))
    enqueue_when_due(rt, earliest.values())


def is_too_early(rt: Runtime) -> bool:
    """A first deployment that fails deletes its stores, so until it ends they must stay empty."""
    return not rt.is_local and not rt.table.get(_RECONCILED) and rt.services.is_being_created()


def reconcile_again(rt: Runtime) -> None:
    """Have the next tick reconcile its project, though it has done so before."""
    rt.table.write(Delete(_RECONCILED))


def reconcile_if_changed(rt: Runtime, reconcilers: Sequence[Callable[[Runtime], None]]) -> None:
    current = _Reconciled(rt.project.digest, rt.live, rt.starts_schedules, len(reconcilers))
    if stored.load_or(rt.table, _RECONCILED, _Reconciled()).value == current:
        return
    for reconcile in reconcilers:
        reconcile(rt)
    # A crash before this write has the next tick reconcile the project again.
    rt.table.write(stored.put(_RECONCILED, current))
