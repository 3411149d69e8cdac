"""What a stack does when plain SAM deploys a project that lacks a part with pending data."""

import io
import json
import sys
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from botocore.exceptions import ClientError

from tests.support.flows import KAFKA, content, keys, numbered, numbers, send_kafka, target_counts
from tests.support.templated import Templated, publish_outputs
from tidegate.errors import TidegateError
from tidegate.journal import watchlist
from tidegate.operations import deployed
from tidegate.operations.pending import holdings, stranded
from tidegate.times import DAY_MS
from tidegate.workflows.runs.creation import start_event_run
from tidegate_ops.deploy.deployer import first_plan, fit_to_stack
from tidegate_ops.project_file import load_project

ARN = "arn:aws:lambda:us-east-1:123456789012:function:ship"
TARGET = f"pipe:p/function:{ARN}"
SHIP = f"{{function: '{ARN}', batch: {{count: 500}}}}"
NOTHING = "name: shop"


def shop(*targets, sink="content: $.data.value", pipe=""):
    return f"""
        name: shop
        pipes:
          p: {{source: {KAFKA}, to: [{", ".join(targets or ["{sink: s}"])}], {pipe}}}
        sinks:
          s: {{path: out/, {sink}}}
    """


class Lambda:
    def __init__(self):
        self.is_up, self.taken = False, []

    def invoke(self, FunctionName, Payload):
        if not self.is_up:
            return {"FunctionError": "Unhandled", "Payload": io.BytesIO(b"{}")}
        self.taken += [event["data"]["value"]["n"] for event in json.loads(Payload)]
        return {}


def stack_of(project, text):
    bench = project(text)
    bench.host.base = replace(bench.host.base, stack="test")
    bench.function = bench.services.clients["lambda"] = Lambda()
    bench.advance("1m")
    return bench


def wait_days(bench, days):
    """In leaps, since a stuck worker comes back each minute."""
    for _ in range(days):
        bench.clock.move_to(bench.clock.now_ms() + DAY_MS)
        bench.advance("1m")


def alerts(bench):
    return [message for subject, message in bench.services.alerts if subject == "Data is stranded"]


def with_pending_events(project, pipe=""):
    """One batch has failed and is parked or blocked, and the next waits in the journal."""
    bench = stack_of(project, shop("{sink: s}", SHIP, pipe=pipe))
    send_kafka(bench, numbered(0, 1000))
    bench.advance("1m")
    return bench


@pytest.mark.parametrize("after", [shop(), NOTHING], ids=["target", "pipe"])
def test_a_removed_target_keeps_its_events_for_weeks_and_then_gets_each_once(any_project, after):
    bench = with_pending_events(any_project)
    bench.redeploy(after)
    bench.advance("65m")
    [alert] = alerts(bench)
    assert alert.startswith(f"{TARGET} holds 1,000 pending events.\nPending events are kept")
    assert alert.endswith(f"`tidegate deploy --stack test --discard {TARGET}`.")
    wait_days(bench, 20)
    assert len(bench.services.alerts) == len(alerts(bench)) == 3
    assert stranded(bench.rt) == {TARGET: "1,000 pending events"}

    bench.function.is_up = True
    bench.redeploy(shop("{sink: s}", SHIP))
    bench.advance("2m")
    assert bench.function.taken == numbers(bench) == list(range(1000))
    wait_days(bench, 8)
    assert (len(alerts(bench)), holdings(bench.rt), keys(bench, ".tmp/")) == (3, {}, [])
    assert bench.host.next_work_ms() is None


def test_dead_letter_none_does_not_discard_what_a_removed_target_holds(project):
    bench = with_pending_events(project, "dead_letter: none")
    bench.redeploy(shop(pipe="dead_letter: none"))
    bench.advance("1d")
    assert target_counts(bench, 1) == {"routed": 1000, "pending": 1000}


@pytest.mark.parametrize(("after", "flag"), [(shop(), TARGET), (NOTHING, "pipe:p")])
def test_a_discard_raises_no_alarm_though_the_tick_sees_the_removal_first(project, after, flag):
    bench = with_pending_events(project)
    bench.redeploy(after)
    bench.advance("20m")
    watchlist.discard(bench.rt, [flag], [flag])
    bench.advance("1m")
    assert stranded(bench.rt) == {}
    wait_days(bench, 16)
    assert (alerts(bench), keys(bench, ".tmp/"), bench.host.next_work_ms()) == ([], [], None)


def test_deploy_refuses_until_what_is_stranded_is_put_back_or_discarded(aws_project):
    bench = with_pending_events(aws_project)
    publish_outputs(bench)
    bench.redeploy(shop())
    Templated(bench).advance_to("2026-01-01T01:10Z")
    assert len(alerts(bench)) == 1

    def plan(text, *discard):
        bench.write({"tidegate.yaml": text})
        new = first_plan(bench.root, load_project(bench.root), "test")
        return fit_to_stack(bench.clients, bench.root, new, discard)

    with pytest.raises(TidegateError, match=f"add --discard {TARGET}$"):
        plan(shop())
    assert plan(shop("{sink: s}", SHIP)).discarded == {}
    assert list(plan(shop(), TARGET).discarded) == [TARGET]


