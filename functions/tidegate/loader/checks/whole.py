"""Every check that needs more than one value."""

from collections.abc import Iterator

from tidegate.loader.checks.findings import Finding
from tidegate.loader.checks.http import check_http
from tidegate.loader.checks.nodes import check_nodes
from tidegate.loader.checks.pipes import check_pipes
from tidegate.loader.checks.sinks import check_sinks
from tidegate.loader.checks.suffixes import check_suffixes
from tidegate.loader.checks.workflows.structure import check_workflows
from tidegate.project.model import Project


def check_project(project: Project) -> Iterator[Finding]:
    yield from check_http(project)
    yield from check_nodes(project)
    yield from check_pipes(project)
    yield from check_sinks(project)
    yield from check_suffixes(project)
    yield from check_workflows(project)
