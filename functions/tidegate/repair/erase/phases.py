"""An erase's phases, in order."""

from tidegate.repair.erase.plan import ErasePlan
from tidegate.repair.turns import RefusalError, Turn
from tidegate.sinks.state import Steps


def erase(turn: Turn, plan: ErasePlan) -> Steps:
    yield
    raise RefusalError("this release cannot erase")
