"""A project kept running on this machine: its workers, its tick, and a reload after each edit."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from tidegate.backends.ports import Task
from tidegate.errors import TidegateError
from tidegate.handlers import tick
from tidegate.intake import poller
from tidegate.observability import logger
from tidegate.runtime.invocation import INVOCATION_MAX_MS, Runtime
from tidegate.runtime.tasks import enqueue
from tidegate.times import MINUTE_MS, SECOND_MS
from tidegate_ops.local.host import Host
from tidegate_ops.local.watcher import Watcher
from tidegate_ops.local.workers import Workers
from tidegate_ops.send.offsets import leave_to_brokers

BEAT_MS = SECOND_MS // 2

_GRACE_S = 1.0


class Dev:
    """Call `start`, then `beat` every `BEAT_MS`, then `stop`. `tell` shows the user a message."""

    def __init__(self, host: Host, watcher: Watcher, tell: Callable[[str], None]) -> None:
        self._host = host
        self._watcher = watcher
        self._tell = tell
        self._workers = Workers(host, self._before_work)
        self._reloading = threading.Lock()
        self._expire_at_ms = 0
        self._last_error = ""

    def start(self) -> None:
        self._host.base = replace(self._host.base, queue=self._workers)
        rt = self._host.rt
        _restart_pollers(rt)
        tick.reconcile_project(rt)
        # A killed process's work may not be due until its lease ends, though that lease is
        # free already. A task that comes early is harmless.
        enqueue(rt, *{due.task for due in rt.table.due(rt.now_ms() + INVOCATION_MAX_MS)})
        self._workers.start()

    def beat(self) -> None:
        try:
            with self._reloading:
                if self._watcher.has_changed():
                    self._reload()
            tick.handle(self._host.rt, ahead_ms=BEAT_MS)
            if (now_ms := self._host.clock.now_ms()) >= self._expire_at_ms:
                self._host.store.table.expire(now_ms)
                self._expire_at_ms = now_ms + MINUTE_MS
        except TidegateError as error:
            if str(error) != self._last_error:
                logger.warning("The tick failed, and will be tried again", reason=str(error))
            self._last_error = str(error)
        else:
            self._last_error = ""

    def stop(self) -> bool:
        """False if some work is still running. The next start resumes it."""
        return self._workers.stop(_GRACE_S)

    def _before_work(self, task: Task) -> None:
        """Reloads edited code at once: another command may redrive to it before the next beat."""
        if task.kind == "deliver":
            with self._reloading, suppress(TidegateError):
                if self._watcher.has_changed_a_module():
                    self._reload()

    def _reload(self) -> None:
        try:
            self._host.reload()
        except TidegateError as error:
            self._tell(f"{error}\nThe project as it was before this edit keeps running.")
            return
        self._tell("Reloaded the project and its code.")
        _restart_pollers(self._host.rt)


def _restart_pollers(rt: Runtime) -> None:
    leave_to_brokers(rt)
    poller.restart(rt)
