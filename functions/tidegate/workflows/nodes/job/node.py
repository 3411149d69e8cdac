"""The `job` node: starts work on another service, and asks after it until it ends."""

import hashlib
import re
from typing import Any

from tidegate.times import MINUTE_MS, SECOND_MS
from tidegate.workflows.nodes.aws_calls import ServiceError, calling
from tidegate.workflows.nodes.contract import Outcome, Waiting
from tidegate.workflows.nodes.job.services import SERVICES, JobService
from tidegate.workflows.nodes.supervision import Supervisor

_CHECK_MIN_MS = 5 * SECOND_MS
_CHECK_MAX_MS = MINUTE_MS


def start(supervisor: Supervisor) -> Outcome:
    kind, settings = _settings(supervisor)
    with calling(kind):
        job_id = _service(supervisor).start(settings, supervisor.attempt.scope, _name(supervisor))
    supervisor.log.say(f"Started {kind} job {job_id}")
    now_ms = supervisor.rt.now_ms()
    return Waiting(f"{now_ms} {job_id}", now_ms + _CHECK_MIN_MS)


def poll(supervisor: Supervisor, token: str) -> Outcome:
    kind, settings = _settings(supervisor)
    started_ms, _, job_id = token.partition(" ")
    try:
        with calling(kind):
            if ending := _service(supervisor).ending(settings, job_id):
                return ending
    except ServiceError as error:
        # The job runs on whether or not we can see it.
        if not error.passing:
            raise
    now_ms = supervisor.rt.now_ms()
    wait_ms = min(max(now_ms - int(started_ms), _CHECK_MIN_MS), _CHECK_MAX_MS)
    return Waiting(token, now_ms + wait_ms)


def stop(supervisor: Supervisor, token: str) -> None:
    kind, settings = _settings(supervisor)
    with calling(kind):
        _service(supervisor).stop(settings, token.partition(" ")[2])


def _settings(supervisor: Supervisor) -> tuple[str, Any]:
    assert supervisor.attempt.node.job
    return supervisor.attempt.node.job.chosen


def _service(supervisor: Supervisor) -> JobService[Any]:
    kind, _ = _settings(supervisor)
    return SERVICES[kind](supervisor.rt.services)


def _name(supervisor: Supervisor) -> str:
    """The same for one attempt, and for no other. It suits all four services: 32 to 80 letters."""
    rt, attempt = supervisor.rt, supervisor.attempt
    identity = repr((rt.project.name, rt.stack, attempt.run_id, attempt.name, attempt.number))
    label = re.sub(r"[^A-Za-z0-9_-]", "-", f"{attempt.workflow}-{attempt.name}")[:36]
    return f"tidegate-{label}-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
