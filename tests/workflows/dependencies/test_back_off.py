"""Late records and late runs wait longer each time, so that a trickle starts few runs."""

from itertools import pairwise

import pytest

from tests.support.bench import at
from tests.support.flows import KAFKA, manifest, send_kafka, stats
from tests.workflows.dependencies.test_late_runs import send
from tidegate.operations import repairs
from tidegate.times import MINUTE_MS

MIDNIGHT = "2026-01-02T00:00:00Z"
DAY = "day@20260102T000000Z"
ONCE = f'schedule: "0 0 * * *", start: {MIDNIGHT}, end: {MIDNIGHT}'
OF_SINK = f"day: {{{ONCE}, after: [{{sink: s}}], on_late: rerun, nodes: {{a: {{work: day}}}}}}"
WORKFLOWS = f"""
    hour:
      {{schedule: "0 * * * *", end: {MIDNIGHT}, after: [{{sink: s}}], on_late: rerun,
       nodes: {{a: {{work: hour}}}}}}
    {OF_SINK}
    sum: {{{ONCE}, after: [{{workflow: hour, match: interval}}], nodes: {{a: {{work: sum}}}}}}
"""


def lake(more="", path="{yyyy}{MM}{dd}/{HH}/"):
    return f"""
        pipes: {{p: {{source: {KAFKA}, to: [{{sink: s}}]}}}}
        sinks: {{s: {{path: "out/{path}", time: $.data.value.at, content: $.data.value, {more}}}}}
    """


def after_midnight(desk, workflows, top, first_hour=0):
    d = desk(workflows, top=top, now=f"2026-01-01T{first_hour:02d}:30Z")
    d.advance_to("2026-01-02T00:10Z")
    return d


def send_late(d, hour):
    send(d, f"2026-01-01T{hour:02d}:40:00Z")


def late_starts(d, workflow):
    runs = d.runs(workflow, "kind", "started")
    return [at(started) for kind, started in runs if kind == "late" and started]


@pytest.mark.parametrize(
    ("setting", "hour", "minutes"),
    [
        ("", "01T23", [2, 8, 32, 128, 360, 360]),
        ("grace: 0s", "01T23", [0, 4, 16]),
        ("grace: 7h", "01T23", [420, 420]),
        ("late: 1h", "01T23", [60, 60, 60]),
        ("grace: 1h, late: 1m", "01T23", [1, 1, 1]),
        ("", "01T03", [2, 2, 8]),  # older than the sink, so its first revision is a late one
    ],
)
def test_each_revision_waits_four_times_longer(project, setting, hour, minutes):
    bench = project(
        "name: test" + lake(setting).replace("\n        ", "\n"), now="2026-01-01T23:30Z"
    )
    bench.advance("8h")

    def revision():
        return (manifest(bench, f"202601{hour}0000Z") or {"revision": 0})["revision"]

    for offset, wait in enumerate(minutes):
        before = revision()
        send_kafka(bench, [{"at": f"2026-01-{hour}:40:00Z"}], offset=offset)
        if wait:
            bench.advance(f"{wait * 60 - 1}s")
            assert revision() == before
        bench.advance("1s")
        assert revision() == before + 1


def test_stats_say_until_when_late_records_wait(desk):
    d = after_midnight(desk, OF_SINK, lake(), 23)
    for _ in range(2):
        send_late(d, 23)
        d.advance("5m")
    assert "p: late records in sink:s wait until 2026-01-02T00:23:00Z" in d.cli("stats").out
    d.advance("3m")
    assert "late_until" not in stats(d)["targets"][0]


