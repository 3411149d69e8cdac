import pytest

from tests.support.faults import intercepted
from tidegate.errors import UsageError
from tidegate.operations import backfills, repairs, workflows

WAREHOUSE = """
    hourly:
      schedule: "0 * * * *"
      max_active: 1
      params: {hour: "$[yyyymmddhh24]"}
      nodes: {h: {work: h}}
    daily:
      schedule: "0 0 * * *"
      params: {day: $bizdate}
      after: [{workflow: hourly, match: day}]
      nodes: {d: {work: d}}
"""
NOW = "2026-02-01T00:30Z"


def preview(d, *range_, **options):
    found = backfills.preview_backfill(d.rt, d.request(*range_, **options))
    return [(each["workflow"], each["scheduled_time"][5:16]) for each in found]


def test_three_days_with_a_dependant(desk):
    d = desk(WAREHOUSE, now=NOW)
    request = d.request("hourly", "2026-01-01", "2026-01-03", downstream=True)
    planned = backfills.preview_backfill(d.rt, request)
    assert [each["workflow"] for each in planned].count("hourly") == 72
    assert len(planned) == 75
    assert d.runs("hourly") == []

    backfill = d.backfill("hourly", "2026-01-01", "2026-01-03", downstream=True)

    days = [(call.name, call.event["scheduled_time"][:10]) for call in d.work.calls]
    assert all(days[: days.index(("d", day))].count(("h", day)) == 24 for _, day in days)
    assert d.work.calls[13].event["params"] == {"hour": "2026010113"}
    assert [call.event["params"] for call in d.work.of("d")] == [
        each["params"] for each in planned if each["workflow"] == "daily"
    ]
    progress = backfills.backfill_progress(d.rt, backfill)
    assert (progress["counts"], progress["ended"]) == ({"succeeded": 75}, True)


def test_a_backfill_never_delays_a_live_run(any_desk):
    d = any_desk(
        WAREHOUSE.replace("work: h", 'wait_for: {object: "${hour}"}'), now="2026-02-01T00:59Z"
    )
    d.put_object("2026020101")
    d.backfill("hourly", "2026-01-01", "2026-01-01 02:00", parallel=2)
    d.advance("1m")
    assert d.runs("hourly") == ["running", "running", "not_run", "succeeded"]


@pytest.mark.parametrize("reverse", [False, True])
def test_it_goes_in_either_order(desk, reverse):
    d = desk(WAREHOUSE, now=NOW)
    d.backfill("hourly", "2026-01-01", "2026-01-01 03:00", reverse=reverse)
    hours = [call.event["params"]["hour"][-2:] for call in d.work.calls]
    assert hours == sorted(["00", "01", "02", "03"], reverse=reverse)


def test_serial_runs_stay_serial_in_reverse_and_in_parallel(desk):
    d = desk(
        WAREHOUSE.replace("max_active: 1", "after: [{workflow: hourly, match: previous}]"), now=NOW
    )
    d.backfill("hourly", "2026-01-01", "2026-01-01 05:00", reverse=True, parallel=3)
    assert [call.run_id for call in d.work.calls] == d.runs("hourly", "id")


def test_dependants_wait_for_its_runs_and_fail_behind_them(desk):
    d = desk(WAREHOUSE)
    d.advance("1d")
    d.work.failing.add("h")
    backfill = d.backfill("hourly", "2026-01-01 05:00", "2026-01-01 05:00", downstream=True)
    assert [run["status"] for run in backfills.backfill_runs(d.rt, backfill)] == ["failed"] * 2
    assert d.work.counts["d"] == 1


def test_a_run_fails_behind_a_scheduled_run_that_is_itself_behind_a_failure(desk):
    last = '    last: {schedule: "0 0 * * *", after: [{workflow: daily}], nodes: {z: {work: z}}}'
    d = desk(WAREHOUSE + last)
    d.work.failing.add("h")
    d.advance("1h")
    d.backfill("last", "2026-01-01", "2026-01-01")
    assert d.runs("last", "kind", "status") == [("scheduled", "not_run"), ("backfill", "failed")]


def test_the_dependants_runs_are_those_that_wait_for_the_range_up_to_today(desk):
    d = desk(WAREHOUSE.replace("match: day", "match: previous_day"), now=NOW)
    found = preview(d, "hourly", "2026-01-30", "2026-02-01 00:00", downstream=True)
    assert [time for name, time in found if name == "daily"] == ["01-31T00:00", "02-01T00:00"]


