"""The routes of one run."""

from typing import Annotated, Any

from msgspec import Meta

from tidegate.api import shapes
from tidegate.api.pages import Paging, by_offset, page_of
from tidegate.api.routes import Given, Routes
from tidegate.api.workflows import Freeze
from tidegate.operations import repairs, runs
from tidegate.runtime.invocation import Runtime

routes = Routes()


class Show(Given, frozen=True):
    large_values: Annotated[
        bool, Meta(description='If false, a large input or output is `{"omitted": true}`.')
    ] = True


class Rerun(Given, frozen=True):
    node: Annotated[str, Meta(description="Only this node.")] | None = None
    downstream: Annotated[bool, Meta(description="The node's descendants too.")] = False


class SetSuccess(Given, frozen=True):
    node: str


@routes.get("/api/runs/{run}", shapes.RunDetail)
def get_run(rt: Runtime, run: str, given: Show) -> Any:
    """The run with its parameters, input and nodes, as `tidegate show` gives it."""
    return runs.show_run(rt, run, large_values=given.large_values)


@routes.get("/api/runs/{run}/why", shapes.Why)
def explain_run(rt: Runtime, run: str) -> Any:
    """What the run waits for, or why it failed."""
    return runs.why(rt, run)


@routes.get("/api/runs/{run}/nodes/{node}/output", shapes.Output)
def get_output(rt: Runtime, run: str, node: str) -> Any:
    """One node's output."""
    return {"output": runs.node_output(rt, run, node)}


@routes.get("/api/runs/{run}/nodes/{node}/logs", shapes.Page[shapes.Attempt])
def list_attempts(rt: Runtime, run: str, node: str, given: Paging) -> Any:
    """The node's attempts, newest first, each with its log."""
    attempts = runs.node_logs(rt, run, node)["attempts"]
    return page_of(rt, by_offset(attempts[::-1], given), given.limit)


@routes.post("/api/runs/{run}/rerun", shapes.Run, 202)
def rerun(rt: Runtime, run: str, given: Rerun) -> Any:
    """Run the run's nodes again."""
    return repairs.rerun(rt, run, node=given.node, downstream=given.downstream)


@routes.post("/api/runs/{run}/kill", shapes.Run)
def kill_run(rt: Runtime, run: str) -> Any:
    """End the run as failed, and stop its work."""
    return repairs.kill(rt, _id_of(rt, run))


@routes.post("/api/runs/{run}/freeze", shapes.Run)
def freeze_run(rt: Runtime, run: str, given: Freeze) -> Any:
    """Freeze the run or a node of it, also before it is due."""
    return repairs.set_frozen(rt, _id_of(rt, run), True, node=given.node)


@routes.post("/api/runs/{run}/unfreeze", shapes.Run)
def unfreeze_run(rt: Runtime, run: str, given: Freeze) -> Any:
    """Lift a freeze of the run or a node of it."""
    return repairs.set_frozen(rt, _id_of(rt, run), False, node=given.node)


@routes.post("/api/runs/{run}/set-success", shapes.Run)
def set_success(rt: Runtime, run: str, given: SetSuccess) -> Any:
    """Count a node as succeeded, so that its descendants go on."""
    return repairs.set_success(rt, run, given.node)


def _id_of(rt: Runtime, run: str) -> str:
    """These operations also take a workflow or a backfill, which a run's route must not reach."""
    return str(runs.run_summary(rt, run)["id"])
