import pytest

from tidegate.handlers import tick
from tidegate.operations import workflows
from tidegate.times import DAY_MS


def hourly(settings="", schedule="0 * * * *", node="{virtual: true}"):
    return f'w: {{schedule: "{schedule}", nodes: {{a: {node}}}, {settings}}}'


def test_each_time_gets_one_run_with_its_parameters(any_desk):
    d = any_desk(hourly('params: {hour: "$[hh24]"}', node="{work: a}"), now="2026-01-01T00:30Z")
    d.advance("2h")
    assert d.runs("w", "id", "kind", "status") == [
        ("w@20260101T010000Z", "scheduled", "succeeded"),
        ("w@20260101T020000Z", "scheduled", "succeeded"),
    ]
    assert [(call.time, call.event["params"]) for call in d.work.calls] == [
        ("2026-01-01T01:00:00Z", {"hour": "01"}),
        ("2026-01-01T02:00:00Z", {"hour": "02"}),
    ]


def test_a_tick_that_comes_twice_and_late_makes_one_run_for_each_time(any_desk):
    d = any_desk(hourly(node="{work: a}"), now="2026-01-01T00:30Z")
    d.settle()
    d.jump_to("2026-01-01T02:07Z")
    tick.handle(d.rt)
    tick.handle(d.rt)
    while d.host.work_once(limit=1):
        pass
    assert d.times() == ["01T01:00", "01T02:00"]
    assert d.work.counts == {"a": 2}


def test_the_effective_period_includes_both_ends(desk):
    d = desk(hourly('start: "2026-01-01 02:00", end: "2026-01-01 04:00"'))
    d.advance("1d")
    assert d.times() == ["01T02:00", "01T03:00", "01T04:00"]


def test_a_bare_end_date_is_included_wholly(desk):
    d = desk(hourly("end: 2026-01-02", schedule="0 18 * * *"))
    d.advance("5d")
    assert d.times() == ["01T18:00", "02T18:00"]


def test_six_fields_fire_on_the_second(desk):
    d = desk(hourly(schedule="*/20 * * * * ?"))
    d.advance("1m")
    assert [time[14:19] for time in d.runs("w", "started")] == ["00:00", "00:20", "00:40", "01:00"]


@pytest.mark.parametrize(
    ("day", "next_day", "schedule", "count", "first"),
    [
        ("2026-03-08T05:00Z", "2026-03-09T03:59Z", "30 2 * * *", 1, "08T07:00"),
        ("2026-11-01T04:00Z", "2026-11-02T04:59Z", "30 1 * * *", 1, "01T05:30"),
        ("2026-03-08T05:00Z", "2026-03-09T03:59Z", "0 * * * *", 23, "08T05:00"),
        ("2026-11-01T04:00Z", "2026-11-02T04:59Z", "0 * * * *", 25, "01T04:00"),
    ],
)
def test_daylight_saving_in_new_york(desk, day, next_day, schedule, count, first):
    d = desk(hourly("timezone: America/New_York", schedule), now=day)
    d.advance_to(next_day)
    assert (len(d.times()), d.times()[0]) == (count, first)


MISSED = [
    ("all", ["01T01:00", "01T02:00", "01T03:00", "01T04:00"]),
    ("latest", ["01T03:00", "01T04:00"]),
    ("none", ["01T04:00"]),
]


@pytest.mark.parametrize(("catchup", "times"), MISSED)
def test_catchup_after_a_start_in_the_past(desk, catchup, times):
    d = desk(hourly(f'start: "2026-01-01 01:00", catchup: {catchup}'), now="2026-01-01T03:30Z")
    d.advance("1h")
    assert d.times() == times


@pytest.mark.parametrize(("catchup", "times"), MISSED)
def test_catchup_after_an_outage(desk, catchup, times):
    d = desk(hourly(f"catchup: {catchup}"), now="2026-01-01T00:30Z")
    d.settle()
    d.jump_to("2026-01-01T03:30Z")
    d.advance("1h")
    assert d.times() == times


@pytest.mark.parametrize(("catchup", "times"), MISSED)
def test_catchup_after_disable(desk, catchup, times):
    d = desk(hourly(f"catchup: {catchup}"), now="2026-01-01T00:30Z")
    d.settle()
    workflows.set_enabled(d.rt, "w", False)
    d.advance_to("2026-01-01T03:00:30Z")
    assert d.times() == []
    workflows.set_enabled(d.rt, "w", True)
    d.advance("1h")
    assert d.times() == times


