"""A run's inputs and outputs, as JSON: inline while they are small, else by reference."""

from typing import Any

from tidegate.backends.blobs import Blob, fetch
from tidegate.events import exact_json
from tidegate.runtime.invocation import Runtime

# A run's item is written again for each node, and an attempt's only twice.
IN_RUN_MAX_BYTES = 2 * 1024
IN_ATTEMPT_MAX_BYTES = 32 * 1024


def objects_prefix(run_id: str) -> str:
    return f"runs/{run_id}/"


def store_json(
    rt: Runtime, run_id: str, name: str, data: bytes, inline_max_bytes: int = IN_RUN_MAX_BYTES
) -> Blob:
    if len(data) <= inline_max_bytes:
        return Blob(inline=data)
    key = objects_prefix(run_id) + name
    # A crash just after leaves an object that the repeat finds, and that goes with the run.
    rt.objects.state.create(key, [data])
    return Blob(key=key)


def read_json(rt: Runtime, blob: Blob | None) -> Any:
    return None if blob is None else exact_json.loads(fetch(rt.objects.state, blob))
