"""What a Python node reads with `lookback`, after late data and after each way to repair it."""

import pytest

from tests.support.flows import KAFKA
from tests.support.runs import Desk
from tests.workflows.dependencies.test_late_runs import HOURLY, lake, send, stale
from tests.workflows.dependencies.test_lookback import flow
from tidegate.operations import repairs

COUNTING = {"counting.py": "def count(ctx): return sum(1 for _ in ctx.read('s'))"}


@pytest.mark.parametrize("place", [f'path: "out/{HOURLY}"', "table: t, period: hour"])
def test_views_hold_it_and_late_data_in_it_gives_a_late_run(project, place):
    top = f"""
        pipes: {{p: {{source: {KAFKA}, to: [{{sink: s}}]}}}}
        sinks: {{s: {{{place}, time: $.data.value.at, content: $.data.value}}}}
    """
    node = "{python: 'counting:count'}"
    d = Desk(
        project,
        flow("sink: s, lookback: 1h", node=node, more="on_late: rerun, start: 2026-01-01 10:00"),
        top=top,
        now="2026-01-01T09:50Z",
        files=COUNTING,
    )
    send(d, "2026-01-01T07:59:59Z", "2026-01-01T08:00:00Z", "2026-01-01T09:30:00Z")
    d.advance("20m")
    send(d, "2026-01-01T07:30:00Z")
    d.advance("10m")
    assert stale(d) == []
    send(d, "2026-01-01T08:30:00Z")
    d.advance("10m")
    assert stale(d) == ["w@20260101T100000Z"]
    assert [d.nodes(run, "output")["a"] for run in d.runs("w", "id")] == [2, 3]


def test_a_backfill_of_what_is_missing_and_a_rerun_with_a_longer_lookback(any_project):
    workflows = """
        w:
          schedule: "@hourly"
          after: [{sink: s, lookback: 1h}]
          nodes: {a: {python: "counting:count"}}
        x: {schedule: "@hourly", after: [{workflow: w}], nodes: {b: {virtual: true}}}
    """
    d = Desk(any_project, workflows, top=lake(), now="2026-01-01T09:50Z", files=COUNTING)

    def counts():
        return [d.nodes(run, "output")["a"] for run in d.runs("w", "id")]

    send(d, "2026-01-01T07:59:59Z", "2026-01-01T08:00:00Z", "2026-01-01T09:30:00Z")
    d.advance("135m")
    assert counts() == [2, 1, 0]
    send(d, "2026-01-01T09:31:00Z")
    d.advance("8m")
    d.backfill("w", "2026-01-01T10:00Z", "2026-01-01T12:00Z", missing=True, downstream=True)
    assert counts() == [2, 3, 1, 2, 0]
    assert d.runs("x", "status", "stale") == [("succeeded", bool(n)) for n in (1, 0, 1, 0, 0)]

    d.redeploy(workflows.replace("1h", "2h"))
    repairs.rerun(d.rt, noon := "w@20260101T120000Z", node="a", latest=True)
    d.settle()
    assert (counts()[-1], noon in stale(d)) == (2, False)
    send(d, "2026-01-01T09:32:00Z")
    d.advance("20m")
    assert noon in stale(d)
