"""What the API, the console and the pipes call."""

import pytest
from msgspec.structs import replace

from tests.support.bench import at
from tests.support.faults import intercepted
from tidegate.backends import stored
from tidegate.errors import NotFoundError, TidegateError, UsageError
from tidegate.operations import repairs, runs, workflows
from tidegate.operations.logs import node_logs
from tidegate.workflows.runs.creation import start_event_run
from tidegate.workflows.runs.filters import run_filter
from tidegate.workflows.runs.ids import parse_id, run_id
from tidegate.workflows.runs.state import Status
from tidegate.workflows.runs.store import load_run

ONE = "w: {max_active: 1, nodes: {a: {work: a}}}"


def push(d, key, at_ms=None):
    at_ms = at_ms or d.clock.now_ms()
    return start_event_run(d.rt, "w", at_ms=at_ms, key=key, input_json=f'["{key}"]'.encode())


def test_event_runs_are_made_once_and_go_in_the_order_of_time_and_key(any_desk):
    d = any_desk(ONE)
    ids = [push(d, "a", d.clock.now_ms() + 5), push(d, "c"), push(d, "b"), push(d, "b")]
    d.advance("1m")
    assert push(d, "b", at("2026-01-01")) == ids[2] == ids[3]
    d.settle()
    assert d.runs("w", "id") == [ids[2], ids[1], ids[0]]
    assert [call.event["input"] for call in d.work.calls] == [["b"], ["c"], ["a"]]


def test_a_disabled_workflow_takes_no_event_but_owns_up_to_one_that_it_took(desk):
    d = desk(ONE)
    first = push(d, "a")
    workflows.set_enabled(d.rt, "w", False)
    assert push(d, "a") == first
    with pytest.raises(TidegateError, match="tidegate enable w"):
        push(d, "b")


def test_an_idempotency_key_starts_one_run(any_desk):
    d = any_desk(ONE)
    first = d.run(idempotency_key="order 7")
    d.advance("1h")
    assert d.run(idempotency_key="order 7") == first != d.run(idempotency_key="order 8")
    assert d.work.counts == {"a": 2}


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_cover_every_run_once(desk, newest_first):
    d = desk('w: {schedule: "0 * * * *", nodes: {a: {virtual: true}}}')
    d.advance("5h")
    seen, cursor = [], None
    for _ in range(3):
        page = runs.page_of_runs(
            d.rt, "w", limit=2, cursor=cursor, newest_first=newest_first, with_nodes=True
        )
        seen, cursor = seen + page["runs"], page["next"]
    assert [run["id"] for run in seen] == sorted(d.runs("w", "id"), reverse=newest_first)
    assert (cursor, seen[0]["nodes"]) == (None, {"a": "succeeded"})
    with pytest.raises(UsageError, match="not a cursor"):
        runs.page_of_runs(d.rt, "w", cursor="x")


def test_a_workflows_summary_and_graph(desk):
    d = desk(
        """
        w:
          schedule: "0 2 * * *"
          after: [{workflow: w, match: previous}]
          nodes:
            a: {branch: [{then: [b]}]}
            b: {foreach: {items: [], nodes: {x: {virtual: true}}}}
            c: {merge: {b: [succeeded]}}
        """
    )
    d.advance("1d")
    repairs.set_frozen(d.rt, "w", True, node="c")
    summary = workflows.workflow_summary(d.rt, "w")
    assert (summary["enabled"], summary["frozen"], summary["frozen_nodes"]) == (True, False, ["c"])
    assert summary["next_time"] == "2026-01-02T02:00:00Z"
    assert [run["id"] for run in summary["latest_runs"]] == ["w@20260101T020000Z"]
    graph = workflows.workflow_graph(d.rt, "w")
    assert [node["kind"] for node in graph["nodes"]] == ["branch", "foreach", "merge"]
    assert graph["edges"] == [{"from": "a", "to": "b"}, {"from": "b", "to": "c"}]
    assert graph["waits"] == [{"workflow": "w", "match": "previous"}]


def test_unfinished_runs_outlast_their_workflow(desk):
    d = desk("w: {nodes: {a: {virtual: true, delay: 1h}}}")
    run = d.run()
    d.redeploy("other: {nodes: {a: {virtual: true}}}")
    assert workflows.unfinished_runs(d.rt, "w") == [run]
    d.advance("1h")
    assert workflows.unfinished_runs(d.rt, "w") == []


def test_logs_and_then_runs_are_removed_after_their_retention(any_desk):
    d = any_desk(
        "w: {nodes: {a: {shell: 'seq 100000; seq -s, 20000'}}}",
        top="retention: {runs: 3d, logs: 1d}",
    )
    run = d.run(input_value="x" * 5000)

    def log():
        return node_logs(d.rt, run, "a")["attempts"][0]["log"]

    d.advance("23h")
    assert log().splitlines()[:-1] == [str(n) for n in range(1, 100_001)]
    d.advance("1h")
    assert (log(), d.status(run)) == ("", "succeeded")
    assert len(list(d.rt.objects.state.list("runs/"))) == 2
    d.advance("2d")
    with pytest.raises(NotFoundError):
        d.show(run)
    assert list(d.rt.objects.state.list("runs/")) == list(d.rt.table.query(f"attempts#{run}")) == []


def test_a_filtered_page_reads_only_its_range_and_a_bounded_number_of_runs(desk):
    d = desk("w: {nodes: {a: {virtual: true}}}")
    run = load_run(d.rt, d.run())
    for minute in range(1, 1201):
        time_ms = run.scheduled_ms + minute * 60_000
        status = Status.FAILED if minute == 1100 else Status.SUCCEEDED
        copy = replace(run, id=run_id("w", time_ms), scheduled_ms=time_ms, status=status)
        d.rt.table.write(stored.put(parse_id(copy.id).key, copy))
    read = []

    def around(name, proceed, arguments):
        return (read.append(item) or item for item in proceed())

    rt, failed = intercepted(d.rt, around), run_filter(d.rt, ["failed"], None, None)
    first = runs.page_of_runs(rt, "w", failed)
    assert (first["runs"], len(read)) == ([], runs.PAGE_MAX + 1)
    second = runs.page_of_runs(rt, "w", failed, cursor=first["next"])
    assert ([each["id"] for each in second["runs"]], second["next"]) == (
        ["w@20260101T182000Z"],
        None,
    )
    read.clear()
    hour = run_filter(d.rt, ["failed"], "2026-01-01 18:00", "2026-01-01 18:59")
    assert (runs.list_runs(rt, "w", hour), len(read)) == (second["runs"], 60)
