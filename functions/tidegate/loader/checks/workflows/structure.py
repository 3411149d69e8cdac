"""Mistakes in workflows: their schedules, their graphs and their subflows."""

from collections.abc import Mapping

from tidegate.errors import UsageError
from tidegate.loader.checks.findings import Finding, Findings, from_error, suggest
from tidegate.loader.checks.workflows.branches import check_branches
from tidegate.loader.checks.workflows.cycles import check_cycles, check_subflow_depth
from tidegate.loader.checks.workflows.dependencies import check_waits
from tidegate.loader.checks.workflows.merges import check_merges
from tidegate.loader.checks.workflows.times import check_time_expressions
from tidegate.project.model import Project
from tidegate.project.node_kinds import KINDS
from tidegate.project.values import KeyPath
from tidegate.project.workflows import ITEMS_MAX, NODES_MAX, Node, Workflow, each_node, kinds_of
from tidegate.times import parse_end_time, parse_time
from tidegate.workflows.definition.cron import Schedule
from tidegate.workflows.definition.cron_dialects import refuse_other_dialects

_NODES_ADVISED_MAX = 100


def check_workflows(project: Project) -> Findings:
    for name, workflow in project.workflows.items():
        key_path = ("workflows", name)
        yield from _check_times(project, workflow, key_path)
        yield from _check_size(workflow, key_path)
        yield from _check_body(project, workflow.nodes, key_path)
        yield from _check_called(project, workflow.on_failure, (*key_path, "on_failure"))
        yield from check_branches(project, name)
        yield from check_time_expressions(project, name)
        yield from check_waits(project, name)
    yield from check_cycles(project)
    yield from check_subflow_depth(project)


def _check_times(project: Project, workflow: Workflow, key_path: KeyPath) -> Findings:
    zone = project.zone(workflow)
    if workflow.schedule is None:
        for key in ("start", "end", "catchup"):
            if key in workflow.model_fields_set:
                problem = f"{key} does nothing without a schedule"
                fix = "add a schedule, or remove it"
                yield Finding((*key_path, key), problem, fix, warning=True)
    elif workflow.referenceable:
        problem = "a referenceable workflow may have no schedule"
        yield Finding((*key_path, "schedule"), problem, "schedule the workflow that calls it")
    else:
        try:
            refuse_other_dialects(workflow.schedule)
            Schedule(workflow.schedule, zone)
        except ValueError as error:
            yield from_error((*key_path, "schedule"), error)
    bounds = []
    for key, parse in (("start", parse_time), ("end", parse_end_time)):
        text = getattr(workflow, key)
        try:
            bounds += [] if text is None else [parse(text, zone)]
        except UsageError as error:
            yield from_error((*key_path, key), error)
    if len(bounds) == 2 and bounds[0] > bounds[1]:
        yield Finding((*key_path, "end"), "end is before start", "swap them, or correct one")


def _check_size(workflow: Workflow, key_path: KeyPath) -> Findings:
    size = sum(1 for _ in each_node(workflow.nodes, key_path))
    where, has = (*key_path, "nodes"), f"workflow {key_path[-1]} has {size} nodes"
    fix = "move some to a referenceable workflow, and call it with a subflow node"
    if size > NODES_MAX:
        yield Finding(where, f"{has}, and the limit is {NODES_MAX}", fix)
    elif size > _NODES_ADVISED_MAX:
        problem = f"{has}, and over {_NODES_ADVISED_MAX} is hard to operate"
        yield Finding(where, problem, fix, warning=True)


def _check_body(project: Project, nodes: Mapping[str, Node], outer: KeyPath) -> Findings:
    if not nodes:
        yield Finding((*outer, "nodes"), "there are no nodes", "add one, such as a: {shell: date}")
    yield from check_merges(nodes, outer)
    for name, node in nodes.items():
        key_path = (*outer, "nodes", name)
        yield from _check_kind(name, node, key_path)
        yield from _check_siblings(nodes, node, key_path)
        yield from _check_branch(node, key_path)
        yield from _check_merge(node, key_path)
        yield from _check_called(project, node.subflow, (*key_path, "subflow"))
        if node.foreach:
            if isinstance(node.foreach.items, list) and len(node.foreach.items) > ITEMS_MAX:
                problem = f"there are more than {ITEMS_MAX:,} items"
                yield Finding((*key_path, "foreach", "items"), problem, "group them")
            yield from _check_body(project, node.foreach.nodes, (*key_path, "foreach"))


def _check_kind(name: str, node: Node, key_path: KeyPath) -> Findings:
    kinds = kinds_of(node)
    if not kinds:
        yield Finding(key_path, f"node {name} has no kind", f"add one of {', '.join(KINDS)}")
    elif len(kinds) > 1:
        problem = f"node {name} is both {kinds[0]} and {kinds[1]}"
        yield Finding((*key_path, kinds[1]), problem, "make a node for each")


def _check_siblings(nodes: Mapping[str, Node], node: Node, key_path: KeyPath) -> Findings:
    named: list[tuple[KeyPath, str]] = [
        (("after", number), each) for number, each in enumerate(node.after) if isinstance(each, str)
    ]
    named += [(("merge", parent), parent) for parent in node.merge or ()]
    for number, arm in enumerate(node.branch or ()):
        named += [(("branch", number, "then", n), child) for n, child in enumerate(arm.then)]
    for where, name in named:
        if name not in nodes:
            fix = suggest(name, [other for other in nodes if other != key_path[-1]])
            problem = f"there is no node named {name} beside this one"
            yield Finding((*key_path, *where), problem, fix)


def _check_branch(node: Node, key_path: KeyPath) -> Findings:
    if node.branch == []:
        yield Finding((*key_path, "branch"), "the branch has no arms", "add one with when and then")
    for number, arm in enumerate(node.branch or ()):
        where = (*key_path, "branch", number)
        if arm.when is None and number + 1 < len(node.branch or ()):
            yield Finding(where, "an arm with no `when` hides the later ones", "put it last")


def _check_merge(node: Node, key_path: KeyPath) -> Findings:
    if node.merge == {}:
        fix = "add one, as a: [succeeded]"
        yield Finding((*key_path, "merge"), "the merge has no parents", fix)
    if node.merge is None and "require" in node.model_fields_set:
        yield Finding((*key_path, "require"), "require is only for a merge node", "remove it")
    for parent, endings in (node.merge or {}).items():
        if not endings:
            problem = f"no ending of {parent} is accepted"
            yield Finding((*key_path, "merge", parent), problem, "add succeeded, failed or skipped")


def _check_called(project: Project, name: str | None, key_path: KeyPath) -> Findings:
    if name is None:
        return
    if name not in project.workflows:
        callable_names = [name for name, each in project.workflows.items() if each.referenceable]
        fix = suggest(name, callable_names, "add it, with referenceable: true")
        yield Finding(key_path, f"there is no workflow named {name}", fix)
    elif not project.workflows[name].referenceable:
        problem = f"workflow {name} is not referenceable"
        yield Finding(key_path, problem, "give it referenceable: true")
