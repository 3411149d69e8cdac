import pytest

from tidegate.operations import repairs, runs
from tidegate.operations.logs import node_logs

FIRST = "w@20260101T000000Z"


def test_a_failure_leaves_its_descendants_not_run_and_other_branches_go_on(any_desk):
    d = any_desk(
        """
        w:
          nodes:
            a: {work: a}
            b: {work: b, after: [a]}
            c: {work: c, delay: 10m}
        """
    )
    d.work.failing.add("a")
    run = d.run()
    assert d.status(run) == "running"
    assert d.nodes(run) == {"a": "failed", "b": "not_run", "c": "waiting_time"}
    d.advance("10m")
    assert d.status(run) == "failed"
    assert d.nodes(run) == {"a": "failed", "b": "not_run", "c": "succeeded"}
    assert "node a failed" in d.why(run)


def test_a_delay_counts_from_the_scheduled_time_and_leaves_parameters_alone(desk):
    d = desk(
        """
        w:
          schedule: "30 23 * * *"
          nodes:
            a: {work: a, delay: 40m, params: {at: "$[yyyymmddhh24mi]"}}
            b: {work: b, delay: 20m, after: [a]}
        """,
        now="2025-12-31T23:30Z",
    )
    d.advance("39m")
    assert d.runs() == ["waiting_time"]
    assert d.nodes("w@20251231T233000Z") == {"a": "waiting_time", "b": "not_run"}
    d.advance("1m")
    assert [call.time for call in d.work.calls] == ["2026-01-01T00:10:00Z"] * 2
    assert d.work.calls[0].event["params"] == {"at": "202512312330"}


def test_retries_wait_their_interval_and_then_end(any_desk):
    d = any_desk("w: {nodes: {a: {work: a, retry: {times: 2, interval: 5m}}}}")
    d.work.failing.add("a")
    run = d.run()
    d.advance("1h")
    assert [(call.event["attempt"], call.time[11:16]) for call in d.work.calls] == [
        (1, "00:00"),
        (2, "00:05"),
        (3, "00:10"),
    ]
    assert (d.status(run), d.nodes(run, "attempts")) == ("failed", {"a": 3})


def test_each_attempt_keeps_its_own_log(desk):
    d = desk(
        """
        w:
          params: {dir: .}
          nodes:
            a:
              shell: cd ${dir}; echo try; test -e seen || { touch seen; exit 3; }; echo done
              retry: {times: 1}
        """
    )
    run = d.run(params={"dir": str(d.root)})
    attempts = node_logs(d.rt, run, "a")["attempts"]
    assert [(each["status"], each["log"]) for each in attempts] == [
        ("failed", "try\n"),
        ("succeeded", "try\ndone\n"),
    ]
    assert "3" in attempts[0]["error"]


BRANCH = """
    w:
      params: {size: small}
      nodes:
        look: {work: look}
        pick:
          after: [look]
          branch:
            - {when: {params: {size: [big]}}, then: [big]}
            - {when: {nodes: {look: {rows: [{numeric: [">", 10]}]}}}, then: [big, audit]}
            - {when: {input: {audit: [true]}}, then: [audit]}
            - {then: [small]}
        big: {virtual: true}
        audit: {virtual: true}
        small: {virtual: true}
        after_big: {virtual: true, after: [big, look]}
        join: {merge: {big: [succeeded, skipped], small: [succeeded, skipped]}}
"""


@pytest.mark.parametrize(
    ("options", "rows", "skipped"),
    [
        ({}, 1, {"big", "audit", "after_big"}),
        ({"params": {"size": "big"}}, 11, {"audit", "small"}),
        ({}, 11, {"small"}),
        ({"input_value": {"audit": True}}, 1, {"big", "small", "after_big"}),
    ],
)
def test_a_branch_takes_the_first_arm_that_matches(desk, options, rows, skipped):
    d = desk(BRANCH)
    d.work.does["look"] = lambda event: {"rows": rows}
    run = d.run(**options)
    statuses = d.nodes(run)
    assert statuses == {name: "skipped" if name in skipped else "succeeded" for name in statuses}
    assert d.status(run) == "succeeded"


def test_a_branch_that_matches_nothing_skips_every_arm(any_desk):
    d = any_desk("w: {nodes: {a: {branch: [{when: {input: {x: [y]}}, then: [b]}]}, b: {work: b}}}")
    run = d.run()
    assert (d.status(run), d.nodes(run)) == ("succeeded", {"a": "succeeded", "b": "skipped"})


@pytest.mark.parametrize(
    ("merge", "ending", "status"),
    [
        ("merge: {bad: [failed], good: [succeeded]}", "succeeded", "succeeded"),
        ("merge: {bad: [succeeded], good: [succeeded]}", "failed", "failed"),
        ("merge: {bad: [succeeded], good: [succeeded]}, require: any", "succeeded", "succeeded"),
        ("merge: {bad: [skipped], good: [failed]}, require: any", "failed", "failed"),
        ("merge: {good: [succeeded]}", "succeeded", "failed"),
    ],
)
def test_a_merge_decides_and_forgives(desk, merge, ending, status):
    d = desk(f"w: {{nodes: {{bad: {{work: bad}}, good: {{work: good}}, m: {{{merge}}}}}}}")
    d.work.failing.add("bad")
    run = d.run()
    assert (d.nodes(run)["m"], d.status(run)) == (ending, status)


