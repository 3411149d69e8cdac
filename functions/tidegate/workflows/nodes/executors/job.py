"""The `job` node: starts work on another service, and polls it until it ends."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tidegate.times import MINUTE_MS, SECOND_MS
from tidegate.workflows.nodes.aws_calls import ServiceError, calling
from tidegate.workflows.nodes.contract import Outcome, Waiting
from tidegate.workflows.nodes.job_services import SERVICES, JobService
from tidegate.workflows.nodes.supervision import Supervisor

_CHECK_MIN_MS = 5 * SECOND_MS
_CHECK_MAX_MS = MINUTE_MS


def start(supervisor: Supervisor) -> Outcome:
    with _service(supervisor) as service:
        job_id = service.start(supervisor.attempt.scope, _name(supervisor))
    supervisor.log.say(f"Started {service.key} job {job_id}")
    now_ms = supervisor.rt.now_ms()
    return Waiting(f"{now_ms} {job_id}", now_ms + _CHECK_MIN_MS)


def poll(supervisor: Supervisor, token: str) -> Outcome:
    started_ms, _, job_id = token.partition(" ")
    try:
        with _service(supervisor) as service:
            if outcome := service.outcome(job_id):
                return outcome
    except ServiceError as error:
        # The job runs on whether or not we can see it.
        if not error.is_transient:
            raise
    now_ms = supervisor.rt.now_ms()
    wait_ms = min(max(now_ms - int(started_ms), _CHECK_MIN_MS), _CHECK_MAX_MS)
    return Waiting(token, now_ms + wait_ms)


def stop(supervisor: Supervisor, token: str) -> None:
    with _service(supervisor) as service:
        service.stop(token.partition(" ")[2])


@contextmanager
def _service(supervisor: Supervisor) -> Iterator[JobService[Any]]:
    assert supervisor.attempt.node.job
    key, settings = supervisor.attempt.node.job.chosen
    with calling(key):
        yield SERVICES[key](supervisor.rt.services, key, settings)


def _name(supervisor: Supervisor) -> str:
    """A name that only this attempt has. It suits all four services: 32 to 80 letters."""
    rt, attempt = supervisor.rt, supervisor.attempt
    identity = repr((rt.project.name, rt.stack, attempt.run_id, attempt.name, attempt.number))
    label = re.sub(r"[^A-Za-z0-9_-]", "-", f"{attempt.workflow}-{attempt.name}")[:36]
    return f"tidegate-{label}-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
