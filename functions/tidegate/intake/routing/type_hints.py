"""Follows the types that a record's schema gives, through the transform to a sink's content."""

from collections.abc import Sequence
from typing import Any

from tidegate.events.paths import compile_path
from tidegate.events.paths.selectors import Key
from tidegate.events.templates import as_lookup
from tidegate.events.type_hints import Tree, TypeHints, tree_at, tree_of
from tidegate.project.transforms import Step


def tree_of_content(of_data: TypeHints, transform: Sequence[Step], content: str) -> Tree | None:
    """Python is taken to leave each value where it is. A hint that no value fits does nothing."""
    event = _with(None, ["data"], tree_of(of_data))
    for step in transform:
        if step.map:
            event = _with(event, _steps(step.map.path), _built(event, step.map.to))
        elif step.split:
            at = _steps(step.split.path)
            event = _with(event, at, tree_at(event, [*at, 0]))
        elif step.enrich:
            event = _with(event, _steps(step.enrich.into), None)
    return tree_at(event, _steps(content))


def _steps(path: str) -> Sequence[Key]:
    return compile_path(path).steps or ()


def _built(event: Tree | None, to: Any) -> Tree | None:
    if path := as_lookup(to):
        return None if path.steps is None else tree_at(event, path.steps)
    if isinstance(to, dict):
        return {name: tree for name, each in to.items() if (tree := _built(event, each))}
    first = _built(event, to[0]) if to and isinstance(to, list) else None
    return [first] if first else None


def _with(tree: Tree | None, steps: Sequence[Key], new: Tree | None) -> Tree | None:
    if not steps:
        return new
    if not isinstance(name := steps[0], str):
        return tree  # The list's other items keep their types.
    members = dict(tree) if isinstance(tree, dict) else {}
    if inner := _with(members.pop(name, None), steps[1:], new):
        members[name] = inner
    return members
