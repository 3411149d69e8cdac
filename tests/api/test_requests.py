import base64
import json

import pytest

from tests.support.api import Api, call
from tests.support.faults import once, raising
from tidegate.errors import UnavailableError, UsageError
from tidegate.handlers.api import handle

PROJECT = """
    name: shop
    pipes:
      p: {source: {type: http}, to: [{sink: lake}]}
    sinks:
      lake: {path: out/}
    workflows:
      w: {nodes: {a: {virtual: true}}}
"""
RUNS = "/api/workflows/w/runs"


@pytest.fixture
def bench(project):
    return project(PROJECT)


@pytest.mark.parametrize(
    ("method", "target", "body", "status", "cause"),
    [
        ("GET", "/api/nothing", None, 404, "no such route"),
        ("GET", "/api/pipes/", None, 404, "no such route"),
        ("GET", "/api/stats/", None, 404, "no such route"),
        ("POST", "/api/pipes//disable", None, 404, "no such route"),
        ("GET", "/api/pipes/p;q", None, 404, "no pipe named 'p;q'"),
        ("GET", "/api/%70ipes/p%253F", None, 404, "no pipe named 'p%3F'"),
        ("GET", "/api/pipes/q", None, 404, "no pipe named 'q'"),
        ("GET", "/api/pipes/..%2Fstats", None, 404, "no pipe named '../stats'"),
        ("GET", "/api/sinks/q/objects", None, 404, "no sink named"),
        ("GET", "/api/workflows/q/runs", None, 404, "no workflow named"),
        ("GET", "/api/runs/w@20260101T000000Z", None, 404, "no run"),
        ("GET", "/api/backfills/backfill-0009", None, 404, "no backfill"),
        ("GET", "/api/runs/w", None, 400, "not a run's id"),
        ("POST", "/api/runs/w/freeze", None, 400, "not a run's id"),
        ("POST", "/api/runs/backfill-0001/kill", None, 400, "not a run's id"),
        ("DELETE", RUNS, None, 405, "only GET, POST"),
        ("GET", "/api/pipes/p/disable", None, 405, "only POST"),
        ("GET", f"{RUNS}?limit=0", None, 400, "limit"),
        ("GET", f"{RUNS}?limit=1001", None, 400, "limit"),
        ("GET", f"{RUNS}?limt=5", None, 400, "unknown field `limt`"),
        ("GET", f"{RUNS}?cursor=x", None, 400, "not a cursor"),
        ("GET", "/api/backfills?cursor=x", None, 400, "not a cursor"),
        ("GET", "/api/overview?cursor=x", None, 400, "no cursor"),
        ("GET", "/api/pipes/p/failures?kind=odd", None, 400, "kind"),
        ("GET", "/api/pipes/p/failures?from=1/2/2026", None, 400, "year first"),
        ("POST", "/api/pipes/p/redrive?dry_run=true", None, 400, "takes no query"),
        ("POST", "/api/pipes/p/disable", {"now": True}, 400, "takes no fields"),
        ("POST", RUNS, "{", 400, "the body is wrong"),
        ("POST", RUNS, "[]", 400, "the body is wrong"),
        ("POST", RUNS, '{"input":' + "[" * 200 + "]" * 200 + "}", 400, "nested"),
        ("POST", RUNS, '{"input":' + "[" * 100_000, 400, "the body is wrong"),
        ("POST", RUNS, {"params": {"n": 1}}, 400, "params"),
        ("POST", RUNS, {"nodes": ["b"]}, 404, "no node named"),
        ("POST", RUNS, {"at": "soon"}, 400, "not a time"),
        ("POST", "/api/pipes/p/resume", {"new_epoch": True}, 409, "not blocked"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_request_gets_its_status_and_its_cause(bench, method, target, body, status, cause):
    answer = call(bench.rt, method, target, body)
    assert (answer.status, answer.headers["Content-Type"]) == (status, "application/json")
    assert cause in answer.json["error"]
    assert Api(bench).get(RUNS)["items"] == []


def test_an_outage_asks_for_a_retry(bench):
    rt = once(bench.rt, "table.get", before=raising(UnavailableError("the table is down")))
    answer = call(rt, "GET", "/api/stats")
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")


def test_a_hand_written_event_is_enough(bench):
    body = base64.b64encode(b'{"at": "2026-02-03"}').decode()
    event = {"httpMethod": "POST", "path": RUNS, "body": body, "isBase64Encoded": True}
    assert json.loads(handle(bench.rt, event)["body"])["scheduled_time"] == "2026-02-03T00:00:00Z"
    with pytest.raises(UsageError, match="not an API Gateway REST event"):
        handle(bench.rt, {"Records": []})


@pytest.mark.parametrize("key", ["", "k" * 201])
def test_an_idempotency_key_has_a_length(bench, key):
    assert call(bench.rt, "POST", RUNS, headers={"Idempotency-Key": key}).status == 400
