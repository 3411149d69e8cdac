"""A workflow and its nodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field

from tidegate.project.addresses import as_list
from tidegate.project.node_kinds import KINDS
from tidegate.project.nodes import HttpCall, Job, SinkView, TableView, TableWrite, WaitFor
from tidegate.project.values import (
    Duration,
    File,
    FunctionName,
    KeyPath,
    Model,
    Name,
    Pattern,
    TimeText,
    Zone,
)

NODES_MAX = 400
ITEMS_MAX = 1024
SUBFLOW_DEPTH_MAX = 5
SLOTS_MAX = 1024

T = TypeVar("T")
Match = Literal["day", "previous_day", "interval", "nearest", "previous"]
Ending = Literal["succeeded", "failed", "skipped"]


class Dependency(Model):
    """A `workflow`, perhaps one `node` of it, or a `sink`."""

    workflow: Name | None = None
    """The upstream workflow, which must have a schedule."""
    node: Name | None = None
    """Wait for this node of the upstream workflow, not for all of it."""
    sink: Name | None = None
    """Wait until this sink's periods are sealed."""
    match: Match | None = None
    """Which upstream times to wait for. A sink takes `interval` (its default) or `previous_day`."""
    shift_ms: Duration = Field(0, alias="shift")
    """Moves the window of `match` later."""
    lookback_ms: Duration = Field(0, alias="lookback")
    """For a sink: its view also holds the periods this far before the window."""


class NodeRetry(Model):
    """How a failed attempt is tried again."""

    times: int = Field(0, ge=0, le=1000)
    """How many attempts may follow the first."""
    interval_ms: Duration = Field(0, alias="interval")
    """The wait before each of them."""


class Arm(Model):
    """One choice of a `branch`."""

    when: Pattern | None = None
    """An event pattern over `params`, `input` and `nodes`. Without it the arm always matches."""
    then: list[Name]
    """The nodes to run. They are the branch's children."""


class Foreach(Model):
    """Nested nodes that run once for each item."""

    items: str | list[Any]
    """A list, or a variable that gives one. At most 1,024 items."""
    parallel: int = Field(1, ge=1, le=SLOTS_MAX)
    """How many items run at once."""
    nodes: "dict[Name, Node]"
    """The nested nodes, which see `${loop.item}` and `${loop.index}`."""


class Node(Model):
    """One step of a workflow. It has exactly one kind, from `python` to `subflow`."""

    python: FunctionName | None = None
    """Calls `module:function` with a context. What it returns is the output."""
    shell: str | File | None = None
    """Runs bash, or what its `#!` line names. The last line printed is the output."""
    sql: str | File | None = None
    """Runs DuckDB. The rows are the output."""
    http: HttpCall | None = None
    """Makes one HTTP call."""
    lambda_arn: str | None = Field(None, alias="lambda")
    """Invokes the Lambda function with this ARN."""
    job: Job | None = None
    """Starts work in another AWS service, and waits for it without holding a worker."""
    wait_for: WaitFor | None = None
    """Waits for an object without holding a worker."""
    virtual: Literal[True] | None = None
    """Does nothing, and succeeds."""
    branch: list[Arm] | None = None
    """Runs the first arm that matches, and skips the others."""
    merge: dict[Name, Annotated[list[Ending], BeforeValidator(as_list)]] | None = None
    """Its parents, each with the endings that it accepts."""
    foreach: Foreach | None = None
    """Runs nested nodes for each item of a list."""
    subflow: Name | None = None
    """Runs a referenceable workflow, with this node's `params` over its own."""

    read: dict[str, str | SinkView | TableView] = {}
    """For `sql`, `python` and `shell`: more views, of object paths, whole sinks or tables."""
    write: str | TableWrite | None = None
    """For `sql`: the directory in which to store the rows as Parquet, or a table."""
    expect: Annotated[list[str], BeforeValidator(as_list)] = []
    """For `sql`: conditions on each of its rows, or on all of them, that must hold."""
    require: Literal["all", "any"] = "all"
    """For `merge`: how many of its parents must end as it says."""

    after: list[Name | Dependency] = []
    """Sibling nodes by name, and outside dependencies."""
    params: dict[str, str] = {}
    """Text, with time expressions and variables."""
    delay_ms: Duration = Field(0, alias="delay")
    """It starts no earlier than this long after the scheduled time."""
    timeout_ms: Duration | None = Field(None, alias="timeout")
    """How long one attempt may take. For code, at most and by default 14m."""
    retry: NodeRetry = Field(default_factory=NodeRetry)
    """Further attempts after a failure."""
    rerun: Literal["always", "on_failure", "never"] = "always"
    """When `tidegate rerun` may run it again."""

    @property
    def directory(self) -> str | None:
        """The one that it writes, as the file spells it."""
        return self.write if isinstance(self.write, str) else None