def test_chosen_nodes_keep_their_order_and_borrow_outputs(desk):
    d = desk(
        """
        w:
          schedule: "0 0 * * *"
          nodes:
            c: {work: c, after: [b]}
            b: {work: b, after: [a]}
            a: {work: a}
            d: {work: d, after: [c]}
        """
    )
    d.settle()
    d.work.calls.clear()
    d.backfill("w", "2026-01-01", "2026-01-01", nodes=["c", "a"])
    assert d.work.names == ["a", "c"]
    assert d.work.calls[1].event["nodes"] == {"b": "b"}
    d.backfill("w", "2026-01-01", "2026-01-01", nodes=["b"], downstream=True)
    assert d.work.names[2:] == ["b", "c", "d"]


def test_it_is_killed_as_a_whole(any_desk):
    d = any_desk(WAREHOUSE.replace("work: h", "wait_for: {object: go}"), now=NOW)
    backfill = d.backfill("hourly", "2026-01-01", "2026-01-01 03:00")
    assert repairs.kill(d.rt, backfill)["counts"] == {"failed": 4}
    d.put_object("go")
    d.advance("5m")
    assert d.runs("hourly", "status") == ["failed"] * 4
    assert (workflows.unfinished_runs(d.rt, "hourly"), d.alerts) == ([], [])

    repairs.rerun(d.rt, d.runs("hourly", "id")[2])
    d.settle()
    assert d.runs("hourly")[2] == "succeeded"


def test_one_that_is_killed_at_once_makes_no_runs(desk):
    d = desk(WAREHOUSE, now=NOW)
    started = backfills.start_backfill(d.rt, d.request("hourly", "2026-01-01", "2026-01-02"))
    assert repairs.kill(d.rt, started["id"])["ended"]
    d.settle()
    assert d.runs("hourly") == []
    assert backfills.list_backfills(d.rt) == [started | {"killed": True}]


@pytest.mark.parametrize(
    ("range_", "options", "words"),
    [
        (("2026-01-02", "2026-01-01"), {}, "after its end"),
        (("2026-01-01 00:10", "2026-01-01 00:20"), {}, "has no time from"),
        (("2026-01-01", "2026-01-01"), {"nodes": ["x"]}, "no node named 'x'"),
        (("2026-01-01", "2026-01-01"), {"parallel": 0}, "1 to 1,024 at a time"),
        (("1990-01-01", "2026-01-01"), {}, "more than 50,000 runs"),
    ],
)
def test_a_bad_request_is_refused(desk, range_, options, words):
    with pytest.raises(UsageError, match=words):
        preview(desk(WAREHOUSE), "hourly", *range_, **options)


CHAIN = """
    hour: {schedule: "0 * * * *", nodes: {h: {work: h}, tidy: {work: tidy, after: [h]}}}
    day:
      schedule: "0 4 * * *"
      after: [{workflow: hour, match: interval}]
      nodes: {d: {work: d}}
    mail:
      schedule: "0 4 * * *"
      nodes: {draft: {work: draft}, send: {work: send, after: [{workflow: day}]}}
"""
FAILED_HOUR = "hour@20260101T010000Z"


def unstarted(d, first, last, **options):
    """A backfill whose runs are made, and have not been stepped."""
    started = backfills.start_backfill(d.rt, d.request("hour", first, last, **options))["id"]
    d.host.work_once(is_wanted=lambda task: task.kind == "backfill")
    return started


@pytest.mark.parametrize("downstream", [False, True])
def test_a_backfill_killed_before_it_starts_changes_no_times_result(desk, downstream):
    d = desk(CHAIN, now="2026-01-01T01:30Z")
    d.advance("1h")
    backfill = unstarted(d, "2026-01-01 02:00", "2026-01-01 03:00", downstream=downstream)
    assert repairs.kill(d.rt, backfill)["counts"] == {"failed": 2}
    d.advance("2h")
    assert (d.runs("day"), d.work.counts["h"]) == (["succeeded"], 3)


