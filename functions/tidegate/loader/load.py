"""From the text of a project file to the project, and every mistake in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from tidegate.loader.checks.findings import Finding, from_error
from tidegate.loader.checks.whole import check_project
from tidegate.loader.syntax import parse
from tidegate.loader.tree import Allowance, Located, StopReading, Value
from tidegate.loader.validation import follows_from_mistake, locate, validate
from tidegate.loader.variables import Variables
from tidegate.project.model import Project

_URL_PASSWORD = re.compile(r"(?<=://)([^\s:/@]*:)\S+@")


class Folder(Protocol):
    """The files beside the project file."""

    def read_script(self, name: str) -> str:
        """Raises `ValueError("what is wrong; how to fix it")`."""

    def check_references(self, project: Project) -> Iterator[Finding]:
        """Whether the functions and tables that `project` names are there."""


@dataclass(frozen=True)
class Inspection:
    """`findings` are in the order of their lines. There is a project unless one is a mistake."""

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
    unique = {(found.line, found.problem): _tidy(found) for found in findings}
    ordered = sorted(unique.values(), key=lambda found: found.line)
    return Inspection(project if all(found.warning for found in ordered) else None, ordered)


def _read(text: str, folder: Folder, stack: str | None, findings: list[Located]) -> Project | None:
    root = parse(text, findings)
    if not root.is_mapping:
        problem = "the file is empty" if root.is_blank else "the file is not a mapping of keys"
        raise StopReading(root.line, problem, "start it with a line such as `name: shop`")
    allowance = Allowance()
    variables = Variables(root, stack, allowance, findings)
    variables.apply_everywhere()
    for workflow in root.under("workflows").values():
        for script in _scripts(workflow):
            _inline(script, folder, allowance, findings)
            variables.apply(script)
    variables.warn_of_unused()
    if project := validate(root, findings):
        # With no mistake so far, nothing was taken out that a finding could follow from.
        sound = not findings
        for finding in (*check_project(project), *folder.check_references(project)):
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


def _inline(script: Value, folder: Folder, allowance: Allowance, findings: list[Located]) -> None:
    name = script.entries["file"]
    try:
        script.set_text(folder.read_script(name.text))
    except ValueError as error:
        found = from_error((), error)
        findings.append(Located(name.line, found.problem, found.fix))
        script.data, script.unreadable = None, True
    allowance.spend(script.line, len(script.text))


def _tidy(found: Located) -> Located:
    """One line, with no password of a URL in it."""
    problem, fix = (
        _URL_PASSWORD.sub(r"\1...@", text).replace("\n", "\\n")
        for text in (found.problem, found.fix)
    )
    return replace(found, problem=problem, fix=fix)
