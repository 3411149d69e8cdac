import pytest

from tests.simulation.tables import breaks
from tests.simulation.tables.simulation import simulate

_SEEDS_TO_CATCH = 40


@pytest.mark.parametrize("seed", [8, 13, 18, 7])  # one of each kind
def test_the_promises_hold(seed):
    simulate(seed)


# The search starts at a seed that catches the break at once, and goes on if that has changed.
@pytest.mark.parametrize(
    ("sabotage", "first_seed", "complaint"),
    [
        (breaks.forgetting_commits, 0, "rows are repeated"),
        (breaks.sweeping_by_age, 0, "a live file has been deleted"),
    ],
    ids=["a repeated commit", "a live file is swept"],
)
def test_a_break_is_caught(sabotage, first_seed, complaint):
    with pytest.raises(AssertionError, match=complaint):
        # Every fourth seed has an appended table.
        for seed in range(first_seed, first_seed + 4 * _SEEDS_TO_CATCH, 4):
            simulate(seed, sabotage)