def test_one_killed_run_changes_no_result_and_a_time_with_no_other_stays_unmet(desk):
    d = desk(CHAIN)
    repairs.set_frozen(d.rt, "hour@20260101T020000Z", True)
    d.advance("150m")
    unstarted(d, "2026-01-01 01:00", "2026-01-01 01:00")
    repairs.kill(d.rt, f"{FAILED_HOUR}.backfill-0001")
    repairs.kill(d.rt, "hour@20260101T020000Z")
    d.advance("2h")
    assert d.why("day@20260101T040000Z").count("it waits for") == 1
    repairs.rerun(d.rt, "hour@20260101T020000Z")
    repairs.set_frozen(d.rt, "hour@20260101T020000Z", False)
    d.settle()
    assert d.runs("day") == ["succeeded"]


def test_a_run_that_failed_behind_its_upstream_changes_no_result(desk):
    d = desk(CHAIN.replace('"0 4 * * *"\n      nodes', '"0 6 * * *"\n      nodes'))
    d.advance("5h")
    d.work.failing.add("h")
    d.backfill("hour", "2026-01-01 01:00", "2026-01-01 01:00", downstream=True)
    d.advance("1h")
    assert (d.runs("day"), d.runs("mail")) == (["succeeded", "failed"], ["succeeded"])


def behind_a_failed_hour(desk, text=CHAIN):
    d = desk(text, now="2026-01-01T00:30Z")
    d.work.failing.add(("h", FAILED_HOUR))
    d.advance("4h")
    d.work.failing.clear()
    d.work.calls.clear()
    return d


@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"parallel": 8}])
def test_dependants_that_wait_run_once_after_all_of_the_backfill(desk, options):
    d = behind_a_failed_hour(desk)
    range_ = ("hour", "2026-01-01 01:00", "2026-01-01 03:00")
    assert {name for name, _ in preview(d, *range_, downstream=True)} == {"hour"}
    d.backfill(*range_, downstream=True, **options)
    assert (d.work.counts["tidy"], d.work.names[6:]) == (3, ["d", "send"])
    assert d.runs("day") == d.runs("mail") == ["succeeded"]


def test_a_dependant_that_has_run_follows_one_that_was_waiting(desk):
    d = behind_a_failed_hour(desk)
    repairs.set_success(d.rt, "mail@20260101T040000Z", "send")
    d.settle()
    d.backfill("hour", "2026-01-01 01:00", "2026-01-01 01:00", downstream=True, parallel=4)
    assert [name for name in d.work.names if name != "draft"] == ["h", "tidy", "d", "send"]
    assert d.runs("mail") == ["succeeded"] * 2


def test_a_dependant_that_falls_due_meanwhile_waits_for_the_backfill_and_runs_once(desk):
    d = desk(CHAIN, now="2026-01-01T00:30Z")
    d.advance("3h")
    d.redeploy(CHAIN.replace("work: tidy", "wait_for: {object: go}"))
    d.backfill("hour", "2026-01-01 01:00", "2026-01-01 04:00", downstream=True)
    d.redeploy(CHAIN)
    d.advance("1h")
    assert d.runs("day") == ["not_run"]
    d.put_object("go")
    d.advance("10m")
    assert (d.runs("day"), d.work.counts["send"]) == (["succeeded"], 1)


@pytest.mark.parametrize("node", ["", "node: h, "])
def test_a_rerun_downstream_runs_waiting_dependants_once(desk, node):
    text = CHAIN.replace("match: interval", f"{node}match: interval")
    d = behind_a_failed_hour(desk, text.replace("work: tidy", "wait_for: {object: go}"))
    d.put_object("go")
    d.advance("10m")
    d.rt.objects.bucket().delete(["go"])
    repairs.rerun(d.rt, FAILED_HOUR, downstream=True)
    d.settle()
    d.put_object("go")
    d.advance("10m")
    assert d.work.names == ["h", "d", "send"]


@pytest.mark.parametrize("lost", ["the kill", "the last write"])
def test_a_kill_that_loses_a_race_to_a_worker_succeeds(any_desk, lost):
    d = any_desk(WAREHOUSE, now=NOW)
    request = d.request("hourly", "2026-01-01", "2026-01-01 02:00")
    backfill = backfills.start_backfill(d.rt, request)["id"]
    writes = []

    def around(name, proceed, arguments):
        if name == "table.write" and arguments[0].key.partition == "backfills":
            writes.append(name)
            if len(writes) == 1 + (lost == "the last write"):
                d.host.settle(lambda task: task.kind == "backfill")
        return proceed()

    killed = repairs.kill(intercepted(d.rt, around), backfill)
    assert (killed["killed"], killed["ended"], len(writes) > 1) == (True, True, True)
    d.settle()
    assert d.work.calls == []
