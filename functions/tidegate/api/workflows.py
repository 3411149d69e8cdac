"""The routes of workflows: their state, and their runs as a whole."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tidegate.api import shapes
from tidegate.api.pages import Paging
from tidegate.api.routes import Given, Routes
from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.operations import runs, workflows
from tidegate.runtime.invocation import Runtime
from tidegate.times import parse_time

routes = Routes()

Nodes = Annotated[tuple[str, ...], Meta(description="Only these nodes. By default all.")]


class Freeze(Given, frozen=True):
    node: Annotated[str, Meta(description="Only this node.")] | None = None


class RunPaging(Paging, frozen=True):
    with_nodes: Annotated[bool, Meta(description="Add each node's status, as `nodes`.")] = False


class Start(Given, frozen=True):
    at: Annotated[str, Meta(description="Its scheduled time. By default now.")] | None = None
    params: Annotated[dict[str, str], Meta(description="These override the workflow's.")] = (
        msgspec.field(default_factory=dict)
    )
    nodes: Nodes = ()
    # Raw, so that its numbers keep their digits.
    input: Annotated[msgspec.Raw, Meta(description="Any JSON value.")] = msgspec.field(
        default_factory=msgspec.Raw
    )


@routes.get("/api/workflows/{workflow}", shapes.Workflow)
def get_workflow(rt: Runtime, workflow: str) -> Any:
    """The workflow's state and its graph."""
    state = workflows.workflow_summary(rt, workflow, latest=0)
    del state["latest_runs"]
    params = rt.project.workflow(workflow).params
    return state | {"params": params} | workflows.workflow_graph(rt, workflow)


@routes.post("/api/workflows/{workflow}/enable", shapes.Workflow)
def enable_workflow(rt: Runtime, workflow: str) -> Any:
    """Let the workflow make runs."""
    workflows.set_enabled(rt, workflow, True)
    return get_workflow(rt, workflow)


@routes.post("/api/workflows/{workflow}/disable", shapes.Workflow)
def disable_workflow(rt: Runtime, workflow: str) -> Any:
    """Stop the workflow making runs."""
    workflows.set_enabled(rt, workflow, False)
    return get_workflow(rt, workflow)


@routes.post("/api/workflows/{workflow}/freeze", shapes.Workflow)
def freeze_workflow(rt: Runtime, workflow: str, given: Freeze) -> Any:
    """Freeze the workflow or a node, in the runs that have not ended and those to come."""
    workflows.set_frozen(rt, workflow, True, node=given.node)
    return get_workflow(rt, workflow)


@routes.post("/api/workflows/{workflow}/unfreeze", shapes.Workflow)
def unfreeze_workflow(rt: Runtime, workflow: str, given: Freeze) -> Any:
    """Lift a freeze of the workflow or a node."""
    workflows.set_frozen(rt, workflow, False, node=given.node)
    return get_workflow(rt, workflow)


@routes.get("/api/workflows/{workflow}/runs", shapes.Page[shapes.ListedRun])
def list_runs(rt: Runtime, workflow: str, given: RunPaging) -> Any:
    """The workflow's runs, newest first."""
    page = runs.page_of_runs(
        rt,
        workflow,
        limit=given.limit,
        cursor=given.cursor or None,
        newest_first=True,
        with_nodes=given.with_nodes,
    )
    return {"items": page["runs"], "next": page["next"]}


@routes.post("/api/workflows/{workflow}/runs", shapes.Run, 202)
def start_run(rt: Runtime, workflow: str, given: Start, key: str | None) -> Any:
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
