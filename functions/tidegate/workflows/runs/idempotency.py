"""What a caller's idempotency key has started, kept for `retention.runs`."""

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Expect, Key, Write
from tidegate.runtime.invocation import Runtime


def run_marker(workflow: str, key: str | None) -> Key | None:
    return Key(f"started#{workflow}", key) if key else None


def backfill_marker(workflow: str, key: str | None) -> Key | None:
    return Key(f"backfilled#{workflow}", key) if key else None


def resume_marker(backfill_id: str) -> Key:
    return Key("resumed", backfill_id)


def started_by(rt: Runtime, marker: Key | None) -> str | None:
    found = stored.load(rt.table, marker, str) if marker else None
    return found.value if found else None


def start_once(rt: Runtime, marker: Key | None, name: str, *writes: Write) -> str:
    """Makes the writes that start `name`, unless another took the key. Returns the winner."""
    if marker is None:
        rt.table.write(*writes)
        return name
    expires_ms = rt.now_ms() + rt.project.retention.runs_ms
    try:
        # A crash just after leaves due work, which a repeat finds by its key.
        rt.table.write(stored.put(marker, name, Expect.ABSENT, expires_ms=expires_ms), *writes)
    except ConflictError:
        if (earlier := started_by(rt, marker)) is None:
            raise
        return earlier
    return name
