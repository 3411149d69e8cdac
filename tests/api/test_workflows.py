from urllib.parse import quote

import pytest

from tests.support.api import Api, call

PROJECT = """
    name: shop
    timezone: UTC+8:00
    workflows:
      hourly:
        schedule: "0 * * * *"
        params: {hour: "$[hh24]"}
        nodes:
          a: {virtual: true}
          b: {virtual: true, after: [a]}
      daily:
        schedule: "0 0 * * *"
        after: [{workflow: hourly, match: previous_day}]
        nodes:
          call: {subflow: shared}
          each: {foreach: {items: "a,b", nodes: {step: {virtual: true}}}}
      shared:
        referenceable: true
        nodes: {a: {virtual: true}}
      chore:
        nodes:
          work: {python: "jobs:work"}
          then: {virtual: true, after: [work]}
"""
JOBS = """
    def work(ctx):
        print("attempt", ctx.attempt)
        if ctx.attempt <= int(ctx.params.get("failures", 0)):
            raise ValueError("not yet")
        return "x" * int(ctx.params["size"]) if "size" in ctx.params else ctx.input
"""
HOURLY, CHORE = "/api/workflows/hourly", "/api/workflows/chore"


@pytest.fixture
def api(project):
    return Api(project(PROJECT, files={"jobs.py": JOBS}))


def run_chore(api, **params):
    run = api.post(f"{CHORE}/runs", {"params": params})
    api.bench.advance("1s")
    return f"/api/runs/{quote(run['id'])}"


def attention(api, workflow):
    (part,) = (each for each in api.get("/api/overview")["items"] if each["name"] == workflow)
    return [(note["level"], note["text"]) for note in part["attention"]]


def test_one_idempotency_key_is_one_run_whose_input_keeps_its_digits(any_project):
    api = Api(any_project(PROJECT, files={"jobs.py": JOBS}))
    body = '{"input": [1.10, 123456789012345678901234567890]}'
    first = api.post(f"{CHORE}/runs", body, {"Idempotency-Key": "one"})
    api.bench.advance("1m")
    again = api.post(f"{CHORE}/runs", body, {"idempotency-key": "one"})
    other = api.post(f"{CHORE}/runs", body, {"Idempotency-Key": "two"})
    assert (again["id"], again["status"]) == (first["id"], "succeeded")
    assert [run["id"] for run in api.get(f"{CHORE}/runs")["items"]] == [other["id"], first["id"]]
    shown = call(api.bench.rt, "GET", f"/api/runs/{quote(first['id'])}")
    assert '"output":[1.10,123456789012345678901234567890]' in shown.text


def test_a_failed_run_is_explained_and_rerun(api):
    run = run_chore(api, failures="1")
    assert "not yet" in api.get(f"{run}/why")["reasons"][0]["text"]
    assert attention(api, "chore") == [("error", "a run failed")]

    api.post(f"{run}/rerun", {"node": "work", "downstream": True})
    api.bench.advance("1s")
    assert (api.get(run)["status"], attention(api, "chore")) == ("succeeded", [])
    (second,), (first,) = api.pages(f"{run}/nodes/work/logs?limit=1")
    assert (second["log"], first["error"]) == ("attempt 2\n", "ValueError: not yet")
    assert call(api.bench.rt, "POST", f"{run}/kill").status == 409


def test_a_node_is_set_to_success(api):
    run = run_chore(api, failures="9")
    api.post(f"{run}/set-success", {"node": "work"})
    api.bench.advance("1s")
    (listed,) = api.get(f"{CHORE}/runs?with_nodes=true")["items"]
    assert listed["nodes"] == {"work": "succeeded", "then": "succeeded"}


def test_a_large_output_is_fetched_apart_and_one_over_lambdas_limit_is_refused(api):
    run = run_chore(api, size="100000")
    assert api.get(f"{run}?large_values=false")["nodes"]["work"]["output"] == {"omitted": True}
    assert api.get(f"{run}/nodes/work/output") == {"output": "x" * 100_000}
    assert call(api.bench.rt, "GET", run_chore(api, size="7000000")).status == 413


def test_runs_are_paged_newest_first(api):
    api.bench.advance("4h")
    pages = api.pages(f"{HOURLY}/runs?limit=2")
    hours = [[run["scheduled_time"][11:13] for run in page] for page in pages]
    assert hours == [["04", "03"], ["02", "01"], ["00"]]


