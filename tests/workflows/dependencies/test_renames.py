"""Sinks and workflows that change their names under the runs that depend on them."""

import pytest

from tests.support.api import Api
from tests.support.flows import KAFKA
from tests.workflows.dependencies.test_edits import window
from tests.workflows.dependencies.test_late_runs import send, stale
from tidegate.backends.ports import Delete, Key
from tidegate.operations import repairs

NIGHT, NEXT_NIGHT = "w@20260102T000000Z", "w@20260103T000000Z"


def lake(fed="s", *, idle="", pipe="p"):
    sinks = ", ".join(
        f'{name}: {{path: "{name}/{{yyyy}}{{MM}}{{dd}}{{HH}}/", time: $.data.value.at}}'
        for name in fed + idle
    )
    targets = ", ".join(f"{{sink: {name}}}" for name in fed) or "{workflow: other}"
    return f"pipes: {{{pipe}: {{source: {KAFKA}, to: [{targets}]}}}}\nsinks: {{{sinks}}}"


def nightly(sink, node="{work: a}"):
    after = f"[{{sink: {sink}}}]" if sink else "[]"
    return f"""
        w: {{schedule: "0 0 * * *", after: {after}, nodes: {{a: {node}}}}}
        other: {{nodes: {{n: {{virtual: true}}}}}}
    """


def at_noon(desk):
    d = desk(nightly("s"), top=lake(), now="2026-01-01T09:30Z")
    d.settle()
    send(d, "2026-01-01T09:30:00Z")
    d.advance_to("2026-01-01T12:00Z")
    return d


def edit(d, top, workflows):
    d.top = top
    d.redeploy(workflows)


def test_a_new_projects_first_partial_day_runs(desk):
    d = at_noon(desk)
    d.advance("13h")
    assert (d.runs(), d.alerts, d.cli("check").err) == (["succeeded"], [], "")


@pytest.mark.parametrize(
    ("top", "sink", "says"),
    [
        (lake("t"), "t", "sink t lacks what sink s took in before 2026-01-01T12:00:00Z"),
        (lake("t", pipe="q"), "t", "sink t lacks what sink s"),
        (lake("t", idle="s"), "t", "sink t lacks what sink s"),
        (lake("st"), "t", "sink t lacks what sink s"),
        (lake("t", idle="s"), "s", "no pipe fed sink s from 2026-01-01T12:00:00Z on"),
    ],
    ids=["renamed", "with its pipe", "re-pointed", "beside the old", "left behind"],
)
def test_a_run_never_reads_a_silent_part_of_its_window(desk, top, sink, says):
    d = at_noon(desk)
    edit(d, top, nightly(sink))
    checked = d.cli("check")
    assert (checked.code, f"tidegate.yaml:3: warning: {says}" in checked.err) == (0, True)
    d.advance("13h")
    assert (d.runs(), d.alerts) == (["not_run"], [f"Sink {sink} has a gap"])
    assert says in d.why(NIGHT)
    assert f"`tidegate accept-gap {sink}`" in d.why(NIGHT)
    assert says in d.cli("accept-gap", sink).out
    d.settle()
    assert (d.runs(), "gap" in d.cli("check").err) == (["succeeded"], False)


def test_whole_windows_go_on_and_the_past_is_not_backfilled_as_empty(desk):
    d = at_noon(desk)
    edit(d, lake("t"), nightly("t"))
    d.advance("37h")
    assert (d.status(NIGHT), d.status(NEXT_NIGHT)) == ("not_run", "succeeded")
    d.backfill("w", "2026-01-01", "2026-01-02")
    assert d.runs()[:3] == ["succeeded", "not_run", "failed"]
    assert "accept-gap t`, and then rerun it" in d.why(f"{NIGHT}.backfill-0001")


@pytest.mark.parametrize(
    "steps",
    [
        [("", ""), ("s", "s")],
        [("", ""), ("t", "t")],
        [("t", "t"), ("s", "s")],
        [("t", "t"), ("u", "u")],
        [("st", "s"), ("t", "t")],
    ],
    ids=["removed and added", "renamed in two steps", "and back", "twice", "moved too soon"],
)
def test_a_gap_is_followed_through_several_edits(desk, steps):
    d = at_noon(desk)
    for fed, sink in steps:
        edit(d, lake(fed), nightly(sink))
        d.advance("1h")
    d.advance("35h")
    assert d.runs() == ["not_run", "succeeded"]


def test_a_sink_that_was_fed_beside_the_old_for_a_whole_window_has_no_gap_in_it(desk):
    d = at_noon(desk)
    edit(d, lake("st"), nightly("s"))
    d.advance("13h")
    send(d, "2026-01-02T01:00:00Z")
    edit(d, lake("t"), nightly("t"))
    d.advance("1d")
    assert d.runs() == ["succeeded"] * 2


def test_a_sink_that_held_nothing_may_be_renamed(desk):
    d = desk(nightly("s"), top=lake(), now="2026-01-01T20:30Z")
    d.advance("1h")
    edit(d, lake("t"), nightly("t"))
    assert d.cli("check").err == ""
    d.advance("3h")
    assert d.runs() == ["succeeded"]


