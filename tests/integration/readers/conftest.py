import pytest

from tests.integration.readers.glue import create_database
from tests.integration.readers.servers import moto_server, trino_server


@pytest.fixture(scope="session")
def _trino_server(tmp_path_factory):
    with moto_server() as url, trino_server(tmp_path_factory.mktemp("trino"), url) as server:
        yield server


@pytest.fixture
def trino(_trino_server, moto_account):
    """Trino on this test's account, whose Glue catalog has one empty database."""
    create_database()
    return _trino_server
