"""Windows across an edit of a schedule."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.bench import at
from tests.workflows.dependencies.test_late_runs import lake, send
from tests.workflows.dependencies.test_upstream import awaited, pair
from tidegate.operations import repairs, workflows
from tidegate.project.model import Project
from tidegate.times import MINUTE_MS
from tidegate.workflows.definition.timetable import fires
from tidegate.workflows.definition.windows import interval_at
from tidegate.workflows.runs.control import Control, load_control, revised
from tidegate.workflows.triggers import scheduler

TWO, FIVE, HOURLY = "0 2 * * *", "0 5 * * *", "0 * * * *"


def flow(cron, more=""):
    return f"""w: {{schedule: "{cron}", after: [{{sink: s}}], params: {{day: "$[mmdd]"}},
                    nodes: {{a: {{work: a}}}}, {more}}}"""


def begun(desk, cron, more=""):
    """At noon, after the first run of a daily schedule."""
    d = desk(flow(cron, more), top=lake(), now="2026-01-02T01:30Z")
    d.advance_to("2026-01-02T12:30Z")
    return d


def edit(d, cron, more=""):
    d.redeploy(flow(cron, more))
    d.settle()


def window(d, run_id):
    """The first hour that a run read, and how many."""
    hours = list(d.show(run_id)["periods"]["s"])
    return hours[0][8:13], len(hours)


def windows(d, kind="scheduled"):
    return [window(d, run) for run, each in d.runs("w", "id", "kind") if each == kind]


@pytest.mark.parametrize(
    ("old", "new", "more", "expected"),
    [
        (TWO, FIVE, "", [("01T02", 24), ("02T02", 27), ("03T05", 24)]),
        (FIVE, TWO, "", [("01T05", 24), ("02T05", 21), ("03T02", 24)]),
        (TWO, TWO, "timezone: UTC-3:00", [("01T02", 24), ("02T02", 27), ("03T05", 24)]),
    ],
)
def test_the_first_window_starts_at_the_old_schedules_last_time(desk, old, new, more, expected):
    d = begun(desk, old)
    edit(d, new, more)
    d.advance("42h")
    assert windows(d) == expected


def test_a_name_for_the_same_schedule_is_no_edit_and_implies_a_match(desk):
    d = desk(flow(HOURLY), top=lake(), now="2026-01-02T09:30Z")
    d.advance("1h")
    follower = f'v: {{schedule: "{HOURLY}", after: [{{workflow: w}}], nodes: {{b: {{work: b}}}}}}'
    d.redeploy(f"{flow('@hourly')}\n{follower}")
    d.advance("1h")
    assert windows(d) == [("02T09", 1), ("02T10", 1)]
    assert load_control(d.rt, "w").value.edits == ()
    assert d.work.names == ["a", "a", "b"]


def test_from_daily_to_hourly_and_back(desk):
    d = desk(flow("0 10 * * *"), top=lake(), now="2026-01-02T09:30Z")
    d.advance_to("2026-01-02T11:30Z")
    edit(d, HOURLY)
    d.advance("2h")
    edit(d, "0 15 * * *")
    d.advance("2h")
    assert windows(d) == [("01T10", 24), ("02T10", 2), ("02T12", 1), ("02T13", 2)]


@pytest.mark.parametrize(("last", "hours"), [("0 7 * * *", 29), (TWO, 24)])
def test_a_schedule_that_had_no_time_leaves_no_trace(desk, last, hours):
    d = begun(desk, TWO)
    edit(d, FIVE)
    d.advance("1h")
    edit(d, last)
    d.advance("20h")
    assert windows(d)[1:] == [("02T02", hours)]


@pytest.mark.parametrize(
    ("catchup", "missed"),
    [("all", [("02T02", 24), ("03T02", 24)]), ("latest", [("03T02", 24)]), ("none", [])],
)
def test_times_missed_before_an_edit_are_left_to_catchup_and_keep_their_windows(
    desk, catchup, missed
):
    d = begun(desk, TWO, f"catchup: {catchup}")
    workflows.set_enabled(d.rt, "w", False)
    d.advance("2d")
    edit(d, FIVE, f"catchup: {catchup}")
    workflows.set_enabled(d.rt, "w", True)
    d.advance("18h")
    assert windows(d)[1:] == [*missed, ("04T02", 27)]


def test_a_schedule_that_returns_takes_up_where_it_stopped(desk):
    d = begun(desk, TWO)
    d.redeploy("other: {nodes: {a: {virtual: true}}}")
    d.advance("1d")
    edit(d, FIVE)
    d.advance("18h")
    assert windows(d)[1:] == [("02T02", 51)]


def test_a_dependant_waits_for_each_upstream_time_once_whichever_is_edited(desk):
    d = desk(pair("match: interval", down=TWO), now="2026-01-02T01:30Z")
    d.advance_to("2026-01-02T04:30Z")
    d.redeploy(pair("match: interval", up="45 */12 * * *", down="0 4 * * *"))
    d.advance("1d")
    assert awaited(d, "down@20260102T020000Z") == ["02T02:00"]
    assert awaited(d, "down@20260103T040000Z") == ["02T03:00", "02T04:00", "02T12:45", "03T00:45"]


def test_late_runs_and_reruns_keep_their_windows_and_their_days(desk):
    d = begun(desk, TWO, "on_late: rerun")
    edit(d, "0 0 * * *", "on_late: rerun, timezone: America/New_York")
    d.advance("18h")
    send(d, "2026-01-02T01:10:00Z", "2026-01-02T03:10:00Z")
    repairs.rerun(d.rt, "w@20260103T050000Z")
    d.advance("10m")
    assert windows(d, "late") == windows(d) == [("01T02", 24), ("02T02", 27)]
    days = {(call.run_id[:11], call.event["params"]["day"]) for call in d.work.calls}
    assert days == {("w@20260102T", "0102"), ("w@20260103T", "0103")}


def test_manual_runs_and_backfills_on_either_side_of_an_edit_that_moved_the_time(desk):
    d = begun(desk, TWO)
    edit(d, FIVE)
    assert window(d, d.run()) == ("01T02", 24)
    d.advance("18h")
    assert window(d, d.run()) == ("02T02", 27)
    assert window(d, d.run(at_ms=at("2026-01-02T05:00Z"))) == ("01T05", 24)
    d.backfill("w", "2026-01-03", "2026-01-03")
    d.backfill("w", "2026-01-02", "2026-01-03")
    assert windows(d, "backfill") == [("01T02", 24), ("02T02", 27), ("02T02", 27)]


def test_a_backfill_cuts_the_past_anew_for_a_more_frequent_schedule(desk):
    d = begun(desk, TWO)
    edit(d, "0 */6 * * *")
    d.advance("6h")
    d.backfill("w", "2026-01-02", "2026-01-02")
    assert windows(d, "backfill") == [("01T18", 6), ("02T00", 6), ("02T06", 6), ("02T12", 6)]


def test_a_schedule_that_never_ran_is_not_backfilled(desk):
    d = desk(flow(TWO), top=lake(), now="2026-01-02T12:00Z")
    d.settle()
    edit(d, FIVE)
    d.backfill("w", "2026-01-01", "2026-01-01")
    assert d.times() == ["01T05:00"]


def test_downstream_reaches_the_run_whose_window_the_edit_stretched(desk):
    d = desk(pair("match: interval", down=TWO), now="2026-01-02T01:30Z")
    d.advance_to("2026-01-02T06:00Z")
    d.redeploy(pair("match: interval", down=FIVE))
    d.advance("1d")
    d.backfill("up", "2026-01-02 03:00", "2026-01-02 03:00", downstream=True)
    assert d.times("down") == ["02T02:00", "03T05:00", "03T05:00"]


def test_an_old_tick_that_dies_after_putting_its_schedule_back_stops_nothing(desk):
    d = begun(desk, TWO)
    old = d.rt
    edit(d, FIVE)
    scheduler.reconcile(old)
    d.advance("18h")
    assert windows(d)[1:] == [("02T02", 27)]


@settings(max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([TWO, FIVE, "0 */4 * * *", "30 1,13 * * *", None]),
            st.sampled_from(["UTC", "America/New_York"]),
            st.integers(0, 60),
            st.booleans(),
        ),
        max_size=8,
    )
)
def test_the_windows_of_any_history_fit_together(steps):
    control, now_ms, made = Control(), at("2026-03-06T00:00Z"), []
    for cron, zone, half_hours, is_working in [(TWO, "UTC", 0, True), *steps, (TWO, "UTC", 99, 1)]:
        workflow = {"schedule": cron, "nodes": {"a": {"virtual": True}}}
        project = Project.model_validate(
            {"name": "p", "timezone": zone, "workflows": {"w": workflow}}
        )
        control = revised(control, project, "w", now_ms)
        now_ms += half_hours * 30 * MINUTE_MS
        for time_ms in list(control.coming(last_ms=now_ms)) if is_working else ():
            made.append(interval_at(control.history, time_ms))
            control = replace(control, cursor_ms=time_ms + 1)
    assert all(one.last_ms + 1 == other.first_ms for one, other in pairwise(made))
    times = [each.last_ms for each in made]
    assert list(fires(control.history, times[0], times[-1])) == times
