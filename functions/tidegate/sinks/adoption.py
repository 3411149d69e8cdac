"""Has each sink's writer look at a new or changed project, so that even a silent sink seals."""

from tidegate.backends import stored
from tidegate.backends.ports import Due, Key, Wake
from tidegate.runtime import Runtime
from tidegate.work import wake

# Not a possible name, so it cannot be taken for a pipe in a wake's detail.
ADOPTED = "(adopted)"


def adoption_key(sink: str) -> Key:
    return Key(f"sink#{sink}", "adopted")


def adopt(rt: Runtime) -> None:
    for sink in rt.project.sinks:
        task = Wake("sink", sink, ADOPTED)
        # A crash just after this leaves the item due, for the next tick.
        rt.table.write(stored.put(adoption_key(sink), None, due=Due(rt.now_ms(), task)))
        wake(rt, task)
