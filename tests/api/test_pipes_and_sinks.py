from urllib.parse import quote

import pytest

from tests.support.api import Api, call
from tests.support.flows import numbered, send_kafka

PROJECT = """
    name: shop
    pipes:
      p:
        source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t, decode: json}
        retry: backoff
        tolerance: TOLERANCE
        to: [{sink: lake}, {function: "jobs:push", when: {data: {value: {push: [true]}}}}]
    sinks:
      lake: {path: "out/{yyyy}/{MM}/{dd}/{HH}/", content: $.data.value}
"""
JOBS = """
    from pathlib import Path

    def push(batch):
        if not Path(__file__).with_name("up").exists():
            raise RuntimeError("it is down")
"""
FAILURES = "/api/pipes/p/failures"


def api_of(make, tolerance="allowed"):
    return Api(make(PROJECT.replace("TOLERANCE", tolerance), files={"jobs.py": JOBS}))


@pytest.fixture
def api(project):
    return api_of(project)


def test_a_dead_letter_is_listed_with_its_digits_and_redriven_once(any_project):
    api = api_of(any_project)
    send_kafka(api.bench, [b'{"push":true,"id":9007199254740993,"price":1.10}', b"{"])
    api.bench.advance("2m")
    listed = call(api.bench.rt, "GET", f"{FAILURES}?kind=dead")
    assert [each["reason"] for each in listed.json["items"]] == ["RuntimeError: it is down"]
    assert '"id":9007199254740993,"price":1.10' in listed.text

    api.bench.write({"up": ""})
    assert api.post("/api/pipes/p/redrive", {"kind": "dead", "dry_run": True})["redriven"] == 1
    assert [api.post("/api/pipes/p/redrive")["redriven"] for _ in range(2)] == [1, 0]
    api.bench.advance("1s")
    assert api.get("/api/stats")["pipes"]["p"]["targets"][1]["delivered"] == 1
    assert [each["kind"] for each in api.get(FAILURES)["items"]] == ["quarantined"]


def test_failures_are_paged_and_chosen_by_time(api):
    send_kafka(api.bench, [b"a", b"b", b"c"])
    api.bench.advance("1d")
    send_kafka(api.bench, [b"d", b"e"], offset=3)
    api.bench.advance("1s")

    def payloads(query):
        return ["".join(each["payload"] for each in page) for page in api.pages(FAILURES + query)]

    assert payloads("?limit=2") == ["ab", "cd", "e"]
    assert payloads("?to=2026-01-01") == ["abc"]
    assert payloads("?from=2026-01-02") == ["de"]


def test_large_failures_make_short_pages_and_one_too_large_loses_only_its_content(api):
    send_kafka(api.bench, [b"x" * 300_000] * 3 + [b"x" * 3_000_000])
    api.bench.advance("1s")
    pages = api.pages(f"{FAILURES}?limit=100")
    assert [[each.get("omitted", False) for each in page] for page in pages] == [
        [False, False],
        [False, True],
    ]


def test_a_search_that_runs_out_of_time_gives_a_cursor(api):
    send_kafka(api.bench, [b"a", b"b"])
    api.bench.advance("1s")
    page = call(api.bench.rt.lasting(0), "GET", f"{FAILURES}?kind=dead").json
    assert page["items"] == []
    assert len(api.get(f"{FAILURES}?cursor={quote(page['next'])}")["items"]) == 1


def test_a_pipe_is_disabled_and_enabled(api):
    assert api.post("/api/pipes/p/disable")["state"] == "disabled"
    assert api.get("/api/pipes/p")["state"] == "disabled"
    assert api.post("/api/pipes/p/enable")["state"] == "enabled"


def test_a_blocked_pipe_needs_attention_until_it_is_resumed(project):
    api = api_of(project, "prohibited")
    send_kafka(api.bench, [{"push": True}])
    api.bench.advance("2m")
    pipe, sink = api.get("/api/overview")["items"]
    assert (pipe["state"], pipe["attention"][0]["level"]) == ("blocked", "error")
    assert (sink["after"], sink["attention"]) == (["pipe:p"], [])

    assert api.post("/api/pipes/p/resume", {"skip": True})["resumed"] == ["function:jobs:push"]
    api.bench.advance("1s")
    (note,) = api.get("/api/overview")["items"][0]["attention"]
    assert note["text"] == "1 failed record is kept"


def test_a_sinks_periods_and_objects_are_paged_newest_first(api):
    for hour in range(3):
        send_kafka(api.bench, numbered(0, hour + 1), offset=10 * hour)
        api.bench.advance("1h")
    api.bench.advance("5m")
    periods = api.pages("/api/sinks/lake/periods?limit=2")
    assert [[each["records"] for each in page] for page in periods] == [[3, 2], [1]]
    objects = api.pages("/api/sinks/lake/objects?limit=1")
    assert [each["records"] for (each,) in objects] == [3, 2, 1]
    assert api.get(f"/api/sinks/lake/objects?period={periods[0][1]['id']}")["items"] == objects[1]
    assert api.get("/api/sinks/lake")["sealed_until"] == "2026-01-01T03:00:00Z"


def test_a_seal_that_is_overdue_needs_attention(api):
    api.bench.advance("65m")
    api.bench.clock.move_to(api.bench.clock.now_ms() + 2 * 3_600_000)
    sink = api.get("/api/overview")["items"][1]
    assert sink["state"] == "overdue"
    assert "a seal was due at 2026-01-01T02:02:00Z" in sink["attention"][0]["text"]