@pytest.mark.parametrize(
    ("hours", "days", "most"), [([23], 7, 35), (range(12, 24), 1, 10)], ids=["one hour", "many"]
)
def test_two_late_records_an_hour_start_few_runs_and_end_right(desk, hours, days, most):
    d = after_midnight(desk, WORKFLOWS, lake(), hours[0])
    seen = {}  # the records that each time's newest run saw, by workflow and time

    def published(hour):
        return manifest(d, f"20260101T{hour:02d}0000Z")["records"]

    def count_hour(event):
        hour = (int(event["run_id"][14:16]) - 1) % 24
        seen[hour] = published(hour)

    d.work.does = {
        "hour": count_hour,
        "day": lambda _: seen.update(day=sum(map(published, hours))),
        "sum": lambda _: seen.update(sum=sum(seen.get(hour, 0) for hour in hours)),
    }
    total = days * 48
    for number in range(total):
        send_late(d, hours[number % len(hours)])
        d.advance("30m")
    d.advance("12h")
    assert seen == {"day": total, "sum": total} | dict.fromkeys(hours, total // len(hours))
    times = [time for time, kind in d.runs("hour", "scheduled_time", "kind") if kind == "late"]
    assert max(map(times.count, set(times))) <= most
    for workflow in ("day", "sum"):
        assert days * 3 <= len(late_starts(d, workflow)) <= most
        assert d.runs(workflow, "status", "stale")[-1] == ("succeeded", False)


def held_back(desk, top=None, workflows=OF_SINK):
    """Two hours get their second revision, at 00:12 and 00:15, so the day's next run waits."""
    d = after_midnight(desk, workflows, top or lake(), 20)
    for hour in (20, 21):
        send_late(d, hour)
        d.advance("3m")
    assert d.runs("day", "stale") == [True, True]
    return d


def test_why_says_when_the_next_late_run_starts(desk):
    d = held_back(desk)
    assert "the next starts at 2026-01-02T00:20:00Z" in d.why(f"{DAY}.late-1")
    d.advance("10m")
    assert late_starts(d, "day") == [at("2026-01-02T00:12Z"), at("2026-01-02T00:20Z")]
    assert "the next starts" not in d.why(f"{DAY}.late-1")


def test_a_rerun_does_not_wait_and_makes_the_late_run_needless(desk):
    d = held_back(desk)
    repairs.rerun(d.rt, f"{DAY}.late-1", downstream=True)
    d.advance("1h")
    assert d.runs("day", "stale") == [True, False]
    assert d.work.calls[-1].time == "2026-01-02T00:16:00Z"


def test_retention_keeps_a_run_until_its_late_run_is_made(desk):
    d = after_midnight(desk, OF_SINK, lake() + "    retention: {runs: 1h}", 20)
    for hour, pause in [(20, "10m"), (21, "30m"), (22, "10m"), (23, "3h")]:
        send_late(d, hour)
        d.advance(pause)
    assert d.work.calls[-1][1:3] == (f"{DAY}.late-4", "2026-01-02T03:02:00Z")


def test_late_fixes_the_wait_between_late_runs(desk):
    d = after_midnight(desk, OF_SINK, lake("late: 1h"), 12)
    for hour in range(12, 24):
        send_late(d, hour)
        d.advance("20m")
    d.advance("2h")
    assert [(b - a) // MINUTE_MS for a, b in pairwise(late_starts(d, "day"))] == [60] * 4


def test_of_two_sinks_with_late_records_the_shorter_wait_counts(desk):
    top = lake().replace(
        "sinks: {", 'sinks: {quick: {path: "q/{yyyy}{MM}{dd}/", late: 1m, time: $.data.value.at}, '
    )
    top = top.replace("pipes: {", f"pipes: {{q: {{source: {KAFKA}, to: [{{sink: quick}}]}}, ")
    d = held_back(desk, top, OF_SINK.replace("{sink: s}", "{sink: s}, {sink: quick}"))
    send_kafka(d, [{"at": "2026-01-01T21:00:00Z"}], pipe="q")
    d.advance("10m")
    assert late_starts(d, "day")[1:] == [at("2026-01-02T00:17Z")]


def test_a_dependant_goes_on_though_one_of_its_upstream_times_is_always_held_back(desk):
    workflows = f"""
        six:
          {{schedule: "0 */6 * * *", end: {MIDNIGHT}, after: [{{sink: s}}], on_late: rerun,
           nodes: {{a: {{work: six}}}}}}
        sum: {{{ONCE}, after: [{{workflow: six, match: interval}}], nodes: {{a: {{work: sum}}}}}}
    """
    d = after_midnight(desk, workflows, lake("late: 1h"), 12)
    # The second time's records begin half an hour later, so the two are never fresh together.
    for number in range(30):
        for first in (12, 18) if number >= 3 else (12,):
            send_late(d, first + number % 6)
        d.advance("11m")
    assert len(late_starts(d, "sum")) >= 4
    d.advance("4h")
    assert d.runs("sum", "status", "stale")[-1] == ("succeeded", False)
    assert d.work.names[-1] == "sum"


def test_the_late_runs_of_a_node_that_reads_the_whole_sink_back_off_in_order(desk):
    workflows = f"""
        w:
          schedule: "0 * * * *"
          start: 2026-01-01T23:00:00Z
          end: {MIDNIGHT}
          on_late: rerun
          nodes: {{a: {{sql: select count(*) as n from v, read: {{v: {{sink: s, periods: all}}}}}}}}
    """
    d = after_midnight(desk, workflows, lake(), 14)
    for hour in range(14, 22):
        send_late(d, hour)
        d.advance("4m")
    d.advance("1h")
    runs = d.runs("w", "id", "stale")
    assert [is_stale for _, is_stale in runs] == [True, True, True, False] * 2
    assert d.nodes(runs[-1][0], "output") == {"a": [{"n": 8}]}
