import pytest

from tests.support.moto_bench import quick_clients


@pytest.fixture
def aws(moto_account):
    session = quick_clients().session
    return {name: session.create_client(name, "us-east-1") for name in ("sqs", "events")}
