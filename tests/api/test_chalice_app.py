"""What the two Chalice apps promise alike: requests stay apart, and a failure is logged."""

import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.connectors.http import webhooks
from tests.connectors.support import landed, one_pipe
from tests.support.api import call
from tests.support.faults import once, raising
from tidegate.api.app import Api
from tidegate.api.project import ALL_ROUTES
from tidegate.handlers import http
from tidegate.observability import logger

THREADS = 4
WORKFLOW = "name: shop\nworkflows: {w: {nodes: {a: {virtual: true}}}}"
RUNS = "/api/workflows/w/runs"


def at_once(app, send, monkeypatch):
    """Each `send(n)` waits in Chalice for the others, after it is stored and before its view runs.

    The barrier breaks if the requests take turns.
    """
    barrier = Barrier(THREADS, timeout=30)

    def meet(request, respond):
        barrier.wait()
        return respond(request)

    monkeypatch.setattr(app, "middleware_handlers", [*app.middleware_handlers, (meet, "http")])
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(send, range(THREADS)))


def test_calls_at_once_keep_their_own_body_key_and_runtime(project, monkeypatch):
    app, benches = Api(ALL_ROUTES), [project(WORKFLOW) for _ in range(THREADS)]

    def start(n):
        event = {"httpMethod": "POST", "path": RUNS, "headers": {"Idempotency-Key": str(n)}}
        return app.answer(benches[n].rt, event | {"body": json.dumps({"input": n})})

    answers = at_once(app, start, monkeypatch)
    for n, (bench, answer) in enumerate(zip(benches, answers, strict=True)):
        run = json.loads(answer["body"])["id"]
        assert call(bench.rt, "GET", f"/api/runs/{run}").json["input"] == n
        assert call(bench.rt, "POST", RUNS, {}, {"Idempotency-Key": str(n)}).json["id"] == run


def test_webhooks_at_once_keep_their_own_body_caller_and_runtime(project, monkeypatch):
    allowing = "allow: {{cidrs: [203.0.113.{}]}}".format
    benches = [project(one_pipe("http", allowing(n))) for n in range(THREADS)]

    def post(n):
        return webhooks.call(benches[n].rt, str(n).encode(), source_ip=f"203.0.113.{n}").status

    assert at_once(http.app, post, monkeypatch) == [202] * THREADS
    bodies = [[event["data"]["body"] for event in landed(bench)] for bench in benches]
    assert bodies == [[n] for n in range(THREADS)]


@pytest.fixture
def logged(caplog):
    ours = logging.getLogger(logger.name)
    ours.addHandler(caplog.handler)
    yield caplog
    ours.removeHandler(caplog.handler)


@pytest.mark.parametrize(
    ("send", "body", "message"),
    [
        (
            lambda rt: call(rt, "GET", "/api/stats"),
            {"error": "the request failed; the server's log has the cause"},
            "A request failed",
        ),
        (
            webhooks.call,
            {"Code": "InternalServerError", "Message": "An internal server error occurred."},
            "Caught exception for path /hooks/{pipe}",
        ),
    ],
    ids=["api", "webhook"],
)
def test_an_unexpected_error_is_logged_with_its_traceback(project, logged, send, body, message):
    rt = once(project(one_pipe("http")).rt, "table.get", before=raising(KeyError("a bug")))
    answer = send(rt)
    assert (answer.status, answer.json) == (500, body)
    (record,) = set(logged.records)
    assert record.getMessage() == message
    assert "faults.py" in logged.text and "KeyError: 'a bug'" in logged.text


@pytest.mark.parametrize("method", ["OPTIONS", "PURGE", "ANY"])
def test_a_webhook_with_any_other_method_is_answered_for_its_pipe(project, method):
    rt = project(one_pipe("http", "methods: [PUT]")).rt
    refused = webhooks.call(rt, method=method)
    assert (refused.status, refused.headers["Allow"]) == (405, "PUT")
    assert webhooks.call(rt, method=method, path="/hooks/other").status == 404


def test_the_webhooks_function_starts_without_the_operations_or_chalices_matcher():
    program = "import sys, tidegate.handlers.http; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"chalice.local", "tidegate.api.app", "tidegate.operations"} & set(modules)
