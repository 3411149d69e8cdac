"""A replay's phases, in order."""

from tidegate.repair.replay.plan import ReplayPlan
from tidegate.repair.turns import RefusalError, Turn
from tidegate.sinks.state import Steps


def replay(turn: Turn, plan: ReplayPlan) -> Steps:
    yield
    raise RefusalError("this release cannot replay")
