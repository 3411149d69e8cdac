"""Works until some runs have ended, or until it is plain that they will not end by themselves."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from tidegate.backends.clocks import ManualClock
from tidegate.handlers import tick
from tidegate.operations.backfills import find_backfill
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS
from tidegate.workflows.engine.explanations import Needs, Reason, explain
from tidegate.workflows.runs import slots
from tidegate.workflows.runs.state import Pool
from tidegate.workflows.runs.store import LoadedRun, load_for_update
from tidegate.workflows.triggers.backfill import planned_ids, pool_of
from tidegate_ops.cli.session import Session
from tidegate_ops.local.foreground_run import ForegroundRun
from tidegate_ops.local.host import Host

# How long to wait for data, or for a time, while nothing is being worked on.
PATIENCE_MS = 15 * MINUTE_MS

_WATCHED_MAX = 32
_REPORT_S = 0.2

Outlook = Literal["working", "waiting", "hopeless"]
Report = Callable[[int], None]  # is told how many of the runs have ended


def follow_run(session: Session, run_id: str) -> None:
    _Follower(session, [run_id], None, lambda ended: None).follow()


def follow_backfill(
    session: Session, backfill_id: str, report: Report = lambda ended: None
) -> None:
    found = find_backfill(session.rt, backfill_id).value
    _Follower(session, planned_ids(found), pool_of(found), report).follow()


class _Follower:
    """Watches only the first few unfinished runs, so that each look costs little."""

    def __init__(
        self, session: Session, run_ids: Sequence[str], pool: Pool | None, report: Report
    ) -> None:
        self._session = session
        self._total = len(run_ids)
        self._unfinished = list(run_ids)[::-1]
        self._pool = pool
        self._report = report
        self._moved_ms = session.rt.now_ms()
        self._reported_s = time.monotonic()
        self._worth_waiting: set[Needs] = {"data", "time"}

    def follow(self) -> None:
        host = self._session.host
        if host and isinstance(host.clock, ManualClock):
            self._follow_on_local_clock(host, host.clock)
            return
        unfinished = None
        while host and unfinished != len(self._unfinished):
            unfinished = len(self._unfinished)
            tick.handle(host.rt, ahead_ms=0)
            while host.work_once():
                self._report_progress()
            self._watched(host.rt)
        self._session.work_until(self._is_over)

    def _follow_on_local_clock(self, host: Host, clock: ManualClock) -> None:
        """The shared clock moves only if the runs wait for a seal or for another run."""
        foreground = ForegroundRun(host, clock, self._unfinished, self._report_progress)
        foreground.settle()
        foreground.work_ahead(lambda: _has_own_work(foreground, self._reasons()))
        self._moved_ms = self._session.rt.now_ms()
        # No data can arrive while this command holds the clock's lock.
        self._worth_waiting = {"time"}
        if not self._is_over():
            self._session.work_until(self._is_over)

    def _report_progress(self) -> None:
        if time.monotonic() - self._reported_s >= _REPORT_S:
            self._reported_s = time.monotonic()
            self._watched(self._session.rt)

    def _is_over(self) -> bool:
        rt = self._session.rt
        outlooks = set()
        for held in self._runs_to_check(rt):
            outlooks.add(_outlook(rt, held, self._worth_waiting))
            if "working" in outlooks:
                self._moved_ms = rt.now_ms()
                return False
        return "waiting" not in outlooks or rt.now_ms() - self._moved_ms >= PATIENCE_MS

    def _reasons(self) -> Iterator[Reason]:
        rt = self._session.rt
        for held in filter(None, self._runs_to_check(rt)):
            yield from explain(rt, held.run)

    def _runs_to_check(self, rt: Runtime) -> list[LoadedRun | None]:
        """The runs that hold the pool's slots, and the first of those that have not ended."""
        watched = self._watched(rt)
        holders = slots.front(rt, self._pool)[0][:_WATCHED_MAX] if watched and self._pool else []
        return [*filter(None, (load_for_update(rt, each) for each in holders)), *watched]

    def _watched(self, rt: Runtime) -> list[LoadedRun | None]:
        """None stands for a run that is yet to be made."""
        watched: dict[str, LoadedRun | None] = {}
        while self._unfinished and len(watched) < _WATCHED_MAX:
            run_id = self._unfinished.pop()
            held = load_for_update(rt, run_id)
            if held and held.run.ended:
                self._moved_ms = rt.now_ms()
            else:
                watched[run_id] = held
        self._unfinished += reversed(watched)
        self._report(self._total - len(self._unfinished))
        return list(watched.values())


def _has_own_work(foreground: ForegroundRun, reasons: Iterable[Reason]) -> bool:
    own = (r for r in reasons if "run" not in r.about or foreground.owns(r.about["run"]))
    return any(each.needs == "working" or _has_own_work(foreground, each.because) for each in own)


def _outlook(rt: Runtime, held: LoadedRun | None, worth_waiting: set[Needs]) -> Outlook:
    if held is None:
        return "waiting"
    if held.run.ended or (held.saved.due_ms is not None and held.saved.due_ms <= rt.now_ms()):
        return "working"
    reasons = [each for reason in explain(rt, held.run) for each in reason.flattened()]
    needs = {reason.needs for reason in reasons}
    if "working" in needs:
        return "working"
    wait_until_ms = rt.now_ms() + PATIENCE_MS
    if any(each.needs == "time" and (each.until_ms or 0) > wait_until_ms for each in reasons):
        return "hopeless"
    return "waiting" if needs & worth_waiting or not any(needs) else "hopeless"
