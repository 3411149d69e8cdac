import pytest

from tests.integration.readers.glue import create_database
from tests.integration.readers.lake import Lake
from tests.integration.readers.servers import moto_server, trino_server
from tests.integration.readers.spark import spark_session


@pytest.fixture(scope="session")
def _moto_url():
    with moto_server() as url:
        yield url


@pytest.fixture(scope="session")
def _trino_server(tmp_path_factory, _moto_url):
    with trino_server(tmp_path_factory.mktemp("trino"), _moto_url) as server:
        yield server


@pytest.fixture(scope="session")
def spark(tmp_path_factory, _moto_url):
    with spark_session(tmp_path_factory.mktemp("spark"), _moto_url) as session:
        yield session


@pytest.fixture
def trino(_trino_server, moto_account):
    """Trino on this test's account, whose Glue catalog has one empty database."""
    create_database()
    return _trino_server


@pytest.fixture
def lake(request, spark, trino, aws_project):
    """`lake(yaml)` gives a project whose tables pyiceberg, Trino and Spark can all reach."""
    url = request.getfixturevalue("_moto_url")
    return lambda text, **options: Lake(aws_project(text, **options), url, trino, spark)
