"""Carries the one replay or erase that is under way as far as an invocation can."""

from contextlib import ExitStack, suppress

from tidegate.backends.ports import ConflictError, Task
from tidegate.errors import TidegateError, UnavailableError
from tidegate.repair import jobs
from tidegate.repair.erase.condition import why_unavailable
from tidegate.repair.jobs import WORK_PREFIX, Job
from tidegate.repair.replay.plan import ReplayPlan
from tidegate.repair.turns import NotYetError, RefusalError, Turn
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import TICK_MS
from tidegate.sinks import rewrites
from tidegate.sinks.state import Steps
from tidegate.times import MINUTE_MS, SECOND_MS

_STEP_MAX_MS = 5 * MINUTE_MS
_WAIT_MS = 5 * SECOND_MS
_TRIES_MAX = 20
_TROUBLE_MAX_CHARACTERS = 1000


def work(rt: Runtime, task: Task) -> None:
    if not (job := jobs.current(rt)):
        jobs.sweep(rt)
        return
    guards = ExitStack()
    turn = Turn(rt, job, guards)
    if turn.is_taken or turn.state is job:  # it has just ended
        return
    try:
        with turn.guarded(), guards:
            _take(turn)
    except RefusalError as error:
        jobs.refuse(rt, turn.report.id, str(error), turn.report.example)
    except ConflictError:
        raise
    except Exception as error:
        _note(rt, turn.report.id, error)
        raise


def _take(turn: Turn) -> None:
    rt, job = turn.rt, turn.state
    _count_try(turn)
    due_ms, waits, job.waits = rt.now_ms(), job.waits, 0
    try:
        for _ in _steps(turn):
            if rt.remaining_ms() < _STEP_MAX_MS:
                break
        else:
            turn.end(*jobs.as_ended(rt, turn.report))
            return
    except RefusalError:
        turn.check()  # what an overtaken worker has found says nothing
        raise
    except NotYetError:
        due_ms, job.waits = rt.now_ms() + min(waits * _WAIT_MS, TICK_MS), waits + 1
    turn.commit()
    if turn.writer:
        turn.writer.release(None)
    turn.release(due_ms)


def _count_try(turn: Turn) -> None:
    """It is counted first, so that input which kills the worker ends the job too."""
    job, report = turn.state, turn.report
    job.tries += 1
    if job.tries > _TRIES_MAX:
        why = report.trouble or "its function runs out of time or memory; raise runtime.sink_memory"
        if job.is_final:
            message = f"It is tried each minute, and {report.target} waits for it: {why}."
            alert_hourly(
                turn.rt,
                "repair_failing",
                f"The {report.kind} of {report.target} cannot finish",
                message,
            )
        elif not report.packed_result:
            report.refusal = report.refusal or f"it failed {_TRIES_MAX} times in a row: {why}"
    turn.commit()
    job.tries, report.trouble = 0, ""


def _steps(turn: Turn) -> Steps:
    plan, report = turn.state.plan, turn.report
    if not (report.refusal or report.packed_result):
        # Each needs libraries that the other may not have.
        if isinstance(plan, ReplayPlan):
            from tidegate.repair.replay.phases import replay

            yield from replay(turn, plan)
        elif why := why_unavailable():
            raise (UnavailableError if turn.state.is_final else RefusalError)(why)
        else:
            from tidegate.repair.erase.phases import erase

            yield from erase(turn, plan)
    if turn.state.held:
        writer = turn.hold(turn.state.held)
        yield from rewrites.abandon(writer, report.id)
        writer.state.switch = None
        turn.let_go()
    # Also what an overtaken worker has left of an earlier job.
    files = turn.rt.objects.state
    listed = [each.key for each in files.list(WORK_PREFIX)]
    turn.commit()
    files.delete(listed)


def _note(rt: Runtime, name: str, error: Exception) -> None:
    """The text of an error that is not ours may quote a record."""
    text = (
        str(error) if isinstance(error, TidegateError) else f"{type(error).__name__}; see the logs"
    )

    def change(job: Job) -> None:
        if job.lease:
            raise ConflictError("another worker has gone on")
        job.report.trouble = text[:_TROUBLE_MAX_CHARACTERS]

    with suppress(UnavailableError, ConflictError):
        jobs.amend(rt, name, change, rt.now_ms() + TICK_MS)