def test_a_merge_waits_for_every_parent_and_counts_one_that_can_never_run(desk):
    d = desk(
        """
        w:
          nodes:
            bad: {work: bad}
            behind: {work: behind, after: [bad]}
            quick: {work: quick}
            slow: {work: slow, delay: 1h}
            m: {merge: {behind: [succeeded], quick: [succeeded], slow: [succeeded]}, require: any}
        """
    )
    d.work.failing.add("bad")
    run = d.run()
    assert d.nodes(run)["m"] == "not_run"
    d.advance("1h")
    assert (d.nodes(run)["behind"], d.nodes(run)["m"]) == ("not_run", "succeeded")
    assert (d.status(run), d.alerts) == ("succeeded", [])


def test_one_path_past_every_merge_leaves_a_failure_unforgiven(desk):
    d = desk("w: {nodes: {a: {work: a}, m: {merge: {a: [failed]}}, b: {work: b, after: [a]}}}")
    d.work.failing.add("a")
    assert d.status(d.run()) == "failed"


CHAIN = """
    w:
      schedule: "0 * * * *"
      nodes: {a: {work: a}, b: {work: b, after: [a]}, c: {work: c, after: [b]}}
"""


def test_a_frozen_node_fails_a_scheduled_run_but_not_a_backfill(any_desk):
    d = any_desk(CHAIN)
    repairs.set_frozen(d.rt, "w", True, node="b")
    d.backfill("w", "2025-01-01", "2025-01-01 00:00")
    assert d.runs("w", "kind", "status") == [("backfill", "succeeded"), ("scheduled", "failed")]
    for run in d.runs("w", "id"):
        assert d.nodes(run) == {"a": "succeeded", "b": "frozen", "c": "not_run"}


def test_unfreezing_the_node_of_a_failed_run_lets_it_go_on(desk):
    d = desk(CHAIN)
    repairs.set_frozen(d.rt, "w", True, node="b")
    d.settle()
    repairs.set_frozen(d.rt, FIRST, False, node="b")
    d.advance("1h")
    assert d.runs() == ["succeeded", "failed"]
    assert d.work.names == ["a", "b", "c", "a"]


def test_runs_of_a_frozen_workflow_are_frozen_until_it_thaws(any_desk):
    d = any_desk(CHAIN)
    repairs.set_frozen(d.rt, "w", True)
    d.advance("1h")
    assert (d.runs(), d.work.calls) == (["frozen", "frozen"], [])
    assert "tidegate unfreeze w" in d.why(FIRST)
    repairs.set_frozen(d.rt, FIRST, False)
    d.settle()
    assert d.runs() == ["succeeded", "frozen"]
    repairs.set_frozen(d.rt, "w", False)
    d.settle()
    assert d.runs() == ["succeeded", "succeeded"]


def test_a_run_can_be_shown_and_frozen_before_it_is_due(desk):
    d = desk(CHAIN)
    d.settle()
    coming = "w@20260101T020000Z"
    assert d.status(coming) == "waiting_time"
    assert d.nodes(coming) == {"a": "waiting_time", "b": "not_run", "c": "not_run"}
    assert repairs.set_frozen(d.rt, coming, True)["status"] == "frozen"
    repairs.set_frozen(d.rt, "w@20260101T030000Z", True, node="c")
    repairs.set_frozen(d.rt, "w@20260101T040000Z", True)
    repairs.set_frozen(d.rt, "w@20260101T040000Z", False)
    assert d.runs() == ["succeeded"]
    d.advance("4h")
    assert d.runs() == ["succeeded", "succeeded", "frozen", "failed", "succeeded"]


def test_freezing_a_run_lets_its_running_node_end_and_starts_no_other(desk):
    d = desk(CHAIN)
    d.work.does["a"] = lambda event: repairs.set_frozen(d.rt, FIRST, True)
    d.settle()
    assert (d.status(FIRST), d.nodes(FIRST)["a"], d.work.names) == ("frozen", "succeeded", ["a"])


def test_a_run_keeps_its_graph_through_a_deployment(any_desk):
    d = any_desk("w: {nodes: {a: {work: old, delay: 1h}}}")
    run = d.run()
    d.redeploy("other: {nodes: {z: {work: new}}}")
    d.advance("1h")
    assert (d.status(run), d.work.names, d.runs()) == ("succeeded", ["old"], ["succeeded"])


def test_a_large_input_and_output_reach_the_next_node(any_desk):
    d = any_desk("w: {nodes: {a: {work: a}, b: {work: b, after: [a]}}}")
    large = "x" * 1024 * 1024
    d.work.does["a"] = lambda event: event["input"] + "!"
    run = d.run(input_value=large)
    assert d.work.of("b")[0].event["nodes"] == {"a": large + "!"}
    assert runs.node_output(d.rt, run, "a") == d.show(run)["nodes"]["a"]["output"] == large + "!"
    assert runs.show_run(d.rt, run, large_values=False)["input"] == {"omitted": True}


def test_a_variable_that_finds_nothing_fails_the_node_with_its_name(desk):
    d = desk('w: {nodes: {a: {work: a, params: {x: "${workflow.triggerMessage.id}"}}}}')
    run = d.run(input_value={})
    assert "${workflow.triggerMessage.id} finds nothing" in d.nodes(run, "error")["a"]


@pytest.mark.parametrize("when", ["{nodes.a: [a]}", "{params.mode: [full]}", "{input.n: [1]}"])
def test_a_branch_reads_what_a_dotted_name_names(desk, when):
    d = desk(f"""
        w:
          params: {{mode: full}}
          nodes:
            a: {{work: a}}
            choose: {{after: [a], branch: [{{when: {when}, then: [b]}}]}}
            b: {{work: b}}
    """)
    assert d.nodes(d.run(input_value={"n": 1}))["b"] == "succeeded"
