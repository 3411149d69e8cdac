"""Every check that needs more than one value."""

from collections.abc import Iterator

from tidegate.project.checks.findings import Finding
from tidegate.project.checks.http import check_http
from tidegate.project.checks.nodes import check_nodes
from tidegate.project.checks.pipes import check_pipes
from tidegate.project.checks.sinks import check_sinks
from tidegate.project.checks.suffixes import check_suffixes
from tidegate.project.checks.workflows import check_workflows
from tidegate.project.model import Project


def check_project(project: Project) -> Iterator[Finding]:
    yield from check_http(project)
    yield from check_nodes(project)
    yield from check_pipes(project)
    yield from check_sinks(project)
    yield from check_suffixes(project)
    yield from check_workflows(project)
