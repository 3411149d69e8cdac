"""One replay or erase runs at a time. Its item is the lock, which redrives also respect."""

from tidegate.backends.ports import Key
from tidegate.runtime.invocation import Runtime

KEY = Key("repair")


def is_held(rt: Runtime) -> bool:
    return rt.table.get(KEY) is not None
