"""Starts each sink's writer when the project changes, so that a sink with no records seals too."""

from tidegate.backends import stored
from tidegate.backends.ports import Due, Key, Task
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue

# Not a possible name, so it cannot be taken for a pipe in a task's detail.
RECONCILED = "(adopted)"


def reconcile_key(sink: str) -> Key:
    return Key(f"sink#{sink}", "adopted")


def reconcile(rt: Runtime) -> None:
    for sink in rt.project.sinks:
        task = Task("sink", sink, RECONCILED)
        # A crash just after this leaves the item due, for the next tick.
        rt.table.write(stored.put(reconcile_key(sink), None, due=Due(rt.now_ms(), task)))
        enqueue(rt, task)