def test_a_rename_is_seen_in_a_store_that_has_no_earlier_project(any_desk):
    d = any_desk(nightly("s"), top=lake(), now="2026-01-01T23:20Z")
    d.settle()
    send(d, "2026-01-01T23:20:00Z")
    d.advance("2m")
    d.rt.table.write(Delete(Key("lineage")))
    edit(d, lake("t"), nightly("t"))
    d.advance("45m")
    assert "sink t lacks what sink s" in d.why(NIGHT)


def test_a_rename_is_seen_though_only_send_has_used_the_old_name(desk):
    def queued(sink):
        return lake(sink).replace(KAFKA, "{type: sqs}").replace(", time: $.data.value.at", "")

    d = desk(nightly("s"), top=queued("s"), now="2026-01-01T06:00Z", files={"one.jsonl": "{}"})
    d.cli("send", "p", d.root / "one.jsonl")
    d.jump_to("2026-01-01T12:00Z")
    edit(d, queued("t"), nightly("t"))
    d.advance("13h")
    assert "sink t lacks what sink s" in d.why(NIGHT)


def test_a_view_of_all_periods_waits_too(desk):
    node = "{sql: select count(*) as n from v, read: {v: {sink: t, periods: all}}}"
    d = at_noon(desk)
    edit(d, lake("t"), nightly("", node))
    send(d, "2026-01-01T12:00:00Z")
    d.advance("37h")
    assert (d.runs(), "accept-gap t" in d.why(NEXT_NIGHT)) == (["not_run"] * 2, True)
    repairs.kill(d.rt, NIGHT)
    repairs.accept_gap(d.rt, "t")
    d.settle()
    assert d.nodes(NEXT_NIGHT, "output") == {"a": [{"n": 1}]}


def test_late_data_in_the_new_sink_marks_the_run_that_read_the_old(desk):
    d = at_noon(desk)
    d.advance("13h")
    edit(d, lake("t"), nightly("t"))
    d.advance("5m")
    send(d, "2026-01-01T10:00:00Z")
    d.advance("5m")
    assert stale(d) == [NIGHT]


def chain(name, match="interval"):
    return f"""
        {name}: {{schedule: "0 * * * *", nodes: {{u: {{work: u}}}}}}
        w: {{schedule: "0 4 * * *", after: [{{workflow: {name}, match: {match}}}],
            nodes: {{d: {{work: d}}}}}}
    """


@pytest.mark.parametrize("repair", ["rerun", "backfill"])
def test_the_runs_of_a_renamed_upstream_still_count(desk, repair):
    d = desk(chain("old"), now="2026-01-01T00:30Z")
    d.work.failing.add(("u", "old@20260101T010000Z"))
    d.advance("2h")
    d.redeploy(chain("new"))
    assert "workflow new takes the place of old" in d.cli("check").err
    d.advance("2h")
    assert "old@20260101T010000Z (failed)" in d.why("w@20260101T040000Z")
    d.work.failing.clear()
    if repair == "rerun":
        repairs.rerun(d.rt, "old@20260101T010000Z")
        d.settle()
    else:
        d.backfill("new", "2026-01-01 01:00", "2026-01-01 01:00")
    assert d.runs() == ["succeeded"]


def test_a_run_that_waits_for_the_rest_of_the_day_follows_its_upstreams_new_name(desk):
    d = desk(chain("old", "day"), now="2026-01-01T03:30Z")
    d.advance("2h")
    d.redeploy(chain("new", "day"))
    d.advance("19h")
    assert [call.time for call in d.work.of("d")] == ["2026-01-01T23:00:00Z"]


def test_a_workflow_that_is_renamed_and_moved_at_once_leaves_no_gap(desk):
    d = at_noon(desk)
    d.advance("15h")
    d.redeploy(nightly("s").replace("w:", "v:").replace("0 0 *", "0 2 *"))
    d.advance("1d")
    assert window(d, "v@20260103T020000Z") == ("02T00", 26)


def test_the_api_accepts_a_gap_too(desk):
    d = at_noon(desk)
    edit(d, lake("t"), nightly("t"))
    d.advance("13h")
    [accepted] = Api(d.bench).post("/api/sinks/t/accept-gap")["accepted"]
    d.settle()
    assert (accepted.startswith("sink t lacks what sink s"), d.runs()) == (True, ["succeeded"])


def test_a_new_workflow_with_the_same_node_names_is_no_rename(desk):
    d = desk('beat: {schedule: "0 * * * *", nodes: {a: {virtual: true}}}', top=lake())
    d.advance("12h")
    d.redeploy(nightly("s"))
    d.advance("13h")
    assert window(d, NIGHT) == ("01T00", 24)


def test_a_sink_that_nothing_read_is_not_missed_by_a_later_one(desk):
    d = desk(nightly("s"), top=lake("su"), now="2026-01-01T09:30Z")
    send(d, "2026-01-01T09:30:00Z")
    d.advance("1h")
    edit(d, lake("s"), nightly("s"))
    d.advance("1h")
    node = "{sql: select count(*) from v, read: {v: {sink: t, periods: all}}}"
    edit(d, lake("st"), nightly("s", node))
    d.advance("14h")
    assert d.runs() == ["succeeded"]
