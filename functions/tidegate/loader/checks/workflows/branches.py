"""Refuses a branch's `when` that tests a field that cannot exist, and so would never match."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tidegate.loader.checks.findings import Finding, Findings, did_you_mean, suggest
from tidegate.project.model import Project
from tidegate.project.values import KeyPath
from tidegate.project.workflows import Node, ancestors_of, each_node, parents_of
from tidegate.workflows.definition.variables import VARIABLE, references

_FACTS = ("params", "input", "nodes")
_PRINT_JSON = (
    'have it print JSON, give the branch params: {{n: "${{nodes.{0}.FIELD}}"}}, and test params.n'
)


class _Facts(NamedTuple):
    params: Mapping[str, bool]  # whether each is sure to be text
    nodes: Mapping[str, Node]


class _Test(NamedTuple):
    key_path: KeyPath
    field: tuple[str, ...]
    choices: list[Any]


def check_branches(project: Project, name: str) -> Findings:
    workflow = project.workflows[name]
    if not any(node.branch for _, node in each_node(workflow.nodes)):
        return
    params = dict.fromkeys(workflow.params, True)
    for caller in project.callers_of(name):
        for param, text in caller.params.items():
            params[param] = params.get(param, True) and _is_text(text, _Facts({}, {}))
    yield from _check_body(project, workflow.nodes, ("workflows", name), _Facts(params, {}))


def _check_body(
    project: Project, nodes: Mapping[str, Node], owner: KeyPath, outer: _Facts
) -> Findings:
    parents = parents_of(nodes)
    for name, node in nodes.items():
        if not (node.branch or node.foreach):
            continue
        key_path = (*owner, "nodes", name)
        above = {each: nodes[each] for each in sorted(ancestors_of(parents, name))}
        facts = _Facts(outer.params, {**outer.nodes, **above})
        own = {param: _is_text(text, facts) for param, text in node.params.items()}
        facts = facts._replace(params={**outer.params, **own})
        for number, arm in enumerate(node.branch or ()):
            for test in _tests(arm.when or {}, (*key_path, "branch", number, "when"), ()):
                if mistake := _mistake(project, test, facts, nodes):
                    yield Finding(test.key_path, *mistake)
        if node.foreach:
            yield from _check_body(project, node.foreach.nodes, (*key_path, "foreach"), facts)


def _tests(
    pattern: Mapping[str, Any], key_path: KeyPath, parent: tuple[str, ...]
) -> Iterator[_Test]:
    for key, wanted in pattern.items():
        field = (*parent, *key.split("."))
        if key == "$or":
            for number, each in enumerate(wanted):
                yield from _tests(each, (*key_path, key, number), parent)
        elif isinstance(wanted, dict):
            yield from _tests(wanted, (*key_path, key), field)
        else:
            yield _Test((*key_path, key), field, wanted)


def _mistake(
    project: Project, test: _Test, facts: _Facts, siblings: Mapping[str, Node]
) -> tuple[str, str] | None:
    top, *below = test.field
    if top == "loop":
        return "a branch cannot see loop", 'give it params: {item: "${loop.item}"}, and test that'
    if top not in _FACTS:
        return f"a branch cannot see {top}", "put it under params, input or nodes"
    if top == "input":
        return None
    if not below:
        return f"{top} is not one value", f"name one of them, as in {top}.NAME"
    if top == "params":
        return _param_mistake(test, facts.params)
    if (name := below[0]) in facts.nodes:
        return _output_mistake(project, test, facts.nodes[name])
    fix = f"add {name} to `after`" if name in siblings else suggest(name, facts.nodes)
    return f"`when` names {name}, which is not an ancestor of this branch", fix


def _param_mistake(test: _Test, params: Mapping[str, bool]) -> tuple[str, str] | None:
    # A parameter's own name may hold dots.
    names = (".".join(test.field[1:end]) for end in range(len(test.field), 1, -1))
    if (name := next((each for each in names if each in params), None)) is None:
        problem = f"`when` names the parameter {test.field[1]}, which is not declared"
        return problem, did_you_mean(test.field[1], params) or "add it to `params`"
    if params[name] and name != ".".join(test.field[1:]):
        return f"the parameter {name} is text, so it has no fields", "test it as a whole"
    if params[name] and not any(map(_suits_text, test.choices)):
        problem = f"the parameter {name} is text, which never equals a number, a boolean or null"
        return problem, "put the values in quotes, or test a number from `input` or an output"
    return None


def _output_mistake(project: Project, test: _Test, node: Node) -> tuple[str, str] | None:
    _, name, *below = test.field
    # Null is what a node that was skipped or failed gives.
    if node.shell is not None and below:
        return f"the output of {name} is text, so it has no fields", _PRINT_JSON.format(name)
    if node.shell is not None and not any(c is None or _suits_text(c) for c in test.choices):
        problem = f"the output of {name} is text, which never equals a number or a boolean"
        return problem, f"put the values in quotes, or {_PRINT_JSON.format(name)}"
    if below and (known := _fields_of(project, node)) is not None and below[0] not in known:
        return f"the output of {name} has no field {below[0]}", suggest(below[0], known)
    return None


def _fields_of(project: Project, node: Node) -> list[str] | None:
    """The fields of a node's output, or None if its kind does not decide them."""
    if node.foreach:
        return list(node.foreach.nodes)
    if node.subflow in project.workflows:
        return list(project.workflows[node.subflow].nodes)
    if node.http:
        return ["status", "body"]
    if node.wait_for:
        return ["path", "bytes"]
    if node.write is not None:
        return ["path" if node.directory else "table", "rows", "superseded_by"]
    return [] if node.virtual or node.merge or node.branch else None


def _is_text(param: str, facts: _Facts) -> bool:
    """A lone variable keeps the type of its value."""
    lone = next(references(param, in_param=True), None) if VARIABLE.fullmatch(param) else None
    if lone is None:
        return True
    if lone.source == "nodes" and not lone.path and lone.name in facts.nodes:
        return facts.nodes[lone.name].shell is not None
    return lone.source == "param" and facts.params.get(lone.name, False)


def _suits_text(choice: Any) -> bool:
    if isinstance(choice, dict) and "anything-but" in choice:
        excluded = choice["anything-but"]
        return isinstance(excluded[0] if isinstance(excluded, list) else excluded, str | dict)
    return isinstance(choice, str) or (isinstance(choice, dict) and "numeric" not in choice)
