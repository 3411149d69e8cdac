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
from tests.integration.brokers.servers.common import LOOPBACK, USERNAME, wait_for
from tests.support.checking import project_text
from tests.support.faults import intercepted
from tests.support.flows import stats
from tests.support.outside import free_port
from tidegate.backends.ports import Task
from tidegate.connectors.access import BrokerError
from tidegate.connectors.poller_state import POLLERS, read_poller
from tidegate.connectors.rabbitmq.probe import AmazonMqProbe
from tidegate.connectors.rabbitmq.reader import RabbitMqReader
from tidegate.errors import UnavailableError
from tidegate.intake import poller
from tidegate.times import MINUTE_MS, SECOND_MS


@pytest.fixture
def bench(project, rabbitmq, certificates):
    def make(queue, more="", url=f"{LOOPBACK}:{rabbitmq.port}", secrets=SECRETS):
        source = f"type: rabbitmq, url: '{url}', queue: {queue}, {AUTH}, {more}"
        files = {each.name: each.read_text() for each in (certificates.ca, certificates.other_ca)}
        return project(project_text(source), secrets=secrets, files=files)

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
        wait_for("the first deliveries", lambda: rabbitmq.ready("busy") == 25)
        wait_for("the backlog", lambda: reader.progress().backlog == 30)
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
        opened(RabbitMqReader, bench("any", url=f"{LOOPBACK}:{free_port()}")),
    ):
        pass


def test_tls_with_a_private_authority(bench, rabbitmq):
    url = f"amqps://{LOOPBACK}:{rabbitmq.tls_port}"
    rabbitmq.publish("tls", [b"x"])
    for wrong in ("", "ca: {file: other_ca.pem}"):
        with (
            pytest.raises(BrokerError, match=r"certificate verify failed.*set ca to the authority"),
            opened(RabbitMqReader, bench("tls", wrong, url)),
        ):
            pass
    with opened(RabbitMqReader, bench("tls", "ca: {file: ca.pem}", url)) as reader:
        assert read(reader, 1)[0].payload == b"x"


@pytest.mark.parametrize(("kind", "returns"), [("quorum", [0, 1, 2]), ("classic", [0, 0, 0])])
def test_only_a_quorum_queue_counts_returns(bench, rabbitmq, kind, returns):
    rabbitmq.publish(kind, [b"x"], {"x-queue-type": kind})
    for expected in returns:
        with opened(RabbitMqReader, bench(kind)) as reader:
            assert reader.returns_of(read(reader, 1)[0]) == expected


def test_a_consumer_timeout_is_noticed_while_nothing_is_read(bench, rabbitmq):
    rabbitmq.publish("hasty", [b"x"], {"x-consumer-timeout": 1000})
    with opened(RabbitMqReader, bench("hasty")) as reader:
        read(reader, 1)
        with pytest.raises(BrokerError, match="consumer_timeout must be 15 minutes"):
            wait_for("the reader to notice", reader.hold)


def test_a_deleted_queue_is_noticed(bench, rabbitmq):
    rabbitmq.publish("doomed", [])
    with opened(RabbitMqReader, bench("doomed")) as reader, rabbitmq.connect() as connection:
        connection.channel().queue_delete("doomed")
        with pytest.raises(BrokerError, match="the queue has gone"):
            wait_for("the reader to notice", lambda: reader.read(0.1))


class OnInjectedClock(RabbitMqReader):
    """Its waits move the clock, so that hours take seconds."""

    def read(self, wait_s):
        record = super().read(0.02)
        self._rt.clock.time_ms += 0 if record else 5 * SECOND_MS
        return record


@pytest.mark.parametrize("fault", ["table", "objects", "secret", "import"])
def test_a_quorum_queue_loses_nothing_through_an_outage_of_intake(project, rabbitmq, fault):
    """The outage outlasts 30 invocations, and the queue's limit is the default, 20 deliveries."""
    queue = f"outage-{fault}"
    source = f"type: rabbitmq, url: '{LOOPBACK}:{rabbitmq.port}', queue: {queue}, {AUTH}"
    mask = "{path: $.data.body.n, with: hmac-sha256, key: {secret: KEY}}"
    steps = f"[{{python: 'jobs:step'}}, {{mask: {mask}}}]"
    jobs = "def step(event): return event"
    shop = project(
        project_text(source).replace("to: [", f"transform: {steps}\n    to: ["),
        secrets=SECRETS | ({} if fault == "secret" else {"KEY": "k"}),
        files={"jobs.py": f"import absent_module\n{jobs}" if fault == "import" else jobs},
        live=True,
    )
    poller.reconcile(shop.rt)
    rabbitmq.publish(queue, numbered(range(50)))
    mended_ms = shop.clock.now_ms() + 30 * 2 * MINUTE_MS

    def around(name, proceed, arguments):
        is_lease = name == "table.write" and arguments[0].key.partition == POLLERS
        is_down = {"table": name == "table.write" and not is_lease, "objects": "objects" in name}
        if is_down.get(fault) and shop.clock.now_ms() < mended_ms:
            raise UnavailableError("it is down")
        return proceed()

    def sleep(seconds):
        shop.clock.time_ms += seconds * SECOND_MS

    def poll():
        rt = intercepted(shop.rt, around).lasting(2 * MINUTE_MS)
        poller.poll(rt, Task("poll", "feed"), make_reader=OnInjectedClock, sleep=sleep)
        stored = read_poller(shop.rt, "feed").value
        shop.clock.time_ms = max(shop.clock.time_ms, stored.next_ms)
        return stored

    while shop.clock.now_ms() < mended_ms - 2 * MINUTE_MS:
        last = poll()
    shop.clock.time_ms = max(shop.clock.time_ms, mended_ms)
    shop.services.secrets["KEY"] = "k"
    shop.write({"jobs.py": jobs})
    after = [poll() for _ in range(3)][-1]
    assert stats(shop, "feed")["accepted"] == 50
    assert last.failures > 20
    assert {"secret": "KEY", "import": "absent_module"}.get(fault, "it is down") in last.problem
    assert (after.failures, after.problem, after.progress.backlog) == (0, "", 0)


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
        ends = probe_at(10).end_offsets()
        assert "holds 10 messages" in probe_at(10).behind(ends, ends)[0]
        rabbitmq.publish("mapped", numbered(range(7)))
        mapping.acknowledge(taken)
        wait_for("the probe to clear", lambda: not probe_at(7).behind(ends, ends))
