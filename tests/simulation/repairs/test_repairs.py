import pytest

from tests.simulation.repairs import breaks
from tests.simulation.repairs.simulation import simulate

_SEEDS_TO_CATCH = 20


@pytest.mark.parametrize("seed", [17, 2])  # the two directories, and the two tables
def test_the_promises_hold(seed):
    simulate(seed)


# The search starts at a seed that catches the break at once, and goes on if that has changed.
@pytest.mark.parametrize(
    ("sabotage", "first_seed", "complaint"),
    [
        (breaks.replaying_one_pipe, 8, "is lost from main"),
        (breaks.sparing_an_archive, 20, "is left in .*archive.topic"),
    ],
    ids=["a replay", "an erase"],
)
def test_a_break_is_caught(sabotage, first_seed, complaint):
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(first_seed, first_seed + _SEEDS_TO_CATCH):
            simulate(seed, sabotage)
