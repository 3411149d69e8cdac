"""Refuses nodes that would write into each other's directories. A run checks its own values."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tidegate.loader.checks.findings import Finding, Findings
from tidegate.project.model import Project
from tidegate.project.values import KeyPath
from tidegate.project.workflows import Foreach, Workflow
from tidegate.workflows.definition.parameters import TIME_EXPRESSION
from tidegate.workflows.definition.variables import VARIABLE, parse_reference
from tidegate.workflows.nodes.sql.ownership import NodePath, are_alternatives, describe

# Stands in a spelled-out path for a value that may differ between the items of a loop.
_VARYING = re.compile(r"\0[^\0]*\0")


class _Writer(NamedTuple):
    parts: tuple[str, ...]  # of its directory; two that are spelled alike are the same
    path: NodePath
    key_path: KeyPath
    written: str
    loop: Foreach | None  # the innermost one around it


def check_writes(project: Project) -> Findings:
    writers: list[_Writer] = []
    for name, workflow in project.workflows.items():
        # A caller may pass anything, and an empty default is there to be replaced.
        known = {} if workflow.referenceable else {k: v for k, v in workflow.params.items() if v}
        params = {f"workflow.{param}": text for param, text in known.items()} | known
        writers += _writers(workflow, (name,), ("workflows", name), params)
    for writer in writers:
        if writer.loop and not _VARYING.search("/".join(writer.parts)):
            yield from _shared_by_items(writer.loop, writer.key_path, writer.written)
    by_directory: dict[tuple[str, ...], list[_Writer]] = {}
    for writer in sorted(writers, key=lambda each: len(each.parts)):
        above = (writer.parts[:n] for n in range(1, len(writer.parts) + 1))
        others = (other for parts in above for other in by_directory.get(parts, ()))
        if other := next((o for o in others if _collide(project, o, writer)), None):
            is_same = other.parts == writer.parts
            how = "is also" if is_same else f"is inside {other.written}, which is"
            problem = f"{writer.written} {how} where {describe(other.path)} writes"
            fix = "give each node a directory of its own, with neither inside the other"
            yield Finding(writer.key_path, problem, fix)
        by_directory.setdefault(writer.parts, []).append(writer)


def _collide(project: Project, one: _Writer, other: _Writer) -> bool:
    return one.parts != other.parts or not are_alternatives(project, one.path, other.path)


def _writers(
    graph: Workflow | Foreach, owner: NodePath, outer: KeyPath, params: Mapping[str, str]
) -> Iterator[_Writer]:
    loop = graph if isinstance(graph, Foreach) else None
    for name, node in graph.nodes.items():
        path, key_path = (*owner, name), (*outer, "nodes", name)
        own = {**params, **{k: _spelled(v, params, owner) for k, v in node.params.items()}}
        if node.directory and node.sql is not None:
            parts = tuple(_spelled(node.directory, own, owner).strip("/").split("/"))
            yield _Writer(parts, path, (*key_path, "write"), node.directory, loop)
        if node.foreach:
            yield from _writers(node.foreach, path, (*key_path, "foreach"), own)


def _shared_by_items(loop: Foreach, key_path: KeyPath, written: str) -> Findings:
    is_listed = isinstance(loop.items, list)
    if not is_listed or len(set(map(repr, loop.items))) > 1:
        yield Finding(
            key_path,
            f"each item of the loop writes to {written}, which can hold the result of only one",
            "put ${loop.item} or ${loop.index} in the path",
            warning=not is_listed or any(node.branch for node in loop.nodes.values()),
        )


def _spelled(text: str, params: Mapping[str, str], owner: NodePath) -> str:
    """With each parameter's own text in its place. Other variables are marked as the owner's."""

    def spell(found: re.Match[str]) -> str:
        if re.fullmatch(TIME_EXPRESSION, found[0]) and found[0][2:-1] not in params:
            return found[0]
        reference = parse_reference(found[0])
        if reference.source == "interval":
            return found[0]
        name = f"workflow.{reference.name}" if reference.source == "workflow" else reference.name
        if reference.source in ("param", "workflow"):
            # A value cannot add a directory.
            return params.get(name, f"${{{owner[0]} {reference.name}}}").replace("/", "%2F")
        return f"\0{'.'.join(owner)} {found[0].replace('/', '%2F')}\0"

    return VARIABLE.sub(spell, text)
