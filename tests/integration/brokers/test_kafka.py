"""Against librdkafka's mock cluster: the reader, the probe through to a sealed period, forward."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer, TopicPartition

from tests.integration.brokers.harness import is_silent, numbered, opened, read
from tests.integration.brokers.servers import LOOPBACK
from tests.support.bench import at
from tests.support.checking import project_text
from tests.support.outside import free_port
from tidegate.operations.pipes import resume
from tidegate.pipes.forwarders.send import Outgoing, forward
from tidegate.pipes.intake import PipeStoppedError, take_in
from tidegate.project.sources import KafkaAddress
from tidegate.sources import kafka as envelope
from tidegate.sources import probing
from tidegate.sources.readers.kafka import KafkaReader

CLUSTER = "arn:aws:kafka:us-east-1:123456789012:cluster/shop/1"
HOUR_10 = "_manifests/lake/20260101T100000Z.json"


@pytest.fixture
def bench(project, kafka):
    def make(more=""):
        return project(project_text(f"type: kafka, brokers: '{kafka.address}', topic: t, {more}"))

    return make


def record(partition, offset, time="2026-01-01T10:00Z"):
    return envelope.record(
        topic="t",
        partition=partition,
        offset=offset,
        timestamp_ms=at(time),
        key=None,
        value=json.dumps({"at": time[:-1] + ":00Z"}).encode(),
        headers=None,
    )


def offsets(records):
    return [each.position for each in records]


def test_a_record_keeps_its_key_headers_and_tombstone(bench, kafka):
    kafka.produce("t", [None], partition=2, key=b"k", headers={"h": b"v"}, timestamp=1234)
    with opened(KafkaReader, bench("start: earliest")) as reader:
        (found,) = read(reader, 1)
    assert found.data == {
        "topic": "t",
        "partition": 2,
        "offset": 0,
        "timestamp": 1234,
        "headers": {"h": "v"},
        "key": "k",
        "value": None,
    }


def test_latest_stays_where_it_first_was(bench, kafka):
    kafka.produce("t", numbered(range(3)), partition=0)
    shop = bench()
    with opened(KafkaReader, shop) as reader:
        assert is_silent(reader)
    kafka.produce("t", numbered([3]), partition=0)
    with opened(KafkaReader, shop) as reader:
        assert offsets(read(reader, 1)) == [3]


def test_the_journal_says_where_to_resume_and_the_group_follows_it(bench, kafka):
    kafka.produce("t", numbered(range(6)), partition=0)
    shop = bench("start: earliest, group: ours")
    with opened(KafkaReader, shop) as reader:
        take_in(shop.rt, "feed", read(reader, 4))
    with opened(KafkaReader, shop) as reader:
        rest = read(reader, 2)
        reader.acknowledge(rest)
    assert offsets(rest) == [4, 5]
    with kafka.consumer("ours") as group:
        assert group.committed([TopicPartition("t", 0)], timeout=10)[0].offset == 6


@pytest.mark.parametrize("held", [5, 50])
def test_a_recreated_topic_blocks_and_is_then_read_from_its_beginning(bench, kafka, held):
    shop = bench()
    take_in(shop.rt, "feed", [record(0, offset) for offset in range(held)])
    kafka.produce("t", numbered(range(10)), partition=0, timestamp=at("2026-01-02"))
    with opened(KafkaReader, shop) as reader, pytest.raises(PipeStoppedError, match="new-epoch"):
        take_in(shop.rt, "feed", read(reader, 1))
    resume(shop.rt, "feed", new_epoch=True)
    with opened(KafkaReader, shop) as reader:
        assert offsets(read(reader, 10)) == list(range(10))


@pytest.fixture
def deployed(project, kafka):
    """A stack whose mapping the test plays, by handing records to intake."""

    def make(source=f"brokers: '{kafka.address}', start: earliest"):
        kafka.produce("t", [])
        shop = project(
            f"""
            name: shop
            pipes:
              feed:
                source: {{type: kafka, topic: t, {source}}}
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
    kafka.produce("t", numbered(range(3)), partition=0)
    kafka.produce("t", numbered(range(5)), partition=1)
    take_in(shop.rt, "feed", [record(0, 0), record(0, 1), record(0, 2, "2026-01-01T11:19Z")])
    take_in(shop.rt, "feed", [record(1, 0), record(1, 1)])
    shop.advance_to("2026-01-01T11:20Z")

    assert manifest(shop) is None
    lag = "pipe feed: partition 1 of topic t has a backlog, from offset 2 to 4"
    assert probing.holds(shop.rt, "feed") == [lag]
    assert "partition 1" in shop.cli("why", "hourly@20260101T110000Z").out

    # The topic stays busy, and the hour still seals: its ends were fixed at the probe.
    kafka.produce("t", numbered(range(100)), partition=1)
    take_in(shop.rt, "feed", [record(1, offset, "2026-01-01T10:40Z") for offset in (2, 3, 4)])
    shop.advance_to("2026-01-01T11:25Z")
    assert (manifest(shop)["revision"], manifest(shop)["records"]) == (1, 7)
    assert [run["status"] for run in shop.cli("runs", "hourly", "--json").json] == ["succeeded"]


