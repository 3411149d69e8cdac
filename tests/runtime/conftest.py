import logging

import pytest

from tests.runtime.slack import stand_in
from tidegate.observability import logger


@pytest.fixture
def slack():
    with stand_in() as server:
        yield server


@pytest.fixture
def logs(caplog):
    """All that any logger says, with its extra keys."""
    caplog.set_level(logging.DEBUG, "urllib3")
    own = logging.getLogger(logger.name)
    own.addHandler(caplog.handler)
    yield lambda: repr([vars(each) for each in caplog.records])
    own.removeHandler(caplog.handler)
