"""From a project file and those that it includes to the project, and every mistake in it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol

from tidegate.loader.checks.alerts import check_alerts
from tidegate.loader.checks.findings import Finding, from_error
from tidegate.loader.checks.http import check_http
from tidegate.loader.checks.nodes import check_nodes
from tidegate.loader.checks.pipes import check_pipes
from tidegate.loader.checks.sinks import check_sinks, check_suffixes
from tidegate.loader.checks.table_keys import check_table_keys
from tidegate.loader.checks.tables import check_tables
from tidegate.loader.checks.workflows.structure import check_workflows
from tidegate.loader.includes import Includable, ProjectFiles
from tidegate.loader.tree import PROJECT_FILE, Budget, Located, StopReading, Value
from tidegate.loader.validation import follows_from_mistake, locate, validate
from tidegate.project.model import Project
from tidegate.project.values import KeyPath

_URL_PASSWORD = re.compile(r"(?<=://)([^\s:/@]*:)\S+@")
# The checks that need more than one value.
_CHECKS = (
    check_alerts,
    check_http,
    check_nodes,
    check_pipes,
    check_sinks,
    check_suffixes,
    check_table_keys,
    check_tables,
    check_workflows,
)


class Folder(Includable, Protocol):
    """The files in the project's folder."""

    def read_script(self, name: str, named_in: str) -> str:
        """Raises `ValueError("what is wrong; how to fix it")`."""

    def check_namesake(self, key_path: KeyPath, name: str, named_in: str) -> Iterator[Finding]:
        """Warns if the path `name` also leads to a file from the folder of `named_in`."""

    def check_references(self, project: Project, tree: Value) -> Iterator[Finding]:
        """Whether the functions and tables that `project` names are there."""


@dataclass(frozen=True)
class Inspection:
    """`findings` are sorted by file and line. There is a project unless one is a mistake."""

    project: Project | None
    findings: list[Located]
    tree: Value | None = None  # of the project, with each value's file and line


def inspect(folder: Folder, stack: str | None) -> Inspection:
    findings: list[Located] = []
    try:
        project, tree = _read(folder, stack, findings)
    except StopReading as stop:
        project, tree = None, None
        findings.append(stop.finding)
    # An alias repeats its anchor's mistakes, on the anchor's lines.
    unique = {(found.location, found.problem): _tidy(found) for found in findings}
    ordered = sorted(unique.values(), key=lambda f: (f.location.file != PROJECT_FILE, f.location))
    return Inspection(project if all(found.warning for found in ordered) else None, ordered, tree)


def workflows_by_file(folder: Includable) -> dict[str, list[str]]:
    """Each of the project's files with the workflows that it declares, whatever its mistakes."""
    files = ProjectFiles(folder, Budget(), [])
    with suppress(StopReading):
        files.read(None)
    declared = {name: list(tree.under("workflows")) for name, tree in files.trees.items()}
    return declared or {PROJECT_FILE: []}


def _read(
    folder: Folder, stack: str | None, findings: list[Located]
) -> tuple[Project | None, Value | None]:
    budget = Budget()
    files = ProjectFiles(folder, budget, findings)
    variables = files.read(stack)
    if (root := files.joined()) is None:
        return None, None
    for workflow in root.under("workflows").values():
        for script in _scripts(workflow):
            _inline(script, folder, budget, findings)
            variables.apply(script)
    variables.warn_of_unused()
    if project := validate(root, findings):
        # With no mistake so far, nothing was taken out that a finding could follow from.
        sound = not findings
        checked = (finding for check in _CHECKS for finding in check(project))
        for finding in chain(checked, folder.check_references(project, root)):
            if sound or not follows_from_mistake(root, finding):
                findings.append(locate(root, finding))
    return project, root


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
        script.data = script.text = folder.read_script(name.text, name.location.file)
        for found in folder.check_namesake((), name.text, name.location.file):
            findings.append(Located(name.location, found.problem, found.fix, warning=True))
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
