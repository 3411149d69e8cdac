import pytest

from tests.support.runs import Desk
from tidegate.errors import TidegateError
from tidegate.operations import logs, repairs

CHAIN = """
    w:
      params: {day: "${yyyy-mm-dd}"}
      nodes:
        a: {work: a}
        b: {work: b, after: [a]}
        c: {work: c, after: [b]}
"""
WAREHOUSE = """
    hourly:
      schedule: "0 * * * *"
      params: {hour: "$[hh24]"}
      nodes:
        fetch: {work: fetch}
        count: {sql: "select if('${hour}' = '22', error('no'), 1) as n", after: [fetch]}
        pack: {shell: "test ${hour} != 23", after: [fetch]}
        post: {work: post, after: [count, pack]}
    daily:
      schedule: "30 0 * * *"
      after: [{workflow: hourly, match: previous_day}]
      nodes: {sum: {work: sum}}
"""


def failed_at(desk, text, *names):
    d = desk(text)
    d.work.failing.update(names)
    run = d.run()
    d.work.failing.clear()
    d.work.calls.clear()
    return d, run


def latest(d, text, run, **options):
    d.redeploy(text)
    result = repairs.rerun(d.rt, run, latest=True, **options)
    d.settle()
    return result


def test_mended_sql_and_shell_let_the_daily_run_start_once(any_project):
    d = Desk(any_project, WAREHOUSE, now="2026-01-01T21:30Z")
    d.advance("3h")
    assert d.runs("hourly") == ["failed", "failed", "succeeded"]
    in_sql, in_shell, _ = d.runs("hourly", "id")
    d.work.calls.clear()

    d.redeploy(WAREHOUSE.replace("error('no')", "2").replace("!= 23", "!= 24"))
    assert f"tidegate rerun {in_sql} --latest" in d.why(in_sql)
    assert repairs.rerun(d.rt, in_sql, node="count")["outdated"] == ["count"]
    d.settle()
    assert d.status(in_sql) == "failed"

    repairs.rerun(d.rt, in_sql, node="count", latest=True)
    d.settle()
    assert d.runs("daily") == ["not_run"]
    result = repairs.rerun(d.rt, in_shell, latest=True)
    assert (result["nodes"], result["outdated"]) == (["pack"], ["count"])
    d.advance("1m")

    assert d.runs("hourly") == ["succeeded"] * 3
    assert d.runs("daily") == ["succeeded"]
    assert d.work.names == ["post", "post", "sum"]
    assert d.nodes(in_sql, "attempts") == {"fetch": 1, "count": 3, "pack": 1, "post": 1}
    assert d.nodes(in_shell, "attempts") == {"fetch": 1, "count": 1, "pack": 2, "post": 1}
    assert d.nodes(in_sql, "output")["count"] == [{"n": 2}]


def test_nodes_may_come_go_and_move(desk):
    d, run = failed_at(desk, CHAIN, "b")
    edited = """
        w:
          nodes:
            c: {work: c, after: [new, a]}
            new: {work: new}
            a: {work: a}
    """
    latest(d, edited, run)
    assert d.work.names == ["new", "c"]
    assert d.work.of("c")[0].event["nodes"] == {"a": "a", "new": "new"}
    assert d.nodes(run) == dict.fromkeys(["a", "c", "new"], "succeeded")
    assert d.status(run) == "succeeded"
    assert len(logs.node_logs(d.rt, run, "b")["attempts"]) == 1
    with pytest.raises(TidegateError, match="node b is no longer in workflow w"):
        repairs.rerun(d.rt, run, node="b")

    latest(d, CHAIN, run)
    assert d.nodes(run, "attempts") == {"a": 1, "b": 2, "c": 2}


@pytest.mark.parametrize(
    ("failed", "old", "new", "options", "ran"),
    [
        ("c", "", "", {}, ["c"]),
        ("c", "a: {work: a}", "a: {work: a2}", {}, ["c"]),
        ("c", "a: {work: a}", "a: {work: a2}", {"node": "a"}, ["a2"]),
        ("", "", "", {}, ["a", "b", "c"]),
        ("", "work: b,", "work: b2,", {}, ["b2", "c"]),
        ("", "work: c,", "work: c2,", {"node": "b"}, ["b"]),
        ("", "work: b,", "work: b2, rerun: never,", {}, ["c"]),
        ("", "c, after: [b]}", "c, after: [b], timeout: 1m}\n        z: {work: z}", {}, ["z"]),
        ("", "yyyy-mm-dd", "yyyymmdd", {}, ["a", "b", "c"]),
    ],
)
def test_which_nodes_run_again(desk, failed, old, new, options, ran):
    d, run = failed_at(desk, CHAIN, failed)
    latest(d, CHAIN.replace(old, new), run, **options)
    assert d.work.names == ran


def test_inline_code_is_kept_unless_it_names_the_edited_parameter(desk):
    text = """
        w:
          params: {day: one, table: typo}
          nodes:
            a: {shell: 'echo ${day}'}
            b: {shell: "true\\necho ${table}"}
    """
    d = desk(text)
    run = d.run()
    assert latest(d, text.replace("typo", "right"), run)["nodes"] == ["b"]
    assert d.nodes(run, "output") == {"a": "one", "b": "right"}


def test_an_edited_branch_decides_again(desk):
    text = """
        w:
          nodes:
            pick: {branch: [{when: {input: {x: [1]}}, then: [one]}, {then: [other]}]}
            one: {work: one}
            other: {work: other}
    """
    d, run = failed_at(desk, text, "other")
    arms = "{when: {input: {x: [2]}}, then: [one]}, {when: {input: {x: [1]}}, then: [one]}"
    edited = text.replace("{when: {input: {x: [1]}}, then: [one]}", arms)
    latest(d, edited, run, node="other")
    assert d.nodes(run) == {"pick": "succeeded", "one": "skipped", "other": "succeeded"}


