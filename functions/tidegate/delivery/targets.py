"""Hands one batch to a workflow, a function or a forward."""

from collections.abc import Sequence

from tidegate.connectors.producer import Outgoing, forward
from tidegate.errors import TidegateError, UnavailableError
from tidegate.events import exact_json
from tidegate.journal.archive import deliveries
from tidegate.journal.cursors import Batch
from tidegate.journal.prepared import REASON_MAX_CHARACTERS, UNORDERED, Item
from tidegate.project.pipes import Target
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.usercode import load_function
from tidegate.workflows.runs.creation import start_event_run


def push(rt: Runtime, pipe: str, target: Target, batch: Batch, items: Sequence[Item]) -> str | None:
    """Returns why the push failed, or None.

    An outage while recording a run is raised instead. The run may exist, so the batch must
    never be dead-lettered, from where a redrive would put its events in a second run.
    """
    run = ""
    try:
        if target.forward:
            group = order_key(batch)
            forward(rt, target.forward, [Outgoing(item.id, item.body, group) for item in items])
        elif target.function:
            _call(rt, target.function, _as_array(items))
        elif target.workflow:
            key = f"{pipe}-{batch.number:012d}"
            run = start_event_run(
                rt, target.workflow, at_ms=batch.cut_ms, key=key, input_json=_as_array(items)
            )
    except (Exception, SystemExit) as error:
        is_ours = isinstance(error, TidegateError)
        is_refusal = is_ours and not isinstance(error, UnavailableError)
        if target.workflow and not is_refusal:
            raise
        text = str(error) if is_ours else f"{type(error).__name__}: {error}"
        return text[:REASON_MAX_CHARACTERS].encode(errors="replace").decode()
    deliveries.note(rt, pipe, target.name, batch.number, items, "delivered", run)
    return None


def order_key(batch: Batch) -> str:
    return "" if batch.partition == UNORDERED else batch.partition[1:]


def _as_array(items: Sequence[Item]) -> bytes:
    return b"[" + b",".join(item.body for item in items) + b"]"


def _call(rt: Runtime, function: str, array: bytes) -> None:
    if not function.startswith("arn:"):
        load_function(rt, function)(exact_json.loads(array))
        return
    # No retry by the SDK, and no read timeout before our own: either would call it twice.
    client = rt.services.client("lambda", read_timeout_s=900, retry=False)
    reply = client.invoke(FunctionName=function, Payload=array)
    if reply.get("FunctionError"):
        detail = reply["Payload"].read(REASON_MAX_CHARACTERS).decode(errors="replace")
        raise TidegateError(f"the function failed: {detail}")