class Workflow(Model):
    """A graph of nodes."""

    nodes: dict[Name, Node]
    """At most 400, counting nested ones."""
    schedule: str | None = None
    """Cron: five fields, six with seconds first, or a name such as `@daily`."""
    timezone: Zone | None = None
    """The zone of its schedule and parameters; by default the project's."""
    start: TimeText | None = None
    """The first time that it may be scheduled; by default its first deployment."""
    end: TimeText | None = None
    """The last time that it may be scheduled. A bare date is included wholly."""
    catchup: Literal["all", "latest", "none"] = "all"
    """Which missed times get runs, after `disable`, an outage or a `start` in the past."""
    max_active: int = Field(16, ge=1, le=SLOTS_MAX)
    """How many runs go at once. One that waits on an outside dependency takes no place."""
    params: dict[str, str] = {}
    """Text, with time expressions."""
    after: list[Dependency] = []
    """Outside dependencies of the whole workflow."""
    deadline_ms: Duration | None = Field(None, alias="deadline")
    """Alert when a run has not ended this long after its scheduled time."""
    referenceable: bool = False
    """It runs only through a `subflow` node, or as another workflow's `on_failure`."""
    on_failure: Name | None = None
    """A referenceable workflow that runs once for each failure of a run of this one."""
    on_late: Literal["mark", "rerun"] = "mark"
    """What becomes of a run and its dependants when a period that it used gets late data."""


_ATTRIBUTES = {field.alias or name: name for name, field in Node.model_fields.items()}


def kinds_of(node: Node) -> list[str]:
    """The keys in `KINDS` that the node sets. A checked node has exactly one."""
    return [key for key in KINDS if getattr(node, _ATTRIBUTES[key]) is not None]


def kind_of(node: Node) -> str:
    return kinds_of(node)[0]


def parents_of(nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    """Each node's parents: by `after`, as a merge's keys, and as the branches that name it."""
    parents = {
        name: [*(each for each in node.after if isinstance(each, str)), *(node.merge or ())]
        for name, node in nodes.items()
    }
    for name, node in nodes.items():
        for child in (child for arm in node.branch or () for child in arm.then):
            if child in parents:
                parents[child].append(name)
    return {
        name: [p for p in dict.fromkeys(found) if p in nodes] for name, found in parents.items()
    }


def ancestors_of(parents: Mapping[str, list[str]], name: str) -> set[str]:
    return reachable([name], parents.__getitem__)


def reachable(starts: Iterable[T], edges: Callable[[T], Iterable[T]]) -> set[T]:
    found: set[T] = set()
    unvisited = list(starts)
    while unvisited:
        new = set(edges(unvisited.pop())) - found
        found |= new
        unvisited += new
    return found


def each_node(nodes: Mapping[str, Node], outer: KeyPath = ()) -> Iterator[tuple[KeyPath, Node]]:
    """Yields every node, nested ones too, with a key path that ends in its name."""
    for name, node in nodes.items():
        key_path = (*outer, "nodes", name)
        yield key_path, node
        if node.foreach:
            yield from each_node(node.foreach.nodes, (*key_path, "foreach"))


def external_of(node: Node) -> list[Dependency]:
    """A node's external dependencies, with those of the nodes nested in it."""
    after = (each for _, nested in each_node({"": node}) for each in nested.after)
    return [each for each in after if isinstance(each, Dependency)]


def dependencies_of(workflow: Workflow) -> list[Dependency]:
    """Every external dependency of a workflow and its nodes."""
    return [*workflow.after, *(w for node in workflow.nodes.values() for w in external_of(node))]
