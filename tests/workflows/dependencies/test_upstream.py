import pytest

from tidegate.operations import repairs, workflows
from tidegate.times import DAY_MS, iso
from tidegate.workflows.dependencies.upstream import upstream_of
from tidegate.workflows.runs.store import graph_of
from tidegate.workflows.triggers.upcoming import find_run


def pair(wait, *, up="0 * * * *", down="0 0 * * *", up_settings="", down_settings=""):
    return f"""
        up: {{schedule: "{up}", nodes: {{u: {{work: u}}}}, {up_settings}}}
        down:
          {{schedule: "{down}", after: [{{workflow: up, {wait}}}], {down_settings}
            nodes: {{d: {{work: d}}}}}}
    """


def awaited(d, run_id):
    """The upstream times that a run waits for."""

    run, _ = find_run(d.rt, run_id)
    graph = graph_of(d.rt, run)
    upstream = upstream_of(d.rt, run, graph, graph.workflow.after[0])
    return [iso(each.time_ms)[8:16] for each in upstream.statuses(d.rt)]


@pytest.mark.parametrize(
    ("wait", "up", "down", "first", "last", "count"),
    [
        ("match: day", "0 * * * *", "0 6 * * *", "05T00:00", "05T23:00", 24),
        ("match: previous_day", "0 * * * *", "0 6 * * *", "04T00:00", "04T23:00", 24),
        ("match: previous_day, shift: 1h", "0 * * * *", "0 6 * * *", "04T01:00", "05T00:00", 24),
        ("match: interval", "0 * * * *", "0 */6 * * *", "05T01:00", "05T06:00", 6),
        ("match: interval, shift: 1h", "0 * * * *", "0 */6 * * *", "05T02:00", "05T07:00", 6),
        ("match: nearest", "0 * * * *", "0 6 * * *", "05T06:00", "05T06:00", 1),
        ("match: nearest", "30 * * * *", "0 6 * * *", "05T05:30", "05T05:30", 1),
        ("match: nearest, shift: 1h", "30 * * * *", "0 6 * * *", "05T06:30", "05T06:30", 1),
        ("match: previous", "0 * * * *", "0 6 * * *", "05T05:00", "05T05:00", 1),
        ("", "0 */6 * * *", "0 0,6,12,18 * * *", "05T06:00", "05T06:00", 1),
        ("", "0 9 * * *", "0 6 * * *", "05T09:00", "05T09:00", 1),
    ],
)
def test_each_match_waits_for_its_times(desk, wait, up, down, first, last, count):
    times = awaited(desk(pair(wait, up=up, down=down)), "down@20260105T060000Z")
    assert (times[0], times[-1], len(times)) == (first, last, count)


@pytest.mark.parametrize(
    ("run", "hours"),
    [("20260309T040000Z", 23), ("20260310T040000Z", 24), ("20261102T050000Z", 25)],
)
def test_a_day_is_as_long_as_its_zone_says(desk, run, hours):
    d = desk(pair("match: previous_day"), top="timezone: America/New_York")
    assert len(awaited(d, f"down@{run}")) == hours


def test_the_day_waits_for_a_failed_hour_and_runs_once_after_the_repair(desk):
    d = desk(pair("match: day", up_settings="end: 2026-01-01", down_settings="end: 2026-01-01,"))
    d.work.failing.add(("u", "up@20260101T130000Z"))
    d.advance("30h")
    assert (d.runs("up").count("succeeded"), d.runs("down")) == (23, ["not_run"])
    assert d.due_within(30 * DAY_MS) == []
    assert "up@20260101T130000Z (failed)\n  node u failed" in d.why("down@20260101T000000Z")
    d.work.failing.clear()
    repairs.rerun(d.rt, "up@20260101T130000Z")
    d.advance("1h")
    assert (d.runs("down"), d.work.counts["d"]) == (["succeeded"], 1)


def test_all_four_directions(any_desk):
    d = any_desk(
        """
        up:
          schedule: "0 0 * * *"
          nodes: {early: {work: early, delay: 1h}, late: {work: late, delay: 2h}}
        on_workflow: {schedule: "0 0 * * *", after: [{workflow: up}], nodes: {a: {work: ww}}}
        on_node:
          schedule: "0 0 * * *"
          after: [{workflow: up, node: early}]
          nodes: {a: {work: wn}}
        from_nodes:
          schedule: "0 0 * * *"
          nodes:
            free: {work: free}
            a: {work: nw, after: [{workflow: up}]}
            b: {work: nn, after: [free, {workflow: up, node: early}]}
        """
    )
    d.advance("3h")
    hours = {call.name: int(call.time[11:13]) for call in d.work.calls}
    assert hours == {"free": 0, "early": 1, "wn": 1, "nn": 1, "late": 2, "ww": 2, "nw": 2}


