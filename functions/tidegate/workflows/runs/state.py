"""What is stored of a run. This one item is the only authority on it."""

from collections.abc import Mapping
from enum import IntEnum, IntFlag

import msgspec

from tidegate.backends.blobs import Blob
from tidegate.workflows.definition.graph import WHOLE
from tidegate.workflows.runs.ids import Kind

# A run's `slot` is one of these, or the number of the place that it holds.
NO_SLOT = -2
IN_LINE = -1


class Status(IntEnum):
    NOT_RUN = 0
    WAITING_TIME = 1
    RUNNING = 2
    SUCCEEDED = 3
    FAILED = 4
    FROZEN = 5
    SKIPPED = 6

    @property
    def word(self) -> str:
        return self.name.lower()


ENDINGS = (Status.SUCCEEDED, Status.FAILED, Status.SKIPPED)


class External(IntEnum):
    """How the outside dependencies of a node, or of a whole run, stand."""

    UNKNOWN = 0
    PENDING = 1
    BLOCKED = 2  # behind a failure or a freeze
    MET = 3


class Cause(IntEnum):
    """Why a node ended, where no attempt's result says so."""

    RESULT = 0
    KILLED = 1
    LOST = 2
    UNMET = 3  # a merge's condition
    SET = 4  # by `set-success`


class Outbox(IntFlag):
    """What must follow a write. The run stays due until it is done."""

    NOTIFY = 1  # for the runs that wait on this one
    SLOT = 2  # for the next in line
    FAILURE_ALERT = 4
    DEADLINE_ALERT = 8
    STALENESS = 16  # for its dependants


class Freezes(msgspec.Struct, frozen=True, omit_defaults=True):
    """A run's own overrule its workflow's."""

    whole: bool | None = None
    nodes: dict[str, bool] = {}


class Caller(msgspec.Struct, frozen=True, array_like=True):
    """The attempt of a `foreach` or `subflow` node that made a child run."""

    run: str
    node: int
    attempt: int
    depth: int  # how many subflows deep the child is


class Pool(msgspec.Struct, frozen=True, array_like=True):
    """The places that a run competes for."""

    name: str
    size: int
    turn: str  # the line is in this order


class AttemptId(msgspec.Struct, frozen=True, array_like=True):
    """One attempt of one node of a run."""

    node: int
    attempt: int


class PeriodRange(msgspec.Struct, array_like=True):
    """Evenly spaced periods of one revision. A year of hours must fit in the run's item."""

    start_ms: int
    revision: int
    count: int = 1
    step_ms: int = 0


def as_ranges(revisions: Mapping[int, int]) -> list[PeriodRange]:
    ranges: list[PeriodRange] = []
    for start_ms, revision in sorted(revisions.items()):
        last = ranges[-1] if ranges and ranges[-1].revision == revision else None
        if last and last.count == 1:
            last.step_ms = start_ms - last.start_ms
        if last and start_ms == last.start_ms + last.count * last.step_ms:
            last.count += 1
        else:
            ranges.append(PeriodRange(start_ms, revision))
    return ranges


class NodeState(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    status: Status = Status.NOT_RUN
    attempt: int = 0
    started_ms: int = 0
    ended_ms: int = 0
    # While it runs, when to look at it again. Between attempts, when the next may start.
    next_ms: int | None = None
    external: External = External.UNKNOWN
    failures: int = 0
    losses: int = 0  # attempts whose worker died
    cause: Cause = Cause.RESULT
    arm: int | None = None  # the one that a branch took
    children: int | None = None  # how many child runs this attempt has made


class Run(
    msgspec.Struct,
    omit_defaults=True,
    rename={"slot": "place", "external": "outside", "outbox": "owed"},
):
    id: str
    workflow: str
    kind: Kind
    scheduled_ms: int
    created_ms: int
    definition: str  # the hash of the workflow as it was
    nodes: list[NodeState]
    serial: int = 0  # orders the runs for one time as they were made
    repair_serial: int = 0
    loop_path: tuple[str, ...] = ()  # the `foreach` nodes whose body this runs
    chosen: tuple[str, ...] | None = None  # None for all the nodes
    params: Blob | None = None  # those that override the workflow's
    input: Blob | None = None
    item: Blob | None = None  # a loop's item and its index
    caller: Caller | None = None
    backfill: str = ""
    pool: Pool | None = None

    status: Status = Status.NOT_RUN
    started_ms: int | None = None
    ended_ms: int | None = None
    deadline_ms: int | None = None
    slot: int = NO_SLOT
    external: External = External.UNKNOWN
    periods: dict[int, dict[str, list[PeriodRange]]] = {}  # what was used, by node and sink
    freezes: Freezes = Freezes()
    stuck: bool = False  # it cannot end until someone repairs or unfreezes something
    killed: bool = False
    repaired: bool = False
    cascade: tuple[str, ...] = ()  # rerun nodes whose dependants are to follow once it succeeds
    stale: bool = False
    renew: bool = False  # a late run is to take its place
    expired: bool = False  # retention has begun to remove it
    outbox: int = 0
    halts: list[AttemptId] = []  # no longer count; their jobs and child runs must be stopped
    # What `match: interval` means, where an edit may have made it differ from the schedule's own.
    interval: tuple[int, int] | None = None
    # It is part of a backfill with `--downstream`, so dependants wait for it while it moves.
    leads: bool = False
    # By node: the upstream runs whose `rerun --downstream` it has already waited for.
    followed: dict[int, dict[str, int]] = {}
    # It reads beyond its own window, so its late run goes after that of the time before.
    in_turn: bool = False

    @property
    def ended(self) -> bool:
        return self.ended_ms is not None

    @property
    def is_void(self) -> bool:
        """It ended without starting a node, so it has no result."""
        return self.ended and not any(n.attempt or n.cause is Cause.SET for n in self.nodes)

    @property
    def waits_its_turn(self) -> bool:
        return self.in_turn and self.kind == "late" and self.started_ms is None

    @property
    def rank(self) -> int:
        """The highest is the newest of the runs for one time. A repair makes a run new again."""
        return max(self.serial, self.repair_serial)

    def replaces(self, other: "Run") -> bool:
        """Of two runs for one time: whether this is the newer, and of the whole workflow."""
        return self.rank > other.rank and self.chosen is None and not self.is_void

    def external_of(self, node: int) -> External:
        return self.external if node == WHOLE else self.nodes[node].external

    def started_ms_of(self, node: int) -> int:
        """0 if it has not started."""
        return (self.started_ms if node == WHOLE else self.nodes[node].started_ms) or 0

    def set_external(self, node: int, external: External) -> None:
        if node == WHOLE:
            self.external = external
        else:
            self.nodes[node].external = external

    def revisions_of(self, node: int) -> dict[str, dict[int, int]]:
        """By sink and the period's start: the revision that a node's own `after` gave it."""
        return {
            sink: {s.start_ms + n * s.step_ms: s.revision for s in ranges for n in range(s.count)}
            for sink, ranges in self.periods.get(node, {}).items()
        }

    def is_running(self, which: AttemptId | Caller) -> bool:
        state = self.nodes[which.node]
        return state.status is Status.RUNNING and state.attempt == which.attempt
