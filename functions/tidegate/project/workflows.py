"""A workflow and its nodes."""

from typing import Any, Literal

from pydantic import Field

from tidegate.project.nodes import HttpCall, Job, SinkView, WaitFor
from tidegate.project.values import (
    Duration,
    File,
    FunctionName,
    Model,
    Name,
    Pattern,
    TimeText,
    Zone,
)

Match = Literal["day", "previous_day", "interval", "nearest", "previous"]
Ending = Literal["succeeded", "failed", "skipped"]


class Dependency(Model):
    """A `workflow`, perhaps one `node` of it, or a `sink`."""

    workflow: Name | None = None
    node: Name | None = None
    sink: Name | None = None
    match: Match | None = None
    shift_ms: Duration = Field(0, alias="shift")


class NodeRetry(Model):
    times: int = 0
    interval_ms: Duration = Field(0, alias="interval")


class Arm(Model):
    when: Pattern | None = None
    then: list[Name]


class Foreach(Model):
    items: str | list[Any]
    parallel: int = 1
    nodes: "dict[Name, Node]"


class Node(Model):
    """Exactly one kind, from `python` to `subflow`. Loading puts each `{file}`'s text in place."""

    python: FunctionName | None = None
    shell: str | File | None = None
    sql: str | File | None = None
    http: HttpCall | None = None
    lambda_arn: str | None = Field(None, alias="lambda")
    job: Job | None = None
    wait_for: WaitFor | None = None
    virtual: Literal[True] | None = None
    branch: list[Arm] | None = None
    merge: dict[Name, list[Ending]] | None = None
    foreach: Foreach | None = None
    subflow: Name | None = None

    read: dict[str, str | SinkView] = {}
    write: str | None = None
    require: Literal["all", "any"] = "all"

    after: list[Name | Dependency] = []
    params: dict[str, str] = {}
    delay_ms: Duration = Field(0, alias="delay")
    timeout_ms: Duration | None = Field(None, alias="timeout")
    retry: NodeRetry = Field(default_factory=NodeRetry)
    rerun: Literal["always", "on_failure", "never"] = "always"


class Workflow(Model):
    nodes: dict[Name, Node]
    schedule: str | None = None
    timezone: Zone | None = None
    start: TimeText | None = None
    end: TimeText | None = None
    catchup: Literal["all", "latest", "none"] = "all"
    max_active: int = 16
    params: dict[str, str] = {}
    after: list[Dependency] = []
    deadline_ms: Duration | None = Field(None, alias="deadline")
    referenceable: bool = False
    on_late: Literal["mark", "rerun"] = "mark"
