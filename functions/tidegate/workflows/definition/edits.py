"""How today's workflow differs from the one that a run began with. No I/O."""

import re

from tidegate.events import exact_json
from tidegate.project.values import File, within
from tidegate.project.workflows import Dependency, Node, Workflow, each_node, parents_of

# These say when a node runs. Of `after`, its parents and its sinks are compared apart.
_TIMING = frozenset({"after", "delay", "timeout", "retry", "rerun"})
_PLACEHOLDER = Node(virtual=True)


def in_same_order(then: Workflow, today: Workflow) -> tuple[Workflow, tuple[str, ...]]:
    """Today's workflow with each node at the index that it had, and the names of those now gone.

    A run's results, logs and child runs are stored by those indexes, so a gone node keeps its own.
    """
    nodes = dict.fromkeys(then.nodes, _PLACEHOLDER) | today.nodes
    gone = tuple(name for name in then.nodes if name not in today.nodes)
    return today.model_copy(update={"nodes": nodes}), gone


def changed_nodes(then: Workflow, today: Workflow) -> list[str]:
    """The nodes of both that might give another result today: by their code, or by its inputs."""
    inputs = {name for name, text in then.params.items() if today.params.get(name, text) != text}
    sinks = _sinks(then.after), _sinks(today.after)
    inputs |= {name for name, wait in sinks[0].items() if sinks[1].get(name, wait) != wait}
    had, has = parents_of(then.nodes), parents_of(today.nodes)
    return [
        name
        for name, node in today.nodes.items()
        if name in then.nodes
        if _work(node) != _work(then.nodes[name])
        or set(had[name]) != set(has[name])
        or _may_use(node, inputs)
    ]


def _work(node: Node) -> tuple[dict[str, object], dict[str, Dependency]]:
    settings = {key: value for key, value in node.stored().items() if key not in _TIMING}
    return settings, _sinks([each for each in node.after if isinstance(each, Dependency)])


def _sinks(waits: list[Dependency]) -> dict[str, Dependency]:
    return {wait.sink: wait for wait in waits if wait.sink}


def _may_use(node: Node, names: set[str]) -> bool:
    """Code that is not in the project file may use any parameter or view."""
    if not names:
        return False
    nested = [each for _, each in each_node({"": node})]
    if any(n.python or n.lambda_arn or n.job for n in nested) or any(within(node, File)):
        return True
    text = exact_json.dumps(list(_work(node)[0].values())).decode()
    # JSON spells a line break as \n, which must not pass for the start of a longer word.
    return any(re.search(rf"(?i)(\b|\\[nt]){re.escape(name)}\b", text) for name in names)
