"""Stands in for Lambda on this machine: hands the embedded queues and the tick to the workers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from tidegate.backends.clocks import ManualClock
from tidegate.backends.embedded.store import EmbeddedStore
from tidegate.backends.ports import QUEUES, Clock, Task
from tidegate.errors import TidegateError, UsageError
from tidegate.handlers import tick
from tidegate.handlers.dispatch import dispatch
from tidegate.project.model import Project
from tidegate.runtime.invocation import LOCAL_STACK, Runtime, Services
from tidegate.runtime.services import LocalServices
from tidegate.runtime.tasks import TICK_MS, open_envelope
from tidegate.times import iso
from tidegate_ops.local.code import forget_code
from tidegate_ops.project_file import load_project

STORE_FOLDER = ".tidegate"

_BATCH_MESSAGES = 1000

IsWanted = Callable[[Task], bool] | None  # None wants every task


class Host:
    def __init__(
        self,
        project: Project,
        root: Path,
        clock: Clock,
        *,
        folder: Path | None = None,
        services: Services | None = None,
        live: bool = False,
        durable: bool = True,
        random: Random | None = None,
    ) -> None:
        self.clock = clock
        self.store = EmbeddedStore(folder or root / STORE_FOLDER, clock, durable=durable)
        self.base = Runtime(
            project=project,
            root=root,
            stack=LOCAL_STACK,
            table=self.store.table,
            objects=self.store.objects,
            catalog=self.store.catalog,
            queue=self.store.queue,
            clock=clock,
            services=services or LocalServices(),
            live=live,
            random=random or Random(),
        )

    @property
    def rt(self) -> Runtime:
        """The runtime of an invocation that starts now."""
        return self.base.lasting()

    def reload(self) -> None:
        """Run the project and its code as they are now. With a mistake, nothing changes."""
        project = load_project(self.base.root)
        forget_code()
        self.base = replace(self.base, project=project)

    def work_once(
        self,
        queues: Sequence[str] = QUEUES,
        limit: int = _BATCH_MESSAGES,
        is_wanted: IsWanted = None,
    ) -> bool:
        """Work on the messages that are visible now. False if there were none.

        An outage is left for a later tick to retry, and so is work that is not wanted. Any other
        error is ours, and is raised.
        """
        bodies = [message.body for message in self.store.queue.take(queues, limit)]
        wanted = [b for b in bodies if is_wanted is None or is_wanted(open_envelope(b).task)]
        for error in dispatch(self.rt, {body: body for body in wanted}).values():
            if not isinstance(error, TidegateError):
                raise error
        return bool(bodies)

    def settle(
        self, is_wanted: IsWanted = None, on_work: Callable[[], None] = lambda: None
    ) -> None:
        """Do all the work that is due now."""
        seen = None
        while (due := list(self.store.table.due(self.clock.now_ms()))) != seen:
            seen = due
            tick.handle(self.rt, ahead_ms=0)
            while self.work_once(is_wanted=is_wanted):
                on_work()

    def next_work_ms(self) -> int | None:
        """When the next work is due. Call it after `settle`."""
        now_ms = self.clock.now_ms()
        times = [self.store.table.next_due_ms(now_ms), self.store.queue.next_visible_ms(now_ms)]
        if any(self.store.table.due(now_ms)):
            times.append(now_ms + TICK_MS)
        return min((time_ms for time_ms in times if time_ms is not None), default=None)

    def advance_to(self, until_ms: int, stop: Callable[[], bool] = lambda: False) -> None:
        """Do all the work due until then, jumping the clock from each due time to the next."""
        if not isinstance(self.clock, ManualClock):
            raise UsageError("the wall clock cannot be advanced; set a local clock with --now")
        if until_ms < self.clock.now_ms():
            raise UsageError(
                f"the local clock is already at {iso(self.clock.now_ms())}; name a later time"
            )
        self.settle()
        while self.clock.now_ms() < until_ms and not stop():
            self.clock.move_to(min(self.next_work_ms() or until_ms, until_ms))
            self.settle()
        self.store.table.expire(self.clock.now_ms())

    def close(self) -> None:
        self.store.close()
