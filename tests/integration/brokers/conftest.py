import pytest

from tests.integration.brokers.servers.kafka import _kafka_server, kafka
from tests.integration.brokers.servers.mosquitto import mosquitto
from tests.integration.brokers.servers.mysql import (
    _mariadb_server,
    _mysql_server,
    database,
    mariadb,
    mysql,
)
from tests.integration.brokers.servers.rabbitmq import rabbitmq
from tests.integration.brokers.servers.rocketmq import rocketmq
from tests.support.certificates import make_certificates


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))
