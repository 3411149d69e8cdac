"""The routes of workflows, and of their runs and backfills."""

from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta

from tidegate.api.pages import Page, Paging, by_offset, offset_of, page_of
from tidegate.api.routes import From, Given, Routes, To
from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.operations import backfills, repairs, runs, workflows
from tidegate.runtime.invocation import Runtime
from tidegate.times import parse_end_time, parse_time

routes = Routes()

Nodes = Annotated[tuple[str, ...], Meta(description="Only these nodes. By default all.")]
Params = Annotated[dict[str, str], Meta(description="These override the workflow's.")]
# Raw, so that its numbers keep their digits.
AnyJson = Annotated[msgspec.Raw, Meta(description="Any JSON value.")]
Downstream = Annotated[bool, Meta(description="The dependants too.")]
Reverse = Annotated[bool, Meta(description="Newest first.")]


class Freeze(Given, frozen=True):
    node: Annotated[str, Meta(description="Only this node.")] | None = None


class RunPaging(Paging, frozen=True):
    with_nodes: Annotated[bool, Meta(description="Add each node's status, as `nodes`.")] = False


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


class Rerun(Given, frozen=True):
    node: Annotated[str, Meta(description="Only this node.")] | None = None
    downstream: Annotated[bool, Meta(description="The node's descendants too.")] = False


class SetSuccess(Given, frozen=True):
    node: str


class BackfillPreview(Page[backfills.PlannedRun]):
    total: int


class Preview(Paging, frozen=True, kw_only=True):
    start: From = msgspec.field(name="from")
    to: To
    nodes: Nodes = ()
    downstream: Downstream = False
    reverse: Reverse = False


class StartBackfill(Given, frozen=True):
    start: From = msgspec.field(name="from")
    to: To
    nodes: Nodes = ()
    downstream: Downstream = False
    reverse: Reverse = False
    parallel: Annotated[int, Meta(description="How many runs at a time.")] = 1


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
    """The workflow's runs, newest first."""
    limit, cursor = given.limit, given.cursor or None
    page = runs.page_of_runs(
        rt, workflow, limit=limit, cursor=cursor, newest_first=True, with_nodes=given.with_nodes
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
def list_attempts(rt: Runtime, run: str, node: str, given: Paging) -> Page[runs.Attempt]:
    """The node's attempts, newest first, each with its log."""
    attempts = runs.node_logs(rt, run, node)["attempts"]
    return page_of(rt, by_offset(attempts[::-1], given), given.limit)


@routes.post("/api/runs/{run}/rerun", 202)
def rerun(rt: Runtime, run: str, given: Rerun) -> runs.Run:
    """Run the run's nodes again."""
    return repairs.rerun(rt, run, node=given.node, downstream=given.downstream)


routes.post("/api/runs/{run}/kill")(repairs.kill_run)


@routes.post("/api/runs/{run}/freeze")
def freeze_run(rt: Runtime, run: str, given: Freeze) -> runs.Run:
    """Freeze the run or a node of it, also before it is due."""
    return repairs.set_run_frozen(rt, run, True, node=given.node)


@routes.post("/api/runs/{run}/unfreeze")
def unfreeze_run(rt: Runtime, run: str, given: Freeze) -> runs.Run:
    """Lift a freeze of the run or a node of it."""
    return repairs.set_run_frozen(rt, run, False, node=given.node)


@routes.post("/api/runs/{run}/set-success")
def set_success(rt: Runtime, run: str, given: SetSuccess) -> runs.Run:
    """Count a node as succeeded, so that its descendants go on."""
    return repairs.set_success(rt, run, given.node)


@routes.get("/api/workflows/{workflow}/backfills/preview")
def preview_backfill(rt: Runtime, workflow: str, given: Preview) -> BackfillPreview:
    """The runs that a backfill would make, in their order, with their parameters."""
    planned = backfills.preview_backfill(rt, _request(rt, workflow, given))
    return {**page_of(rt, by_offset(planned, given), given.limit), "total": len(planned)}


@routes.post("/api/workflows/{workflow}/backfills", 202)
def start_backfill(
    rt: Runtime, workflow: str, given: StartBackfill, key: str | None
) -> backfills.Backfill:
    """Start a backfill. It answers once the backfill is recorded."""
    request = _request(rt, workflow, given, given.parallel)
    return backfills.start_backfill(rt, request, idempotency_key=key)


@routes.get("/api/backfills")
def list_backfills(rt: Runtime, given: Paging) -> Page[backfills.Backfill]:
    """The backfills of every workflow, newest first."""
    found = backfills.list_backfills(rt, limit=offset_of(given) + given.limit + 1)
    return page_of(rt, by_offset(found, given), given.limit)


routes.get("/api/backfills/{backfill}", name="get_backfill")(backfills.backfill_progress)
routes.post("/api/backfills/{backfill}/kill")(backfills.kill_backfill)


def _request(
    rt: Runtime, workflow: str, given: Preview | StartBackfill, parallel: int = 1
) -> backfills.Request:
    zone = rt.project.zone()
    from_ms, to_ms = parse_time(given.start, zone), parse_end_time(given.to, zone)
    return backfills.Request(
        workflow, from_ms, to_ms, given.nodes, given.downstream, parallel, given.reverse
    )
