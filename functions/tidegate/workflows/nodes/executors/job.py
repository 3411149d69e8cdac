"""The `job` node: starts work on another service, and polls it until it ends."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from botocore.exceptions import ClientError

from tidegate.events import exact_json
from tidegate.project.nodes import AthenaJob, BatchJob, GlueJob, StepFunctionsJob
from tidegate.runtime.invocation import Services
from tidegate.times import MINUTE_MS, SECOND_MS
from tidegate.workflows.definition.variables import Scope, render_text, render_tree
from tidegate.workflows.nodes.aws_calls import ServiceError, calling
from tidegate.workflows.nodes.contract import Failed, Outcome, Succeeded, Waiting
from tidegate.workflows.nodes.locations import locate
from tidegate.workflows.nodes.sql.literals import render_sql
from tidegate.workflows.nodes.supervision import Supervisor

Settings = TypeVar("Settings")

_CHECK_MIN_MS = 5 * SECOND_MS
_CHECK_MAX_MS = MINUTE_MS
_STOP_REASON = "Stopped by Tidegate"
_GLUE_MARK = "--tidegate-attempt"
_GLUE_RUNS_SEARCHED = 200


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
def _service(supervisor: Supervisor) -> Iterator["_Service[Any]"]:
    assert supervisor.attempt.node.job
    key, settings = supervisor.attempt.node.job.chosen
    with calling(key):
        yield _SERVICES[key](supervisor.rt.services, key, settings)


def _name(supervisor: Supervisor) -> str:
    """A name that only this attempt has. It suits all four services: 32 to 80 letters."""
    rt, attempt = supervisor.rt, supervisor.attempt
    identity = repr((rt.project.name, rt.stack, attempt.run_id, attempt.name, attempt.number))
    label = re.sub(r"[^A-Za-z0-9_-]", "-", f"{attempt.workflow}-{attempt.name}")[:36]
    return f"tidegate-{label}-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


class _Service(ABC, Generic[Settings]):
    """How a job is started, read and stopped on one service."""

    def __init__(self, services: Services, key: str, job: Settings) -> None:
        self.key, self._job = key, job
        self._client = services.client(key)
        # For a call that takes no idempotency token, where a retry could start a second job.
        self._client_without_retries = partial(services.client, key, retry=False)

    @abstractmethod
    def start(self, scope: Scope, name: str) -> str:
        """Returns the job's id. Starting one `name` again gives the same job."""

    @abstractmethod
    def outcome(self, job_id: str) -> Outcome | None:
        """Returns None while the job runs."""

    @abstractmethod
    def stop(self, job_id: str) -> None: ...


class _Athena(_Service[AthenaJob]):
    def start(self, scope: Scope, name: str) -> str:
        request: dict[str, Any] = {
            "QueryString": render_sql(self._job.query, scope, "athena"),
            "WorkGroup": self._job.workgroup,
            "ClientRequestToken": name,
        }
        if self._job.database:
            request["QueryExecutionContext"] = {"Database": self._job.database}
        if self._job.output:
            output = str(locate(self._job.output, scope))
            request["ResultConfiguration"] = {"OutputLocation": output}
        return str(self._client.start_query_execution(**request)["QueryExecutionId"])

    def outcome(self, job_id: str) -> Outcome | None:
        query = self._client.get_query_execution(QueryExecutionId=job_id)["QueryExecution"]
        state = query["Status"]["State"]
        if state == "SUCCEEDED":
            path = query.get("ResultConfiguration", {}).get("OutputLocation")
            return Succeeded({"id": job_id, "path": path})
        if state in ("FAILED", "CANCELLED"):
            reason = query["Status"].get("StateChangeReason")
            return _failed(f"Athena query {job_id}", state, reason)
        return None

    def stop(self, job_id: str) -> None:
        self._client.stop_query_execution(QueryExecutionId=job_id)


