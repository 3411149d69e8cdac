"""The threads that work on one queue's messages."""

import threading
from collections.abc import Callable

from tidegate.backends.ports import Task


class Pool:
    """A task that is already waiting is not queued twice. Threads start as they are needed."""

    def __init__(
        self, work: Callable[[Task, str], None], *, threads_max: int, one_at_a_time: bool
    ) -> None:
        """With `one_at_a_time`, a task waits for its own earlier copy, rather than race it."""
        self._work = work
        self._threads_max = threads_max
        self._one_at_a_time = one_at_a_time
        self._changed = threading.Condition()
        self._waiting: dict[Task, str] = {}
        self._running: list[Task] = []
        self._threads = 0
        self._closed = False

    def offer(self, task: Task, body: str) -> None:
        with self._changed:
            self._waiting.setdefault(task, body)
            wanted = min(len(self._waiting) + len(self._running), self._threads_max)
            if self._threads < wanted and not self._closed:
                self._threads += 1
                # A daemon, since all work is safe to cut short, and stopping must be quick.
                threading.Thread(target=self._run, daemon=True).start()
            self._changed.notify()

    def close(self) -> None:
        """Start nothing more. What was waiting is still due, so the next tick finds it."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def wait(self, timeout_s: float) -> bool:
        """Whether the running tasks ended in time. Call it after `close`."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._running, timeout_s)

    def _run(self) -> None:
        try:
            while task := self._take():
                try:
                    self._work(*task)
                finally:
                    with self._changed:
                        self._running.remove(task[0])
                        self._changed.notify_all()
        finally:
            with self._changed:
                self._threads -= 1

    def _take(self) -> tuple[Task, str] | None:
        with self._changed:
            while not self._closed:
                for task in self._waiting:
                    if not (self._one_at_a_time and task in self._running):
                        self._running.append(task)
                        return task, self._waiting.pop(task)
                self._changed.wait()
        return None