def test_a_removed_sink_that_can_publish_needs_nobody(any_project):
    bench = stack_of(any_project, shop(sink="roll: {window: 3h}, content: $.data.value"))
    send_kafka(bench, numbered(0, 1000))
    bench.redeploy(NOTHING)
    bench.advance("2h")
    assert (holdings(bench.rt)["sink:s"], stranded(bench.rt)) == ("1,000 pending events", {})
    bench.advance("3h")
    assert (numbers(bench), bench.services.alerts) == (list(range(1000)), [])


@pytest.mark.parametrize("after", [shop(), NOTHING], ids=["changed", "removed"])
def test_parquet_records_wait_for_their_library(any_project, after, monkeypatch):
    parquet = shop(sink="format: parquet, content: $.data.value")
    bench = stack_of(any_project, parquet)
    send_kafka(bench, numbered(0, 1000))
    with monkeypatch.context() as bundle:
        bundle.setitem(sys.modules, "duckdb", None)
        bench.redeploy(after)
        bench.advance("70m")
        [alert] = alerts(bench)
        assert alert.startswith("sink:s holds 1,000 pending events.")
        assert "`format: parquet`, put that back" in alert
        wait_days(bench, 15)
        assert (len(alerts(bench)), keys(bench)) == (3, [])
    bench.redeploy(parquet)
    wait_days(bench, 2)
    [key] = keys(bench)
    assert pq.read_table(io.BytesIO(content(bench, key)))["n"].to_pylist() == list(range(1000))
    assert (stranded(bench.rt), bench.host.next_work_ms()) == ({}, None)


def refuse_theirs(params, **_):
    if params["Bucket"] == "theirs":
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "PutObject")


def with_records_for_their_bucket(aws_project):
    bench = stack_of(aws_project, shop(sink="bucket: theirs, content: $.data.value"))
    send_kafka(bench, numbered(0, 1000))
    bench.clients.store("s3").meta.events.register("before-parameter-build", refuse_theirs)
    return bench


def test_a_removed_sink_waits_for_the_right_to_its_bucket(aws_project):
    bench = with_records_for_their_bucket(aws_project)
    bench.redeploy(NOTHING)
    wait_days(bench, 4)
    assert (len(alerts(bench)), stranded(bench.rt)) == (1, {"sink:s": "1,000 pending events"})
    bench.clients.store("s3").meta.events.unregister("before-parameter-build", refuse_theirs)
    bench.redeploy(shop(sink="bucket: theirs"))
    bench.advance("2m")
    theirs = bench.rt.objects.bucket("theirs")
    [found] = theirs.list("")
    assert [json.loads(line) for line in theirs.get(found.key).splitlines()] == numbered(0, 1000)


def test_a_sink_that_has_left_its_bucket_says_where_the_records_went(aws_project):
    bench = with_records_for_their_bucket(aws_project)
    bench.redeploy(shop())
    bench.advance("2h")
    [(_, message)] = bench.services.alerts
    assert "taken in for theirs are published in the stack's own bucket" in message
    assert numbers(bench) == list(range(1000))


def test_a_removed_workflow_s_runs_are_told_of_and_go_on(any_project):
    bench = stack_of(
        any_project, "{name: shop, workflows: {w: {nodes: {n: {wait_for: {object: go}}}}}}"
    )
    start_event_run(bench.rt, "w", at_ms=bench.clock.now_ms(), key="k", input_json=b"[]")
    bench.redeploy(NOTHING)
    wait_days(bench, 3)
    [alert] = alerts(bench)
    assert alert.startswith("workflow:w holds 1 unfinished runs.")
    bench.rt.objects.bucket().put("go", b"")
    bench.advance("2m")
    assert stranded(bench.rt) == {}


def test_a_removed_pipe_s_failed_records_are_told_of_in_time(project):
    bench = stack_of(project, shop(sink="content: $.data.value.absent"))
    send_kafka(bench, numbered(0, 2))
    bench.redeploy(NOTHING)
    bench.advance("2h")
    [alert] = alerts(bench)
    assert alert.startswith("pipe:p holds 2 failed records.")


@pytest.mark.parametrize("is_checked", [False, True])
def test_a_queue_that_plain_sam_took_out_is_told_of_once(project, is_checked):
    bench = stack_of(project, shop(sink="content: $").replace(KAFKA, "{type: sqs}"))
    bench.redeploy(NOTHING)
    if is_checked:
        deployed.reconcile(bench.rt)
        watchlist.discard(bench.rt, [], ["pipe:p", "pipe:p/source-queue"])
    wait_days(bench, 10)
    told = [alert.partition(" ")[0] for alert in alerts(bench)]
    assert told == ([] if is_checked else ["pipe:p/source-queue"])
