"""From the text of a project file to the project, and every mistake in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from tidegate.loader.checks.findings import Finding, from_error
from tidegate.loader.checks.http import check_http
from tidegate.loader.checks.nodes import check_nodes
from tidegate.loader.checks.pipes import check_pipes
from tidegate.loader.checks.sinks import check_sinks, check_suffixes
from tidegate.loader.checks.table_keys import check_table_keys
from tidegate.loader.checks.tables import check_tables
from tidegate.loader.checks.workflows.structure import check_workflows
from tidegate.loader.syntax import parse
from tidegate.loader.tree import Budget, Located, StopReading, Value
from tidegate.loader.validation import follows_from_mistake, locate, validate
from tidegate.loader.variables import Variables
from tidegate.project.model import Project

_URL_PASSWORD = re.compile(r"(?<=://)([^\s:/@]*:)\S+@")
# The checks that need more than one value.
_CHECKS = (
    check_http,
    check_nodes,
    check_pipes,
    check_sinks,
    check_suffixes,
    check_table_keys,
    check_tables,
    check_workflows,
)


class Folder(Protocol):
    """The files beside the project file."""

    def read_script(self, name: str) -> str:
        """Raises `ValueError("what is wrong; how to fix it")`."""

    def check_references(self, project: Project) -> Iterator[Finding]:
        """Whether the functions and tables that `project` names are there."""


@dataclass(frozen=True)
class Inspection:
    """`findings` are sorted by file and line. There is a project unless one is a mistake."""

    project: Project | None
    findings: list[Located]


def inspect(text: str, folder: Folder, stack: str | None) -> Inspection:
    findings: list[Located] = []
    try:
        project = _read(text, folder, stack, findings)
    except StopReading as stop:
        project = None
        findings.append(stop.finding)
    # An alias repeats its anchor's mistakes, on the anchor's lines.
    unique = {(found.location, found.problem): _tidy(found) for found in findings}
    ordered = sorted(unique.values(), key=lambda found: found.location)
    return Inspection(project if all(found.warning for found in ordered) else None, ordered)


def _read(text: str, folder: Folder, stack: str | None, findings: list[Located]) -> Project | None:
    root = parse(text, findings)
    if not root.is_mapping:
        problem = "the file is empty" if root.is_blank else "the file is not a mapping of keys"
        raise StopReading(root.location, problem, "start it with a line such as `name: shop`")
    budget = Budget()
    variables = Variables(root, stack, budget, findings)
    variables.apply_everywhere()
    for workflow in root.under("workflows").values():
        for script in _scripts(workflow):
            _inline(script, folder, budget, findings)
            variables.apply(script)
    variables.warn_of_unused()
    if project := validate(root, findings):
        # With no mistake so far, nothing was taken out that a finding could follow from.
        sound = not findings
        checks = (*_CHECKS, folder.check_references)
        for finding in (finding for check in checks for finding in check(project)):
            if sound or not follows_from_mistake(root, finding):
                findings.append(locate(root, finding))
    return project


def _scripts(graph: Value) -> Iterator[Value]:
    """Each `{file: NAME}` that stands for a node's code, in a workflow or a loop."""
    for node in graph.under("nodes").values():
        for key, value in node.entries.items():
            if key == "foreach":
                yield from _scripts(value)
            elif key in ("shell", "sql") and list(value.entries) == ["file"]:
                name = value.entries["file"]
                if name.text and not name.unreadable:
                    yield value


def _inline(script: Value, folder: Folder, budget: Budget, findings: list[Located]) -> None:
    name = script.entries["file"]
    try:
        script.data = script.text = folder.read_script(name.text)
    except ValueError as error:
        found = from_error((), error)
        findings.append(Located(name.location, found.problem, found.fix))
        script.data, script.unreadable = None, True
    budget.spend(script.location, len(script.text))


def _tidy(found: Located) -> Located:
    """One line, with no password of a URL in it."""
    problem, fix = (
        _URL_PASSWORD.sub(r"\1...@", text).replace("\n", "\\n")
        for text in (found.problem, found.fix)
    )
    return replace(found, problem=problem, fix=fix)
