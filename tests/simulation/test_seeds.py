import pytest

from tests.simulation.simulation import simulate


@pytest.mark.parametrize("seed", range(100))
def test_the_promises_hold(seed):
    simulate(seed)
