import logging

import pytest

from tests.simulation.simulation import simulate


@pytest.fixture(autouse=True)
def quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("seed", range(200))
def test_the_promises_hold(seed):
    simulate(seed)
