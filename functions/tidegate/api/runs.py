"""The routes of one run."""

from typing import Annotated, Any, TypedDict

from msgspec import Meta

from tidegate.api.pages import Page, Paging, by_offset, page_of
from tidegate.api.routes import Given, Routes
from tidegate.api.workflows import Freeze
from tidegate.operations import repairs, runs
from tidegate.runtime.invocation import Runtime

routes = Routes()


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
