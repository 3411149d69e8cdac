import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.integration.brokers.harness import (
    AUTH,
    SECRETS,
    is_silent,
    numbered,
    opened,
    read,
)
from tests.integration.brokers.servers import LOOPBACK, USERNAME, wait_for
from tests.support.checking import project_text
from tests.support.outside import free_port
from tidegate.brokers.access import BrokerError
from tidegate.sources.probes.rabbitmq import AmazonMqProbe
from tidegate.sources.readers.rabbitmq import RabbitMqReader


@pytest.fixture
def bench(project, rabbitmq):
    def make(queue, more="", port=rabbitmq.port, secrets=SECRETS):
        source = f"type: rabbitmq, url: '{LOOPBACK}:{port}', queue: {queue}, {AUTH}, {more}"
        return project(project_text(source), secrets=secrets)

    return make


def test_a_message_keeps_its_properties(bench, rabbitmq):
    headers = {"tenant": "a", "tries": 3, "raw": b"\xff\x00"}
    rabbitmq.publish("props", [b"x"], message_id="m1", timestamp=1_700_000_000, headers=headers)
    with opened(RabbitMqReader, bench("props")) as reader:
        (record,) = read(reader, 1)
    assert (record.id, record.time_ms, record.payload) == ("m1", 1_700_000_000_000, b"x")
    assert record.data["envelope"]["routingKey"] == "props"
    assert record.data["props"]["deliveryMode"] == 2
    assert record.data["props"]["headers"].items() >= {"tenant": "a", "tries": "3"}.items()


def test_only_what_was_not_acknowledged_comes_again(bench, rabbitmq):
    rabbitmq.publish("some", numbered(range(3)))
    with opened(RabbitMqReader, bench("some")) as reader:
        first, _, third = read(reader, 3)
        reader.acknowledge([first, third])
    with opened(RabbitMqReader, bench("some")) as reader:
        (again,) = read(reader, 1)
        assert is_silent(reader)
    assert (again.payload, again.data["envelope"]["redeliver"]) == (b'{"n": 1}', True)


def test_a_queue_that_never_empties_is_caught_up_once_its_backlog_is_read(bench, rabbitmq):
    rabbitmq.publish("busy", numbered(range(30)))
    with opened(RabbitMqReader, bench("busy", "batch: {count: 5}")) as reader:
        assert reader.progress().caught_up_ms == 0
        rabbitmq.publish("busy", numbered(range(30, 100)))
        for _ in range(5):
            reader.acknowledge(read(reader, 5))
        assert reader.progress().caught_up_ms == 0
        for _ in range(2):
            reader.acknowledge(read(reader, 5))
        assert reader.progress().caught_up_ms > 0
        assert rabbitmq.ready("busy") > 0


def test_a_silent_queue_is_caught_up_at_the_second_look(bench, rabbitmq):
    rabbitmq.publish("silent", [])
    with opened(RabbitMqReader, bench("silent")) as reader:
        reader.progress()
        assert reader.progress().caught_up_ms > 0


def test_a_wrong_password_and_a_closed_port_are_named(bench):
    wrong = {"LOGIN": json.dumps({"username": USERNAME, "password": "hunter2"})}
    with (
        pytest.raises(BrokerError, match="ACCESS_REFUSED") as refusal,
        opened(RabbitMqReader, bench("any", secrets=wrong)),
    ):
        pass
    assert "hunter2" not in str(refusal.value)
    with (
        pytest.raises(BrokerError, match="Connection refused; check the url"),
        opened(RabbitMqReader, bench("any", port=free_port())),
    ):
        pass


def test_the_probe_of_amazon_mq_counts_what_the_consumer_still_holds(project, bench, rabbitmq):
    arn = "arn:aws:mq:us-east-1:123456789012:broker:shop:b-1"
    deployed = project(
        project_text(f"type: rabbitmq, broker: '{arn}', queue: mapped, {AUTH}"), secrets=SECRETS
    )
    console = {"ConsoleURL": f"http://{LOOPBACK}:{rabbitmq.management_port}"}
    deployed.services.clients["mq"] = SimpleNamespace(
        describe_broker=lambda BrokerId: {"BrokerInstances": [{"b-1": console}[BrokerId]]}
    )
    rt = replace(deployed.rt, stack="prod")

    def probe_at(held):
        wait_for("RabbitMQ's statistics", lambda: rabbitmq.held("mapped") == held)
        return AmazonMqProbe(rt, "feed", rt.project.pipe("feed").source)

    rabbitmq.publish("mapped", numbered(range(10)))
    with opened(RabbitMqReader, bench("mapped")) as mapping:
        taken = read(mapping, 10)
        ends = probe_at(10).fix_ends()
        assert "holds 10 messages" in probe_at(10).behind(ends, ends)[0]
        rabbitmq.publish("mapped", numbered(range(7)))
        mapping.acknowledge(taken)
        wait_for("the probe to clear", lambda: not probe_at(7).behind(ends, ends))
