"""The dependants that `backfill --downstream` leaves to their own runs, so that each runs once.

A run that has yet to use what is backfilled needs no second one. It only has to wait for the
backfill's runs, which it does because they are marked as leading.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from tidegate.runtime.invocation import Runtime
from tidegate.workflows.dependencies.late_runs import decide_late_run
from tidegate.workflows.runs.control import ON_TIME_MS, current_control, load_control
from tidegate.workflows.runs.spans import Backfill, Span
from tidegate.workflows.runs.state import External, Outbox, Run, Status
from tidegate.workflows.runs.store import amend, counted_runs, graph_of


def leave_out(rt: Runtime, spans: Sequence[Span]) -> list[Span]:
    """Returns the spans without the times of those dependants. It only reads."""
    root, *dependants = spans
    kept = [replace(span, left=_left_times(rt, span, spans)) for span in dependants]
    return [root, *kept]


def serial_times(rt: Runtime, span: Span) -> set[int]:
    """The times whose runs are stuck behind an earlier one, and go on once the span has run it."""
    first_ms = next(span.times(), span.last_ms)
    stuck = (run for run in _open_runs(rt, span) if run.stuck and run.status is not Status.FROZEN)
    return {
        run.scheduled_ms
        for run in stuck
        if run.scheduled_ms > first_ms and _waiting_nodes(rt, run, [span])
    }


def make_wait(rt: Runtime, backfill: Backfill) -> None:
    """Makes those dependants check again, after the backfill's runs are made but not started."""
    for span in backfill.spans:
        for run in _open_runs(rt, span) if span.left else ():
            if run.scheduled_ms in span.left:
                amend(rt, run.id, partial(_make_wait, rt, backfill))


def _left_times(rt: Runtime, span: Span, spans: Sequence[Span]) -> frozenset[int]:
    times: set[int] = set()
    control = load_control(rt, span.workflow).value
    if control.enabled and control.cursor_ms is not None:
        first_ms = max(span.first_ms, rt.now_ms() - ON_TIME_MS)
        times.update(current_control(rt, span.workflow).coming(first_ms, span.last_ms))
    others = [each for each in spans if each is not span]
    for run in _open_runs(rt, span):
        nodes = _waiting_nodes(rt, run, others)
        if nodes and not any(map(run.started_ms_of, nodes)):
            times.add(run.scheduled_ms)
    return frozenset(at for at in times if not span.is_done(at))


def _make_wait(rt: Runtime, backfill: Backfill, run: Run) -> bool:
    if run.ended:
        return False
    for node in _waiting_nodes(rt, run, backfill.spans):
        if not run.started_ms_of(node):
            run.set_external(node, External.UNKNOWN)
        elif run.started_ms_of(node) > backfill.created_ms and not run.leads:
            decide_late_run(rt, run, is_wanted=False)  # it started between the plan and now
    # The backfill's runs would fail behind one that still seemed stuck.
    run.leads, run.stuck = True, False
    run.outbox |= Outbox.NOTIFY
    return True


def _open_runs(rt: Runtime, span: Span) -> Iterator[Run]:
    runs = counted_runs(rt, span.workflow, span.first_ms, span.last_ms)
    return (run for run in runs if not run.ended and run.kind != "backfill")


def _waiting_nodes(rt: Runtime, run: Run, spans: Sequence[Span]) -> list[int]:
    """The nodes whose dependency the backfill's runs can meet."""
    return [
        node
        for node, waits in graph_of(rt, run).waits.items()
        if any(
            wait.workflow == span.workflow and span.includes(wait.node)
            for wait in waits
            for span in spans
        )
    ]
