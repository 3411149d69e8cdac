"""What the routes give. The description is made from these, and tests hold the answers to it."""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from tidegate.journal.prepared import FailureKind
from tidegate.workflows.runs.ids import Kind

T = TypeVar("T")

PipeStatus = Literal["enabled", "disabled", "blocked"]
Status = Literal["not_run", "waiting_time", "running", "succeeded", "failed", "frozen", "skipped"]


class Error(TypedDict):
    error: str


class Page(TypedDict, Generic[T]):
    """Follow `next` until it is null: a page may be short, or even empty, before then."""

    items: list[T]
    next: str | None


class Project(TypedDict):
    name: str
    stack: str
    timezone: str
    now: str
    pipes: list[str]
    sinks: list[str]
    workflows: list[str]


class TargetStats(TypedDict):
    target: str
    routed: int
    delivered: int
    invalid: int
    dead_lettered: int
    discarded: int
    pending: int
    error: NotRequired[str]


class SourceHealth(TypedDict):
    """`lag_ms` and `backlog` are null where the source does not tell."""

    state: Literal["ok", "failing", "stopped", "unknown"]
    last_success: str | None
    last_error: str | None
    last_error_time: str | None
    lag_ms: int | None
    backlog: int | None


class PipeStats(TypedDict):
    state: PipeStatus
    reason: NotRequired[str]
    rejected: int
    received: int
    duplicate: int
    filtered: int
    quarantined: int
    accepted: int
    targets: list[TargetStats]
    health: SourceHealth


class Stats(TypedDict):
    pipes: dict[str, PipeStats]


class PipeState(TypedDict):
    pipe: str
    state: PipeStatus
    resumed: NotRequired[list[str]]


class Failure(TypedDict):
    """A dead letter has `event`, and the others `data` and `payload`, unless over 1MB."""

    kind: FailureKind
    id: str
    time: str
    target: str | None
    reason: str
    attempts: NotRequired[int]
    event: NotRequired[Any]
    partition: NotRequired[str | None]
    position: NotRequired[str | None]
    data: NotRequired[Any]
    payload: NotRequired[str | None]
    payload_base64: NotRequired[str | None]
    omitted: NotRequired[bool]


class Redriven(TypedDict):
    """`redriven` left the store, counted by kind. From `accepted` on, by what became of each."""

    pipe: str
    dry_run: bool
    redriven: int
    dead: int
    quarantined: int
    invalid: int
    accepted: int
    filtered: int
    became_invalid: int
    failing: int
    remaining: int
    reasons: dict[str, int]
    complete: bool


class OpenPeriod(TypedDict):
    start: str
    why: list[str]


class Sink(TypedDict):
    sink: str
    path: str
    period: Literal["hour", "day"] | None
    records: int
    sealed_until: str | None
    open_periods: list[OpenPeriod]


class AcceptedGaps(TypedDict):
    sink: str
    accepted: list[str]


class Period(TypedDict):
    id: str
    start: str
    end: str
    revision: int
    records: int
    objects: int
    sealed: str


class Object(TypedDict):
    id: str
    key: str
    location: str
    records: int
    bytes: int
    revision: int | None


class Run(TypedDict):
    id: str
    workflow: str
    kind: Kind
    scheduled_time: str
    status: Status
    stale: bool
    started: str | None
    ended: str | None


class ListedRun(Run):
    nodes: NotRequired[dict[str, Status]]


class Output(TypedDict):
    output: Any


class RunNode(TypedDict):
    status: Status
    attempts: int
    started: str | None
    ended: str | None
    output: Any
    error: str | None
    kind: str
    after: list[str]
    included: bool
    runs: NotRequired[list[str]]


class RunDetail(Run):
    params: dict[str, Any]
    input: Any
    nodes: dict[str, RunNode]
    periods: dict[str, dict[str, int]]
    caller: str | None


class Reason(TypedDict):
    text: str
    until: str | None
    needs: Literal["working", "time", "data", "person"] | None
    run: NotRequired[str]
    node: NotRequired[str]
    sink: NotRequired[str]
    period: NotRequired[str]
    because: "list[Reason]"


class Why(Run):
    reasons: list[Reason]


class Attempt(TypedDict):
    attempt: int
    status: str
    started: str | None
    ended: str | None
    error: str | None
    log: str


class Wait(TypedDict, total=False):
    workflow: str
    node: str
    sink: str
    match: str
    shift: str


class WorkflowNode(TypedDict):
    name: str
    kind: str
    waits: list[Wait]


Edge = TypedDict("Edge", {"from": str, "to": str})


class Workflow(TypedDict):
    name: str
    schedule: str | None
    timezone: str
    referenceable: bool
    enabled: bool
    frozen: bool
    frozen_nodes: list[str]
    next_time: str | None
    params: dict[str, str]
    waits: list[Wait]
    nodes: list[WorkflowNode]
    edges: list[Edge]


class PlannedRun(TypedDict):
    workflow: str
    scheduled_time: str
    params: dict[str, str]
    nodes: list[str]


class BackfillPreview(TypedDict):
    items: list[PlannedRun]
    next: str | None
    total: int


_Range = TypedDict("_Range", {"from": str, "to": str})


class Backfill(_Range):
    id: str
    workflow: str
    workflows: list[str]
    parallel: int
    reverse: bool
    created: str
    total: int
    killed: bool


class BackfillProgress(Backfill):
    counts: dict[str, int]
    ended: bool


class Attention(TypedDict):
    level: Literal["error", "warning", "notice"]
    text: str
    run: str | None


class Part(TypedDict):
    """A pipe, a sink or a workflow. `after` has the ids of the parts that feed it."""

    id: str
    kind: Literal["pipe", "sink", "workflow"]
    name: str
    after: list[str]
    state: Literal["enabled", "disabled", "blocked", "frozen", "overdue"]
    attention: list[Attention]
    source: NotRequired[str]
    received: NotRequired[int]
    pending: NotRequired[int]
    records: NotRequired[int]
    sealed_until: NotRequired[str | None]
    schedule: NotRequired[str | None]
    next_time: NotRequired[str | None]
    latest_runs: NotRequired[list[Run]]
