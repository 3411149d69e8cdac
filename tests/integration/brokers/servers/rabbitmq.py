"""RabbitMQ 4, for the tests."""

import json
import os
import subprocess
from base64 import b64encode
from contextlib import closing
from urllib.request import ProxyHandler, Request, build_opener

import pika
import pytest

from tests.integration.brokers.servers.common import (
    LOOPBACK,
    PASSWORD,
    USERNAME,
    WAIT_S,
    Server,
    is_listening,
    running,
    wait_for,
)
from tests.support.outside import TOOLS, free_port, missing

_HOME = TOOLS / "rabbitmq/server"


class RabbitMq(Server):
    def __init__(self, folder, certificates):
        super().__init__(folder)
        if not _HOME.exists():
            missing("RabbitMQ")
        self.tls_port, self.management_port = free_port(), free_port()
        self.command = [_HOME / "lib/rabbitmq/sbin/rabbitmq-server"]
        (folder / "inetrc").write_text("{lookup,[file]}.\n")
        (folder / "plugins").write_text("[rabbitmq_management].\n")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self.port}\n"
            f"listeners.ssl.1 = {LOOPBACK}:{self.tls_port}\n"
            f"ssl_options.certfile = {certificates.certificate}\n"
            f"ssl_options.keyfile = {certificates.key}\n"
            "ssl_options.verify = verify_none\n"
            f"management.tcp.ip = {LOOPBACK}\n"
            f"management.tcp.port = {self.management_port}\n"
            "collect_statistics_interval = 500\n"
            f"default_user = {USERNAME}\n"
            f"default_pass = {PASSWORD}\n"
        )
        epmd_port = free_port()
        self.environment = os.environ | {
            "HOME": str(folder),
            "PATH": f"{_HOME / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_INETRC": str(folder / "inetrc"),
            # How often it looks for a consumer that has timed out; by default once a minute.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-rabbit channel_tick_interval 500",
            "RABBITMQ_NODENAME": "tidegate@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "absent"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "logs"),
        }
        self._epmd = subprocess.Popen(
            [_HOME / "bin/epmd", "-address", LOOPBACK, "-port", str(epmd_port)]
        )

    def is_up(self):
        return all(map(is_listening, (self.port, self.tls_port, self.management_port)))

    def connect(self):
        credentials = pika.PlainCredentials(USERNAME, PASSWORD)
        return closing(
            pika.Connection(pika.ConnectionParameters(LOOPBACK, self.port, credentials=credentials))
        )

    def publish(self, queue, bodies, arguments=None, **properties):
        """Makes a quorum queue, and returns once the broker has confirmed each message."""
        confirmed = [0]
        with self.connect() as connection:
            channel = connection.channel()
            channel.queue_declare(
                queue, durable=True, arguments={"x-queue-type": "quorum", **(arguments or {})}
            )
            channel.confirm_delivery(lambda frame: confirmed.append(frame.method.delivery_tag))
            durable = pika.BasicProperties(delivery_mode=2, **properties)
            for body in bodies:
                channel.basic_publish("", queue, body, durable)
            wait_for("RabbitMQ to confirm", lambda: max(confirmed) == len(bodies))

    def ready(self, queue):
        with self.connect() as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count

    def held(self, queue):
        """Ready or unacknowledged, as the management API last counted them."""
        login = b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        request = Request(
            f"http://{LOOPBACK}:{self.management_port}/api/queues/%2F/{queue}",
            headers={"Authorization": f"Basic {login}"},
        )
        with build_opener(ProxyHandler({})).open(request, timeout=10) as response:
            return json.load(response).get("messages")

    def close(self):
        self.stop()
        self._epmd.terminate()
        self._epmd.wait(WAIT_S)


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory, certificates):
    yield from running(RabbitMq(tmp_path_factory.mktemp("rabbitmq"), certificates))
