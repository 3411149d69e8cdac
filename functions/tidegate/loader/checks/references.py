"""Mistakes in the variables that a node's settings use."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tidegate.events.paths import compile_path
from tidegate.loader.checks.findings import Finding, Findings, from_error
from tidegate.project.model import Project
from tidegate.project.nodes import TableWrite
from tidegate.project.values import KeyPath
from tidegate.project.workflows import Node
from tidegate.workflows.definition import variables
from tidegate.workflows.definition.variables import INTERVAL_ENDS, Reference


@dataclass(frozen=True)
class Visible:
    """The names that a node's variables may use, and the project that it is in."""

    project: Project
    workflow_params: frozenset[str]
    params: frozenset[str]
    ancestors: Mapping[str, Node] = field(default_factory=dict)
    in_loop: bool = False
    unscheduled: str | None = None  # this workflow, or one that calls it, if that has no schedule
    sinks: frozenset[str] = frozenset()  # that `after` gives it as views

    def holds(self, reference: Reference) -> bool:
        if reference.source == "interval":
            return reference.name in INTERVAL_ENDS
        if reference.source in ("item", "index"):
            return self.in_loop
        named = {"param": self.params, "workflow": self.workflow_params, "nodes": self.ancestors}
        return reference.source == "input" or reference.name in named.get(reference.source, ())


def check_references(
    references: Iterable[Reference], key_path: KeyPath, visible: Visible, *, in_sql: bool = False
) -> Findings:
    for reference in dict.fromkeys(references):
        if not visible.holds(reference):
            error = variables.undeclared(reference)
            yield Finding(key_path, error.problem, error.fix)
        elif reference.source == "interval" and (lacking := visible.unscheduled):
            calls = "" if lacking == key_path[1] else ", which calls this one,"
            problem = (
                f"{reference.text} has no value, since workflow {lacking}{calls} has no schedule"
            )
            fix = f"give {lacking} a `schedule`, or take the time from a parameter"
            yield Finding(key_path, problem, fix)
        elif reference.as_identifier and not in_sql:
            yield Finding(key_path, f"{reference.text} is not in SQL", "remove |ident")
        elif _is_path_of_table(reference, visible):
            problem = f"{reference.name} writes a table, so its output has no path"
            fix = f"use ${{nodes.{reference.name}.table}}, or `read` the table as {{table: NAME}}"
            yield Finding(key_path, problem, fix)
        elif reference.path:
            try:
                compile_path(f"${reference.path}")
            except ValueError as bad_path:
                yield from_error(key_path, f"in {reference.text}, {bad_path}")


def _is_path_of_table(reference: Reference, visible: Visible) -> bool:
    is_path = (reference.source, reference.path) == ("nodes", ".path")
    return is_path and isinstance(visible.ancestors[reference.name].write, TableWrite)


def check_texts(value: Any, key_path: KeyPath, visible: Visible) -> Findings:
    """Checks the variables in each string of a setting that may be any JSON value."""
    if isinstance(value, str):
        yield from check_references(variables.references(value), key_path, visible)
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from check_texts(each, (*key_path, key), visible)
