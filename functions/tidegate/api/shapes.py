"""What the routes give. The description is made from these, and tests hold the answers to it."""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from tidegate.pipes.parcels import FailureKind

T = TypeVar("T")

PipeStatus = Literal["enabled", "disabled", "blocked"]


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
    pipe: str
    dry_run: bool
    redriven: int
    dead: int
    quarantined: int
    invalid: int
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
