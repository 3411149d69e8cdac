"""`backfill --missing` and `--resume`."""

from collections import Counter

import pytest

from tidegate.operations import backfills, repairs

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
