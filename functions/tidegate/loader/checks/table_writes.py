"""Refuses nodes that would undo each other's writes to a table."""

from tidegate.loader.checks.findings import Finding, Findings
from tidegate.project.model import Project
from tidegate.project.nodes import TableWrite
from tidegate.workflows.nodes.sql.ownership import are_alternatives, describe
from tidegate.workflows.nodes.sql.tables.history import Reached, table_writers

_OWN_COLUMNS = ("_run_time", "_run_key")


def check_table_writes(project: Project) -> Findings:
    # A subflow's node is reached once for each caller, and is reported once.
    findings: dict[object, Finding] = {}
    earlier: dict[str, list[Reached]] = {}
    for each in table_writers(project):
        others = earlier.setdefault(each.write.table, [])
        clashes = (found for other in others for found in _clashes(project, other, each))
        if found := next(_mistakes(each), None) or next(clashes, None):
            findings.setdefault(each.key_path, found)
        others.append(each)
    yield from findings.values()


def _mistakes(writer: Reached) -> Findings:
    write, key_path = writer.write, (*writer.key_path, "write")
    key = [each.lower() for each in write.key]
    if write.replace and key:
        problem = "`replace: all` drops the table's rows, so there are none to merge with by `key`"
        yield Finding(key_path, problem, "remove one of the two")
    if "" in key or len(set(key)) < len(key):
        yield Finding((*key_path, "key"), "the key has an empty or repeated name", "remove that")
    for name in filter(_OWN_COLUMNS.__contains__, key):
        problem = f"{name} is set by the write, so it cannot be in the key"
        yield Finding((*key_path, "key"), problem, "remove `key` to keep the rows of each time")
    if write.replace and any(len(path) > 2 for path in writer.chain):
        problem = f"each item of the loop would replace all of table {write.table}"
        yield Finding(key_path, problem, "remove `replace`, and each item keeps its own rows")


def _clashes(project: Project, other: Reached, writer: Reached) -> Findings:
    key_path, table = (*writer.key_path, "write"), writer.write.table
    ours, theirs = _mode(writer.write), _mode(other.write)
    # A table that is merged into may also be rebuilt now and then.
    is_rebuild = any(a.write.replace and b.write.key for a, b in ((other, writer), (writer, other)))
    if ours != theirs and not is_rebuild:
        problem = (
            f"table {table} is written {ours} here, but {theirs} in {describe(other.chain[-1])}"
        )
        yield Finding(key_path, problem, "write it in one way, or give each a table of its own")
    elif writer.write.replace and other.write.replace and _run_together(project, other, writer):
        problem = f"a run replaces all of table {table} twice, also by {describe(other.chain[0])}"
        yield Finding(key_path, problem, "remove `replace` from both, or give each its own table")


def _mode(write: TableWrite) -> str:
    if write.key:
        return f"by the key [{', '.join(sorted(map(str.lower, write.key)))}]"
    return "whole" if write.replace else "by scheduled time"


def _run_together(project: Project, one: Reached, other: Reached) -> bool:
    first, second = next((a, b) for a, b in zip(one.chain, other.chain, strict=False) if a != b)
    return first[0] == second[0] and not are_alternatives(project, first, second)
