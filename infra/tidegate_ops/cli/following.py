"""Works until some runs have ended, or until it is plain that they will not end by themselves."""

import time
from collections.abc import Callable, Sequence
from typing import Literal

from tidegate.operations.backfills import find_backfill
from tidegate.runtime import Runtime
from tidegate.tick import tick
from tidegate.times import MINUTE_MS
from tidegate.workflows import places
from tidegate.workflows.backfill import planned_ids, pool_of
from tidegate.workflows.explaining import explain
from tidegate.workflows.state import Pool
from tidegate.workflows.store import Held, hold
from tidegate_ops.cli.session import Session
from tidegate_ops.local.host import Host

# How long to wait for data, or for a time, while nothing is being worked on.
PATIENCE_MS = 15 * MINUTE_MS

_WATCHED_MAX = 32
_REPORT_S = 0.2

Prospect = Literal["working", "waiting", "hopeless"]


def follow_run(session: Session, run_id: str) -> None:
    _Follower(session, [run_id], None, lambda ended: None).follow()


def follow_backfill(
    session: Session, backfill_id: str, report: Callable[[int], None] = lambda ended: None
) -> None:
    """`report` is told how many of its runs have ended."""
    found = find_backfill(session.rt, backfill_id).value
    _Follower(session, planned_ids(found), pool_of(found), report).follow()


class _Follower:
    """Watches only the first few unfinished runs, so that each look costs little."""

    def __init__(
        self,
        session: Session,
        run_ids: Sequence[str],
        pool: Pool | None,
        report: Callable[[int], None],
    ) -> None:
        self._session = session
        self._total = len(run_ids)
        self._unfinished = list(run_ids)[::-1]
        self._pool = pool
        self._report = report
        self._moved_ms = session.rt.now_ms()

    def follow(self) -> None:
        unfinished = None
        while (host := self._session.host) and unfinished != len(self._unfinished):
            unfinished = len(self._unfinished)
            self._work_and_report(host)
        self._session.work_until(self._is_over)

    def _work_and_report(self, host: Host) -> None:
        """What `Host.settle` does, with a look at the runs now and then."""
        tick(host.rt, ahead_ms=0)
        reported_s = time.monotonic()
        while host.work_once():
            if time.monotonic() - reported_s >= _REPORT_S:
                reported_s = time.monotonic()
                self._watched(host.rt)
        self._watched(host.rt)

    def _is_over(self) -> bool:
        rt = self._session.rt
        watched = self._watched(rt)
        if not watched:
            return True
        if self._pool:
            holders = places.front(rt, self._pool)[0][:_WATCHED_MAX]
            watched = [*filter(None, (hold(rt, each) for each in holders)), *watched]
        prospects = set()
        for held in watched:
            prospects.add(_prospect(rt, held))
            if "working" in prospects:
                self._moved_ms = rt.now_ms()
                return False
        return "waiting" not in prospects or rt.now_ms() - self._moved_ms >= PATIENCE_MS

    def _watched(self, rt: Runtime) -> list[Held | None]:
        """None stands for a run that is yet to be made."""
        watched: dict[str, Held | None] = {}
        while self._unfinished and len(watched) < _WATCHED_MAX:
            run_id = self._unfinished.pop()
            held = hold(rt, run_id)
            if held and held.run.ended:
                self._moved_ms = rt.now_ms()
            else:
                watched[run_id] = held
        self._unfinished += reversed(watched)
        self._report(self._total - len(self._unfinished))
        return list(watched.values())


def _prospect(rt: Runtime, held: Held | None) -> Prospect:
    if held is None:
        return "waiting"
    if held.run.ended or (held.saved.due_ms is not None and held.saved.due_ms <= rt.now_ms()):
        return "working"
    reasons = [each for reason in explain(rt, held.run) for each in reason.flattened()]
    needs = {reason.needs for reason in reasons}
    if "working" in needs:
        return "working"
    if any(
        each.needs == "time" and (each.until_ms or 0) > rt.now_ms() + PATIENCE_MS
        for each in reasons
    ):
        return "hopeless"
    return "hopeless" if needs & {"person", "data", "time"} == {"person"} else "waiting"
