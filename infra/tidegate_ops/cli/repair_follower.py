"""Works, or watches a stack work, until a replay or an erase has ended or has long stood still."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tidegate.errors import UnavailableError
from tidegate.operations import rewrites
from tidegate.operations.rewrites import Repair
from tidegate.times import MINUTE_MS
from tidegate_ops.cli.progress import progress
from tidegate_ops.cli.session import Session

# Longer than a crashed worker's lease, and than the tries after which a job gives up.
_PATIENCE_MS = 45 * MINUTE_MS
_REPORT_S = 0.5


def follow_repair(session: Session, name: str) -> Repair:
    reached, moved_ms = None, 0

    def is_over() -> bool:
        nonlocal reached, moved_ms
        found, now_ms = rewrites.status(session.rt, name), session.rt.now_ms()
        if reached != (found["step"], found["done"]):
            reached, moved_ms = (found["step"], found["done"]), now_ms
        return bool(found["ended"]) or now_ms - moved_ms >= _PATIENCE_MS

    with _shown(session, name):
        session.work_until(is_over)
    return rewrites.status(session.rt, name)


@contextmanager
def _shown(session: Session, name: str) -> Iterator[None]:
    """From a thread, because locally this one may be doing the job."""
    stopped = threading.Event()

    def watch() -> None:
        while not stopped.wait(_REPORT_S):
            with suppress(UnavailableError):
                found = rewrites.status(session.rt, name)
                step = found["step"][:1].upper() + found["step"][1:]
                trouble = f", after a failure ({found['error']})" if found["error"] else ""
                if not found["ended"]:
                    report(step + trouble, found["done"], found["total"])

    with progress() as report:
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            stopped.set()
            watcher.join()
