# Fixtures are imported to be found.
# ruff: noqa: F401
import pytest

from tests.integration.brokers.conftest import certificates
from tests.integration.brokers.servers.common import running
from tests.integration.brokers.servers.kafka import _kafka_server
from tests.integration.brokers.servers.mysql import _mysql_server, mysql
from tests.integration.brokers.servers.postgres import _postgres_server, postgres
from tests.integration.debezium.connect import Connect


@pytest.fixture(scope="package")
def connect(request, tmp_path_factory):
    kafka = request.getfixturevalue("_kafka_server")
    yield from running(Connect(tmp_path_factory.mktemp("connect"), kafka))
