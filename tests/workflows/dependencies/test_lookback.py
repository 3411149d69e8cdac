"""`lookback` on a sink."""

from textwrap import dedent

import pytest

from tests.support.bench import at
from tests.support.checking import assert_marked, findings, load
from tests.support.flows import KAFKA
from tests.workflows.dependencies import test_renames as renames
from tests.workflows.dependencies.test_late_runs import HOURLY, lake, send, stale
from tidegate.loader.checks.workflows.dependencies import describe_waits
from tidegate.operations import repairs
from tidegate.operations.workflows import workflow_graph
from tidegate.times import HOUR_MS

DAILY = "{yyyy}/{MM}/{dd}/"
NEW_YORK = "America/New_York"


def flow(wait, cron="@hourly", node="{work: a}", more=""):
    return f'w: {{schedule: "{cron}", after: [{{{wait}}}], nodes: {{a: {node}}}, {more}}}'


@pytest.mark.parametrize(
    ("path", "cron", "wait", "time", "first", "count"),
    [
        (HOURLY, "@hourly", "lookback: 1h", "01-10T10:00", "01-10T08:00", 2),
        (HOURLY, "30 * * * *", "lookback: 30m", "01-10T10:30", "01-10T08:00", 2),
        (HOURLY, "@hourly", "lookback: 90m", "01-10T10:00", "01-10T07:00", 3),
        (HOURLY, "@hourly", "lookback: 1h, shift: 2h", "01-10T10:00", "01-10T10:00", 2),
        (HOURLY, "*/15 * * * *", "lookback: 1h", "01-10T10:30", "01-10T09:00", 1),
        (DAILY, "0 2 * * *", "lookback: 1h", "01-10T07:00", "01-08T05:00", 2),
        # 8 March has 23 hours, and 1 November 25.
        (DAILY, "0 2 * * *", "lookback: 6d", "03-10T06:00", "03-03T05:00", 7),
        (DAILY, "@hourly", "lookback: 1d", "03-10T04:00", "03-08T05:00", 2),
        (DAILY, "@daily", "lookback: 25h", "11-03T05:00", "10-31T04:00", 3),
        (HOURLY, "@daily", "lookback: 1d", "03-10T04:00", "03-08T05:00", 47),
        (HOURLY, "@hourly", "lookback: 1d, match: previous_day", "11-03T09:00", "11-01T04:00", 49),
        (HOURLY, "@hourly", "lookback: 1d", "03-08T15:00", "03-07T14:00", 25),
    ],
)
def test_the_periods_of_a_run(desk, path, cron, wait, time, first, count):
    """They are from before the sink existed, and so are sealed and empty."""
    d = desk(flow(f"sink: s, {wait}", cron), top=lake(path, NEW_YORK), now="2026-12-01T00:10Z")
    d.advance("5m")
    run = d.show(d.run(at_ms=at(f"2026-{time}Z")))
    periods = list(run["periods"]["s"])
    assert (run["status"], periods[0], len(periods)) == ("succeeded", f"2026-{first}:00Z", count)


@pytest.mark.parametrize(
    "command",
    [
        ("erase", "s", "--where", "amount > 0"),
        ("replay", "s", "--from", "2026-01-01T09:00Z", "--to", "2026-01-01T09:59Z"),
    ],
    ids=lambda command: command[0],
)
def test_a_repair_makes_stale_each_run_that_looks_back_to_it(desk, command):
    top = lake().replace("to: [", "archive: 1d, to: [")
    d = desk(flow("sink: s, lookback: 1h"), top=top, now="2026-01-01T09:50Z")
    send(d, "2026-01-01T09:30:00Z")
    d.advance("140m")
    assert d.cli(*command, "--yes").code == 0
    d.advance("1m")
    assert (d.times()[-1], stale(d)) == ("01T12:00", ["w@20260101T100000Z", "w@20260101T110000Z"])


