"""Late data in a sink that a node reads through `read`."""

import duckdb
import pytest

from tests.support.faults import counted
from tests.support.flows import keys
from tests.workflows.dependencies.test_late_runs import lake, send, stale
from tidegate.backends.ports import Key
from tidegate.operations import repairs

WHOLE = "{sql: select count(*) as n from v, read: {v: {sink: s, periods: all}}}"
DAYS = ["w@20260102T020000Z", "w@20260103T020000Z"]
DAILY = "{yyyy}{MM}{dd}/"


def daily(node=WHOLE, more=""):
    return f"""
        w: {{schedule: "0 2 * * *", params: {{day: "${{yyyymmdd}}"}}, {more}
            nodes: {{a: {node}, then: {{work: then, after: [a]}}}}}}
        sub: {{referenceable: true, nodes: {{inner: {WHOLE}}}}}
    """


def on_day_three(desk, text):
    d = desk(text, top=lake(DAILY), now="2026-01-01T12:00Z")
    for day in (1, 2):
        send(d, f"2026-01-0{day}T12:00:00Z")
        d.advance("1d")
    return d


def send_late(d, day=1):
    send(d, f"2026-01-0{day}T13:00:00Z")
    d.advance("10m")


@pytest.mark.parametrize(
    "text",
    [
        daily(),
        daily(more="after: [{sink: s}],"),
        daily("{subflow: sub}"),
        daily(f"{{foreach: {{items: [1], nodes: {{inner: {WHOLE}}}}}}}"),
        daily("{sql: select count(*) from v, read: {v: out/}}"),
        daily("{shell: 'test -s ${read.v}', read: {v: {sink: s, periods: all}}}"),
    ],
    ids=["alone", "also in after", "in a subflow", "in a loop", "by its directory", "shell"],
)
def test_every_run_that_read_the_period_is_stale_until_that_node_runs_again(desk, text):
    d = on_day_three(desk, text)
    assert stale(d) == []
    send_late(d)
    assert stale(d) == DAYS
    repairs.rerun(d.rt, DAYS[0], node="then")
    repairs.rerun(d.rt, DAYS[1])
    d.settle()
    assert stale(d) == DAYS[:1]


def test_a_run_is_not_stale_for_a_period_that_it_did_not_read(desk):
    d = on_day_three(desk, daily('{sql: select count(*) from v, read: {v: "out/${day}/*"}}'))
    send_late(d)
    assert stale(d) == DAYS[:1]


def test_late_runs_go_oldest_first_and_later_periods_cause_no_more(desk):
    d = on_day_three(desk, daily(more="on_late: rerun,"))
    d.redeploy(daily(more="on_late: rerun,").replace("work: then", "wait_for: {object: go}"))
    send_late(d)
    late = [f"{day}.late-1" for day in DAYS]
    assert [d.status(run) for run in late] == ["running", "not_run"]
    assert f"late runs go oldest first, so it waits for {late[0]}" in d.why(late[1])
    d.put_object("go")
    d.advance("5m")
    assert [d.nodes(run, "output")["a"] for run in late] == [[{"n": 3}]] * 2
    assert stale(d) == DAYS
    d.advance("1d")
    send_late(d, day=3)
    assert d.runs("w", "id")[2:] == [
        DAYS[1],
        late[1],
        f"{DAYS[1]}.late-2",
        "w@20260104T020000Z",
        "w@20260104T020000Z.late-1",
    ]
    assert d.runs("w", "id")[:2] == [DAYS[0], late[0]]


def test_runs_that_are_marked_cost_the_next_late_record_nothing(desk):
    # A path that names nothing fails the node at once, which keeps this quick.
    node = "{sql: from v, read: {v: out/20260101/}}"
    text = f'w: {{schedule: "* * * * *", end: "2026-01-02 00:59", nodes: {{a: {node}}}}}'
    d = desk(text, top=lake(DAILY), now="2026-01-01T23:59:30Z")
    d.advance("65m")
    d.host.base, calls = counted(d.host.base)
    totals = []
    for _ in range(2):
        calls.clear()
        send_late(d)
        totals.append(calls.total())
    assert len(stale(d)) == 60
    assert totals[1] < 150 < totals[0]


def test_late_data_leaves_the_newest_times_state_with_every_record(desk):
    node = """{sql: "select ${day} as day, count(*) as n from v", write: current/,
              read: {v: {sink: s, periods: all}}}"""
    d = on_day_three(desk, daily(node, "after: [{sink: s}], on_late: rerun,"))
    send_late(d)
    assert d.runs("w", "kind", "stale") == [("scheduled", True), ("late", False)] * 2
    [key] = keys(d, "current/")
    state = duckdb.execute("from read_parquet(?)", [d.rt.objects.bucket().locate(key)])
    assert state.fetchall() == [(20260102, 3)]


def test_runs_that_made_no_entries_are_found_after_an_upgrade(desk):
    d = on_day_three(desk, daily())
    entries = [item.key for item in d.rt.table.query("viewers#s")]
    d.rt.table.delete_many([*entries, Key("lineage"), Key("project")])
    d.advance("1m")
    send_late(d, day=2)
    assert (len(entries), stale(d)) == (2, DAYS)
