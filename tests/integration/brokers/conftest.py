from contextlib import closing

import pytest

from tests.integration.brokers import rocketmq_server, servers
from tests.integration.brokers.servers import PASSWORD, USERNAME


def _running(server):
    with closing(server):
        server.start()
        yield server


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    yield from _running(servers.RabbitMq(tmp_path_factory.mktemp("rabbitmq")))


@pytest.fixture
def mosquitto(tmp_path_factory):
    yield from _running(servers.Mosquitto(tmp_path_factory.mktemp("mosquitto")))


@pytest.fixture(scope="session")
def _mariadb_server(tmp_path_factory):
    for server in _running(servers.MariaDb(tmp_path_factory.mktemp("mariadb"))):
        user = f"{USERNAME}@'127.0.0.1'"
        server.run(
            f"create user {user} identified by '{PASSWORD}'",
            f"grant replication slave, replication client, select on *.* to {user}",
        )
        yield server


@pytest.fixture
def mariadb(_mariadb_server):
    """With an empty database `shop`, and an empty binlog."""
    _mariadb_server.run("drop database if exists shop", "create database shop", "reset master")
    return _mariadb_server


@pytest.fixture
def rocketmq():
    yield from _running(rocketmq_server.RocketMq())


@pytest.fixture
def kafka():
    with closing(servers.KafkaMock()) as cluster:
        yield cluster
