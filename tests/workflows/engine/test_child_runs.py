"""`foreach` and `subflow`."""

import pytest

from tidegate.errors import UsageError
from tidegate.operations import repairs, runs, workflows
from tidegate.operations.logs import node_logs

LOOP = """
    w:
      params: {day: monday}
      nodes:
        list: {work: list}
        loop:
          after: [list]
          params: {extra: "${day}!"}
          foreach:
            items: ${nodes.list}
            nodes:
              a:
                work: a
                params: {item: "${loop.item}", at: "${loop.index}", all: "${nodes.list}"}
              b: {work: b, after: [a]}
        next: {work: next, after: [loop]}
"""


def test_a_loop_runs_its_nodes_for_each_item_in_order(any_desk):
    d = any_desk(LOOP)
    d.work.does = {"list": lambda _: ["x", {"y": 1}], "a": lambda event: event["params"]["item"]}
    run = d.run(input_value=7)
    assert d.work.names == ["list", "a", "b", "a", "b", "next"]
    second = d.work.of("a")[1].event
    assert second["input"] == 7
    assert second["params"] == {
        "day": "monday",
        "extra": "monday!",
        "item": {"y": 1},
        "at": 1,
        "all": ["x", {"y": 1}],
    }
    assert d.nodes(run, "output")["loop"] == [{"a": "x", "b": "b"}, {"a": {"y": 1}, "b": "b"}]
    assert d.runs("w", "id") == [run]


@pytest.mark.parametrize(
    ("items", "output", "error"),
    [
        ([], [], None),
        ("[1]", [{"a": "a", "b": "b"}], None),
        (list(range(1025)), None, "`items` has 1,025 items, and the limit is 1,024"),
        ({"a": 1}, None, "which is not a list"),
    ],
)
def test_what_a_loop_takes_as_items(desk, items, output, error):
    d = desk(LOOP)
    d.work.does["list"] = lambda _: items
    loop = d.show(d.run())["nodes"]["loop"]
    assert loop["output"] == output
    assert error in loop["error"] if error else loop["error"] is None


def test_a_loop_of_1024_items_ends(desk):
    d = desk(
        'w: {nodes: {l: {foreach: {items: "${workflow.triggerMessage}", parallel: 64,'
        " nodes: {a: {virtual: true}}}}}}"
    )
    assert d.nodes(d.run(input_value=[0] * 1024), "output") == {"l": [{"a": None}] * 1024}


def test_a_failed_item_fails_the_loop_after_the_others_have_run(desk):
    d = desk(
        """
        w:
          nodes:
            l: {foreach: {items: [0, 1, 0], nodes: {a: {shell: "pwd; exit ${loop.item}"}}}}
        """
    )
    run = d.run()
    loop = d.show(run)["nodes"]["l"]
    assert [d.status(child) for child in loop["runs"]] == ["succeeded", "failed", "succeeded"]
    assert loop["error"] == f"1 of 3 items failed; see {loop['runs'][1]}"
    assert "node a failed" in d.why(run)
    assert f"{loop['runs'][1]} failed\n  a: /" in node_logs(d.rt, run, "l")["attempts"][0]["log"]
    assert d.alerts == [f"Run {run} failed"]


WAITING_LOOP = """
    w:
      nodes:
        l:
          timeout: 1h
          foreach: {items: [1, 2, 3], parallel: 2, nodes: {a: {wait_for: {object: "${loop.item}"}}}}
"""


def test_parallel_bounds_a_loop_and_kill_stops_its_children(desk):
    d = desk(WAITING_LOOP)
    run = d.run()
    children = d.show(run)["nodes"]["l"]["runs"]
    assert [d.status(child) for child in children] == ["running", "running", "not_run"]
    repairs.kill(d.rt, run)
    d.settle()
    assert [d.status(child) for child in children] == ["failed"] * 3
    assert d.nodes(children[2], "attempts") == {"a": 0}


def test_a_loop_that_overruns_its_timeout_fails_and_stops_its_children(desk):
    d = desk(WAITING_LOOP.replace("1h", "3m"))
    run = d.run()
    d.advance("3m")
    loop = d.show(run)["nodes"]["l"]
    assert (d.status(run), loop["error"]) == ("failed", "timed out after 3m")
    assert {d.status(child) for child in loop["runs"]} == {"failed"}


def test_loops_nest(desk):
    d = desk(
        """
        w:
          nodes:
            outer:
              foreach:
                items: [[1, 2], [3]]
                nodes:
                  inner:
                    foreach:
                      items: "${loop.item}"
                      nodes: {a: {work: a, params: {n: "${loop.item}"}}}
        """
    )
    assert d.status(d.run()) == "succeeded"
    assert [call.event["params"]["n"] for call in d.work.calls] == [1, 2, 3]


SUBFLOW = """
    w:
      schedule: "0 0 * * *"
      nodes:
        call: {subflow: child, params: {who: "${yyyymmdd}"}, delay: 5m, retry: {times: 1}}
    child:
      referenceable: true
      params: {who: nobody, when: $cyctime}
      nodes: {c: {work: c}}
"""


def test_a_subflow_runs_with_its_callers_time_and_parameters(any_desk):
    d = any_desk(SUBFLOW)
    d.advance("5m")
    assert d.work.calls[0].event["params"] == {"who": "20251231", "when": "20260101000000"}
    assert d.runs("child", "kind", "scheduled_time") == [("subflow", "2026-01-01T00:00:00Z")]
    assert d.nodes("w@20260101T000000Z", "output") == {"call": {"c": "c"}}


def test_a_failed_subflow_is_retried_as_a_new_run_and_repaired_through_its_caller(desk):
    d = desk(SUBFLOW)
    d.work.failing.add("c")
    d.advance("5m")
    assert (d.runs(), d.runs("child")) == (["failed"], ["failed", "failed"])
    with pytest.raises(UsageError, match="repair the node that called it"):
        repairs.rerun(d.rt, d.runs("child", "id")[0])


def test_a_referenceable_workflow_runs_only_as_a_subflow(desk):
    d = desk(SUBFLOW)
    with pytest.raises(UsageError, match="only through a `subflow` node"):
        runs.start_run(d.rt, "child")


def test_subflows_nest_five_deep(desk):
    calls = [
        f"s{n}: {{referenceable: true, nodes: {{a: {{subflow: s{n + 1}}}}}}}" for n in range(1, 5)
    ]
    ends = ["w: {nodes: {a: {subflow: s1}}}", "s5: {referenceable: true, nodes: {a: {work: a}}}"]
    d = desk("\n".join([*calls, *ends]))
    assert d.nodes(d.run(), "output") == {"a": {"a": {"a": {"a": {"a": {"a": "a"}}}}}}
    assert workflows.unfinished_runs(d.rt, "s5") == []


def test_a_subflow_that_a_deployment_removed_fails_clearly(desk):
    d = desk(SUBFLOW)
    d.settle()
    d.redeploy("w: {nodes: {a: {virtual: true}}}")
    d.advance("5m")
    assert "no workflow named 'child'" in d.nodes("w@20260101T000000Z", "error")["call"]
