"""The probe of a deployed pipe, against Apache Kafka, through to a sealed period."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition

from tests.integration.brokers.harness import numbered
from tests.integration.brokers.servers.common import LOOPBACK
from tests.support.bench import at
from tests.support.outside import free_port
from tidegate.connectors import prober
from tidegate.connectors.kafka import source as envelope
from tidegate.events.batches import RecordBatch
from tidegate.intake.commit import take_in
from tidegate.operations.pipes import pipe_stats, resume

CLUSTER = "arn:aws:kafka:us-east-1:123456789012:cluster/shop/1"
HOUR_10 = "_manifests/lake/20260101T100000Z.json"


def record(kafka, partition, offset, time="2026-01-01T10:00Z"):
    return envelope.record(
        topic=kafka.topic,
        partition=partition,
        offset=offset,
        timestamp_ms=at(time),
        key=None,
        value=json.dumps({"at": time[:-1] + ":00Z"}).encode(),
        headers=None,
    )


@pytest.fixture
def deployed(project, kafka):
    """A stack whose mapping the test plays, by handing records to intake."""

    def make(source=f"brokers: '{kafka.address}', start: earliest"):
        shop = project(
            f"""
            name: shop
            pipes:
              feed:
                source: {{type: kafka, topic: {kafka.topic}, {source}}}
                to: [{{sink: lake}}]
            sinks:
              lake: {{path: "{{yyyy}}/{{MM}}/{{dd}}/{{HH}}/", time: $.data.value.at}}
            workflows:
              hourly:
                schedule: "0 * * * *"
                start: 2026-01-01 11:00
                after: [{{sink: lake}}]
                nodes: {{done: {{virtual: true}}}}
            """,
            now="2026-01-01T10:30Z",
            live=True,
        )
        shop.host.base = replace(shop.host.base, stack="prod")
        return shop

    return make


def manifest(shop):
    bucket = shop.rt.objects.bucket()
    return json.loads(bucket.get(HOUR_10)) if bucket.head(HOUR_10) else None


def test_a_lagging_partition_holds_its_hour_until_the_backlog_drains(deployed, kafka):
    shop = deployed()
    shop.advance_to("2026-01-01T10:40Z")
    kafka.produce(kafka.topic, numbered(range(3)), partition=0)
    kafka.produce(kafka.topic, numbered(range(5)), partition=1)
    take_in(
        shop.rt,
        "feed",
        RecordBatch.of(
            [record(kafka, 0, 0), record(kafka, 0, 1), record(kafka, 0, 2, "2026-01-01T11:19Z")]
        ),
    )
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 1, 0), record(kafka, 1, 1)]))
    shop.advance_to("2026-01-01T11:20Z")

    assert manifest(shop) is None
    lag = f"pipe feed: partition 1 of topic {kafka.topic} has a backlog, from offset 2 to 4"
    assert prober.holds(shop.rt, "feed") == [lag]
    assert "partition 1" in shop.cli("why", "hourly@20260101T110000Z").out

    # The topic stays busy, and the hour still seals: its ends were fixed at the probe.
    kafka.produce(kafka.topic, numbered(range(100)), partition=1)
    take_in(
        shop.rt,
        "feed",
        RecordBatch.of([record(kafka, 1, offset, "2026-01-01T10:40Z") for offset in (2, 3, 4)]),
    )
    shop.advance_to("2026-01-01T11:25Z")
    assert (manifest(shop)["revision"], manifest(shop)["records"]) == (1, 7)
    assert [run["status"] for run in shop.cli("runs", "hourly", "--json").json] == ["succeeded"]


def test_a_silent_topic_seals_an_empty_hour_and_latest_waits_for_nothing_older(deployed, kafka):
    kafka.produce(kafka.topic, numbered(range(3)), partition=0)
    shop = deployed(f"brokers: '{kafka.address}'")
    shop.advance_to("2026-01-01T11:05Z")
    assert manifest(shop) == {"revision": 1, "records": 0, "objects": []}


def test_a_partition_that_intake_never_saw_holds_for_what_came_after_the_start(deployed, kafka):
    kafka.produce(kafka.topic, numbered(range(3)), partition=3)
    shop = deployed(f"brokers: '{kafka.address}'")
    shop.advance_to("2026-01-01T10:40Z")
    kafka.produce(kafka.topic, numbered([3]), partition=3)
    shop.advance_to("2026-01-01T11:03Z")
    assert manifest(shop) is None
    assert (
        f"partition 3 of topic {kafka.topic} has a backlog, from offset 3"
        in prober.holds(shop.rt, "feed")[0]
    )


def test_the_groups_offset_overrides_start(deployed, kafka):
    kafka.produce(kafka.topic, numbered(range(3)), partition=0)
    with kafka.consumer("tidegate-shop-prod-feed") as group:
        group.commit(offsets=[TopicPartition(kafka.topic, 0, 3)], asynchronous=False)
    shop = deployed()
    shop.advance_to("2026-01-01T11:05Z")
    assert manifest(shop)["records"] == 0


def test_msk_is_found_by_its_arn(deployed, kafka):
    shop = deployed(f"cluster: '{CLUSTER}', start: earliest")
    listeners = {CLUSTER: {"BootstrapBrokerString": kafka.address}}
    shop.services.clients["kafka"] = SimpleNamespace(
        get_bootstrap_brokers=lambda ClusterArn: listeners[ClusterArn]
    )
    kafka.produce(kafka.topic, numbered([0]), partition=2)
    shop.advance_to("2026-01-01T10:34Z")
    assert "partition 2" in prober.holds(shop.rt, "feed")[0]


def test_a_broker_that_does_not_answer_is_named(deployed):
    shop = deployed(f"brokers: '{LOOPBACK}:{free_port()}'")
    shop.advance_to("2026-01-01T10:33Z")
    (hold,) = prober.holds(shop.rt, "feed")
    assert "the probe of its source failed" in hold
    assert "Connection refused" in hold


@pytest.mark.parametrize("delivered", [[2], [0, 2, 4]], ids=["read_committed", "read_uncommitted"])
def test_markers_and_aborted_records_are_neither_backlog_nor_loss(deployed, kafka, delivered):
    shop = deployed()
    kafka.transaction(numbered([0]), partition=0).abort_transaction()
    kafka.transaction(numbered([2]), partition=0).commit_transaction()
    kafka.transaction(numbered([4]), partition=0).abort_transaction()
    kafka.transaction(numbered([0]), partition=1).abort_transaction()
    kafka.wait_until_stable()
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 0, offset) for offset in delivered]))
    shop.advance_to("2026-01-01T11:05Z")
    assert manifest(shop)["records"] == len(delivered)
    kafka.expire(0, before=6)
    kafka.expire(1, before=2)
    shop.advance_to("2026-01-01T12:05Z")
    assert (prober.holds(shop.rt, "feed"), shop.services.alerts) == ([], [])


@pytest.mark.parametrize("is_committed", [True, False])
def test_an_open_transaction_holds_the_seal_until_it_ends(deployed, kafka, is_committed):
    shop = deployed()
    shop.advance_to("2026-01-01T10:59Z")
    producer = kafka.transaction(numbered([0]), partition=0)
    kafka.produce(kafka.topic, numbered([1]), partition=0)
    shop.advance_to("2026-01-01T11:04Z")
    assert manifest(shop) is None
    assert "has an open transaction, from offset 0" in prober.holds(shop.rt, "feed")[0]
    (producer.commit_transaction if is_committed else producer.abort_transaction)()
    kafka.wait_until_stable()
    shop.advance_to("2026-01-01T11:06Z")
    assert manifest(shop) is None
    delivered = [0, 1] if is_committed else [1]
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 0, offset) for offset in delivered]))
    shop.advance_to("2026-01-01T11:10Z")
    assert manifest(shop)["records"] == len(delivered)


def test_a_mapping_that_reads_past_an_open_transaction_holds_nothing(deployed, kafka):
    shop = deployed()
    kafka.produce(kafka.topic, numbered([0]), partition=0)
    producer = kafka.transaction(numbered([1, 2]), partition=0)
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 0, offset) for offset in range(3)]))
    shop.advance_to("2026-01-01T11:05Z")
    assert manifest(shop)["records"] == 3
    producer.abort_transaction()


def test_a_compacted_topics_gaps_are_neither_backlog_nor_loss(deployed, kafka):
    kafka.recreate(cleanup_policy="compact", segment_ms=1, min_cleanable_dirty_ratio=0)
    shop = deployed()
    shop.advance_to("2026-01-01T10:59Z")
    kafka.produce(kafka.topic, numbered(range(5)), partition=0, key="k")
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 0, 0)]))
    shop.advance_to("2026-01-01T11:04Z")
    assert "from offset 1 to 4" in prober.holds(shop.rt, "feed")[0]
    kafka.compact(numbered([5]))
    shop.advance_to("2026-01-01T11:08Z")
    assert (manifest(shop)["records"], shop.services.alerts) == (1, [])


def test_records_that_expired_before_the_mapping_read_them_are_reported_once(deployed, kafka):
    shop = deployed()
    kafka.produce(kafka.topic, numbered(range(10)), partition=0)
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 0, 0)]))
    kafka.expire(0, before=8)
    shop.advance_to("2026-01-01T10:40Z")
    [(_, message)] = shop.services.alerts
    assert "deleted offsets 1 to 7 of partition 0 before they were read" in message
    assert "from offset 8 to 9" in prober.holds(shop.rt, "feed")[0]


def test_a_recreated_topic_blocks_the_pipe_and_holds_the_seal(deployed, kafka):
    shop = deployed(f"brokers: '{kafka.address}'")
    kafka.produce(kafka.topic, numbered(range(3)), partition=0)
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 0, offset) for offset in range(3)]))
    shop.advance_to("2026-01-01T10:59Z")
    kafka.recreate()
    kafka.produce(kafka.topic, numbered(range(3)), partition=0, timestamp=1)
    shop.advance_to("2026-01-01T11:05Z")
    assert (pipe_stats(shop.rt, "feed")["state"], manifest(shop)) == ("blocked", None)
    assert "was recreated" in prober.holds(shop.rt, "feed")[0]
    assert len(shop.services.alerts) == 1
    resume(shop.rt, "feed", new_epoch=True)
    shop.advance_to("2026-01-01T11:08Z")
    assert "from offset 0 to 2" in prober.holds(shop.rt, "feed")[0]
    take_in(shop.rt, "feed", RecordBatch.of([record(kafka, 0, offset) for offset in range(3)]))
    shop.advance_to("2026-01-01T11:12Z")
    assert manifest(shop)["records"] == 6
