"""Fixtures for the project on moto. This is a pytest plugin, so moto is imported only on use."""

from contextlib import ExitStack, closing

import pytest


@pytest.fixture
def moto_account():
    """An empty account, for the length of one test."""
    from moto import mock_aws

    # Keeping the default session spares each test from loading the service models again.
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        yield


@pytest.fixture
def aws_project(moto_account, tmp_path_factory):
    """As `project`, on the aws backend and moto. It has no `cli`."""
    from tests.support.moto_bench import MotoBench

    with ExitStack() as stack:

        def make(text, **options):
            bench = MotoBench(tmp_path_factory.mktemp("project"), text, **options)
            return stack.enter_context(closing(bench))

        yield make


@pytest.fixture(params=["embedded", "aws"])
def any_project(request):
    """`project` and then `aws_project`: the test runs on both backends."""
    return request.getfixturevalue("project" if request.param == "embedded" else "aws_project")
