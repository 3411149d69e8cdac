"""The routes that rerun, kill and freeze runs."""

from typing import Annotated

from msgspec import Meta

from tidegate.api.routes import Given, Routes
from tidegate.api.workflows import Freeze
from tidegate.operations import repairs, runs
from tidegate.runtime.invocation import Runtime

routes = Routes()


class Rerun(Given, frozen=True):
    node: Annotated[str, Meta(description="Only this node.")] | None = None
    downstream: Annotated[bool, Meta(description="The node's descendants too.")] = False
    latest: Annotated[bool, Meta(description="Take today's graph and inline code.")] = False


class Kill(Given, frozen=True):
    node: Annotated[str, Meta(description="Fail only this node.")] | None = None


class SetSuccess(Given, frozen=True):
    node: str


@routes.post("/api/runs/{run}/rerun", 202)
def rerun(rt: Runtime, run: str, given: Rerun) -> repairs.Rerun:
    """Run the run's nodes again."""
    return repairs.rerun(rt, run, node=given.node, downstream=given.downstream, latest=given.latest)


@routes.post("/api/runs/{run}/kill")
def kill_run(rt: Runtime, run: str, given: Kill) -> runs.Run:
    """End the run, or one node of it, as failed, and stop its work."""
    return repairs.kill_run(rt, run, node=given.node)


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
