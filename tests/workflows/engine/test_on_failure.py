import pytest

from tidegate.operations import backfills, repairs, workflows

PROJECT = """
    w:
      schedule: "0 1 * * *"
      on_failure: tell
      nodes:
        a: {work: a, retry: {times: 1}}
        b: {work: b}
    tell:
      referenceable: true
      params: {day: "${yyyy-mm-dd}", since: "${interval.start}"}
      nodes: {t: {work: t}}
"""
RUN = "w@20260101T010000Z"


def failing(desk, text=PROJECT, names="a"):
    d = desk(text, now="2026-01-01T00:59Z")
    d.work.failing.update(names)
    return d


def inputs(d):
    return [call.event["input"] for call in d.work.of("t")]


def test_it_runs_once_for_each_failure_and_changes_no_status(any_desk):
    d = failing(any_desk)
    d.advance("5m")
    error = d.nodes(RUN, "error")["a"]
    assert "it broke" in error
    assert inputs(d) == [{"run": RUN, "workflow": "w", "nodes": {"a": error}}]
    assert d.work.of("t")[0].event["params"] == {
        "day": "2025-12-31",
        "since": "2025-12-31T01:00:00Z",
    }
    assert (d.status(RUN), d.runs("tell", "kind", "status")) == (
        "failed",
        [("failure", "succeeded")],
    )

    repairs.rerun(d.rt, RUN, node="a")
    d.settle()
    d.work.failing.clear()
    repairs.rerun(d.rt, RUN, node="a")
    d.advance("5m")
    assert (d.status(RUN), len(inputs(d))) == ("succeeded", 2)


def test_a_failure_that_is_repaired_at_once_is_still_handled(desk):
    d = failing(desk, PROJECT.replace("work: b", "wait_for: {object: x}"), "")
    d.advance("1m")
    repairs.kill(d.rt, RUN)
    repairs.rerun(d.rt, RUN)
    d.settle()
    assert [each["nodes"] for each in inputs(d)] == [{"b": "killed"}]


def test_a_handler_that_fails_starts_nothing_and_can_be_rerun(desk):
    d = failing(desk, names="at")
    d.advance("1h")
    [handler] = d.runs("tell", "id")
    assert d.alerts == [f"Run {RUN} failed", "An on_failure run of tell failed"]
    d.work.failing.clear()
    repairs.rerun(d.rt, handler)
    d.settle()
    assert (d.runs("tell"), d.runs()) == (["succeeded"], ["failed"])


def test_a_loop_fails_once_and_a_subflow_has_its_own(desk):
    d = failing(
        desk,
        """
        w:
          on_failure: tell
          nodes:
            each: {foreach: {items: [1, 2, 3], nodes: {a: {work: a}}}}
            call: {subflow: part}
        part: {referenceable: true, on_failure: tell, nodes: {a: {work: a}}}
        tell: {referenceable: true, nodes: {t: {work: t}}}
        """,
    )
    d.run(at_ms=d.clock.now_ms() + 10**9)
    found = {each["workflow"]: list(each["nodes"]) for each in inputs(d)}
    assert (found, len(inputs(d))) == ({"part": ["a"], "w": ["each", "call"]}, 2)


def test_a_backfills_failures_are_handled_but_not_its_kill(desk):
    d = failing(desk)
    d.backfill("w", "2025-12-01", "2025-12-02")
    assert len(inputs(d)) == 2
    d.redeploy(PROJECT.replace("work: b", "wait_for: {object: x}"))
    backfills.kill_backfill(d.rt, d.backfill("w", "2025-12-01", "2025-12-09"))
    d.settle()
    assert len(inputs(d)) == 2


def test_a_disabled_handler_does_not_run(desk):
    d = failing(desk)
    workflows.set_enabled(d.rt, "tell", False)
    d.advance("5m")
    assert (d.runs(), d.runs("tell")) == (["failed"], [])


@pytest.mark.parametrize("handler_fails", [False, True])
def test_a_chain_of_handlers_ends(desk, handler_fails):
    text = (
        PROJECT + "      on_failure: last\n    last: {referenceable: true, nodes: {z: {work: z}}}"
    )
    d = failing(desk, text, "atz" if handler_fails else "a")
    d.advance("1h")
    assert d.runs("last") == ["failed"] * handler_fails


def test_a_run_that_fails_after_its_workflow_was_renamed_is_handled(desk):
    text = PROJECT.replace("times: 1", "times: 1, interval: 3m")
    text += '    reader: {schedule: "0 1 * * *", after: [{workflow: w}], nodes: {r: {work: r}}}'
    d = failing(desk, text)
    d.advance("2m")
    d.redeploy(text.replace("  w:", "  v:").replace("workflow: w", "workflow: v"))
    d.advance("3m")
    assert [each["run"] for each in inputs(d)] == [RUN]