def test_a_loop_takes_its_new_body(desk):
    text = "w: {nodes: {each: {foreach: {items: [1, 2], nodes: {a: {work: a}}}}}}"
    d, run = failed_at(desk, text, "a")
    latest(d, text.replace("a: {work: a}", "x: {work: x}, y: {work: y}"), run)
    assert d.nodes(run, "output") == {"each": [{"x": "x", "y": "y"}] * 2}


def test_a_running_node_goes_on_unless_it_was_edited(desk):
    text = "w: {nodes: {a: {work: a}, slow: {wait_for: {object: ready}}}}"
    d, run = failed_at(desk, text, "a")
    with pytest.raises(TidegateError, match=f"tidegate kill {run} --node slow"):
        latest(d, text.replace("ready", "set"), run)
    latest(d, text.replace("work: a", "work: a2"), run)
    assert d.nodes(run) == {"a": "succeeded", "slow": "running"}
    d.put_object("ready")
    d.advance("1m")
    assert d.status(run) == "succeeded"


def test_a_killed_loop_is_stopped_though_the_node_is_no_longer_one(desk):
    d = desk("w: {nodes: {n: {foreach: {items: [1], nodes: {a: {wait_for: {object: x}}}}}}}")
    run = d.run()
    [child] = d.nodes(run, "runs")["n"]
    repairs.kill(d.rt, run)
    latest(d, "w: {nodes: {n: {work: n}}}", run)
    assert (d.status(run), d.status(child)) == ("succeeded", "failed")


def test_a_worker_that_holds_the_old_graph_goes_on_with_the_new(desk):
    text = "w: {nodes: {bad: {work: bad}, slow: {work: slow}, z: {work: z, after: [slow]}}}"
    d = desk(text)
    d.work.failing.add("bad")

    def meanwhile(event):
        d.redeploy(text.replace("work: z", "work: z2").replace("bad: {work: bad}", "n: {work: n}"))
        repairs.rerun(d.rt, event["run_id"], latest=True)

    d.work.does["slow"] = meanwhile
    run = d.run()
    d.settle()
    assert d.status(run) == "succeeded"
    assert d.work.counts == {"bad": 1, "slow": 1, "n": 1, "z2": 1}


def test_a_dependency_that_was_removed_no_longer_holds_it(desk):
    text = """
        up: {schedule: "0 * * * *", nodes: {u: {work: u}}}
        w: {schedule: "0 * * * *", after: [{workflow: up}], nodes: {a: {work: a}}}
    """
    d = desk(text, now="2026-01-01T00:30Z")
    d.work.failing.add("u")
    d.advance("1h")
    latest(d, text.replace("after: [{workflow: up}], ", ""), "w@20260101T010000Z")
    assert d.runs() == ["succeeded"]


def test_refusals_name_the_way_on(desk):
    d, run = failed_at(desk, CHAIN, "c")
    d.redeploy(CHAIN + "        z: {work: z}\n")
    with pytest.raises(TidegateError, match=r"node z was added after .*; add --latest"):
        repairs.rerun(d.rt, run, node="z")
    with pytest.raises(TidegateError, match="no longer has workflow w"):
        latest(d, "other: {nodes: {a: {work: a}}}", run)
    assert d.status(run) == "failed"


def test_what_follows_a_new_node_is_brought_up_to_date(desk):
    d, run = failed_at(desk, CHAIN)
    between = "new: {work: new, after: [a]}\n        b: {work: b, after: [new]}"
    latest(d, CHAIN.replace("b: {work: b, after: [a]}", between), run)
    assert d.work.names == ["new", "b", "c"]


def test_an_arm_that_is_no_longer_taken_does_not_go_on(desk):
    text = """
        w:
          nodes:
            pick: {branch: [{when: {input: {x: [1]}}, then: [one]}, {then: [other]}]}
            one: {work: one}
            other: {work: other}
            publish: {work: publish, after: [other]}
    """
    d, run = failed_at(desk, text, "publish")
    latest(d, text.replace("[1]", "[{exists: false}]"), run)
    assert (d.work.names, d.status(run)) == (["one"], "succeeded")


def test_a_node_between_attempts_waits_for_its_new_dependency(desk):
    text = """
        up: {schedule: "0 * * * *", nodes: {u: {work: u}, v: {work: v, delay: 20m}}}
        w:
          schedule: "0 * * * *"
          nodes: {a: {work: a, after: [{workflow: up, node: u}], retry: {times: 1, interval: 5m}}}
    """
    d = desk(text, now="2026-01-01T00:59Z")
    d.work.failing.add("a")
    d.advance("2m")
    latest(d, text.replace("node: u", "node: v"), "w@20260101T010000Z")
    d.advance("20m")
    assert d.work.names == ["u", "a", "v", "a"]


def test_a_run_from_before_the_workflow_had_a_schedule_takes_it(desk):
    d, run = failed_at(desk, "w: {nodes: {a: {work: a}}}", "a")
    edited = """
        up: {schedule: "0 * * * *", nodes: {u: {work: u}}}
        w:
          schedule: "0 * * * *"
          after: [{workflow: up, match: interval}]
          params: {since: "${interval.start}"}
          nodes: {a: {work: a}}
    """
    latest(d, edited, run)
    assert d.status(run) == "succeeded"
