"""`backfill --missing` and `--resume`."""

from collections import Counter

import pytest

from tidegate.operations import backfills, repairs
from tidegate.workflows.triggers import backfill

PROJECT = """
    load:
      schedule: "0 1 * * *"
      nodes:
        a: {work: a}
        b: {work: b, after: [a]}
    report:
      schedule: "0 2 * * *"
      after: [{workflow: load}]
      nodes: {r: {work: r}}
"""
NOW = "2026-02-01T00:30Z"


def good(d, workflow):
    """How many good runs each day of January has."""
    found = d.runs(workflow, "scheduled_time", "status")
    return Counter(
        int(at[8:10]) for at, status in found if status == "succeeded" and at < "2026-02"
    )


def days(d, name):
    return [int(call.event["scheduled_time"][8:10]) for call in d.work.of(name)]


def resume(d, backfill, **options):
    found = backfills.resume_backfill(d.rt, backfill, **options)
    d.settle()
    return found


def kill_at(d, name, day, backfill="backfill-0001"):
    def kill(event):
        if int(event["scheduled_time"][8:10]) == day:
            del d.work.does[name]
            backfills.kill_backfill(d.rt, backfill)

    d.work.does[name] = kill


@pytest.mark.parametrize(("name", "reverse"), [("b", False), ("r", True)])
def test_thirty_days_killed_halfway_and_resumed(desk, name, reverse):
    text = PROJECT.replace("{work: r}", '{work: r}, gate: {wait_for: {object: "${d}"}}')
    d = desk(text.replace("after: [{w", "params: {d: '$[mmdd]'}\n      after: [{w"), now=NOW)
    for key in [*(f"01{day:02d}" for day in range(1, 31) if day not in (5, 25)), "0201"]:
        d.put_object(key)
    d.put_object("0125" if reverse else "0105")
    kill_at(d, name, 15)
    first = d.backfill("load", "2026-01-01", "2026-01-30", downstream=True, reverse=reverse)
    assert 13 <= len(good(d, "report")) <= 15

    second = resume(d, first)
    d.advance("90m")  # the backfill waits for an object all this time

    assert not backfills.backfill_progress(d.rt, second["id"])["ended"]
    assert resume(d, first) == second
    tonight = [(c.name, c.time[11:16]) for c in d.work.calls if c.run_id.endswith("0000Z")]
    assert tonight == [("a", "01:00"), ("b", "01:00"), ("r", "02:00")]
    d.put_object("0105" if reverse else "0125")
    d.advance("2m")
    assert good(d, "load") == good(d, "report") == dict.fromkeys(range(1, 31), 1)
    assert (second["resumes"], second["reverse"]) == (first, reverse)
    assert resume(d, first)["total"] == 0


def test_a_failed_one_resumes_with_todays_code_and_can_be_killed_again(any_desk):
    d = any_desk(PROJECT, now=NOW)
    d.work.failing.update(("b", f"load@202601{day:02d}T010000Z.backfill-0001") for day in (2, 3))
    first = d.backfill("load", "2026-01-01", "2026-01-04", downstream=True)
    d.redeploy(PROJECT.replace("work: b", "work: mended"))
    kill_at(d, "mended", 3, "backfill-0002")
    assert resume(d, first)["total"] == 4
    assert resume(d, first, parallel=2)["total"] == 2
    assert days(d, "mended") == [2, 3, 3]
    assert good(d, "load") == good(d, "report") == dict.fromkeys(range(1, 5), 1)


def test_results_from_before_the_backfill_do_not_count(desk):
    d = desk(PROJECT, now="2026-01-01T00:30Z")
    d.advance("3d")
    d.work.calls.clear()
    kill_at(d, "r", 2)
    resume(d, d.backfill("load", "2026-01-01", "2026-01-03", downstream=True))
    assert (days(d, "b"), days(d, "r")) == ([1, 2, 3], [1, 2, 2, 3])


def test_chosen_nodes_that_were_done_still_stand_for_a_failed_run(desk):
    d = desk(PROJECT, now="2026-01-01T00:30Z")
    d.work.failing.add("b")
    d.advance("2d")
    for run in d.runs("report", "id"):
        repairs.kill(d.rt, run)
    d.work.failing.clear()
    d.work.calls.clear()
    kill_at(d, "r", 1)
    resume(d, d.backfill("load", "2026-01-01", "2026-01-02", nodes=["b"], downstream=True))
    assert (days(d, "a"), days(d, "b")) == ([], [1, 2])
    assert good(d, "report") == {1: 1, 2: 1}


