"""A draft's graph: its nodes' kinds, and their links by `after`, a merge's keys or a branch."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tidegate.loader.tree import Value
from tidegate.project.node_kinds import KINDS
from tidegate.project.values import KeyPath


class Link(NamedTuple):
    parent: str
    child: str
    key_path: KeyPath  # of the name that makes it, from the workflow's `nodes`

    @property
    def named(self) -> str:
        """The node whose name is written at `key_path`."""
        return self.child if self.key_path[1] == "branch" else self.parent


def links_of(nodes: Mapping[str, Value]) -> Iterator[Link]:
    """It reads the file's own values, so a draft with mistakes still has a graph."""
    for name, node in nodes.items():
        for index, parent in _names(node.child("after")):
            yield Link(parent, name, (name, "after", index))
        for parent in node.under("merge"):
            yield Link(parent, name, (name, "merge", parent))
        for number, arm in enumerate(arms_of(node)):
            for index, child in _names(arm.child("then")):
                yield Link(name, child, (name, "branch", number, "then", index))


def kind_of(node: Value) -> str:
    """Empty for a node that has none yet."""
    return next((key for key in node.entries if key in KINDS), "")


def arms_of(node: Value) -> list[Value]:
    branch = node.child("branch")
    return branch.children if branch and branch.is_list else []


def _names(listed: Value | None) -> list[tuple[int, str]]:
    items = listed.children if listed and listed.is_list else []
    return [(index, item.text) for index, item in enumerate(items) if item.is_scalar]
