"""Late data and gaps, where a sink writes a table."""

import pytest

from tests.support.flows import KAFKA, send_kafka
from tests.workflows.dependencies.test_late_runs import stale
from tidegate.workflows.nodes.keys import is_sink_object

DAYS = ["w@20260102T020000Z", "w@20260103T020000Z"]
OF_TABLE = "{sql: from v, read: {v: {table: orders}}}"


def lake(settings="table: orders", sink="s", pipe="p"):
    return f"""
        pipes: {{{pipe}: {{source: {KAFKA}, to: [{{sink: {sink}}}]}}}}
        sinks: {{{sink}: {{{settings}, time: $.data.value.at, content: $.data.value}}}}
    """


def daily(node, after=""):
    return f'w: {{schedule: "0 2 * * *", after: [{after}], nodes: {{a: {node}}}}}'


def send(d, number, time):
    send_kafka(d, [{"id": number, "at": time}], offset=number)


@pytest.mark.parametrize(
    ("settings", "workflow", "expected"),
    [
        ("table: orders", daily(OF_TABLE), DAYS),
        ("table: orders, key: id", daily("{work: a}", "{sink: s}"), DAYS),
        ("table: orders, key: id", daily("{sql: from s}", "{sink: s}"), DAYS),
        ("table: orders, key: id", daily("{sql: select 1}", "{sink: s}"), DAYS[:1]),
        ("table: orders", daily("{work: a}", "{sink: s}"), DAYS[:1]),
        ("table: orders", daily("{sql: from v, read: {v: elsewhere/}}"), []),
    ],
    ids=["by table", "keyed", "keyed, in SQL", "keyed, but unread", "by period", "another path"],
)
def test_late_records_make_stale_the_runs_that_read_the_whole_table(
    desk, settings, workflow, expected
):
    d = desk(workflow, top=lake(settings), now="2026-01-01T12:00Z")
    d.advance("2d")
    send(d, 0, "2026-01-01T13:00:00Z")
    d.advance("10m")
    assert stale(d) == expected


@pytest.mark.parametrize(
    ("top", "workflow", "says"),
    [
        (lake(sink="t", pipe="q"), daily("{work: a}", "{sink: t}"), "what sink s took in"),
        (lake(sink="t"), daily(OF_TABLE), "what sink s took in"),
        (lake("table: other"), daily("{work: a}", "{sink: s}"), "before its `table` changed"),
    ],
    ids=["takes over the table", "read as a table", "another table"],
)
def test_a_run_waits_where_a_table_sink_has_a_gap(desk, top, workflow, says):
    d = desk(daily("{work: a}", "{sink: s}"), top=lake(), now="2026-01-01T12:00Z")
    send(d, 0, "2026-01-01T12:00:00Z")
    d.advance("1h")
    d.top = top
    d.redeploy(workflow)
    d.advance("14h")
    assert says in d.why(DAYS[0])


@pytest.mark.parametrize(
    ("top", "status"),
    [
        (lake("table: other, key: id", "t"), "not_run"),
        (lake("table: other", "t"), "succeeded"),
    ],
)
def test_only_a_keyed_sinks_gap_outlasts_its_periods(desk, top, status):
    d = desk(daily("{work: a}", "{sink: s}"), top=lake(), now="2026-01-01T12:00Z")
    send(d, 0, "2026-01-01T12:00:00Z")
    d.advance("1h")
    d.top = top
    d.redeploy(daily("{work: a}", "{sink: t}"))
    d.advance("38h")
    assert d.status(DAYS[1]) == status


def test_table_sinks_share_no_directory(desk):
    d = desk(daily("{work: a}", "{sink: s}"), top=lake(), now="2026-01-01T12:00Z")
    assert not is_sink_object(d.rt.project, None, "1767268800000_abcdEFGH.csv")
    send(d, 0, "2026-01-01T12:00:00Z")
    d.advance("1h")
    d.top = lake("table: other", "t", "q")
    d.redeploy(daily("{work: a}", "{sink: t}").replace("w:", "x:"))
    d.advance("14h")
    assert d.runs("x") == ["succeeded"]
