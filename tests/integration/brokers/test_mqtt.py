import json
import socket
import threading
from contextlib import suppress

import pytest

from tests.integration.brokers.harness import (
    AUTH,
    SECRETS,
    is_silent,
    numbered,
    opened,
    publish_mqtt,
    read,
)
from tests.integration.brokers.servers.common import LOOPBACK, USERNAME, wait_for
from tests.support.checking import project_text
from tidegate.connectors.access import BrokerError
from tidegate.connectors.mqtt.reader import MqttReader


@pytest.fixture
def bench(project, mosquitto, certificates):
    def make(topic="site/+/heat", more=AUTH, port=mosquitto.port, scheme="mqtt", secrets=SECRETS):
        source = f"type: mqtt, url: '{scheme}://{LOOPBACK}:{port}', topic: '{topic}', {more}"
        files = {each.name: each.read_text() for each in (certificates.ca, certificates.other_ca)}
        return project(project_text(source), secrets=secrets, files=files)

    return make


def test_a_retained_message_does_not_come_again_with_each_session(bench, mosquitto):
    publish_mqtt(mosquitto, "site/a/heat", [b"kept"], retain=True)
    with opened(MqttReader, bench()) as reader:
        (record,) = read(reader, 1)
        reader.acknowledge([record])
        bookmark = reader.progress().bookmark
    assert (record.subject, record.data["props"]["retain"]) == ("site/a/heat", True)
    with opened(MqttReader, bench(), bookmark) as reader:
        assert is_silent(reader)


def test_a_changed_topic_ends_the_old_subscription(bench, mosquitto):
    with opened(MqttReader, bench("old/#")) as reader:
        bookmark = reader.progress().bookmark
    with opened(MqttReader, bench("new/#"), bookmark) as reader:
        publish_mqtt(mosquitto, "old/a", [b"old"])
        publish_mqtt(mosquitto, "new/a", [b"new"])
        assert read(reader, 1)[0].payload == b"new"


def test_a_whole_batch_may_be_unacknowledged_and_a_backlog_is_not_caught_up(bench, mosquitto):
    with opened(MqttReader, bench(more=f"{AUTH}, batch: {{count: 50}}")) as reader:
        publish_mqtt(mosquitto, "site/a/heat", numbered(range(120)))
        reader.acknowledge(read(reader, 50))
        assert reader.progress().caught_up_ms == 0
        reader.acknowledge(read(reader, 50))
        assert reader.progress().caught_up_ms == 0
        last = read(reader, 20)
        publish_mqtt(mosquitto, "site/a/heat", numbered(range(200)))
        reader.acknowledge(last)
        assert reader.progress().caught_up_ms > 0


def test_a_missing_or_wrong_login_is_named(bench):
    wrong = {"LOGIN": json.dumps({"username": USERNAME, "password": "hunter2"})}
    for shop in (bench(more=""), bench(secrets=wrong)):
        with (
            pytest.raises(BrokerError, match="Not authorized; check the url and auth"),
            opened(MqttReader, shop),
        ):
            pass


def test_tls_with_a_private_authority(bench, mosquitto):
    def over_tls(ca):
        return bench(more=f"{AUTH}, {ca}", port=mosquitto.tls_port, scheme="mqtts")

    for wrong in ("", "ca: {file: other_ca.pem}"):
        with (
            pytest.raises(BrokerError, match=r"certificate verify failed.*set ca to the authority"),
            opened(MqttReader, over_tls(wrong)),
        ):
            pass
    with opened(MqttReader, over_tls("ca: {file: ca.pem}")) as reader:
        publish_mqtt(mosquitto, "site/a/heat", [b"21"])
        assert read(reader, 1)[0].payload == b"21"


def test_a_broker_that_stops_is_noticed(bench, mosquitto):
    with opened(MqttReader, bench()) as reader:
        mosquitto.stop()
        with pytest.raises(BrokerError, match="ended the connection"):
            wait_for("the reader to notice", lambda: reader.read(0.1))


def test_a_broker_that_freezes_is_noticed(bench, mosquitto):
    with (
        opened(MqttReader, bench()) as reader,
        mosquitto.frozen(),
        pytest.raises(BrokerError, match="stopped answering"),
    ):
        reader.progress()


def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(bench, mosquitto):
    def relay(source, sink):
        with suppress(OSError), source, sink:
            while data := source.recv(4096):
                sink.sendall(data)

    def refuse_once_then_relay():
        with listener.accept()[0] as refused:
            refused.recv(4096)
            refused.sendall(bytes([0x20, 2, 0, 1]))  # CONNACK: unacceptable protocol version
        near, far = listener.accept()[0], socket.create_connection((LOOPBACK, mosquitto.port))
        threading.Thread(target=relay, args=(far, near), daemon=True).start()
        relay(near, far)

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=refuse_once_then_relay, daemon=True).start()
        with opened(MqttReader, bench(port=listener.getsockname()[1])) as reader:
            publish_mqtt(mosquitto, "site/a/heat", [b"21"])
            assert read(reader, 1)[0].payload == b"21"
