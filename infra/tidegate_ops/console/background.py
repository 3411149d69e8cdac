"""What `console` does between requests: local work, or following a stack's deployments."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from tidegate.backends.clocks import ManualClock
from tidegate.errors import TidegateError
from tidegate.operations import deployed
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS
from tidegate_ops.local.clock import saved_clock
from tidegate_ops.local.code import forget_code
from tidegate_ops.local.dev import BEAT_MS, Dev
from tidegate_ops.local.host import STORE_FOLDER, Host
from tidegate_ops.local.presence import is_dev_running
from tidegate_ops.local.signals import Stop
from tidegate_ops.local.watcher import Watcher

_DEPLOYMENT_POLL_S = 15


class DeployedStack:
    """A run that the console starts must have the graph that the stack has now."""

    def __init__(self, rt: Runtime) -> None:
        self.rt = rt

    def follow_until(self, stop: Stop) -> None:
        while not stop.wait(_DEPLOYMENT_POLL_S):
            # The pages show an outage themselves.
            with suppress(TidegateError):
                self._follow()

    def reload(self) -> None:
        """Take the stack's project, and the folder's code, as they are now."""
        self._follow()
        forget_code()

    def _follow(self) -> None:
        if project := deployed.read_project(self.rt.objects):
            self.rt = replace(self.rt, project=project)


def work_until(stop: Stop, host: Host, tell: Callable[[str], None]) -> None:
    """Do the work that the console's actions record, unless `dev` is there to do it."""
    root = host.base.root
    watcher = Watcher(root)
    running: Dev | None = None
    while not stop.requested:
        _follow_clock(host)
        if is_dev_running(root / STORE_FOLDER):
            # Only `dev` probes the sources, so work done here could seal a period too soon.
            if running:
                running.stop()
                running = None
            if watcher.has_changed():
                with suppress(TidegateError):
                    host.reload()
        elif running:
            running.beat()
        else:
            running = Dev(host, watcher, tell)
            running.start()
        stop.wait(BEAT_MS / SECOND_MS)
    if running:
        running.stop()


def _follow_clock(host: Host) -> None:
    """`advance` or `--now`, in another terminal, may have moved it."""
    saved = saved_clock(host.base.root / STORE_FOLDER)
    if saved and isinstance(host.clock, ManualClock):
        host.clock.time_ms = saved.time_ms
    elif saved or isinstance(host.clock, ManualClock):
        now = "a local clock" if saved else "the wall clock"
        raise TidegateError(f"the project is now on {now}; start the console again")
