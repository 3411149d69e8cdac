"""Probes of SQS and Kinesis on moto, through to a sealed hour. The test plays Lambda's mapping."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.connectors.kinesis.events import record_of_clicks
from tests.support.bench import at
from tests.support.flows import manifest
from tests.support.moto_bench import quick_clients
from tidegate.backends.clocks import WallClock
from tidegate.connectors import prober
from tidegate.events.batches import RecordBatch
from tidegate.intake.commit import take_in
from tidegate.times import HOUR_MS, MINUTE_MS, compact, iso, to_datetime

SHARD = "shardId-000000000000"


@pytest.fixture
def deployed(project, moto_account):
    def make(source, now="2026-01-01T10:30Z"):
        text = f"""
            name: shop
            pipes:
              p:
                source: {{{source}}}
                to: [{{sink: s}}]
            sinks:
              s: {{path: "out/{{yyyy}}/{{MM}}/{{dd}}/{{HH}}/", time: $.time}}
        """
        bench = project(text, now=now, live=True)
        bench.host.base = replace(bench.host.base, stack="prod")
        session = quick_clients().session
        for service in ("sqs", "kinesis"):
            bench.services.clients[service] = session.create_client(service, "us-east-1")
        bench.services.clients["cloudwatch"] = ages(bench)
        return bench

    return make


def ages(bench, age_s=None):
    """CloudWatch, whose newest datapoint is two minutes old. moto's SQS publishes none."""

    def get_metric_statistics(**asked):
        assert asked["Dimensions"] == [{"Name": "QueueName", "Value": "jobs"}]
        point = {"Timestamp": to_datetime(bench.clock.now_ms() - 2 * MINUTE_MS), "Maximum": age_s}
        return {"Datapoints": [] if age_s is None else [point]}

    return SimpleNamespace(get_metric_statistics=get_metric_statistics)


def is_sealed(bench, start_ms=None):
    key = f"_manifests/s/{compact(start_ms or at('2026-01-01T10:00Z'))}.json"
    return bench.rt.objects.bucket().head(key) is not None


@pytest.mark.parametrize("queue", ["jobs", "arn:aws:sqs:us-east-1:123456789012:jobs"])
def test_a_queue_holds_the_seal_until_its_message_is_deleted(deployed, queue):
    bench = deployed(f"type: sqs, queue: '{queue}'", now="2026-01-01T10:58Z")
    sqs = bench.services.clients["sqs"]
    url = sqs.create_queue(QueueName="jobs", Attributes={"VisibilityTimeout": "900"})["QueueUrl"]
    sqs.send_message(QueueUrl=url, MessageBody="{}")
    (in_flight,) = sqs.receive_message(QueueUrl=url)["Messages"]
    bench.advance_to("2026-01-01T11:06Z")
    assert not is_sealed(bench)
    assert "queue jobs holds 1 messages" in prober.holds(bench.rt, "p")[0]
    sqs.delete_message(QueueUrl=url, ReceiptHandle=in_flight["ReceiptHandle"])
    bench.advance_to("2026-01-01T11:10Z")
    assert manifest(bench, "20260101T100000Z")["records"] == 0
    assert prober.holds(bench.rt, "p") == []


@pytest.mark.parametrize(("age_s", "sealed"), [(20.0, True), (3000.0, False)])
def test_a_queue_that_is_never_empty_clears_by_its_oldest_message(deployed, age_s, sealed):
    bench = deployed("type: sqs, queue: jobs", now="2026-01-01T10:58Z")
    sqs = bench.services.clients["sqs"]
    sqs.send_message(QueueUrl=sqs.create_queue(QueueName="jobs")["QueueUrl"], MessageBody="{}")
    bench.services.clients["cloudwatch"] = ages(bench, age_s)
    bench.advance_to("2026-01-01T11:10Z")
    assert is_sealed(bench) is sealed


def test_a_failed_probe_holds_the_seal_until_one_succeeds(deployed):
    bench = deployed("type: sqs, queue: jobs", now="2026-01-01T10:58Z")
    bench.advance_to("2026-01-01T11:05Z")
    assert not is_sealed(bench)
    (hold,) = prober.holds(bench.rt, "p")
    assert "the probe of its source failed" in hold
    assert "does not exist" in hold
    bench.services.clients["sqs"].create_queue(QueueName="jobs")
    bench.advance_to("2026-01-01T11:10Z")
    assert is_sealed(bench)


def put_record(bench):
    data = json.dumps({"metadata": {"record-type": "control"}}).encode()
    put = bench.services.clients["kinesis"].put_record(
        StreamName="clicks", Data=data, PartitionKey="k", ExplicitHashKey="1"
    )
    return record_of_clicks(put["ShardId"], put["SequenceNumber"], bench.clock.now_ms(), data)


@pytest.mark.parametrize(
    "source",
    [
        "type: kinesis, stream: clicks",
        "type: cdc, dms: 'arn:aws:kinesis:us-east-1:123456789012:stream/clicks'",
    ],
)
def test_a_shard_holds_the_seal_until_its_backlog_is_committed(deployed, source):
    # moto dates a record by the wall clock, so these hours lie just after it.
    hour_ms = (WallClock().now_ms() // HOUR_MS + 2) * HOUR_MS
    bench = deployed(f"{source}, start: earliest", now=iso(hour_ms + 58 * MINUTE_MS))
    bench.services.clients["kinesis"].create_stream(StreamName="clicks", ShardCount=2)
    records = [put_record(bench), put_record(bench)]
    for record in records:
        bench.advance("5m")
        assert not is_sealed(bench, hour_ms)
        (hold,) = prober.holds(bench.rt, "p")
        assert f"shard {SHARD} of stream clicks has a backlog" in hold
        take_in(bench.rt, "p", RecordBatch.of([record]))
    bench.advance("3m")
    assert is_sealed(bench, hour_ms)


def test_records_that_reach_a_shard_after_the_probe_do_not_hold_it(deployed):
    bench = deployed("type: kinesis, stream: clicks, start: earliest", now="2020-01-01T10:58Z")
    bench.services.clients["kinesis"].create_stream(StreamName="clicks", ShardCount=1)
    put_record(bench)
    bench.advance("5m")
    assert is_sealed(bench, at("2020-01-01T10:00Z"))


def test_latest_waits_for_no_record_from_before_the_pipe(deployed):
    hour_ms = (WallClock().now_ms() // HOUR_MS + 2) * HOUR_MS
    bench = deployed("type: kinesis, stream: clicks", now=iso(hour_ms + 58 * MINUTE_MS))
    bench.services.clients["kinesis"].create_stream(StreamName="clicks", ShardCount=1)
    put_record(bench)
    bench.advance("5m")
    assert is_sealed(bench, hour_ms)


def test_only_a_live_stack_probes_and_never_a_push_source(deployed):
    queue, hook = deployed("type: sqs, queue: jobs"), deployed("type: http")
    now_ms = queue.clock.now_ms()
    assert prober.watermark(queue.rt, "p", now_ms).until_ms == 0
    for rt in (replace(queue.rt, live=False), replace(queue.rt, stack="local"), hook.rt):
        assert prober.watermark(rt, "p", now_ms) == (now_ms, [])
