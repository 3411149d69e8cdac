"""Starts the workflow that `on_failure` names, once for each failure of a run.

Only today's project is asked, and `check` refuses a cycle in it, so this cannot loop.
"""

from tidegate.backends import stored
from tidegate.events import exact_json
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.graph import WHOLE, Graph
from tidegate.workflows.definition.versions import keep_definition
from tidegate.workflows.dependencies import lineage
from tidegate.workflows.engine.explanations import error_of
from tidegate.workflows.runs.attempts import Record, record_key
from tidegate.workflows.runs.control import load_control
from tidegate.workflows.runs.creation import create, new_run
from tidegate.workflows.runs.ids import child_stem
from tidegate.workflows.runs.scopes import interval_of
from tidegate.workflows.runs.state import FailedNode, NodeState, Run
from tidegate.workflows.runs.values import read_json, store_json


def start_handlers(rt: Runtime, run: Run, graph: Graph) -> None:
    """Safe to repeat, since a handler's id follows from the run's and the failure's number."""
    workflow = rt.project.workflows.get(lineage.current(rt).names_of(run.workflow)[0])
    name = workflow.on_failure if workflow else None
    if name is None or not load_control(rt, name).value.enabled:
        return
    digest = keep_definition(rt, name)
    for number, failed in run.unhandled.items():
        stem = child_stem(run.id, WHOLE, number)
        handler = new_run(rt, name, digest, run.scheduled_ms, "failure", stem)
        handler.interval = interval_of(run, graph)
        nodes = {graph.names[each.node]: _error(rt, run, each) for each in failed}
        data = exact_json.dumps({"run": run.id, "workflow": run.workflow, "nodes": nodes})
        handler.input = store_json(rt, handler.id, "input", data)
        create(rt, handler)


def handled_by(rt: Runtime, handler: Run) -> str:
    """The id of the run whose failure a handler is for."""
    return str(read_json(rt, handler.input)["run"])


def _error(rt: Runtime, run: Run, failed: FailedNode) -> str | None:
    found = stored.load(rt.table, record_key(run.id, failed.node, failed.attempt), Record)
    return error_of(NodeState(cause=failed.cause), found.value if found else None)
