import hashlib

import pytest

from tests.support.faults import once
from tests.support.flows import (
    KAFKA,
    keys,
    numbered,
    numbers,
    rows,
    send_kafka,
    stats,
    target_counts,
)
from tidegate.operations.failures import Choice, failures, redrive

STEPS = """
def buggy(event):
    assert event["data"]["value"]["n"] >= 30, "too small"
    return event
"""


def lake(transform="[]", sink="", more=""):
    return f"""
    name: shop
    pipes:
      p:
        source: {KAFKA}
        transform: {transform}
        to: [{{sink: s}}]
        {more}
    sinks:
      s: {{path: "out/{{yyyy}}{{MM}}{{dd}}/{{HH}}/", content: $.data.value, {sink}}}
    """


def with_a_bug(make, steps="", **options):
    return make(lake(f'[{steps}{{python: "steps:buggy"}}]', **options), files={"steps.py": STEPS})


def test_a_mended_transform_gives_exactly_the_rejected_rows_in_their_own_hours(any_project):
    bench = with_a_bug(any_project)
    send_kafka(bench, numbered(0, 10))
    bench.advance("1h")
    send_kafka(bench, numbered(10, 40), offset=10)
    bench.advance("2h")
    assert redrive(bench.rt, "p", Choice())["remaining"] == 30

    bench.redeploy(lake())
    assert [redrive(bench.rt, "p", Choice())["redriven"] for _ in range(2)] == [30, 0]
    bench.advance("2m")
    assert numbers(bench, "out/20260101/00/") == list(range(10))
    assert numbers(bench, "out/20260101/01/") == [*range(30, 40), *range(10, 30)]
    assert [stats(bench)[name] for name in ("received", "quarantined", "accepted")] == [40, 0, 40]


def test_two_redrives_at_once_replay_once(project):
    bench = with_a_bug(project)
    send_kafka(bench, numbered(0, 3))
    bench.redeploy(lake())
    racing = once(bench.rt, "table.write", before=lambda: redrive(bench.rt, "p", Choice()))
    assert redrive(racing, "p", Choice())["redriven"] == 0
    bench.advance("5m")
    assert numbers(bench) == [0, 1, 2]


def test_a_failure_keeps_the_record_as_it_was_before_any_step(project):
    mask = "{mask: {path: $.data.topic, with: sha256}}, "
    bench = with_a_bug(project, mask)
    send_kafka(bench, numbered(0, 1))
    bench.redeploy(lake(f"[{mask}]").replace("$.data.value", "$.data.topic"))
    redrive(bench.rt, "p", Choice())
    bench.advance("5m")
    assert rows(bench) == [hashlib.sha256(b"t").hexdigest()]


def test_a_quarantined_record_is_no_repeat_of_itself(project):
    dedupe = "dedupe: {key: $.data.value.n}"
    bench = with_a_bug(project, more=dedupe)
    send_kafka(bench, [{"n": 1}, {"n": 1}])
    bench.advance("1m")
    bench.redeploy(lake(more=dedupe))
    redrive(bench.rt, "p", Choice())
    bench.advance("5m")
    assert (numbers(bench), stats(bench)["duplicate"]) == ([1], 1)


def test_only_the_invalid_piece_of_a_split_record_is_redriven(project):
    split = "[{split: {path: $.data.value}}]"
    text = lake(split).replace("$.data.value, ", "$.data.value.m, ")
    bench = project(text)
    send_kafka(bench, [[{"m": {"n": 0}}, {"n": 1}]])
    bench.advance("5m")
    assert target_counts(bench) == {"routed": 2, "delivered": 1, "invalid": 1}
    bench.redeploy(lake(split))
    redrive(bench.rt, "p", Choice())
    bench.advance("5m")
    assert numbers(bench) == [0, 1]
    assert target_counts(bench) == {"routed": 2, "delivered": 2}


def test_choosing_by_time_and_paging(project):
    bench = with_a_bug(project)
    for day in range(3):
        send_kafka(bench, numbered(2 * day, 2 * day + 2), offset=2 * day)
        bench.advance("25h")
    chosen = bench.cli("failures", "p", "--from", "2026-01-02", "--to", "2026-01-02", "--json")
    assert [each["id"] for each in chosen.json] == ["t-0-2", "t-0-3"]
    marks = [mark for mark, _ in failures(bench.rt, "p", Choice())]
    for index, mark in enumerate(marks):
        assert [m for m, _ in failures(bench.rt, "p", Choice(), mark)] == marks[index + 1 :]