def test_a_dependant_that_ran_on_the_old_result_after_the_kill_runs_again(desk):
    d = desk(PROJECT, now="2026-01-01T00:30Z")
    d.advance("25h")
    kill_at(d, "b", 1)
    first = d.backfill("load", "2026-01-01", "2026-01-02", downstream=True)
    d.advance("1h")
    d.work.calls.clear()
    resume(d, first)
    assert (days(d, "b"), days(d, "r")) == ([1, 2], [1, 2])


def test_missing_leaves_out_good_times_and_the_preview_marks_them(any_desk):
    d = any_desk(PROJECT, now="2026-01-02T00:30Z")
    d.work.failing.update({("b", "load@20260103T010000Z"), ("r", "report@20260104T020000Z")})
    d.advance("3d")
    d.work.calls.clear()
    request = d.request("load", "2026-01-01", "2026-01-05", downstream=True, missing=True)

    planned = backfills.preview_backfill(d.rt, request)
    assert [
        (p["workflow"], int(p["scheduled_time"][8:10]), p["result"], p["left_out"]) for p in planned
    ] == [
        ("load", 1, None, False),
        ("report", 1, None, False),
        ("load", 2, "load@20260102T010000Z", True),
        ("report", 2, "report@20260102T020000Z", True),
        ("load", 3, None, False),
        ("load", 4, "load@20260104T010000Z", True),
        ("report", 4, None, False),
        ("load", 5, "load@20260105T010000Z", True),
        ("report", 5, "report@20260105T020000Z", True),
    ]
    assert backfills.start_backfill(d.rt, request)["total"] == 4
    d.advance("2h")
    assert good(d, "load") == good(d, "report") == dict.fromkeys(range(1, 6), 1)
    assert backfills.start_backfill(d.rt, request)["total"] == 0


def test_missing_redoes_a_dependant_that_is_older_than_what_it_used(desk):
    d = desk(PROJECT, now="2026-01-01T00:30Z")
    d.advance("2d")
    d.backfill("load", "2026-01-02", "2026-01-02")
    d.work.calls.clear()
    d.backfill("load", "2026-01-01", "2026-01-02", downstream=True, missing=True)
    assert (days(d, "b"), days(d, "r")) == ([], [2])


def test_a_good_result_that_a_failure_has_replaced_is_missing(desk):
    d = desk(PROJECT, now=NOW)
    d.backfill("load", "2026-01-01", "2026-01-02")
    d.work.failing.add("b")
    d.backfill("load", "2026-01-02", "2026-01-02")
    totals = [
        backfills.start_backfill(
            d.rt, d.request("load", "2026-01-01", "2026-01-02", missing=True, nodes=nodes)
        )["total"]
        for nodes in (["a"], [])
    ]
    assert totals == [0, 1]


SERIAL = """
    load:
      schedule: "0 1 * * *"
      after: [{workflow: load, match: previous}]
      nodes: {b: {work: b}}
"""
GATED = PROJECT.replace("a: {work: a}", "a: {wait_for: {object: ready}}")


