"""Dependencies on sinks, and late data."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.bench import at
from tests.support.flows import KAFKA, send_kafka
from tidegate.operations import repairs, workflows
from tidegate.times import HOUR_MS, iso
from tidegate.workflows.runs.state import Run, as_ranges

HOURLY = "{yyyy}/{MM}/{dd}/{HH}/"


def lake(path=HOURLY, zone="UTC"):
    return f"""
        timezone: {zone}
        pipes: {{p: {{source: {KAFKA}, to: [{{sink: s}}]}}}}
        sinks:
          s: {{path: "out/{path}", time: $.data.value.at, content: $.data.value,
              columns: {{amount: "decimal(18,2)"}}}}
    """


def hours(on_late):
    return f"""
        hour:
          schedule: "0 * * * *"
          after: [{{sink: s}}]
          on_late: {on_late}
          nodes: {{h: {{work: h}}}}
        left: {{schedule: "0 * * * *", after: [{{workflow: hour}}], nodes: {{l: {{work: l}}}}}}
        right:
          schedule: "0 * * * *"
          nodes: {{r: {{work: r, after: [{{workflow: hour, node: h}}]}}}}
        sum:
          schedule: "0 2 * * *"
          after: [{{workflow: left, match: interval}}, {{workflow: right, match: interval}}]
          nodes: {{s: {{work: s}}}}
    """


def send(d, *times):
    offset = d.__dict__.get("offset", 0)
    send_kafka(d, [{"at": time, "amount": 0.01} for time in times], offset=offset)
    d.offset = offset + len(times)


def stale(d):
    names = d.rt.project.workflows
    return [run for name in names for run, is_stale in d.runs(name, "id", "stale") if is_stale]


def test_a_run_starts_when_its_period_is_sealed(any_desk):
    d = any_desk(
        'w: {schedule: "0 * * * *", after: [{sink: s}], nodes: {a: {work: a}}}',
        top=lake(),
        now="2026-01-01T00:30Z",
    )
    send(d, "2026-01-01T00:20:00Z")
    d.advance("31m")
    run = "w@20260101T010000Z"
    assert d.status(run) == "not_run"
    assert "period 2026-01-01T00:00:00Z of sink s" in d.why(run)
    assert "open until 2026-01-01T01:02:00Z" in d.why(run)
    d.advance("2m")
    assert d.work.calls[0].time == "2026-01-01T01:02:00Z"
    assert d.show(run)["periods"] == {"s": {"2026-01-01T00:00:00Z": 1}}


@pytest.mark.parametrize(
    ("path", "schedule", "wait", "run", "first", "count"),
    [
        (HOURLY, "30 * * * *", "", "20251210T103000Z", "10T09:00", 1),
        (HOURLY, "0 2 * * *", "", "20251210T020000Z", "09T02:00", 24),
        (HOURLY, "0 * * * *", "shift: 1h", "20251210T100000Z", "10T10:00", 1),
        (HOURLY, "0 2 * * *", "match: previous_day", "20251210T020000Z", "09T00:00", 24),
        ("{yyyy}{MM}{dd}/", "0 2 * * *", "", "20251210T020000Z", "09T00:00", 1),
    ],
)
def test_a_run_takes_the_periods_that_end_in_its_window(
    desk, path, schedule, wait, run, first, count
):
    text = f'w: {{schedule: "{schedule}", nodes: {{a: {{work: a, after: [{{sink: s, {wait}}}]}}}}}}'
    d = desk(text, top=lake(path))
    periods = list(d.show(d.run(at_ms=at(run)))["periods"]["s"])
    assert (periods[0][8:16], len(periods)) == (first, count)


@pytest.mark.parametrize(
    ("zone", "day_start", "length"),
    [
        ("America/New_York", "2026-03-08T05:00Z", 23),
        ("America/New_York", "2026-11-01T04:00Z", 25),
        ("Asia/Kolkata", "2026-05-31T18:30Z", 24),
    ],
)
def test_a_day_of_any_length_sums_to_the_cent(desk, zone, day_start, length):
    d = desk(
        """
        w:
          schedule: "0 3 * * *"
          after: [{sink: s, match: previous_day}]
          nodes: {total: {sql: "select sum(amount)::text as total from s"}}
        """,
        top=lake(zone=zone),
        now=iso(at(day_start) + 5 * HOUR_MS),
    )
    send(d, *(iso(at(day_start) + hour * HOUR_MS) for hour in range(-1, 27)))
    d.advance("24h")
    [run] = d.runs("w", "id")
    assert d.nodes(run, "output") == {"total": [{"total": f"0.{length}"}]}


def test_late_data_marks_the_run_and_its_dependants(desk):
    d = desk(hours("mark"), top=lake(), now="2026-01-01T00:30Z")
    d.advance("2h")
    assert stale(d) == []
    send(d, "2026-01-01T00:40:00Z")
    d.advance("10m")
    assert stale(d) == [
        *(f"{name}@20260101T010000Z" for name in ("hour", "left", "right")),
        "sum@20260101T020000Z",
    ]
    assert d.work.counts == {"h": 2, "l": 2, "r": 2, "s": 1}

    repairs.rerun(d.rt, "hour@20260101T010000Z")
    d.settle()
    shown = d.show("hour@20260101T010000Z")
    assert (shown["stale"], shown["periods"]) == (False, {"s": {"2026-01-01T00:00:00Z": 2}})


def test_a_rerun_downstream_clears_every_mark_and_runs_each_dependant_once(any_desk):
    d = any_desk(hours("mark"), top=lake(), now="2026-01-01T01:30Z")
    d.advance("35m")
    send(d, "2026-01-01T01:40:00Z")
    d.advance("5m")
    d.work.calls.clear()
    repairs.rerun(d.rt, "hour@20260101T020000Z", downstream=True)
    d.settle()
    assert d.work.names in (["h", "l", "r", "s"], ["h", "r", "l", "s"])
    assert stale(d) == []


def test_a_rerun_of_one_node_sees_the_late_data_and_the_run_stays_stale(desk):
    d = desk(
        """
        w:
          schedule: "0 1 * * *"
          after: [{sink: s}]
          nodes: {rows: {sql: "select count(*) as n from s"}, other: {work: other}}
        """,
        top=lake(),
        now="2026-01-01T00:30Z",
    )
    d.advance("1h")
    send(d, "2026-01-01T00:40:00Z")
    d.advance("10m")
    repairs.rerun(d.rt, "w@20260101T010000Z", node="rows")
    d.settle()
    assert d.nodes("w@20260101T010000Z", "output")["rows"] == [{"n": 1}]
    assert stale(d) == ["w@20260101T010000Z"]


def test_a_year_of_hours_is_stored_in_a_few_bytes():
    assert len(as_ranges({hour * HOUR_MS: 1 + (hour == 99) for hour in range(8760)})) == 3


@given(st.dictionaries(st.integers(0, 40), st.integers(0, 2)))
def test_period_ranges_keep_every_revision(revisions):
    run = Run("", "", "manual", 0, 0, "", [], periods={0: {"s": as_ranges(revisions)}})
    assert run.revisions_of(0) == {"s": revisions}


def test_late_data_reruns_exactly_what_it_touched_once_each_and_in_order(any_desk):
    d = any_desk(hours("rerun"), top=lake(), now="2026-01-01T01:30Z")
    d.advance("35m")
    d.work.calls.clear()
    send(d, "2026-01-01T01:40:00Z")
    d.advance("5m")
    assert d.work.names in (["h", "l", "r", "s"], ["h", "r", "l", "s"])
    assert d.runs("sum", "id", "kind", "status", "stale") == [
        ("sum@20260101T020000Z", "scheduled", "succeeded", True),
        ("sum@20260101T020000Z.late-1", "late", "succeeded", False),
    ]


def test_each_revision_gets_one_late_run_though_two_runs_used_the_period(desk):
    d = desk(hours("rerun"), top=lake(), now="2026-01-01T00:30Z")
    d.advance("2h")
    d.backfill("hour", "2026-01-01 01:00", "2026-01-01 01:00")
    for _ in range(2):
        send(d, "2026-01-01T00:40:00Z")
        d.advance("10m")
    assert d.runs("hour", "kind", "stale") == [
        ("scheduled", True),
        ("backfill", True),
        ("late", True),
        ("late", False),
        ("scheduled", False),
    ]
    assert d.runs("sum", "kind") == ["scheduled", "late", "late"]


def test_two_late_hours_rerun_their_common_dependant_once(desk):
    d = desk(hours("rerun"), top=lake(), now="2026-01-01T00:30Z")
    d.advance("2h")
    send(d, "2026-01-01T00:40:00Z", "2026-01-01T01:40:00Z")
    d.advance("10m")
    assert d.runs("sum", "kind", "stale") == [("scheduled", True), ("late", False)]
    assert d.work.names[-1] == "s"


def test_a_late_run_waits_for_the_run_that_it_follows_to_end(desk):
    d = desk(
        """
        w:
          schedule: "0 1 * * *"
          after: [{sink: s}]
          on_late: rerun
          nodes: {a: {work: a}, b: {work: b, delay: 1h}}
        """,
        top=lake(),
        now="2026-01-01T00:30Z",
    )
    d.advance("40m")
    send(d, "2026-01-01T00:40:00Z")
    d.advance("10m")
    assert d.runs("w", "status", "stale") == [("running", True)]
    d.advance("1h")
    assert d.runs("w", "kind", "status") == [("scheduled", "succeeded"), ("late", "succeeded")]


def test_a_failed_late_run_blocks_its_dependants_late_runs(desk):
    d = desk(hours("rerun"), top=lake(), now="2026-01-01T01:30Z")
    d.advance("35m")
    d.work.failing.add("h")
    send(d, "2026-01-01T01:40:00Z")
    d.advance("5m")
    assert d.runs("sum") == ["succeeded", "not_run"]
    d.work.failing.clear()
    repairs.rerun(d.rt, "hour@20260101T020000Z.late-1")
    d.settle()
    assert d.runs("sum") == ["succeeded", "succeeded"]


def test_a_disabled_workflow_is_marked_but_makes_no_late_run(desk):
    d = desk(hours("rerun"), top=lake(), now="2026-01-01T01:30Z")
    d.advance("35m")
    workflows.set_enabled(d.rt, "hour", False)
    send(d, "2026-01-01T01:40:00Z")
    d.advance("5m")
    assert (
        d.runs("hour", "kind", "stale") == d.runs("sum", "kind", "stale") == [("scheduled", True)]
    )


def test_a_late_run_killed_before_it_starts_blocks_nothing_and_more_late_data_makes_another(desk):
    d = desk(hours("rerun"), top=lake(), now="2026-01-01T00:30Z")
    d.advance("40m")
    workflows.set_frozen(d.rt, "hour", True)
    send(d, "2026-01-01T00:40:00Z")
    d.advance("10m")
    repairs.kill(d.rt, "hour@20260101T010000Z.late-1")
    workflows.set_frozen(d.rt, "hour", False)
    d.advance("50m")
    assert d.runs("sum", "status", "stale") == [("succeeded", True)]
    send(d, "2026-01-01T00:50:00Z")
    d.advance("10m")
    assert d.runs("sum", "status", "stale")[1:] == [("succeeded", False)]


def test_a_killed_backfill_does_not_cost_a_stale_run_its_late_run(desk):
    d = desk(hours("rerun"), top=lake(), now="2026-01-01T00:30Z")
    d.advance("40m")
    workflows.set_frozen(d.rt, "hour", True)
    backfill = d.backfill("hour", "2026-01-01 01:00", "2026-01-01 01:00")
    send(d, "2026-01-01T00:40:00Z")
    d.advance("10m")
    repairs.kill(d.rt, backfill)
    workflows.set_frozen(d.rt, "hour", False)
    d.settle()
    assert d.runs("hour", "kind", "status")[1:] == [("backfill", "failed"), ("late", "succeeded")]
