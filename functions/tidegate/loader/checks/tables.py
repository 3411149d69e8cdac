"""Checks of table sinks' settings, and of the names of the project's tables."""

from collections.abc import Iterator

from tidegate.lake.columns import column_type
from tidegate.loader.checks.findings import Finding, Findings
from tidegate.project.model import Project
from tidegate.project.nodes import TableWrite
from tidegate.project.sinks import Sink
from tidegate.project.values import KeyPath
from tidegate.project.workflows import Node

_TIME_COLUMN = "_time"


def check_tables(project: Project) -> Findings:
    for name, sink in project.sinks.items():
        yield from _check_settings(sink, ("sinks", name))
        if sink.table:
            yield from _check_columns(sink, ("sinks", name))
    yield from _check_names(project)


def _check_settings(sink: Sink, key_path: KeyPath) -> Findings:
    given = [key for key, value in sink if key in sink.model_fields_set and value is not None]
    for key in given:
        if sink.table and key in ("format", "compression", "suffix"):
            problem = f"{key} does not apply to a table, whose files are always zstd Parquet"
            yield Finding((*key_path, key), problem, "remove it")
        elif not sink.table and key == "period":
            fix = "remove it: a path with {dd} seals days, and one with {HH} too seals hours"
            yield Finding((*key_path, key), "period applies only to a table", fix)
        elif not sink.table and key in ("key", "delete_when", "version"):
            fix = "put table: NAME in place of path, or remove it"
            yield Finding((*key_path, key), f"{key} applies only to a table", fix)
        elif key in ("delete_when", "version") and "key" not in given:
            fix = "add key: [COLUMN], or remove it"
            yield Finding((*key_path, key), f"{key} applies only to a table with a key", fix)
        elif key == "key" and not sink.key:
            fix = "name them, as in key: [id], or remove it to keep every event as a row"
            yield Finding((*key_path, key), "the key has no columns", fix)


def _check_columns(sink: Sink, key_path: KeyPath) -> Findings:
    keys: set[str] = set()
    for index, column in enumerate(sink.key):
        where = (*key_path, "key", index)
        if not column.strip():
            yield Finding(where, "a column of the key has no name", "name it, or remove it")
        elif column.lower() in keys:
            yield Finding(where, f"the key has the column {column} twice", "keep one")
        elif column.lower() == _TIME_COLUMN:
            problem = f"{column} cannot be in the key, since Tidegate sets it for each event"
            yield Finding(where, problem, "use a column of the content")
        elif "," in column:
            problem = f"{column!r} is taken for the name of one column"
            yield Finding(where, problem, f"write several as [{column}]", warning=True)
        keys.add(column.lower())
    for column, sql_type in sink.columns.items():
        where = (*key_path, "columns", column)
        if column.lower() == _TIME_COLUMN:
            problem = f"{column} is the table's own column, which holds the sink's time"
            yield Finding(where, problem, "remove it, and choose its value with `time`")
        elif column.lower() in keys and _is_nested(sql_type):
            problem = f"the key column {column} is {sql_type}, but a key's values are single ones"
            fix = "give it a type such as bigint or varchar, or map its parts to columns"
            yield Finding(where, problem, fix)


def _is_nested(sql_type: str) -> bool:
    try:
        found = column_type(sql_type)
    except ValueError:
        return False  # The sink's own check reports it.
    return bool(found.element or found.members) or found.sql == "JSON"


def _check_names(project: Project) -> Findings:
    """Each table has one kind of writer, and each view in `tidegate query` one meaning."""
    sinks = {name.lower(): name for name in project.sinks}
    seen: dict[str, tuple[str, str | None]] = {}
    for table, sink, where in _writers(project):
        view = table.rpartition(".")[2]
        is_first = view not in seen
        first, first_sink = seen.setdefault(view, (table, sink))
        if first != table:
            problem = f"the tables {first} and {table} would both be the view {view} in a query"
            yield Finding(where, problem, "rename one")
        elif first_sink and sink and not is_first:
            problem = f"the sinks {first_sink} and {sink} both write the table {table}"
            yield Finding(where, problem, "send both pipes to one sink, or give each a table")
        elif first_sink and not sink:
            problem = f"the table {table} is written by sink {first_sink}, so no node can write it"
            yield Finding(where, problem, "write to a table of its own")
        elif is_first and (named := sinks.get(view)) and project.sinks[named].table != table:
            problem = f"the table {table} and sink {named} would both be the view {view} in a query"
            yield Finding(where, problem, "rename the table")


def _writers(project: Project) -> Iterator[tuple[str, str | None, KeyPath]]:
    """Each table with the sink that writes it, and then each with None for a node."""
    for name, sink in project.sinks.items():
        if sink.table:
            yield sink.table, name, ("sinks", name, "table")
    for name, workflow in project.workflows.items():
        yield from _of_nodes(workflow.nodes, ("workflows", name))


def _of_nodes(nodes: dict[str, Node], outer: KeyPath) -> Iterator[tuple[str, None, KeyPath]]:
    for name, node in nodes.items():
        if isinstance(node.write, TableWrite):
            yield node.write.table, None, (*outer, "nodes", name, "write", "table")
        if node.foreach:
            yield from _of_nodes(node.foreach.nodes, (*outer, "nodes", name, "foreach"))
