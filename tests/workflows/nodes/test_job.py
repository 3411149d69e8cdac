"""botocore's stubber holds each request and response to the service's own model."""

import base64
import io
import json
from contextlib import ExitStack

import boto3
import pytest
from botocore.exceptions import ReadTimeoutError
from botocore.stub import ANY, Stubber

from tidegate.workflows.nodes import executors
from tidegate.workflows.nodes.contract import Succeeded, Waiting

MACHINE = "arn:aws:states:us-east-1:123456789012:stateMachine:load"
FUNCTION = "arn:aws:lambda:us-east-1:123456789012:function:notify"
NOW = "2026-01-01T00:00:00Z"
PARAMS = {"day": "o'clock"}


@pytest.fixture
def stub(bench):
    with ExitStack() as stack:

        def make(service):
            client = bench.services.clients[service] = boto3.client(service)
            stubber = stack.enter_context(Stubber(client))
            stack.callback(stubber.assert_no_pending_responses)
            return stubber

        yield make


def test_athena(bench, attempt, stub):
    athena = stub("athena")
    job = attempt({"job": {"athena": {"query": "select '${day}'"}}}, params=PARAMS)
    request = {
        "QueryString": "select 'o''clock'",
        "WorkGroup": "primary",
        "ClientRequestToken": ANY,
    }
    athena.add_response("start_query_execution", {"QueryExecutionId": "q1"}, request)
    token = executors.start(bench.rt, job).token

    def poll(state, **status):
        results = {"OutputLocation": "s3://results/q1.csv"}
        found = {"Status": {"State": state, **status}, "ResultConfiguration": results}
        athena.add_response("get_query_execution", {"QueryExecution": found})
        return executors.poll(bench.rt, job, token)

    assert poll("RUNNING") == Waiting(token, bench.rt.now_ms() + 5000)
    assert poll("SUCCEEDED") == Succeeded({"id": "q1", "path": "s3://results/q1.csv"})
    assert poll("FAILED", StateChangeReason="no table").error.endswith("FAILED: no table")
    athena.add_client_error("get_query_execution", "ThrottlingException")
    assert isinstance(executors.poll(bench.rt, job, token), Waiting)
    athena.add_client_error("get_query_execution", "AccessDeniedException")
    assert "runtime.policies" in executors.poll(bench.rt, job, token).error
    athena.add_response("stop_query_execution", {}, {"QueryExecutionId": "q1"})
    executors.stop(bench.rt, job, token)


def test_glue_starts_an_attempt_once_and_stops_it_at_its_timeout(bench, attempt, stub):
    glue, sent = stub("glue"), []
    glue.client.meta.events.register(
        "provide-client-params", lambda params, **_: sent.append(params)
    )
    settings = {"job": {"glue": {"name": "etl", "arguments": {"--day": "${day}"}}}, "timeout": "1h"}
    job = attempt(settings, params=PARAMS, deadline_ms=bench.rt.now_ms() + 3_600_000)
    glue.add_response("get_job_runs", {"JobRuns": [{"Id": "unrelated"}]})
    glue.add_response("start_job_run", {"JobRunId": "r1"})
    token = executors.start(bench.rt, job).token
    assert sent[1]["Arguments"]["--day"] == "o'clock"
    glue.add_response(
        "get_job_runs", {"JobRuns": [{"Id": "r1", "Arguments": sent[1]["Arguments"]}]}
    )
    assert executors.start(bench.rt, job).token == token

    bench.clock.move_to(job.deadline_ms)
    glue.add_response("get_job_run", {"JobRun": {"JobRunState": "RUNNING"}})
    glue.add_response("batch_stop_job_run", {}, {"JobName": "etl", "JobRunIds": ["r1"]})
    assert executors.poll(bench.rt, job, token).error.startswith("timed out after 1h")