class _Glue(_Service[GlueJob]):
    def start(self, scope: Scope, name: str) -> str:
        recent = self._client.get_job_runs(JobName=self._job.name, MaxResults=_GLUE_RUNS_SEARCHED)
        for run in recent.get("JobRuns", []):
            if run.get("Arguments", {}).get(_GLUE_MARK) == name:
                return str(run["Id"])
        arguments = _rendered(self._job.arguments, scope) | {_GLUE_MARK: name}
        client = self._client_without_retries()
        return str(client.start_job_run(JobName=self._job.name, Arguments=arguments)["JobRunId"])

    def outcome(self, job_id: str) -> Outcome | None:
        run = self._client.get_job_run(JobName=self._job.name, RunId=job_id)["JobRun"]
        state = run["JobRunState"]
        if state == "SUCCEEDED":
            return Succeeded({"id": job_id})
        if state in ("FAILED", "STOPPED", "TIMEOUT", "ERROR", "EXPIRED"):
            return _failed(f"Glue run {job_id}", state, run.get("ErrorMessage"))
        return None

    def stop(self, job_id: str) -> None:
        self._client.batch_stop_job_run(JobName=self._job.name, JobRunIds=[job_id])


class _Batch(_Service[BatchJob]):
    def start(self, scope: Scope, name: str) -> str:
        named = [{"name": "JOB_NAME", "values": [name]}]
        listed = self._client.list_jobs(jobQueue=self._job.queue, filters=named)
        for found in listed["jobSummaryList"]:
            return str(found["jobId"])
        started = self._client_without_retries().submit_job(
            jobName=name,
            jobQueue=self._job.queue,
            jobDefinition=self._job.definition,
            parameters=_rendered(self._job.parameters, scope),
        )
        return str(started["jobId"])

    def outcome(self, job_id: str) -> Outcome | None:
        jobs = self._client.describe_jobs(jobs=[job_id])["jobs"]
        if not jobs:
            return Failed(f"Batch no longer knows job {job_id}; rerun the node")
        if jobs[0]["status"] == "SUCCEEDED":
            return Succeeded({"id": job_id})
        if jobs[0]["status"] == "FAILED":
            return _failed(f"Batch job {job_id}", "FAILED", jobs[0].get("statusReason"))
        return None

    def stop(self, job_id: str) -> None:
        self._client.terminate_job(jobId=job_id, reason=_STOP_REASON)


class _StepFunctions(_Service[StepFunctionsJob]):
    def start(self, scope: Scope, name: str) -> str:
        given = scope.params if self._job.input is None else render_tree(self._job.input, scope)
        try:
            started = self._client.start_execution(
                stateMachineArn=self._job.arn, name=name, input=exact_json.dumps(given).decode()
            )
        except ClientError as error:
            if error.response["Error"]["Code"] != "ExecutionAlreadyExists":
                raise
            *account, _, machine = self._job.arn.split(":")[:7]
            return ":".join([*account, "execution", machine, name])
        return str(started["executionArn"])

    def outcome(self, job_id: str) -> Outcome | None:
        execution = self._client.describe_execution(executionArn=job_id)
        state = execution["status"]
        if state == "SUCCEEDED":
            output = execution.get("output") or "null"
            with suppress(ValueError):
                output = exact_json.loads_payload(output)
            return Succeeded({"id": job_id, "output": output})
        if state in ("FAILED", "TIMED_OUT", "ABORTED"):
            reason = ": ".join(filter(None, (execution.get("error"), execution.get("cause"))))
            return _failed(f"execution {job_id}", state, reason)
        return None

    def stop(self, job_id: str) -> None:
        self._client.stop_execution(executionArn=job_id, cause=_STOP_REASON)


# By the key in `job`, which is also the name of the service's client.
_SERVICES: dict[str, type[_Service[Any]]] = {
    "athena": _Athena,
    "glue": _Glue,
    "batch": _Batch,
    "stepfunctions": _StepFunctions,
}


def _rendered(values: dict[str, str], scope: Scope) -> dict[str, str]:
    return {name: render_text(text, scope) for name, text in values.items()}


def _failed(what: str, state: str, reason: str | None) -> Failed:
    return Failed(f"{what} ended as {state}" + (f": {reason}" if reason else ""))
