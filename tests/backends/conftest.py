import pytest


@pytest.fixture
def bench(any_project):
    return any_project("name: contract")
