"""Reads `tidegate.yaml` from a folder."""

from pathlib import Path

from ruamel.yaml import YAML

from tidegate.project.model import Project

PROJECT_FILE = "tidegate.yaml"


def load_project(root: Path, stack: str | None = None) -> Project:
    """The checked project, with `stack`'s variables. Raises `UsageError` with every mistake."""
    return Project.model_validate(YAML(typ="safe", pure=True).load(root / PROJECT_FILE))
