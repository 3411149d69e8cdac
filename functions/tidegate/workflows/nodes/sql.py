"""The `sql` node: fetches the views' objects, has the child query them, and stores the result.

DuckDB sees only local files, so it needs no extension and no credentials of its own.
"""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tidegate.backends.ports import Bucket
from tidegate.project.nodes import SinkView
from tidegate.project.values import MB
from tidegate.project.workflows import each_node
from tidegate.workflows.nodes import lake, locations
from tidegate.workflows.nodes.children import ChildDiedError, run_in_child
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES, NodeError, Outcome, Succeeded
from tidegate.workflows.nodes.lake import OUTGROWN, Readable
from tidegate.workflows.nodes.sql_text import render_sql
from tidegate.workflows.nodes.supervision import Supervisor
from tidegate.workflows.variables import VARIABLE, parse_reference

# botocore keeps ten connections.
_DOWNLOADS_AT_ONCE = 10
_DOWNLOADS_BETWEEN_CHECKS = 100
# Taken by the worker and by the child's Python, before DuckDB gets a share of the rest.
_OVERHEAD_BYTES = 256 * MB
_MEMORY_MIN_BYTES = 128 * MB


def start(supervisor: Supervisor) -> Outcome:
    rt, attempt = supervisor.rt, supervisor.attempt
    node = attempt.node
    text = render_sql(str(node.sql), attempt.scope)
    directory = None
    if node.write is not None:
        directory = locations.write_directory(rt.project, node.write, attempt.scope)
    with supervisor.scratch() as scratch:
        names = [name for name in {**attempt.periods, **node.read} if name.lower() in text.lower()]
        task = {
            "sql": text,
            "views": [_view(supervisor, name, scratch / str(n)) for n, name in enumerate(names)],
            "scratch": str(scratch),
            "result": str(scratch / "result") if directory else None,
            "memory_bytes": _memory_bytes(supervisor),
            "output_max_bytes": OUTPUT_MAX_BYTES,
            "outgrown": OUTGROWN,
        }
        try:
            output = run_in_child(supervisor, "sql:query", task)
        except ChildDiedError as error:
            if error.out_of_memory:
                raise NodeError(f"the data outgrew this function's memory; {OUTGROWN}") from error
            raise
        if directory is None:
            return Succeeded(output)
        _replace(supervisor, rt.objects.bucket(directory.bucket), directory.key, scratch / "result")
        return Succeeded({"path": str(directory), "rows": output})


def _memory_bytes(supervisor: Supervisor) -> int:
    deployed_mb = int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "0"))
    whole_bytes = deployed_mb * MB or supervisor.rt.project.runtime.memory_bytes
    return max((whole_bytes - _OVERHEAD_BYTES) * 3 // 4, _MEMORY_MIN_BYTES)


def _view(supervisor: Supervisor, name: str, folder: Path) -> dict[str, Any]:
    rt, attempt = supervisor.rt, supervisor.attempt
    source = attempt.node.read.get(name)
    columns: dict[str, str] = {}
    if isinstance(source, str):
        objects = lake.selected_objects(rt, _selection(supervisor, source))
    elif isinstance(source, SinkView):
        objects, columns = lake.all_objects(rt, source.sink), rt.project.sink(source.sink).columns
    else:
        objects, columns = lake.period_objects(rt, attempt, name), rt.project.sink(name).columns
    folder.mkdir()
    paths = _fetch(supervisor, name, objects, folder)
    files = [(str(p), o.format, o.compression) for p, o in zip(paths, objects, strict=True)]
    return {"name": name, "columns": columns, "files": files, "folder": str(folder)}


def _selection(supervisor: Supervisor, path: str) -> locations.Selection:
    """What an ancestor's `write` gave is already a path, so it alone is not encoded again."""
    attempt = supervisor.attempt
    if VARIABLE.fullmatch(path):
        reference = parse_reference(path)
        workflow = supervisor.rt.project.workflows.get(attempt.workflow)
        nodes = each_node(workflow.nodes) if workflow and reference.source == "nodes" else ()
        writes = [node.write for place, node in nodes if place[-1] == reference.name]
        if writes and all(writes) and reference.path == ".path":
            return locations.Selection(locations.split_bucket(str(attempt.scope.value(reference))))
    return locations.select(path, attempt.scope)


def _fetch(supervisor: Supervisor, view: str, objects: list[Readable], folder: Path) -> list[Path]:
    size_bytes = sum(each.size_bytes for each in objects)
    free_bytes = shutil.disk_usage(folder).free
    # The other half is for converting and for spilling.
    if size_bytes > free_bytes // 2:
        raise NodeError(
            f"view {view} is {size_bytes // MB}MB, and this function has room for "
            f"{free_bytes // 2 // MB}MB; read less, or run the query with `job: athena`"
        )
    supervisor.log.say(f"View {view}: {len(objects)} objects, {size_bytes} bytes")
    store = supervisor.rt.objects
    buckets = {name: store.bucket(name) for name in {each.bucket for each in objects}}

    def download(number: int) -> Path:
        readable = objects[number]
        path = folder / readable.partitions / f"{number:06d}"
        path.parent.mkdir(parents=True, exist_ok=True)
        buckets[readable.bucket].download(readable.key, path)
        return path

    paths: list[Path] = []
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        fetch_all = map if supervisor.rt.is_local else pool.map
        for first in range(0, len(objects), _DOWNLOADS_BETWEEN_CHECKS):
            supervisor.check()
            paths += fetch_all(download, range(len(objects))[first:][:_DOWNLOADS_BETWEEN_CHECKS])
    return paths


def _replace(supervisor: Supervisor, bucket: Bucket, directory: str, result: Path) -> None:
    old_keys = [info.key for info in bucket.list(directory)]
    for key in filter(locations.SINK_OBJECT.search, old_keys):
        raise NodeError(
            f"writing would replace {directory}, which holds a sink's object ({key}); "
            "write to a directory of its own"
        )
    # An attempt that was killed meanwhile must not overwrite its successor's result.
    supervisor.check()
    parts = {directory + part.name: part for part in sorted(result.iterdir())}
    # A crash among these writes leaves old parts beside new ones, until the next attempt.
    # A result of one part replaces another of one part at a stroke.
    for key, part in parts.items():
        bucket.put(key, part.read_bytes())
    bucket.delete([key for key in old_keys if key not in parts])