def test_a_tick_that_is_merely_late_drops_nothing(desk):
    d = desk(hourly("catchup: none", "* * * * *"), now="2026-01-01T00:00:30Z")
    d.settle()
    d.jump_to("2026-01-01T00:03:10Z")
    d.settle()
    assert d.times() == ["01T00:01", "01T00:02", "01T00:03"]


def test_catching_up_goes_oldest_first(desk):
    d = desk(hourly("start: 2026-01-01, max_active: 1", node="{work: a}"), now="2026-01-03T00:30Z")
    d.settle()
    assert [call.run_id for call in d.work.calls] == d.runs("w", "id")
    assert len(d.work.calls) == 49


def test_editing_the_schedule_never_makes_past_runs(desk):
    d = desk(hourly("start: 2026-01-01", "0 0 * * *"))
    d.advance_to("2026-01-01T05:30Z")
    d.redeploy(hourly("start: 2025-12-01"))
    d.advance("1h")
    assert d.times() == ["01T00:00", "01T06:00"]


def test_an_edit_makes_no_run_for_the_instant_that_has_just_been_worked_through(desk):
    d = desk(hourly(schedule="0 0 * * *"))
    d.advance_to("2026-01-01T05:00Z")
    d.redeploy(hourly())
    d.advance("1h")
    assert d.times() == ["01T00:00", "01T06:00"]


def test_a_deployment_just_after_a_time_of_both_schedules_keeps_its_run(desk):
    d = desk(hourly(), now="2026-01-01T00:30Z")
    d.settle()
    d.jump_to("2026-01-01T01:00:20Z")
    d.redeploy(hourly(schedule="*/30 * * * *"))
    d.advance("30m")
    assert d.times() == ["01T01:00", "01T01:30"]


def test_a_removed_schedule_leaves_nothing_due_and_makes_no_runs_when_it_returns(desk):
    d = desk(hourly("start: 2026-01-01"))
    d.settle()
    d.redeploy("other: {nodes: {a: {virtual: true}}}")
    d.advance("330m")
    assert d.due_within(DAY_MS) == []
    d.redeploy(hourly("start: 2026-01-01"))
    d.advance("30m")
    assert d.times() == ["01T00:00", "01T06:00"]


def test_max_active_queues_later_runs_in_order(any_desk):
    d = any_desk(
        hourly("max_active: 2", node='{wait_for: {object: "go"}}', schedule="* * * * *"),
        now="2026-01-01T00:00:30Z",
    )
    d.advance("3m")
    assert d.runs() == ["running", "running", "not_run"]
    assert "`max_active` is 2" in d.why("w@20260101T000300Z")
    d.put_object("go")
    d.advance("1m")
    assert d.runs() == ["succeeded"] * 4


def test_sixteen_runs_go_at_once_by_default(desk):
    d = desk(
        hourly("start: 2026-01-01", node='{wait_for: {object: "go"}}'), now="2026-01-01T19:00Z"
    )
    d.settle()
    assert d.runs() == ["running"] * 16 + ["not_run"] * 4


def test_raising_max_active_starts_queued_runs(desk):
    waiting = '{wait_for: {object: "go"}}'
    d = desk(hourly("start: 2026-01-01, max_active: 1", node=waiting), now="2026-01-01T02:00Z")
    d.settle()
    d.redeploy(hourly("start: 2026-01-01, max_active: 2", node=waiting))
    d.settle()
    assert d.runs() == ["running", "running", "not_run"]


def test_a_long_catch_up_shares_one_alert(desk):
    d = desk(hourly("start: 2026-01-01, deadline: 1h", "0 0 * * *"), now="2026-01-09T12:00Z")
    d.settle()
    assert d.alerts == ["A run of w that was catching up missed its deadline"]


def test_a_missed_deadline_alerts_once(desk):
    d = desk(
        """
        slow: {schedule: "0 0 * * *", deadline: 1h, nodes: {a: {virtual: true, delay: 3h}}}
        quick: {schedule: "0 0 * * *", deadline: 1h, nodes: {a: {virtual: true, delay: 59m}}}
        """
    )
    d.advance("59m")
    assert d.alerts == []
    d.advance("1m")
    assert d.alerts == ["Run slow@20260101T000000Z missed its deadline"]
    d.advance("5h")
    assert (len(d.alerts), d.runs("slow")) == (1, ["succeeded"])


def test_a_failed_run_alerts_without_quoting_its_error(desk):
    d = desk(hourly(node="{work: a}"))
    d.work.failing.add("a")
    d.advance("30m")
    [(subject, message)] = d.services.alerts
    assert subject == "Run w@20260101T000000Z failed"
    assert "Failed nodes: a" in message
    assert "it broke" not in message
