"""What `rerun --latest` does to a run: it takes today's graph, and keeps its results. No I/O."""

from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.workflows.definition.edits import changed_nodes
from tidegate.workflows.definition.graph import WHOLE, Graph
from tidegate.workflows.runs import repairs, rules
from tidegate.workflows.runs.state import External, NodeState, Run, Status


def take_graph(run: Run, then: Graph, today: Graph, digest: str, gone: tuple[str, ...]) -> set[int]:
    """Moves the run on to `today`. Returns the nodes that a rerun of no named node is to take."""
    if not today.order:
        raise TidegateError(f"none of the nodes that {run.id} chose is left; start a new run")
    names = changed_nodes(then.workflow, today.workflow)
    changed = {today.index[name] for name in names} & today.included & then.included
    removed = then.included - today.included
    for index in changed | removed:
        if run.nodes[index].status is Status.RUNNING:
            raise TidegateError(
                f"node {then.names[index]} of {run.id} is running, and has been edited since; "
                f"wait for it, or run `tidegate kill {run.id} --node {then.names[index]}`"
            )
    # The work that is being stopped was started by the old settings.
    run.to_stop = [
        replace(each, definition=each.definition or run.definition) for each in run.to_stop
    ]
    run.definition, run.retired = digest, gone
    run.nodes += [NodeState() for _ in today.nodes[len(run.nodes) :]]
    wanted = _to_run_again(run, then, today, changed)
    # A branch's choice is the number of an arm, which may mean another now.
    repairs.reset(run, removed | {index for index in changed if today.nodes[index].branch})
    repairs.decide_again(run, today.order)
    for index in today.order:
        status = run.nodes[index].status
        if status is not Status.RUNNING and not status.is_ending:
            run.set_external(index, External.UNKNOWN)
            run.periods.pop(index, None)
    if WHOLE not in today.waits:
        run.periods.pop(WHOLE, None)
    return wanted


def _to_run_again(run: Run, then: Graph, today: Graph, changed: set[int]) -> set[int]:
    """A run that has not succeeded keeps every good result. One that has is brought up to date."""
    new = today.included - then.included
    if run.status is not Status.SUCCEEDED:
        return {*new, *rules.unforgiven(run, today)}
    outdated = {index for index in changed if run.nodes[index].started_ms}
    if outdated or today.included != then.included:
        return {*new, *outdated, *today.descendants(outdated)}
    # The edit can only be in code that the project file just names.
    return set(today.order)
