"""The `sql` node: fetches the views' objects, has the child query them, and stores the result."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from tidegate.project.nodes import TableView, TableWrite
from tidegate.project.values import MB
from tidegate.project.workflows import Node, each_node
from tidegate.workflows.definition.variables import VARIABLE, parse_reference, render_text
from tidegate.workflows.nodes import keys, lake, locations
from tidegate.workflows.nodes.child_pool import ChildDiedError, run_in_child
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES, NodeError, Outcome, Succeeded
from tidegate.workflows.nodes.lake import OUTGROWN, Readable
from tidegate.workflows.nodes.locations import Location, Selection
from tidegate.workflows.nodes.sql import writes
from tidegate.workflows.nodes.sql.literals import render_sql
from tidegate.workflows.nodes.sql.views import View, fetch, sink_view, table_view
from tidegate.workflows.nodes.steady import read_whole
from tidegate.workflows.nodes.supervision import Supervisor

_SKIPPED_SHOWN = 5
# Taken by the worker and by the child's Python, before DuckDB gets a share of the rest.
_OVERHEAD_BYTES = 256 * MB
_MEMORY_MIN_BYTES = 128 * MB


def start(supervisor: Supervisor) -> Outcome:
    attempt = supervisor.attempt
    text = render_sql(str(attempt.node.sql), attempt.scope)
    if isinstance(attempt.node.write, TableWrite):
        return _to_table(supervisor, text, attempt.node.write)
    if attempt.node.directory is None:
        with supervisor.scratch() as scratch:
            return Succeeded(_query(supervisor, text, scratch, None))
    directory = locations.write_directory(
        supervisor.rt.project, attempt.node.directory, attempt.scope
    )
    write = writes.Write(supervisor, directory)
    with supervisor.scratch() as scratch:
        result = {"path": str(scratch / "result.parquet"), "stamp": write.footer_text}
        output = {"path": str(directory), "rows": _query(supervisor, text, scratch, result)}
        newer = write.store(Path(result["path"]))
    if newer is None:
        return Succeeded(output)
    supervisor.log.say(
        f"{directory} holds the result of a newer run, {newer}, and is left as it is. "
        "Only this run's own sql nodes get these rows from it"
    )
    return Succeeded(output | {"superseded_by": newer})


def _to_table(supervisor: Supervisor, text: str, settings: TableWrite) -> Outcome:
    from tidegate.workflows.nodes.sql.tables.write import Write

    write, time_ms = Write(supervisor, settings), supervisor.attempt.scheduled_ms
    with supervisor.scratch() as scratch:
        folder = scratch / "result"
        result = {"folder": str(folder), "key": settings.key, "time_ms": time_ms}
        answer = _query(supervisor, text, scratch, result)
        return Succeeded(write.store(answer, folder, _memory_bytes(supervisor)))


def _query(supervisor: Supervisor, text: str, scratch: Path, result: dict[str, Any] | None) -> Any:
    attempt = supervisor.attempt
    names = [n for n in {**attempt.periods, **attempt.node.read} if n.lower() in text.lower()]
    task = {
        "sql": text,
        "views": [
            read_whole(partial(_view, supervisor, name, scratch / str(n)))
            for n, name in enumerate(names)
        ],
        "scratch": str(scratch),
        "result": result,
        "memory_bytes": _memory_bytes(supervisor),
        "output_max_bytes": OUTPUT_MAX_BYTES,
        "outgrown": OUTGROWN,
    }
    try:
        return run_in_child(supervisor, "sql:query", task)
    except ChildDiedError as error:
        if error.out_of_memory:
            raise NodeError(f"the data outgrew this function's memory; {OUTGROWN}") from error
        raise


def _memory_bytes(supervisor: Supervisor) -> int:
    deployed_mb = int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "0"))
    whole_bytes = deployed_mb * MB or supervisor.rt.project.runtime.memory_bytes
    return max((whole_bytes - _OVERHEAD_BYTES) * 3 // 4, _MEMORY_MIN_BYTES)


def _view(supervisor: Supervisor, name: str, folder: Path) -> dict[str, Any]:
    rt, attempt = supervisor.rt, supervisor.attempt
    source = attempt.node.read.get(name)
    if isinstance(source, str):
        view = View(name, _selected(supervisor, name, source), {})
    elif isinstance(source, TableView):
        from tidegate.workflows.nodes.sql.tables.private import own_view

        view = own_view(supervisor, name, source.table) or table_view(rt, name, source.table)
    elif table := rt.project.sink(source.sink if source else name).table:
        view = table_view(rt, name, table, None if source else lake.period_spans(rt, attempt, name))
    elif source:
        view = sink_view(rt, name, source.sink, lake.all_objects(rt, source.sink))
    else:
        view = sink_view(rt, name, name, lake.period_objects(rt, attempt, name))
    supervisor.log.say(f"View {name}: {len(view.objects)} objects, {view.size_bytes} bytes")
    fix = "read less, or run the query with `job: athena`"
    fetched = fetch(
        rt, view, folder, machine="this function", too_large=fix, check=supervisor.check
    )
    old = _old_parts(view.objects, folder)
    return fetched | {"files": [file for file in fetched["files"] if file[0] not in old]}


def _selected(supervisor: Supervisor, view: str, path: str) -> list[Readable]:
    attempt = supervisor.attempt
    workflow = supervisor.rt.project.workflows.get(attempt.workflow)
    reference = parse_reference(path) if VARIABLE.fullmatch(path) else None
    givers: list[Node] = []
    if workflow and reference and (reference.source, reference.path) == ("nodes", ".path"):
        givers = [node for at, node in each_node(workflow.nodes) if at[-1] == reference.name]
    # The path that `write` or `wait_for` gave is already one, so it is not encoded again.
    if givers and all(node.directory for node in givers):
        selection = locations.written_at(render_text(path, attempt.scope))
    elif givers and all(node.wait_for for node in givers):
        selection = Selection(locations.split_bucket(render_text(path, attempt.scope)))
    else:
        selection = locations.select(path, attempt.scope)
    objects, skipped = lake.selected_objects(supervisor.rt, selection)
    if skipped:
        shown = ", ".join(skipped[:_SKIPPED_SHOWN]) + ", ..." * (len(skipped) > _SKIPPED_SHOWN)
        supervisor.log.say(f"View {view}: skipped as markers or work files: {shown}")
    return _with_private_results(supervisor, objects)


def _with_private_results(supervisor: Supervisor, objects: list[Readable]) -> list[Readable]:
    """A run reads what it wrote, even where a newer run's result has stayed in place."""
    results = {
        Location(each.bucket, each.key.removesuffix(keys.RESULT_NAME)): each
        for each in objects
        if each.key.endswith(f"/{keys.RESULT_NAME}")
    }
    if not results:
        return objects
    private = writes.private_results(supervisor.rt, supervisor.attempt.run_id, results)
    copies = {results[directory].key: key for directory, key in private.items()}
    return [each._replace(private_key=copies.get(each.key, "")) for each in objects]


def _old_parts(objects: list[Readable], folder: Path) -> set[int]:
    """The further parts of a result that has been replaced, which a killed `write` has left."""
    numbers = {each.key: n for n, each in enumerate(objects)}
    old = set()
    for key, number in numbers.items():
        name = key.rpartition("/")[2]
        first = numbers.get(key.removesuffix(name) + keys.RESULT_NAME, number)
        is_further = first != number and keys.PART_NAME.fullmatch(name)
        if is_further and writes.has_old_parts(folder / str(first)):
            old.add(number)
    return old
