"""Messages go from each broker into a sink, though the poller is killed and the broker restarts."""

from contextlib import ExitStack, closing

import pytest

from tests.integration.brokers.harness import AUTH, Dev, numbered, publish_mqtt
from tests.integration.brokers.servers.common import LOOPBACK, wait_for

BATCH = "batch: {count: 100}"
ALL = list(range(1000))


@pytest.fixture
def dev(tmp_path):
    with ExitStack() as stack:
        yield lambda *given: stack.enter_context(closing(Dev(tmp_path, *given)))


def survive(dev, publish, restart):
    """The broker restarts twice: while the poller is dead, and under a living one."""
    dev.hang_at(450)
    publish(ALL[:700])
    dev.start()
    dev.kill_when_hanging()
    assert 450 not in dev.committed()
    restart()
    dev.start()
    dev.wait_until_committed(ALL[:700])
    restart()
    publish(ALL[700:])
    dev.wait_until_committed(ALL)
    assert "Traceback" not in dev.output
    return dev.landed()


def subscribe(dev, mosquitto):
    """A broker keeps nothing for a session that it has yet to see."""
    publish_mqtt(mosquitto, "site/hello", numbered([0]), retain=True)
    dev.start()
    dev.wait_until_committed([0])
    dev.kill()


def mqtt_source(mosquitto):
    return f"type: mqtt, url: 'mqtt://{LOOPBACK}:{mosquitto.port}', topic: 'site/#', {AUTH}"


def test_kafka_lands_100_000_records_once_and_each_partition_in_order(dev, kafka):
    def publish(numbers):
        for partition in range(4):
            own = numbered(number for number in numbers if number % 4 == partition)
            kafka.produce(kafka.topic, own, partition=partition)

    def restart():
        kafka.restart()
        kafka.wait_until_served(kafka.topic, range(4))

    numbers = list(range(100_000))
    source = f"type: kafka, brokers: ['{kafka.address}'], topic: {kafka.topic}, start: earliest"
    running = dev(source, "value")
    publish(numbers[:70_000])
    running.hang_at(20_000)
    running.start()
    running.kill_when_hanging()
    assert 20_000 not in running.committed()
    running.hang_at(45_000)
    running.start()
    with running.hanging():
        restart()
    running.wait_until_committed(numbers[:70_000])
    publish(numbers[70_000:])
    running.wait_until_committed([70_000])
    running.kill()
    restart()
    running.start()
    running.wait_until_committed(numbers)
    landed = running.landed()
    assert "Traceback" not in running.output
    for partition in range(4):
        assert [number for number in landed if number % 4 == partition] == numbers[partition::4]


def test_rabbitmq(dev, rabbitmq):
    source = f"type: rabbitmq, url: 'amqp://{LOOPBACK}:{rabbitmq.port}', queue: all, {AUTH}"
    landed = survive(
        dev(f"{source}, {BATCH}", "body"),
        lambda numbers: rabbitmq.publish("all", numbered(numbers)),
        rabbitmq.restart,
    )
    assert sorted(set(landed)) == ALL


def test_mosquitto(dev, mosquitto):
    running = dev(f"{mqtt_source(mosquitto)}, {BATCH}", "body")
    subscribe(running, mosquitto)
    landed = survive(
        running,
        lambda numbers: publish_mqtt(mosquitto, "site/a/heat", numbered(numbers)),
        mosquitto.restart,
    )
    assert sorted(set(landed)) == ALL


def test_mariadb_killed_within_a_transaction_lands_each_row_once_in_order(dev, mariadb):
    def insert(numbers):
        rows = ",".join(f"({number}, repeat('x', 100))" for number in numbers)
        mariadb.run(f"insert into shop.orders values {rows}")

    mariadb.run("create table shop.orders (n int primary key, note text)")
    mysql = f"url: 'mysql://{LOOPBACK}:{mariadb.port}', {AUTH}"
    running = dev(f"type: cdc, mysql: {{{mysql}}}, start: earliest, {BATCH}", "after")
    assert survive(running, insert, mariadb.restart) == ALL


def test_rocketmq(dev, rocketmq):
    source = f"type: rocketmq, endpoint: '{rocketmq.endpoint}', topic: orders, group: all"
    rocketmq.make_topic("orders")
    rocketmq.make_group("all")
    rocketmq.mqadmin("resetOffsetByTime", "-g", "all", "-t", "orders", "-s", 0)
    landed = survive(
        dev(f"{source}, {AUTH}, {BATCH}", "body"),
        lambda numbers: rocketmq.publish("orders", numbered(numbers)),
        rocketmq.restart,
    )
    assert sorted(set(landed)) == ALL


def test_mqtt_messages_land_though_the_poller_dies_between_receipt_and_commit(dev, mosquitto):
    running = dev(mqtt_source(mosquitto), "body")
    subscribe(running, mosquitto)
    publish_mqtt(mosquitto, "site/a", numbered(range(1, 101)))
    running.hang_at(100)
    running.start()
    running.kill_when_hanging()
    running.start()
    running.wait_until_committed(range(101))
    assert set(running.landed()) == set(range(101))


def test_rabbitmq_acknowledges_a_short_batch_only_once_it_is_durable(dev, rabbitmq):
    source = f"type: rabbitmq, url: 'amqp://{LOOPBACK}:{rabbitmq.port}', queue: few, {AUTH}"
    running = dev(source, "body")
    rabbitmq.publish("few", numbered(range(25)))
    running.hang_at(24)
    running.start()
    running.kill_when_hanging()
    wait_for("the messages to be queued again", lambda: rabbitmq.ready("few") == 25)
    running.start()
    running.wait_until_committed(range(25))
    wait_for("the acknowledgements", lambda: rabbitmq.held("few") == 0)
    assert running.landed() == list(range(25))