def test_a_run_is_frozen_before_it_is_due_then_unfrozen_or_killed(api):
    api.bench.advance("1m")
    assert api.get(HOURLY)["next_time"] == "2026-01-01T01:00:00Z"
    one, two = (f"/api/runs/hourly@20260101T0{hour}0000Z" for hour in (1, 2))
    assert [api.post(f"{run}/freeze")["status"] for run in (one, two)] == ["frozen", "frozen"]
    api.bench.advance("2h")
    api.post(f"{one}/unfreeze")
    api.post(f"{two}/kill")
    api.bench.advance("1s")
    assert [api.get(run)["status"] for run in (one, two)] == ["succeeded", "failed"]


def test_a_workflow_is_disabled_and_frozen(api):
    assert api.post(f"{HOURLY}/disable")["enabled"] is False
    assert api.post(f"{HOURLY}/freeze", {"node": "b"})["frozen_nodes"] == ["b"]
    assert attention(api, "hourly") == [
        ("notice", "it is disabled"),
        ("notice", "it has frozen nodes: b"),
    ]
    api.post(f"{HOURLY}/enable")
    found = api.post(f"{HOURLY}/unfreeze", {"node": "b"})
    assert (found["enabled"], found["frozen_nodes"]) == (True, [])
    assert found["edges"] == [{"from": "a", "to": "b"}]


def test_a_workflows_graph_has_its_waits_subflows_and_loops(api):
    found = api.get("/api/workflows/daily")
    subflow, loop = found["nodes"]
    assert found["waits"] == [{"workflow": "hourly", "match": "previous_day"}]
    assert (subflow["subflow"], loop["body"]["nodes"][0]["name"]) == ("shared", "step")


def test_a_backfill_is_previewed_in_the_projects_zone_then_run(api):
    preview = f"{HOURLY}/backfills/preview?from=2025-12-01&to=2025-12-01&nodes=a,b&limit=20"
    first, second = api.pages(preview)
    assert (api.get(preview)["total"], len(first), len(second)) == (24, 20, 4)
    assert (first[0]["scheduled_time"], first[0]["params"]["hour"]) == (
        "2025-11-30T16:00:00Z",
        "00",
    )

    started = api.post(f"{HOURLY}/backfills", {"from": "2025-12-01", "to": "2025-12-01 02:00"})
    api.bench.advance("1s")
    progress = api.get(f"/api/backfills/{started['id']}")
    assert (progress["counts"], progress["ended"]) == ({"succeeded": 3}, True)


def test_one_idempotency_key_is_one_backfill(any_project):
    api = Api(any_project(PROJECT, files={"jobs.py": JOBS}))
    hours, key = {"from": "2025-12-01", "to": "2025-12-01 02:00"}, {"Idempotency-Key": "one"}
    api.post(f"{HOURLY}/runs", {}, key)
    first = api.post(f"{HOURLY}/backfills", hours, key)
    api.bench.advance("1s")
    assert api.post(f"{HOURLY}/backfills", hours, key) == first
    other = api.post(f"{HOURLY}/backfills", hours, {"Idempotency-Key": "two"})
    assert [each["id"] for each in api.get("/api/backfills")["items"]] == [other["id"], first["id"]]


def test_backfills_are_listed_and_killed(api):
    whole_day = {"from": "2025-12-01", "to": "2025-12-01"}
    older, newer = (api.post(f"{HOURLY}/backfills", whole_day)["id"] for _ in range(2))
    assert [each["id"] for (each,) in api.pages("/api/backfills?limit=1")] == [newer, older]
    assert api.post(f"/api/backfills/{older}/kill")["killed"] is True


def test_the_overview_links_dependencies_and_subflows_across_its_pages(api):
    parts = [part for page in api.pages("/api/overview?limit=3") for part in page]
    assert {part["name"]: part["after"] for part in parts} == {
        "hourly": [],
        "daily": ["workflow:hourly"],
        "shared": ["workflow:daily"],
        "chore": [],
    }
    assert api.get("/api/project")["timezone"] == "UTC+08:00"


def test_filtered_runs_are_paged_newest_first(any_project):
    api = Api(any_project(PROJECT, files={"jobs.py": JOBS}))
    for day in range(1, 6):
        api.post(f"{CHORE}/runs", {"at": f"2025-03-0{day} 23:00"})
    query = "status=Not_Run&status=failed&from=2025-03-02&to=2025-03-04&limit=2"
    pages = api.pages(f"{CHORE}/runs?{query}")
    assert [[run["scheduled_time"][8:10] for run in page] for page in pages] == [
        ["04", "03"],
        ["02"],
    ]
    assert api.get(f"{CHORE}/runs?status=failed,running")["items"] == []
    for wrong in ("status=good", "from=2025-03-02&to=2025-03-01"):
        assert call(api.bench.rt, "GET", f"{CHORE}/runs?{wrong}").status == 400
