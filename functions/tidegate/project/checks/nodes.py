"""Mistakes in the code, variables and settings of nodes."""

from collections.abc import Iterator

from tidegate.project.checks.findings import Finding
from tidegate.project.model import Project


def check_nodes(project: Project) -> Iterator[Finding]:
    yield from ()
