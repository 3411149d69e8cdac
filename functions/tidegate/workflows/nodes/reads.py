"""The views of a `sql`, `python` or `shell` node: finds their objects, and fetches them."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tidegate.lake.columns import quote_name
from tidegate.project.nodes import TableView
from tidegate.project.values import MB
from tidegate.project.workflows import Node, each_node
from tidegate.workflows.definition.variables import VARIABLE, parse_reference, render_text
from tidegate.workflows.nodes import keys, lake, locations
from tidegate.workflows.nodes.child_pool import Answers, ChildDiedError, run_in_child
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES, Attempt, NodeError
from tidegate.workflows.nodes.lake import OUTGROWN, Readable
from tidegate.workflows.nodes.locations import Location, Selection
from tidegate.workflows.nodes.sql import writes
from tidegate.workflows.nodes.sql.views import View, fetch, room_in, sink_view, split, table_view
from tidegate.workflows.nodes.steady import or_rerun, read_whole
from tidegate.workflows.nodes.supervision import Supervisor

_SKIPPED_SHOWN = 5
# Taken by the worker and by the child's Python, before DuckDB gets a share of the rest.
_OVERHEAD_BYTES = 256 * MB
_MEMORY_MIN_BYTES = 128 * MB

Fetched = dict[str, Any]  # the arguments of `Views.create`


def view_names(attempt: Attempt) -> list[str]:
    return list({**attempt.periods, **attempt.node.read})


def require_view(attempt: Attempt, name: str) -> None:
    if name not in (names := view_names(attempt)):
        others = f", only {', '.join(names)}" if names else ""
        raise NodeError(
            f"this node has no view named {name}{others}; "
            f"add it to `read`, or add {{sink: {name}}} to `after`"
        )


def query(
    supervisor: Supervisor,
    task: dict[str, Any],
    names: list[str],
    scratch: Path,
    answers: Answers | None = None,
) -> Any:
    """Fetches these views, and has a child run the task's `sql` over them."""

    def whole(name: str, folder: Path) -> Fetched:
        return _fetch(supervisor, _view(supervisor, name), folder)

    task = task | {
        "views": [read_whole(partial(whole, v, scratch / str(n))) for n, v in enumerate(names)],
        "scratch": str(scratch),
        "output_max_bytes": OUTPUT_MAX_BYTES,
    }
    try:
        return run_in_child(supervisor, "sql:query", task | _limits(supervisor), answers)
    except ChildDiedError as error:
        if error.out_of_memory:
            raise NodeError(f"the data outgrew this function's memory; {OUTGROWN}") from error
        raise


def write_parquet(supervisor: Supervisor, name: str, path: Path) -> None:
    require_view(supervisor.attempt, name)
    task = {"sql": f"FROM {quote_name(name)}", "expect": [], "result": {"path": str(path)}}
    with supervisor.scratch() as scratch:
        query(supervisor, task, [name], scratch)


def parts(supervisor: Supervisor, name: str, folder: Path) -> Iterator[dict[str, Any]]:
    """Fetches a view into the folder, a part at a time if it does not fit on the disk.

    A table has its types. Other parts come twice, first to be typed together.
    """

    def begin() -> tuple[View, list[View], Fetched]:
        view = _view(supervisor, name)
        first, *others = split(view, room_in(folder.parent))
        return view, [first, *others], _fetch(supervisor, first, folder)

    view, found, first = read_whole(begin)
    steps = [(part, False) for part in found]
    if len(found) > 1 and not view.table:
        steps = [(part, True) for part in found] + steps
    directories = {str(each.partitions): each.partitions for each in view.objects}
    shared = _limits(supervisor) | {"directories": [*directories.values()] * (len(found) > 1)}
    with or_rerun():
        for number, (part, types_only) in enumerate(steps):
            fetched = _fetch(supervisor, part, folder) if number else first
            yield shared | {"view": fetched, "types_only": types_only}


def memory_bytes(supervisor: Supervisor) -> int:
    """DuckDB's share."""
    deployed_mb = int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "0"))
    whole_bytes = deployed_mb * MB or supervisor.rt.project.runtime.memory_bytes
    return max((whole_bytes - _OVERHEAD_BYTES) * 3 // 4, _MEMORY_MIN_BYTES)


def _limits(supervisor: Supervisor) -> dict[str, Any]:
    return {"memory_bytes": memory_bytes(supervisor), "outgrown": OUTGROWN}


def _view(supervisor: Supervisor, name: str) -> View:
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
    return view


def _fetch(supervisor: Supervisor, view: View, folder: Path) -> Fetched:
    fix = "read less, or run the query with `job: athena`"
    fetched = fetch(
        supervisor.rt, view, folder, machine="this function", too_large=fix, check=supervisor.check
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
