"""Kafka Connect as one standalone worker, with Debezium's connectors."""

import json
from contextlib import suppress
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

from tests.integration.brokers.servers.common import (
    LOOPBACK,
    PASSWORD,
    USERNAME,
    WAIT_S,
    Server,
    wait_for,
)
from tests.support.outside import TOOLS, missing, program

_JARS = TOOLS / "debezium/lib"
_JSON = "org.apache.kafka.connect.json.JsonConverter"
_PROPERTIES = """
bootstrap.servers={brokers}
listeners=http://{address}
key.converter={converter}
value.converter={converter}
offset.storage.file.filename=offsets
plugin.discovery=service_load
"""


class Connect(Server):
    def __init__(self, folder, kafka):
        super().__init__(folder)
        if not _JARS.is_dir():
            missing("Debezium")
        self.kafka = kafka
        self._address = f"{LOOPBACK}:{self.port}"
        (folder / "worker.properties").write_text(
            _PROPERTIES.format(brokers=kafka.address, address=self._address, converter=_JSON)
        )
        self.command = [program("java"), "-Xmx700m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self.command += ["-cp", f"{_JARS}/*", "org.apache.kafka.connect.cli.ConnectStandalone"]
        self.command += ["worker.properties"]

    def is_up(self):
        with suppress(URLError, ConnectionError):
            return self._call("GET", "health")
        return False

    def _call(self, method, path, body=None):
        data = body and json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = Request(f"http://{self._address}/{path}", data, headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=WAIT_S) as answer:
            return json.loads(answer.read() or "null")

    def capture(self, database, connectors, partitions=1):
        """Starts connectors, whose settings are given by topic, and waits for their snapshots."""
        for topic, settings in connectors.items():
            self.kafka.create(topic, partitions=partitions)
            config = {
                "topic.prefix": topic,
                "database.hostname": LOOPBACK,
                "database.port": database.port,
                "database.user": USERNAME,
                "database.password": PASSWORD,
                "skipped.operations": "none",
                # Heartbeats, markers and schema changes go to the topic too.
                "provide.transaction.metadata": True,
                "heartbeat.interval.ms": 1000,
                "transforms": "one",
                "transforms.one.type": "org.apache.kafka.connect.transforms.RegexRouter",
                "transforms.one.regex": ".*",
                "transforms.one.replacement": topic,
            }
            self._call("PUT", f"connectors/{topic}/config", config | settings)
        self._wait_until_sent(connectors, b'"snapshot":"last"')

    def finish(self, topics, last_text):
        self._wait_until_sent(topics, last_text)
        for topic in topics:
            self.remove(topic)

    def remove(self, topic):
        self._call("DELETE", f"connectors/{topic}")

    def values(self, topic):
        self.kafka.topic = topic
        partitions = self.kafka.admin.list_topics(topic, WAIT_S).topics[topic].partitions
        return [message.value() for n in partitions for message in self.kafka.messages(n)]

    def _wait_until_sent(self, topics, text):
        def is_sent(topic):
            with suppress(HTTPError):  # until the connector has a status
                for task in self._call("GET", f"connectors/{topic}/status")["tasks"]:
                    assert task["state"] != "FAILED", task["trace"]
            return any(text in value for value in self.values(topic) if value)

        wait_for(text, lambda: all(map(is_sent, topics)))


def of_postgres(topic):
    return {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.dbname": "shop",
        "plugin.name": "pgoutput",
        "slot.name": topic,
        "publication.name": "everything",
    }


def of_mysql(server_id):
    return {
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.server.id": server_id,
        "database.include.list": "shop",
        "database.allowPublicKeyRetrieval": True,
        "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
    }


NO_SCHEMAS = {
    "key.converter": _JSON,
    "key.converter.schemas.enable": False,
    "value.converter": _JSON,
    "value.converter.schemas.enable": False,
    "decimal.handling.mode": "string",
}