def test_batch(bench, attempt, stub):
    batch = stub("batch")
    settings = {"queue": "q", "definition": "d", "parameters": {"day": "${day}"}}
    job = attempt({"job": {"batch": settings}}, params=PARAMS)
    known = {"jobId": "j1", "jobName": "name"}
    batch.add_response("list_jobs", {"jobSummaryList": []})
    request = {"jobName": ANY, "jobQueue": "q", "jobDefinition": "d", "parameters": PARAMS}
    batch.add_response("submit_job", known, request)
    batch.add_response("list_jobs", {"jobSummaryList": [known]})
    token = executors.start(bench.rt, job).token
    assert executors.start(bench.rt, job).token == token
    ended = known | {"jobQueue": "q", "jobDefinition": "d", "startedAt": 0, "status": "SUCCEEDED"}
    batch.add_response("describe_jobs", {"jobs": [ended]}, {"jobs": ["j1"]})
    assert executors.poll(bench.rt, job, token) == Succeeded({"id": "j1"})
    batch.add_response("terminate_job", {}, {"jobId": "j1", "reason": ANY})
    executors.stop(bench.rt, job, token)


def test_step_functions_finds_an_execution_that_has_already_ended(bench, attempt, stub):
    states = stub("stepfunctions")
    settings = {"job": {"stepfunctions": {"arn": f"{MACHINE}:live"}}}
    request = {"stateMachineArn": f"{MACHINE}:live", "name": ANY, "input": '{"day":"o\'clock"}'}
    tokens = []
    for number in (1, 1, 2):
        states.add_client_error(
            "start_execution", "ExecutionAlreadyExists", expected_params=request
        )
        job = attempt(settings, params=PARAMS, number=number)
        tokens.append(executors.start(bench.rt, job).token)
    assert tokens[0] == tokens[1] != tokens[2]
    arn = tokens[2].split()[1]
    assert arn.startswith("arn:aws:states:us-east-1:123456789012:execution:load:tidegate-daily-")
    ended = {"executionArn": arn, "stateMachineArn": MACHINE, "startDate": NOW, "output": "[1]"}
    states.add_response("describe_execution", ended | {"status": "SUCCEEDED"})
    assert executors.poll(bench.rt, job, tokens[2]) == Succeeded({"id": arn, "output": [1]})
    states.add_response("stop_execution", {"stopDate": NOW}, {"executionArn": arn, "cause": ANY})
    executors.stop(bench.rt, job, tokens[2])


class Function:
    def __init__(self, answer):
        self.answer = answer

    def invoke(self, FunctionName, Payload, LogType):
        return self.answer(json.loads(Payload))


def test_lambda_gets_the_context_and_gives_the_output(bench, run):
    def echo(event):
        return {
            "Payload": io.BytesIO(json.dumps(event).encode()),
            "LogResult": base64.b64encode(b"hi"),
        }

    bench.services.clients["lambda"] = Function(echo)
    outcome = run({"lambda": FUNCTION, "after": ["b"]}, params=PARAMS, nodes={"a": 1, "b": 2})
    assert outcome.log == "hi"
    assert outcome.output == {
        "params": PARAMS,
        "input": None,
        "nodes": {"b": 2},
        "scheduled_time": "2026-01-01T07:00:00Z",
        "run_id": "daily@20260101T070000Z",
        "attempt": 1,
    }


def test_a_function_error_fails_though_lambda_answers_200(stub, run):
    payload = io.BytesIO(b'{"errorType": "KeyError", "errorMessage": "day"}')
    answer = {"StatusCode": 200, "FunctionError": "Unhandled", "Payload": payload}
    stub("lambda").add_response("invoke", answer)
    assert run({"lambda": FUNCTION}).error == f"{FUNCTION} failed: KeyError: day"


def test_a_read_timeout_says_that_the_function_may_run_on(bench, run):
    def silent(_):
        raise ReadTimeoutError(endpoint_url="")

    bench.services.clients["lambda"] = Function(silent)
    assert "may still be running" in run({"lambda": FUNCTION}).error