def test_failures_are_kept_for_their_retention(project):
    bench = project(lake().replace("{yyyy}{MM}{dd}/{HH}/", ""))
    send_kafka(bench, [b"\xff" * 10_000])
    bench.advance("13d")
    assert len(list(failures(bench.rt, "p", Choice()))) == 1
    bench.advance("1d")
    assert list(failures(bench.rt, "p", Choice())) == []
    assert list(bench.rt.objects.state.list("failed/")) == keys(bench, ".tmp/") == []


def test_a_split_record_is_kept_once_however_many_of_its_events_are_invalid(project):
    split = "[{split: {path: $.data.value}}]"
    bench = project(lake(split, "time: $.data.value.at"))
    send_kafka(bench, [numbered(0, 2000, pad="x" * 30)])
    [kept] = bench.rt.objects.state.list("failed/")
    assert kept.size_bytes < 1_000_000
    assert sum("payload" in each for _, each in failures(bench.rt, "p", Choice())) == 1
    bench.redeploy(lake(split))
    assert redrive(bench.rt, "p", Choice())["redriven"] == 2000
    bench.advance("5m")
    assert numbers(bench) == list(range(2000))


def test_a_group_that_the_bucket_has_expired_hides_no_other(project):
    bench = project(lake())
    send_kafka(bench, [b"\xff" * 10_000])
    state = bench.rt.objects.state
    state.delete([info.key for info in state.list("failed/")])
    send_kafka(bench, [b"\xff"], offset=1)
    assert [each["id"] for _, each in failures(bench.rt, "p", Choice())] == ["t-0-1"]


def results(found):
    names = ("accepted", "filtered", "became_invalid", "failing", "remaining")
    return {name: found[name] for name in names if found[name]}


@pytest.mark.parametrize(
    ("mended", "reason"),
    [
        (lake('[{python: "steps:forgetful"}]'), "the transform gives no event"),
        (lake(more="filter: {data.value.m: [1]}"), "the filter drops it"),
        (lake().replace("{sink: s}", "{sink: s, when: {data.value.m: [1]}}"), "no target"),
    ],
)
def test_what_todays_pipe_would_drop_is_kept_unless_asked(project, mended, reason):
    bench = with_a_bug(project)
    bench.write({"steps.py": STEPS + "def forgetful(event):\n    event['data'] = 1\n"})
    send_kafka(bench, numbered(0, 30))
    bench.redeploy(mended)
    preview = bench.cli("redrive", "p", "--dry-run").out
    assert "Would redrive 0" in preview and "30 filtered" in preview and reason in preview
    assert results(bench.cli("redrive", "p", "--json").json) == {"filtered": 30, "remaining": 30}
    assert [reason in each["reason"] for _, each in failures(bench.rt, "p", Choice())] == [
        True
    ] * 30

    assert results(bench.cli("redrive", "p", "--drop-filtered", "--json").json) == {"filtered": 30}
    bench.advance("5m")
    assert list(failures(bench.rt, "p", Choice())) == []
    assert (stats(bench)["received"], stats(bench)["quarantined"]) == (30, 0)


def test_the_preview_and_the_result_count_each_outcome_alike(any_project):
    bench = with_a_bug(any_project)
    send_kafka(bench, [{"n": 0, "v": [1]}, {"n": 1}, {"n": 2, "v": ["x"]}, {"n": 3, "v": []}])
    bench.redeploy(lake("[{split: {path: $.data.value.v}}]", "columns: {v: integer}"))
    preview, done = (redrive(bench.rt, "p", Choice(), dry_run=dry) for dry in (True, False))
    assert preview == done | {"dry_run": True}
    expected = {"accepted": 1, "filtered": 1, "became_invalid": 1, "failing": 1, "remaining": 2}
    assert (results(done), done["redriven"], len(done["reasons"])) == (expected, 2, 3)
    bench.advance("5m")
    assert rows(bench) == [{"n": 0, "v": 1}]
    kept = {each["id"]: each["reason"] for _, each in failures(bench.rt, "p", Choice())}
    assert (sorted(kept), set(kept.values())) == (
        ["t-0-1", "t-0-2#0", "t-0-3"],
        set(done["reasons"]),
    )


def test_an_invalid_record_that_is_filtered_today_is_kept_unless_asked(project):
    bench = project(lake(sink="time: $.data.value.at"))
    send_kafka(bench, numbered(0, 1))
    bench.redeploy(lake(more="filter: {data.value.n: [1]}"))
    assert results(redrive(bench.rt, "p", Choice())) == {"filtered": 1, "remaining": 1}
    assert results(redrive(bench.rt, "p", Choice(), drop_filtered=True)) == {"filtered": 1}
    bench.advance("6m")
    assert (target_counts(bench), list(failures(bench.rt, "p", Choice()))) == ({}, [])
