"""`kill --node`, and the time that a run took."""

import pytest

from tidegate.errors import TidegateError
from tidegate.operations import repairs
from tidegate.times import MINUTE_MS
from tidegate.workflows.runs.store import load_run

FORK = """
    w:
      schedule: "0 * * * *"
      nodes:
        stuck: {wait_for: {object: never}, retry: {times: 3}}
        behind: {work: behind, after: [stuck]}
        slow: {wait_for: {object: ready}}
        later: {work: later, delay: 10m}
    reader:
      schedule: "0 * * * *"
      nodes: {r: {work: r, after: [{workflow: w, node: stuck}]}}
"""
RUN = "w@20260101T010000Z"


def test_it_fails_that_node_alone(any_desk):
    d = any_desk(FORK, now="2026-01-01T00:59Z")
    d.advance("1m")
    for _ in range(2):
        repairs.kill(d.rt, RUN, node="stuck")
    d.settle()
    assert list(d.nodes(RUN).values()) == ["failed", "not_run", "running", "waiting_time"]
    assert "node stuck failed: killed" in d.why("reader@20260101T010000Z")

    d.put_object("ready")
    d.advance("10m")
    assert list(d.nodes(RUN).values()) == ["failed", "not_run", "succeeded", "succeeded"]
    assert (d.status(RUN), d.nodes(RUN, "attempts")["stuck"]) == ("failed", 1)
    with pytest.raises(TidegateError, match=r"node slow of .* has already ended"):
        repairs.kill(d.rt, RUN, node="slow")


def test_a_node_that_has_not_started_never_does(desk):
    d = desk(FORK, now="2026-01-01T00:59Z")
    d.advance("1m")
    repairs.kill(d.rt, RUN, node="later")
    d.advance("20m")
    assert d.work.names == []
    repairs.rerun(d.rt, RUN, node="later")
    d.settle()
    assert d.work.names == ["later"]


def test_a_killed_loop_stops_its_items(desk):
    d = desk("w: {nodes: {n: {foreach: {items: [1, 2], nodes: {a: {wait_for: {object: x}}}}}}}")
    run = d.run()
    repairs.kill(d.rt, run, node="n")
    d.settle()
    assert [d.status(each) for each in [run, *d.nodes(run, "runs")["n"]]] == ["failed"] * 3


def test_took_leaves_out_the_waits_for_its_own_repair_and_for_anothers(desk):
    d = desk(
        """
        up: {schedule: "0 1 * * *", nodes: {u: {work: u}}}
        w:
          schedule: "0 1 * * *"
          nodes:
            a: {work: a}
            b: {work: b, after: [a, {workflow: up}], retry: {times: 1, interval: 3m}}
        """,
        now="2026-01-01T00:59Z",
    )

    def minutes():
        return load_run(d.rt, RUN).took_ms(d.clock.now_ms()) / MINUTE_MS

    d.work.failing.update("ub")
    d.advance("1h")
    assert (d.status(RUN), minutes()) == ("running", 0)
    repairs.set_success(d.rt, "up@20260101T010000Z", "u")
    d.advance("1h")
    assert (d.status(RUN), minutes()) == ("failed", 3)
    repairs.rerun(d.rt, RUN, node="b")
    d.advance("1m")
    assert minutes() == 4
    d.work.failing.clear()
    d.advance("1h")
    assert (d.status(RUN), minutes()) == ("succeeded", 6)
    repairs.rerun(d.rt, RUN)
    d.settle()
    assert minutes() == 0


def test_what_cleans_up_after_it_still_waits_for_its_ancestors(desk):
    d = desk(
        """
        w:
          nodes:
            a: {wait_for: {object: ready}}
            b: {work: b, after: [a]}
            ended: {merge: {b: [succeeded, failed]}}
            clean: {work: clean, after: [ended]}
        """
    )
    repairs.kill(d.rt, d.run(), node="b")
    d.settle()
    assert d.work.names == []
    d.put_object("ready")
    d.advance("1m")
    assert d.work.names == ["clean"]
