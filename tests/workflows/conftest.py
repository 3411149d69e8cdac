from functools import partial

import pytest

from tests.support.runs import Desk


@pytest.fixture
def desk(project):
    return partial(Desk, project)


@pytest.fixture
def any_desk(any_project):
    """The test runs on both backends."""
    return partial(Desk, any_project)
