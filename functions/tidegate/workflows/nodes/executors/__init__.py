"""Starts, polls and stops an attempt through its kind's executor.

An executor is the module here that is named for the kind's key, and is imported on first use. It
has `start`, and also `poll` and `stop` if the kind's row in `KINDS` says so. Whatever the node does
wrong is a `Failed` outcome. Only an outage of our own stores is raised.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from tidegate.errors import TidegateError, UnavailableError
from tidegate.observability import logger
from tidegate.project.workflows import Node, kind_of
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.nodes.contract import Attempt, Failed, Outcome, Waiting
from tidegate.workflows.nodes.supervision import Supervisor, timed_out


def start(rt: Runtime, attempt: Attempt) -> Outcome:
    """Starting an attempt of a kind that `can_stop` again finds the work that it started."""
    return _supervised(rt, attempt, _executor(attempt.node).start)


def poll(rt: Runtime, attempt: Attempt, token: str) -> Outcome:
    """Past the attempt's deadline, work that is still going on is stopped, and fails."""
    executor = _executor(attempt.node)
    outcome = _supervised(rt, attempt, lambda supervisor: executor.poll(supervisor, token))
    overdue = attempt.deadline_ms is not None and rt.now_ms() >= attempt.deadline_ms
    if isinstance(outcome, Waiting) and overdue:
        stop(rt, attempt, token)
        return Failed(timed_out(attempt), outcome.log)
    return outcome


def stop(rt: Runtime, attempt: Attempt, token: str) -> None:
    """Stop what `start` left going on. A refusal is logged, not raised."""
    if attempt.kind.can_stop:
        try:
            _executor(attempt.node).stop(Supervisor(rt, attempt), token)
        except TidegateError as error:
            logger.warning("A job could not be stopped", reason=str(error))


def _executor(node: Node) -> Any:
    return import_module(f"{__name__}.{kind_of(node)}")


def _supervised(rt: Runtime, attempt: Attempt, work: Callable[[Supervisor], Outcome]) -> Outcome:
    supervisor = Supervisor(rt, attempt)
    try:
        outcome = work(supervisor)
    except UnavailableError:
        supervisor.flush_log(final=True)  # this attempt will have no result
        raise
    except TidegateError as error:
        outcome = Failed(str(error))
    return supervisor.conclude(outcome)
