"""The routes of workflows, and of their runs."""

from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta

from tidegate.api.pages import Page, Paging, by_offset, page_of
from tidegate.api.routes import From, Given, Routes, To
from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.operations import logs, runs, workflows
from tidegate.runtime.invocation import Runtime
from tidegate.times import parse_time
from tidegate.workflows.runs.filters import run_filter

routes = Routes()

Nodes = Annotated[tuple[str, ...], Meta(description="Only these nodes. By default all.")]
Params = Annotated[dict[str, str], Meta(description="These override the workflow's.")]
# Raw, so that its numbers keep their digits.
AnyJson = Annotated[msgspec.Raw, Meta(description="Any JSON value.")]


class Freeze(Given, frozen=True):
    node: Annotated[str, Meta(description="Only this node.")] | None = None


class RunPaging(Paging, frozen=True):
    with_nodes: Annotated[bool, Meta(description="Add each node's status, as `nodes`.")] = False
    status: Annotated[tuple[str, ...], Meta(description="Only runs with one of these.")] = ()
    start: From | None = msgspec.field(default=None, name="from")
    to: To | None = None


class Start(Given, frozen=True):
    at: Annotated[str, Meta(description="Its scheduled time. By default now.")] | None = None
    params: Params = msgspec.field(default_factory=dict)
    nodes: Nodes = ()
    input: AnyJson = msgspec.field(default_factory=msgspec.Raw)


class Output(TypedDict):
    output: Any


class Show(Given, frozen=True):
    large_values: Annotated[
        bool, Meta(description='If false, a large input or output is `{"omitted": true}`.')
    ] = True


class Follow(Given, frozen=True):
    cursor: Annotated[str, Meta(description="The `cursor` of the answer before.")] = ""


routes.get("/api/workflows/{workflow}", name="get_workflow")(workflows.workflow_graph)


@routes.post("/api/workflows/{workflow}/enable")
def enable_workflow(rt: Runtime, workflow: str) -> workflows.Workflow:
    """Let the workflow make runs."""
    workflows.set_enabled(rt, workflow, True)
    return workflows.workflow_graph(rt, workflow)


@routes.post("/api/workflows/{workflow}/disable")
def disable_workflow(rt: Runtime, workflow: str) -> workflows.Workflow:
    """Stop the workflow making runs."""
    workflows.set_enabled(rt, workflow, False)
    return workflows.workflow_graph(rt, workflow)


@routes.post("/api/workflows/{workflow}/freeze")
def freeze_workflow(rt: Runtime, workflow: str, given: Freeze) -> workflows.Workflow:
    """Freeze the workflow or a node, in the runs that have not ended and those to come."""
    workflows.set_frozen(rt, workflow, True, node=given.node)
    return workflows.workflow_graph(rt, workflow)


@routes.post("/api/workflows/{workflow}/unfreeze")
def unfreeze_workflow(rt: Runtime, workflow: str, given: Freeze) -> workflows.Workflow:
    """Lift a freeze of the workflow or a node."""
    workflows.set_frozen(rt, workflow, False, node=given.node)
    return workflows.workflow_graph(rt, workflow)


@routes.get("/api/workflows/{workflow}/runs")
def list_runs(rt: Runtime, workflow: str, given: RunPaging) -> Page[runs.ListedRun]:
    """The workflow's runs, newest first. `from` and `to` bound their scheduled times."""
    wanted = run_filter(rt, given.status, given.start, given.to)
    page = runs.page_of_runs(
        rt,
        workflow,
        wanted,
        limit=given.limit,
        cursor=given.cursor or None,
        newest_first=True,
        with_nodes=given.with_nodes,
    )
    return {"items": page["runs"], "next": page["next"]}


@routes.post("/api/workflows/{workflow}/runs", 202)
def start_run(rt: Runtime, workflow: str, given: Start, key: str | None) -> runs.Run:
    """Start a manual run. It answers once the run is recorded."""
    try:
        input_value = exact_json.loads_payload(bytes(given.input)) if given.input else None
    except ValueError as error:
        raise UsageError(f"the input cannot be read ({error}); mend it") from None
    return runs.start_run(
        rt,
        workflow,
        at_ms=parse_time(given.at, rt.project.zone()) if given.at else None,
        params=given.params,
        nodes=given.nodes,
        input_value=input_value,
        idempotency_key=key,
    )


@routes.get("/api/runs/{run}")
def get_run(rt: Runtime, run: str, given: Show) -> runs.RunDetail:
    """The run with its parameters, input and nodes, as `tidegate show` gives it."""
    return runs.show_run(rt, run, large_values=given.large_values)


routes.get("/api/runs/{run}/why", name="explain_run")(runs.why)


@routes.get("/api/runs/{run}/nodes/{node}/output")
def get_output(rt: Runtime, run: str, node: str) -> Output:
    """One node's output."""
    return {"output": runs.node_output(rt, run, node)}


@routes.get("/api/runs/{run}/nodes/{node}/logs")
def list_attempts(rt: Runtime, run: str, node: str, given: Paging) -> Page[logs.Attempt]:
    """The node's attempts, newest first, each with its log."""
    attempts = logs.node_logs(rt, run, node)["attempts"]
    return page_of(rt, by_offset(attempts[::-1], given), given.limit)


@routes.get("/api/runs/{run}/nodes/{node}/logs/follow")
def follow_log(rt: Runtime, run: str, node: str, given: Follow) -> logs.LogUpdate:
    """What the node has printed since the cursor. Ask again with the new one, until `ended`."""
    return logs.log_update(rt, run, node, given.cursor)