def test_a_gap_holds_runs_for_as_long_as_they_look_back_to_it(desk):
    d = renames.at_noon(desk)
    renames.edit(d, renames.lake("t"), flow("sink: t, lookback: 3d", "@daily"))
    d.settle()
    d.jump_to("2026-01-05T00:10Z")
    d.advance("5m")
    assert d.runs() == ["not_run"] * 4
    assert "sink t lacks what sink s took in" in d.why("w@20260105T000000Z")
    assert "accept-gap t" in d.cli("check").err
    d.clock.move_to(d.clock.now_ms() + 24 * HOUR_MS)
    d.advance("5m")
    assert d.status("w@20260106T000000Z") == "succeeded"


def test_it_is_described(tmp_path, desk):
    workflow = flow("sink: s, lookback: 90m")
    sinks = f'sinks: {{s: {{path: "{HOURLY}"}}}}'
    text = f"name: x\n{sinks}\nworkflows: {{{workflow.replace('work: a', 'virtual: true')}}}"
    assert describe_waits(load(tmp_path, text)) == [
        "w waits for the hours of sink s from its previous scheduled time up to its own, "
        "and those of a lookback of 90m, to be sealed"
    ]
    [wait] = workflow_graph(desk(workflow, top=lake()).rt, "w")["waits"]
    assert wait["lookback"] == "90m"


def test_what_check_refuses(tmp_path):
    assert_marked(
        tmp_path,
        f"""
        name: x
        pipes:
          p: {{source: {KAFKA}, to: [{{sink: hours}}, {{sink: days}}, {{sink: keyed}}]}}
        sinks:
          hours: {{path: "h/{HOURLY}"}}
          days: {{path: "d/{DAILY}"}}
          keyed: {{table: keyed, key: id, content: $.data.value}}
        workflows:
          u: {{schedule: "@daily", nodes: {{a: {{virtual: true}}}}}}
          w:
            schedule: "@daily"
            after:
              - {{sink: hours, lookback: 100d}}
              - {{sink: days, lookback: 400d}}
              - {{sink: hours, lookback: 101d}}  #! over 100d, the most for a sink of hours
              - {{sink: days, lookback: 999999999999d}}  #! over 400d
              - {{sink: keyed, lookback: 1h}}  #! already holds all its rows
              - {{sink: none, lookback: 1h}}  #! no sink named none
            nodes:
              a:
                virtual: true
                after: [{{workflow: u, lookback: 1d}}]  #! applies only to a sink
        """,
    )


@pytest.mark.parametrize(
    ("cron", "wait", "sql", "warns"),
    [
        ("5 * * * *", "", "from s where t < ${interval.end}", True),
        ("*/30 * * * *", "", "from s where t between 1 and '${interval.end}'", True),
        ("0 2 * * *", ", match: previous_day", "from s where t < ${interval.end}", True),
        ("0 2 * * *", "", "from s where t < ${interval.end}", False),
        ("5 * * * *", ", shift: 1h", "from s where t < ${interval.end}", False),
        ("5 * * * *", "", "select ${interval.end} as made from s", False),
    ],
)
def test_check_warns_of_an_interval_that_the_view_does_not_reach(tmp_path, cron, wait, sql, warns):
    workflow = flow(f"sink: s, lookback: 1h{wait}", cron, f'{{sql: "{sql}"}}')
    found = findings(tmp_path, f"name: x\n{dedent(lake())}\nworkflows: {{{workflow}}}")
    assert ["warning: the view of s holds whole hours" in each for each in found] == [True] * warns


def test_rerun_latest_takes_todays_lookback_and_keeps_the_runs_interval(desk):
    node = "{work: a, params: {since: '${interval.start}'}}"
    d = desk(flow("sink: s", node=node), top=lake(), now="2026-01-01T09:50Z")
    d.work.failing.add("a")
    d.advance("20m")
    d.work.failing.clear()
    d.redeploy(flow("sink: s, lookback: 1h", "@daily", node))
    repairs.rerun(d.rt, "w@20260101T100000Z", latest=True)
    d.settle()
    run = d.show("w@20260101T100000Z")
    assert (run["status"], run["stale"], len(run["periods"]["s"])) == ("succeeded", False, 2)
    assert d.work.calls[-1].event["params"] == {"since": "2026-01-01T09:00:00Z"}
