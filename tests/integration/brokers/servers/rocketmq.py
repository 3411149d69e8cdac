"""Apache RocketMQ 5, for the tests. Its proxy takes TLS and plain text on one port."""

import json
import os
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.integration.brokers.servers.common import (
    LOOPBACK,
    PASSWORD,
    USERNAME,
    WAIT_S,
    Server,
    running,
    wait_for,
)
from tests.support.outside import TOOLS, free_port, missing, program
from tidegate.connectors.rocketmq.client import load_client

_JARS = TOOLS / "rocketmq/lib"
_UPDATE_TOPIC, _GET_ROUTE, _UPDATE_GROUP = 17, 105, 200


class RocketMq(Server):
    def __init__(self, folder, certificates):
        super().__init__(folder)
        if not _JARS.exists():
            missing("RocketMQ")
        self.endpoint = f"{LOOPBACK}:{self.port}"
        self._name_port, self._broker_port = free_port(), _free_port_pair()
        self.name_server = f"{LOOPBACK}:{self._name_port}"
        # With a hosts file Java asks no DNS server, and so cannot find RocketMQ's default hosts.
        (folder / "hosts").write_text(f"{LOOPBACK} localhost {socket.gethostname()}\n")
        self._java = [
            program("java"),
            *("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            "--add-opens=java.base/java.nio=ALL-UNNAMED",
            "--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
            "-Djava.net.preferIPv4Stack=true",
            f"-Djdk.net.hosts.file={folder}/hosts",
            f"-Duser.home={folder}",
            f"-Drocketmq.namesrv.addr={self.name_server}",
            f"-Dcom.rocketmq.proxy.configPath={folder}/proxy.json",
            *("-cp", f"{_JARS}/*"),
        ]
        self.command = [*self._java, Path(__file__).with_name("RocketMqNode.java")]
        self.environment = os.environ | {"ROCKETMQ_HOME": str(folder)}
        _write_properties(folder / "namesrv.conf", bindAddress=LOOPBACK, listenPort=self._name_port)
        _write_properties(
            folder / "broker.conf",
            bindAddress=LOOPBACK,
            listenPort=self._broker_port,
            brokerIP1=LOOPBACK,
            brokerIP2=LOOPBACK,
            brokerName="only",
            mappedFileSizeCommitLog=2**26,
            maxHashSlotNum=1000,
            maxIndexNum=10_000,
            # As on a topic of some age, whose first messages have left the memory.
            initPopOffsetByCheckMsgInMem="false",
            authenticationMetadataProvider=(
                "org.apache.rocketmq.auth.authentication.provider"
                ".LocalAuthenticationMetadataProvider"
            ),
            initAuthenticationUser=json.dumps({"username": USERNAME, "password": PASSWORD}),
        )
        proxy = {
            "proxyMode": "local",
            "grpcServerPort": self.port,
            "localServeAddr": LOOPBACK,
            "tlsTestModeEnable": False,
            "tlsCertPath": str(certificates.certificate),
            "tlsKeyPath": str(certificates.key),
            "authenticationEnabled": True,
            "authenticationMetadataProvider": (
                "org.apache.rocketmq.proxy.auth.ProxyAuthenticationMetadataProvider"
            ),
        }
        (folder / "proxy.json").write_text(json.dumps(proxy))

    def mqadmin(self, *arguments):
        done = subprocess.run(
            [*self._java, "org.apache.rocketmq.tools.command.MQAdminStartup", *map(str, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=WAIT_S,
            check=True,
        )
        assert "Exception" not in done.stderr, done.stderr  # it exits with 0 even so
        return done.stdout

    def make_topic(self, topic, kind="NORMAL"):
        self._ask_broker(
            _UPDATE_TOPIC,
            topic=topic,
            defaultTopic="TBW102",
            readQueueNums="4",
            writeQueueNums="4",
            perm="6",
            topicFilterType="SINGLE_TAG",
            order="false",
            attributes=f"+message.type={kind}",
        )
        wait_for(
            "the name server", lambda: not _ask(self._name_port, _GET_ROUTE, topic=topic)["code"]
        )

    def make_group(self, group, **settings):
        self._ask_broker(_UPDATE_GROUP, json.dumps({"groupName": group, **settings}).encode())

    def _ask_broker(self, *request, **fields):
        answer = _ask(self._broker_port, *request, **fields)
        assert answer["code"] == 0, answer

    def publish(self, topic, bodies, **fields):
        client = load_client()  # which keeps the client from looking up its own address
        login = client.Credentials(USERNAME, PASSWORD)
        settings = client.ClientConfiguration(self.endpoint, login, request_timeout=60)
        # After a restart the proxy remembers for some seconds that it found no route.
        wait_for("a route", lambda: _has_route(client.Producer(settings, [topic]), topic))
        producer = client.Producer(settings, [topic])
        producer.startup()
        try:
            for body in bodies:
                message = client.Message()
                for name, value in {"topic": topic, "body": body, **fields}.items():
                    setattr(message, name, value)
                producer.send(message)
        finally:
            producer.shutdown()

    def close(self):
        if self._process:
            self._process.kill()  # a clean stop takes ten seconds
            self._process.wait()


def _has_route(producer, topic):
    producer.startup()
    try:
        return producer.route_manager.update_topic_route(topic)
    finally:
        producer.shutdown()


def _ask(port, code, body=b"", **fields):
    """One request of RocketMQ's own protocol, as each run of mqadmin takes seconds."""
    header = json.dumps({"code": code, "language": "JAVA", "extFields": fields}).encode()
    with socket.create_connection((LOOPBACK, port), WAIT_S) as peer, peer.makefile("rb") as answer:
        sizes = struct.pack(">II", 4 + len(header) + len(body), len(header))
        peer.sendall(sizes + header + body)
        return json.loads(answer.read(struct.unpack(">II", answer.read(8))[1]))


def _write_properties(file, **properties):
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


def _free_port_pair():
    """A broker also listens two below its port."""
    for _ in range(100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, (port := free_port()) - 2))
            return port
    raise AssertionError("no two free ports")


@pytest.fixture(scope="session")
def rocketmq(tmp_path_factory, certificates):
    yield from running(RocketMq(tmp_path_factory.mktemp("rocketmq"), certificates))
