"""A run's id, which also says where it is stored.

`load@20261101T050000Z` is the scheduled run of that time. Any other run adds `.KIND-SUFFIX`.
"""

import hashlib
import re
from typing import Literal, NamedTuple, cast

from tidegate.backends.ports import Key
from tidegate.times import compact

Kind = Literal["scheduled", "event", "manual", "backfill", "late", "subflow", "loop", "failure"]

# The kinds that an external dependency can wait for.
COUNTED = ("scheduled", "backfill", "late")
# Appended to a time as ids spell it, this sorts after every run of that time.
PAST_THE_END = "~"

_FORM = re.compile(
    r"([\w-]{1,200})@([0-9]{8}T[0-9]{6}Z)"
    r"(?:\.(event|manual|backfill|late|subflow|loop|failure)-([\w-]{1,600}))?",
    re.ASCII,
)


class RunId(NamedTuple):
    workflow: str
    time: str
    kind: Kind = "scheduled"
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.workflow}@{self.sort}"

    @property
    def sort(self) -> str:
        return f"{self.time}.{self.kind}-{self.suffix}" if self.suffix else self.time

    @property
    def key(self) -> Key:
        if self.kind == "loop":
            return Key(loop_partition(self.suffix.partition("-")[0]), self.sort)
        return Key(runs_partition(self.workflow), self.sort)


def run_id(workflow: str, time_ms: int, kind: Kind = "scheduled", suffix: str = "") -> str:
    return str(RunId(workflow, compact(time_ms), kind, suffix))


def is_run_id(text: str) -> bool:
    return _FORM.fullmatch(text) is not None


def parse_id(text: str) -> RunId:
    found = _FORM.fullmatch(text)
    if found is None:
        raise ValueError(f"{text!r} is not a run's id")
    return RunId(found[1], found[2], cast(Kind, found[3] or "scheduled"), found[4] or "")


def runs_partition(workflow: str) -> str:
    return f"runs#{workflow}"


def loop_partition(stem: str) -> str:
    return f"loop#{stem}"


def child_stem(parent_id: str, node: int, attempt: int) -> str:
    """What the ids of one attempt's child runs are made from. Nesting never lengthens it."""
    return hashlib.sha256(f"{parent_id}/{node}/{attempt}".encode()).hexdigest()[:16]