@pytest.mark.parametrize("has_run_before", [False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_a_dependant_waits_for_a_time_that_another_backfill_is_running(desk, has_run_before, fails):
    d = desk(PROJECT, now="2026-01-01T00:30Z" if has_run_before else NOW)
    d.advance("2h" if has_run_before else "1m")
    d.redeploy(GATED)
    d.work.calls.clear()
    d.backfill("load", "2026-01-01", "2026-01-01")
    d.backfill("load", "2026-01-01", "2026-01-01", downstream=True, missing=True)
    assert d.work.names == []
    d.work.failing.update("b" * fails)
    d.put_object("ready")
    d.advance("1h")
    january = [c.name for c in d.work.calls if "backfill" in c.run_id]
    assert january == (["b"] if fails else ["b", "r"])


def test_runs_that_are_about_to_be_killed_are_not_on_their_way(desk):
    d = desk(GATED, now=NOW)
    first = d.backfill("load", "2026-01-01", "2026-01-03")
    backfill.kill(d.rt, backfills.find_backfill(d.rt, first).value)  # no worker has seen it yet
    assert [each["left_out"] for each in backfills.preview_resume(d.rt, first)] == [False] * 3
    request = d.request("load", "2026-01-01", "2026-01-03", missing=True)
    assert backfills.start_backfill(d.rt, request)["total"] == 3


def test_serial_runs_that_wait_behind_a_missing_time_go_on_by_themselves(desk):
    d = desk(SERIAL, now="2026-01-01T00:30Z")
    d.work.failing.add(("b", "load@20260102T010000Z"))
    d.advance("4d")
    d.work.calls.clear()
    d.backfill("load", "2026-01-03", "2026-01-04", missing=True)
    assert d.runs("load").count("failed") == 2  # the cause is outside that range
    d.backfill("load", "2026-01-01", "2026-01-04", missing=True)
    assert days(d, "b") == [2, 3, 4]


def test_their_dependants_wait_for_them(desk):
    serial = PROJECT.replace(
        "nodes:\n", "after: [{workflow: load, match: previous}]\n      nodes:\n"
    )
    d = desk(serial, now="2026-01-01T00:30Z")
    d.work.failing.add(("b", "load@20260101T010000Z"))
    d.advance("3d")
    repairs.kill(d.rt, "report@20260103T020000Z")
    d.backfill("load", "2026-01-01", "2026-01-03", downstream=True, missing=True, reverse=True)
    assert good(d, "load") == good(d, "report") == {1: 1, 2: 1, 3: 1}


def test_a_serial_dependant_is_carried_forward(desk):
    waits = "[{workflow: load}, {workflow: report, match: previous}]"
    d = desk(PROJECT.replace("[{workflow: load}]", waits), now=NOW)
    d.backfill("load", "2026-01-01", "2026-01-03", downstream=True)
    d.advance("1m")
    d.backfill("load", "2026-01-02", "2026-01-02")
    d.work.calls.clear()
    d.backfill("load", "2026-01-01", "2026-01-03", downstream=True, missing=True)
    assert days(d, "r") == [2, 3]


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_dependant_that_began_before_the_new_result_is_missing(desk, has_ended):
    slow = "{work: r}, z: {work: z, delay: 10m}"
    d = desk(PROJECT.replace("{work: r}", slow), now="2026-01-01T00:59Z")
    d.advance("65m")
    d.backfill("load", "2026-01-01", "2026-01-01")
    d.advance("10m" if has_ended else "1m")
    d.backfill("load", "2026-01-01", "2026-01-01", downstream=True, missing=True)
    assert d.work.counts["r"] == 2


@pytest.mark.parametrize("catchup", ["all", "latest", "none"])
def test_times_that_the_schedule_is_about_to_catch_up_on_run_once(desk, catchup):
    text = f'load: {{schedule: "0 1 * * *", catchup: {catchup}, nodes: {{b: {{work: b}}}}}}'
    d = desk(text, now="2026-01-01T00:30Z")
    d.advance("1m")
    d.jump_to("2026-01-03T12:00Z")
    d.backfill("load", "2026-01-01", "2026-01-03", missing=True)
    d.advance("2m")
    assert sorted(days(d, "b")) == [1, 2, 3]


def test_it_resumes_under_the_workflows_new_name(desk):
    d = desk(PROJECT, now="2026-01-01T00:30Z")
    d.advance("3d")
    d.work.calls.clear()
    kill_at(d, "b", 2)
    first = d.backfill("load", "2026-01-01", "2026-01-03", downstream=True)
    d.redeploy(PROJECT.replace("load", "fetch"))
    resume(d, first)
    assert (days(d, "b"), days(d, "r")) == ([1, 2, 2, 3], [1, 2, 3])


def test_a_long_stretch_of_times_takes_no_room_in_its_record(desk):
    d = desk('load: {schedule: "* * * * *", nodes: {b: {work: b}}}', now="2026-01-01T00:00:30Z")
    request = d.request("load", "2026-01-01", "2026-01-01T05:00Z", missing=True)
    started = backfills.start_backfill(d.rt, request)
    assert started["total"] == 1
    assert len(d.rt.table.get(backfills.find_backfill(d.rt, started["id"]).key).body) < 500


@pytest.mark.parametrize(("cron", "again"), [("0 0 * * *", [2, 3]), ("0 1,13 * * *", [])])
def test_a_result_for_another_window_does_not_count(desk, cron, again):
    text = 'load: {schedule: "0 0,12 * * *", nodes: {b: {work: b}}}'
    d = desk(text, now="2026-01-01T23:00Z")
    d.advance("2d")
    d.redeploy(text.replace("0 0,12 * * *", cron))
    d.work.calls.clear()
    for _ in range(2):
        d.backfill("load", "2026-01-02", "2026-01-03", missing=True)
    assert days(d, "b") == again
