"""How a job is started, read and stopped on each service."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from botocore.exceptions import ClientError

from tidegate.events import exact_json
from tidegate.project.nodes import AthenaJob, BatchJob, GlueJob, StepFunctionsJob
from tidegate.runtime.invocation import Services
from tidegate.workflows.definition.variables import Scope, render_text, render_tree
from tidegate.workflows.nodes.contract import Failed, Succeeded
from tidegate.workflows.nodes.locations import locate
from tidegate.workflows.nodes.sql.literals import render_sql

Settings = TypeVar("Settings", contravariant=True)
Ending = Succeeded | Failed | None

_STOP_REASON = "Stopped by Tidegate"
_GLUE_MARK = "--tidegate-attempt"
_GLUE_RUNS_SEARCHED = 200


class JobService(Protocol[Settings]):
    def start(self, job: Settings, scope: Scope, name: str) -> str:
        """The job's id. Starting one `name` again gives the same job."""

    def ending(self, job: Settings, job_id: str) -> Ending:
        """None while it runs."""

    def stop(self, job: Settings, job_id: str) -> None: ...


class Athena:
    def __init__(self, services: Services) -> None:
        self._client = services.client("athena")

    def start(self, job: AthenaJob, scope: Scope, name: str) -> str:
        request: dict[str, Any] = {
            "QueryString": render_sql(job.query, scope, "athena"),
            "WorkGroup": job.workgroup,
            "ClientRequestToken": name,
        }
        if job.database:
            request["QueryExecutionContext"] = {"Database": job.database}
        if job.output:
            request["ResultConfiguration"] = {"OutputLocation": str(locate(job.output, scope))}
        return str(self._client.start_query_execution(**request)["QueryExecutionId"])

    def ending(self, job: AthenaJob, job_id: str) -> Ending:
        query = self._client.get_query_execution(QueryExecutionId=job_id)["QueryExecution"]
        state = query["Status"]["State"]
        if state == "SUCCEEDED":
            path = query.get("ResultConfiguration", {}).get("OutputLocation")
            return Succeeded({"id": job_id, "path": path})
        if state in ("FAILED", "CANCELLED"):
            return _failed(
                f"Athena query {job_id}", state, query["Status"].get("StateChangeReason")
            )
        return None

    def stop(self, job: AthenaJob, job_id: str) -> None:
        self._client.stop_query_execution(QueryExecutionId=job_id)


class Glue:
    def __init__(self, services: Services) -> None:
        self._client = services.client("glue")
        # Glue takes no idempotency token, so a retried request could start a second run.
        self._starter = services.client("glue", retry=False)

    def start(self, job: GlueJob, scope: Scope, name: str) -> str:
        recent = self._client.get_job_runs(JobName=job.name, MaxResults=_GLUE_RUNS_SEARCHED)
        for run in recent.get("JobRuns", []):
            if run.get("Arguments", {}).get(_GLUE_MARK) == name:
                return str(run["Id"])
        arguments = _rendered(job.arguments, scope) | {_GLUE_MARK: name}
        return str(self._starter.start_job_run(JobName=job.name, Arguments=arguments)["JobRunId"])

    def ending(self, job: GlueJob, job_id: str) -> Ending:
        run = self._client.get_job_run(JobName=job.name, RunId=job_id)["JobRun"]
        state = run["JobRunState"]
        if state == "SUCCEEDED":
            return Succeeded({"id": job_id})
        if state in ("FAILED", "STOPPED", "TIMEOUT", "ERROR", "EXPIRED"):
            return _failed(f"Glue run {job_id}", state, run.get("ErrorMessage"))
        return None

    def stop(self, job: GlueJob, job_id: str) -> None:
        self._client.batch_stop_job_run(JobName=job.name, JobRunIds=[job_id])


class Batch:
    def __init__(self, services: Services) -> None:
        self._client = services.client("batch")
        # Batch takes no idempotency token either.
        self._starter = services.client("batch", retry=False)

    def start(self, job: BatchJob, scope: Scope, name: str) -> str:
        named = [{"name": "JOB_NAME", "values": [name]}]
        for found in self._client.list_jobs(jobQueue=job.queue, filters=named)["jobSummaryList"]:
            return str(found["jobId"])
        started = self._starter.submit_job(
            jobName=name,
            jobQueue=job.queue,
            jobDefinition=job.definition,
            parameters=_rendered(job.parameters, scope),
        )
        return str(started["jobId"])

    def ending(self, job: BatchJob, job_id: str) -> Ending:
        jobs = self._client.describe_jobs(jobs=[job_id])["jobs"]
        if not jobs:
            return Failed(f"Batch no longer knows job {job_id}; rerun the node")
        if jobs[0]["status"] == "SUCCEEDED":
            return Succeeded({"id": job_id})
        if jobs[0]["status"] == "FAILED":
            return _failed(f"Batch job {job_id}", "FAILED", jobs[0].get("statusReason"))
        return None

    def stop(self, job: BatchJob, job_id: str) -> None:
        self._client.terminate_job(jobId=job_id, reason=_STOP_REASON)


class StepFunctions:
    def __init__(self, services: Services) -> None:
        self._client = services.client("stepfunctions")

    def start(self, job: StepFunctionsJob, scope: Scope, name: str) -> str:
        given = scope.params if job.input is None else render_tree(job.input, scope)
        try:
            started = self._client.start_execution(
                stateMachineArn=job.arn, name=name, input=exact_json.dumps(given).decode()
            )
        except ClientError as error:
            if error.response["Error"]["Code"] != "ExecutionAlreadyExists":
                raise
            *account, _, machine = job.arn.split(":")[:7]
            return ":".join([*account, "execution", machine, name])
        return str(started["executionArn"])

    def ending(self, job: StepFunctionsJob, job_id: str) -> Ending:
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

    def stop(self, job: StepFunctionsJob, job_id: str) -> None:
        self._client.stop_execution(executionArn=job_id, cause=_STOP_REASON)


# By the key in `job`.
SERVICES: dict[str, Callable[[Services], JobService[Any]]] = {
    "athena": Athena,
    "glue": Glue,
    "batch": Batch,
    "stepfunctions": StepFunctions,
}


def _rendered(values: dict[str, str], scope: Scope) -> dict[str, str]:
    return {name: render_text(text, scope) for name, text in values.items()}


def _failed(what: str, state: str, reason: str | None) -> Failed:
    return Failed(f"{what} ended as {state}" + (f": {reason}" if reason else ""))