def test_a_node_that_succeeded_counts_though_its_run_failed(desk):
    d = desk(
        """
        up:
          schedule: "0 0 * * *"
          nodes: {good: {work: good}, bad: {work: bad}, behind: {work: behind, after: [bad]}}
        down:
          schedule: "0 0 * * *"
          nodes:
            a: {work: a, after: [{workflow: up, node: good}]}
            b: {work: b, after: [{workflow: up, node: behind}]}
        """
    )
    d.work.failing.add("bad")
    d.advance("1h")
    assert d.nodes("down@20260101T000000Z") == {"a": "succeeded", "b": "not_run"}
    repairs.set_success(d.rt, "up@20260101T000000Z", "bad")
    d.settle()
    assert d.runs("down") == ["succeeded"]


def test_previous_on_itself_makes_runs_serial_even_across_an_edit(desk):
    text = 'w: {schedule: "CRON", after: [{workflow: w, match: previous}], nodes: {a: {work: a}}}'
    d = desk(text.replace("CRON", "0 * * * *"))
    d.work.failing.add(("a", "w@20260101T010000Z"))
    d.advance("130m")
    d.redeploy(text.replace("CRON", "30 * * * *"))
    d.advance("30m")
    assert d.runs() == ["succeeded", "failed", "not_run", "not_run"]
    repairs.set_success(d.rt, "w@20260101T010000Z", "a")
    d.settle()
    assert [call.run_id for call in d.work.calls] == d.runs("w", "id")


def test_a_run_that_waits_for_an_external_dependency_takes_no_slot(desk):
    d = desk(pair("", down="0 * * * *", down_settings="max_active: 1,"))
    d.work.failing.add(("u", "up@20260101T000000Z"))
    d.advance("2h")
    assert d.runs("down") == ["not_run", "succeeded", "succeeded"]


def test_a_day_without_upstream_times_has_nothing_to_wait_for(desk):
    d = desk(pair("match: day", up="0 12 * * FRI"))
    d.work.failing.add("u")
    d.advance("2d")
    assert d.runs("down") == ["succeeded", "not_run", "succeeded"]


def test_times_outside_the_upstreams_effective_period_are_not_waited_for(desk):
    d = desk(pair("match: day", up_settings='start: "2026-01-01 03:00", end: "2026-01-01 05:00"'))
    d.advance("1d")
    assert [call.time[8:16] for call in d.work.of("d")] == ["01T05:00", "02T00:00"]


@pytest.mark.parametrize("catchup", ["all", "latest", "none"])
def test_a_disabled_upstream_is_waited_for_and_its_dropped_times_are_not(desk, catchup):
    d = desk(pair("", down="0 * * * *", up_settings=f"catchup: {catchup}"))
    workflows.set_enabled(d.rt, "up", False)
    d.advance("150m")
    assert d.runs("down") == ["not_run"] * 3
    assert "tidegate enable up" in d.why("down@20260101T010000Z")
    workflows.set_enabled(d.rt, "up", True)
    d.settle()
    assert d.runs("down") == ["succeeded"] * 3


def test_a_frozen_upstream_blocks_its_dependants(desk):
    d = desk(pair("", up="0 0 * * *"))
    repairs.set_frozen(d.rt, "up", True)
    d.advance("1h")
    assert (d.runs("up"), d.runs("down")) == (["frozen"], ["not_run"])
    repairs.set_frozen(d.rt, "up", False)
    d.settle()
    assert d.runs("down") == ["succeeded"]


def test_a_backfill_repairs_a_time_and_a_manual_or_partial_run_does_not(desk):
    d = desk(pair("", up="0 0 * * *").replace("{u: {work: u}}", "{u: {work: u}, v: {work: v}}"))
    d.work.failing.add(("u", "up@20260101T000000Z"))
    d.settle()
    d.run("up")
    d.backfill("up", "2026-01-01", "2026-01-01", nodes=["u"])
    assert (d.runs("up"), d.runs("down")) == (["failed", "succeeded", "succeeded"], ["not_run"])
    d.backfill("up", "2026-01-01", "2026-01-01")
    assert d.runs("down") == ["succeeded"]


def test_the_newest_ended_run_of_a_time_counts_and_a_rerun_is_new(desk):
    d = desk(pair("", up="0 0 * * *", down="0 6 * * *"))
    d.settle()
    d.work.failing.add("u")
    d.backfill("up", "2026-01-01", "2026-01-01")
    d.advance("7h")
    assert (d.runs("up"), d.runs("down")) == (["succeeded", "failed"], ["not_run"])
    d.work.failing.clear()
    repairs.rerun(d.rt, "up@20260101T000000Z")
    d.settle()
    assert d.runs("down") == ["succeeded"]


def test_a_time_that_an_edit_removes_is_no_longer_waited_for(desk):
    d = desk(pair("match: day", up="0 20 * * *"))
    d.advance("5h")
    d.redeploy(pair("match: day", up="0 3 * * *"))
    d.settle()
    assert d.runs("down") == ["succeeded"]


def test_a_manual_run_fails_behind_a_failure_and_a_debug_run_does_not_wait(desk):
    d = desk(pair("", up="0 0 * * *").replace("{d: {work: d}}", "{d: {work: d}, e: {work: e}}"))
    d.work.failing.add("u")
    d.settle()
    assert d.status(d.run("down")) == "failed"
    debug = d.run("down", nodes=["e"])
    assert (d.status(debug), d.nodes(debug)) == ("succeeded", {"d": "not_run", "e": "succeeded"})
