"""Real brokers, each on a free loopback port and in a folder of its own."""

import getpass
import json
import os
import socket
import subprocess
import time
from base64 import b64encode
from contextlib import closing, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import confluent_kafka
import pika
import pymysql

from tests.support.outside import free_port, program

LOOPBACK = "127.0.0.1"
USERNAME, PASSWORD = "tidegate", "p@ss: w/ord"
_WAIT_S = 180


def wait_for(what, condition):
    until = time.monotonic() + _WAIT_S
    while not (found := condition()):
        assert time.monotonic() < until, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def is_listening(port):
    with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
        return True
    return False


class Server:
    """A subclass gives `command`, and perhaps `environment`."""

    environment = None

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self._process = None

    def start(self):
        log = self.folder / "output.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        wait_for(self.command[0], lambda: self._process.poll() is not None or self.is_up())
        assert self._process.poll() is None, log.read_text()

    def is_up(self):
        return is_listening(self.port)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(_WAIT_S)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()


class Mosquitto(Server):
    def __init__(self, folder):
        super().__init__(folder)
        passwords = folder / "passwords"
        subprocess.run(
            [program("mosquitto_passwd"), "-b", "-c", passwords, USERNAME, PASSWORD], check=True
        )
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} {LOOPBACK}\n"
            f"user {getpass.getuser()}\n"
            f"password_file {passwords}\n"
            "persistence true\n"
            f"persistence_location {folder}/\n"
            "max_queued_messages 10000\n"
        )
        self.command = [program("mosquitto"), "-c", "mosquitto.conf"]


class MariaDb(Server):
    def __init__(self, folder):
        super().__init__(folder)
        shared = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        shared += ["--innodb-log-file-size=8M", "--skip-name-resolve"]
        subprocess.run(
            [program("mariadb-install-db"), *shared, "--auth-root-authentication-method=normal"],
            check=True,
            capture_output=True,
        )
        self.command = [
            program("mariadbd"),
            *shared,
            f"--bind-address={LOOPBACK}",
            f"--port={self.port}",
            "--socket=mariadb.sock",
            "--server-id=1",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--binlog-row-image=FULL",
            "--binlog-row-metadata=FULL",
        ]

    def is_up(self):
        with suppress(pymysql.OperationalError):
            return self.run("select 1")
        return False

    def run(self, *statements):
        """Returns the last one's rows."""
        connection = pymysql.connect(host=LOOPBACK, port=self.port, user="root", autocommit=True)
        with connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()


class RabbitMq(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.management_port = free_port()
        # Debian's wrapper would switch to the system's own user and folders.
        unwrapped = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
        self.command = [unwrapped if unwrapped.exists() else program("rabbitmq-server")]
        (folder / "inetrc").write_text("{lookup,[file]}.\n")
        (folder / "plugins").write_text("[rabbitmq_management].\n")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self.port}\n"
            f"management.tcp.ip = {LOOPBACK}\n"
            f"management.tcp.port = {self.management_port}\n"
            "collect_statistics_interval = 500\n"
            f"default_user = {USERNAME}\n"
            f"default_pass = {PASSWORD}\n"
        )
        epmd_port = free_port()
        self.environment = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_INETRC": str(folder / "inetrc"),
            "RABBITMQ_NODENAME": "tidegate@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "absent"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "logs"),
        }
        self._epmd = subprocess.Popen(
            [program("epmd"), "-address", LOOPBACK, "-port", str(epmd_port)]
        )

    def connect(self):
        credentials = pika.PlainCredentials(USERNAME, PASSWORD)
        return closing(
            pika.Connection(pika.ConnectionParameters(LOOPBACK, self.port, credentials=credentials))
        )

    def publish(self, queue, bodies, **properties):
        """Makes the queue, and returns once the broker has confirmed each message."""
        confirmed = [0]
        with self.connect() as connection:
            channel = connection.channel()
            channel.queue_declare(queue, durable=True)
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
        self._epmd.wait(_WAIT_S)


class KafkaMock:
    """librdkafka's mock cluster. It makes a topic of four partitions when one is first named."""

    def __init__(self):
        self._owner = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._owner.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        self.settings = {"bootstrap.servers": self.address, "log_level": 0}

    def produce(self, topic, values, **options):
        self._owner.list_topics(topic, timeout=10)
        for value in values:
            self._owner.produce(topic, value, **options)
        assert self._owner.flush(30) == 0

    def consumer(self, group):
        return closing(confluent_kafka.Consumer(self.settings | {"group.id": group}))

    def close(self):
        self._owner.close()
