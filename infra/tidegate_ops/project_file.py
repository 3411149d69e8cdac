"""Reads `tidegate.yaml`, and the files that it includes, from a folder."""

import os
from pathlib import Path

from tidegate.errors import UsageError
from tidegate.loader.load import Inspection, inspect
from tidegate.loader.tree import PROJECT_FILE as PROJECT_FILE
from tidegate.loader.tree import Located
from tidegate.project.model import Project
from tidegate_ops.project_folder import ProjectFolder


def load_project(root: Path, stack: str | None = None, *, check_code: bool = True) -> Project:
    """The checked project, with `stack`'s variables. Raises `UsageError` with every mistake.

    Operating commands go without `check_code`: a half-edited module must not lock them out.
    """
    inspection = inspect_file(root, stack, check_code=check_code)
    if inspection.project is None:
        mistakes = [found for found in inspection.findings if not found.warning]
        raise UsageError("\n".join(map(spell_finding, mistakes)))
    return inspection.project


def inspect_file(root: Path, stack: str | None = None, *, check_code: bool = True) -> Inspection:
    if not os.path.exists(path := root / PROJECT_FILE):  # noqa: PTH110 (it raises nothing)
        fix = (
            "go to the project's folder, name it with -C DIR, or make one with `tidegate init DIR`"
        )
        if path.with_suffix(".yml").exists():
            fix = f"rename tidegate.yml to {PROJECT_FILE}"
        raise UsageError(f"there is no {PROJECT_FILE} in {root}; {fix}")
    return inspect(ProjectFolder(root, check_code=check_code), stack)


def named_files(root: Path) -> tuple[set[Path], set[str]]:
    """The files that the project names and the patterns that it includes, as far as it is read."""
    inspect(folder := ProjectFolder(root), None)
    return folder.named, folder.patterns


def spell_finding(found: Located) -> str:
    severity = "warning: " if found.warning else ""
    return f"{found.location.file}:{found.line}: {severity}{found.problem}; {found.fix}"
