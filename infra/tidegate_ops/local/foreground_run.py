"""Carries a few runs forward on the local clock, which is left where it was."""

from collections.abc import Callable, Collection

from tidegate.backends.clocks import ManualClock
from tidegate.backends.ports import Task
from tidegate.runtime.tasks import TICK_MS
from tidegate.times import DAY_MS
from tidegate.workflows.engine.on_failure import handled_by
from tidegate.workflows.runs.ids import parse_id
from tidegate.workflows.runs.store import load_run
from tidegate_ops.local.clock import working_on
from tidegate_ops.local.host import Host

_AHEAD_MAX_MS = 366 * DAY_MS


class ForegroundRun:
    """Messages for other work are dropped: that work stays due, and `advance` finds it."""

    def __init__(
        self, host: Host, clock: ManualClock, run_ids: Collection[str], on_work: Callable[[], None]
    ) -> None:
        self._host = host
        self._clock = clock
        self._on_work = on_work
        self._owned = dict.fromkeys(run_ids, True)

    def owns(self, run_id: str) -> bool:
        """Whether it is one of the runs, was called by one, or handles the failure of one."""
        if run_id not in self._owned:
            origin = self._origin(run_id)
            self._owned[run_id] = origin is not None and self.owns(origin)
        return self._owned[run_id]

    def settle(self) -> None:
        """Do what is due now, since the runs may need its data, but make no scheduled run."""
        with working_on(self._clock, to_move=False):
            self._host.settle(lambda task: task.kind != "schedule", self._on_work)

    def work_ahead(self, has_work: Callable[[], bool]) -> None:
        """Let time pass for these runs alone, over their delays, retry intervals and timeouts."""
        if not has_work():
            return
        with working_on(self._clock, to_move=True):
            start_ms = self._clock.time_ms
            try:
                while has_work() and (next_ms := self._next_ms()) <= start_ms + _AHEAD_MAX_MS:
                    self._clock.time_ms = next_ms  # `move_to` would save it
                    self._host.settle(self._is_own, self._on_work)
            finally:
                self._clock.time_ms = start_ms

    def _origin(self, run_id: str) -> str | None:
        rt, has_one = self._host.rt, parse_id(run_id).kind in ("loop", "subflow", "failure")
        if not has_one or (run := load_run(rt, run_id)) is None:
            return None
        return run.caller.run if run.caller else handled_by(rt, run)

    def _is_own(self, task: Task) -> bool:
        return task.kind == "alerts" or (task.kind in ("run", "node") and self.owns(task.name))

    def _next_ms(self) -> int:
        table, now_ms = self._host.store.table, self._clock.time_ms
        is_put_off = any(self._is_own(due.task) for due in table.due(now_ms))
        next_ms = None if is_put_off else table.next_due_ms(now_ms)
        return next_ms or now_ms + TICK_MS
