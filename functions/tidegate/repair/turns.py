"""One invocation's turn at a replay or an erase."""

from collections.abc import Iterable
from contextlib import ExitStack

import msgspec

from tidegate.backends.ports import Task
from tidegate.errors import TidegateError
from tidegate.journal import inbox
from tidegate.lake.codecs import CODECS
from tidegate.repair.jobs import TASK, WORK_PREFIX, Job
from tidegate.runtime import repair_lock
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.leases import FencedLease
from tidegate.runtime.tasks import enqueue
from tidegate.sinks.state import Writer
from tidegate.times import SECOND_MS

# An inbox item's time is its poster's, and that of an ordered one may run a little ahead.
_SKEW_MS = 2 * SECOND_MS


class RefusalError(TidegateError):
    """The job ends with nothing changed. The text is kept, so it must quote no user's data."""


class NotYetError(Exception):
    """Another worker must do something first. The job's state is stored, and it comes back."""


class Turn(FencedLease[Job]):
    """A step changes the job's plan in place, and commits it with the writes that go with it."""

    def __init__(self, rt: Runtime, job: Job, guards: ExitStack) -> None:
        super().__init__(rt, repair_lock.KEY, job, TASK)
        self.report = self.state.report
        # In the state bucket. All that is there is removed when a job ends.
        self.prefix = f"{WORK_PREFIX}{self.report.id}/"
        self.writer: Writer | None = None
        self._guards = guards

    def show(self, step: str, done: int = 0, total: int = 0) -> None:
        """Its progress, from the next commit on."""
        self.report.step, self.report.done, self.report.total = step, done, total

    def await_inboxes(self, pipes: Iterable[str]) -> None:
        """Until the journals hold all that was taken in, or redriven, before the job began."""
        job = self.state
        job.inboxes_ms = job.inboxes_ms or self.rt.now_ms() + _SKEW_MS
        if waiting := [p for p in pipes if inbox.holds_any_from(self.rt, p, job.inboxes_ms)]:
            enqueue(self.rt, *(Task("inbox", pipe) for pipe in waiting))
            raise NotYetError

    def hold(self, sink: str) -> Writer:
        """Takes the place of the sink's writer, until `let_go` or the job's end.

        Records wait in the journals meanwhile. A commit of either stores both states.
        """
        if self.writer:
            return self.writer
        writer = Writer(self.rt, sink, ())
        if writer.is_taken:
            raise NotYetError
        self._guards.enter_context(writer.guarded())
        self.join(writer)
        self.writer = writer
        if not self.state.held:
            self.state.held, writer.state.repair = sink, self.report.id
            writer.state.generation += 1
            self.commit()
        return writer

    def let_go(self) -> None:
        if self.state.held:
            writer = self.hold(self.state.held)
            self.state.held = writer.state.repair = ""
            self.commit()
            self.part()
            self.writer = None
            writer.release(self.rt.now_ms())

    def finish(self, result: object) -> None:
        self.report.packed_result = CODECS["zstd"].compress(msgspec.json.encode(result))
        self.commit()
