"""What an erase was asked, how far it has got, and its result."""

from typing import TypedDict

import msgspec

from tidegate.runtime.invocation import Runtime


class Remaining(TypedDict):
    """A place that may still hold the data. The command or the date clears it."""

    kind: str
    place: str
    command: str | None
    until: str | None


class Erased(TypedDict):
    rows: int
    objects: int
    archived: int
    failures: int
    remaining: list[Remaining]


class ErasePlan(msgspec.Struct, tag="erase"):
    where: str


def plan_erase(rt: Runtime, target: str, where: str) -> ErasePlan:
    return ErasePlan(where)