def test_a_silent_topic_seals_an_empty_hour_and_latest_owes_nothing_older(deployed, kafka):
    kafka.produce("t", numbered(range(3)), partition=0)
    shop = deployed(f"brokers: '{kafka.address}'")
    shop.advance_to("2026-01-01T11:05Z")
    assert manifest(shop) == {"revision": 1, "records": 0, "objects": []}


def test_a_partition_that_intake_never_saw_holds_for_what_came_after_the_start(deployed, kafka):
    kafka.produce("t", numbered(range(3)), partition=3)
    shop = deployed(f"brokers: '{kafka.address}'")
    shop.advance_to("2026-01-01T10:40Z")
    kafka.produce("t", numbered([3]), partition=3)
    shop.advance_to("2026-01-01T11:03Z")
    assert manifest(shop) is None
    assert (
        "partition 3 of topic t has a backlog, from offset 3" in probing.holds(shop.rt, "feed")[0]
    )


def test_the_groups_offset_overrides_start(deployed, kafka):
    kafka.produce("t", numbered(range(3)), partition=0)
    with kafka.consumer("tidegate-shop-prod-feed") as group:
        group.commit(offsets=[TopicPartition("t", 0, 3)], asynchronous=False)
    shop = deployed()
    shop.advance_to("2026-01-01T11:05Z")
    assert manifest(shop)["records"] == 0


def test_a_transactions_marker_is_no_backlog(deployed, kafka):
    shop = deployed()
    producer = Producer(kafka.settings | {"transactional.id": "one"})
    producer.init_transactions(10)
    producer.begin_transaction()
    producer.produce("t", b"{}", partition=0)
    producer.commit_transaction(10)
    with kafka.consumer("watcher") as watcher:
        assert watcher.get_watermark_offsets(TopicPartition("t", 0), timeout=10) == (0, 2)
    take_in(shop.rt, "feed", [record(0, 0)])
    shop.advance_to("2026-01-01T11:05Z")
    assert manifest(shop)["records"] == 1


def test_msk_is_found_by_its_arn(deployed, kafka):
    shop = deployed(f"cluster: '{CLUSTER}', start: earliest")
    listeners = {CLUSTER: {"BootstrapBrokerString": kafka.address}}
    shop.services.clients["kafka"] = SimpleNamespace(
        get_bootstrap_brokers=lambda ClusterArn: listeners[ClusterArn]
    )
    kafka.produce("t", numbered([0]), partition=2)
    shop.advance_to("2026-01-01T10:34Z")
    assert "partition 2" in probing.holds(shop.rt, "feed")[0]


def test_a_broker_that_does_not_answer_is_named(deployed):
    shop = deployed(f"brokers: '{LOOPBACK}:{free_port()}'")
    shop.advance_to("2026-01-01T10:33Z")
    (hold,) = probing.holds(shop.rt, "feed")
    assert "the probe of its source failed" in hold
    assert "Connection refused" in hold


def test_forward_keeps_a_groups_order(bench, kafka):
    address = KafkaAddress(type="kafka", brokers=[kafka.address], topic="t")
    shop = bench("start: earliest")
    bodies = numbered(range(50))
    for some in (bodies[:25], bodies[25:]):
        forward(shop.rt, address, [Outgoing("e", body, "lane") for body in some])
    with opened(KafkaReader, shop) as reader:
        records = read(reader, 50)
    assert [each.payload for each in records] == bodies
    assert (records[0].data["key"], records[0].data["headers"]) == ("lane", {"tidegate-id": "e"})
