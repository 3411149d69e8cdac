"""`foreach` and `subflow` nodes, whose work is done by child runs. They hold no worker.

Every step here is safe to repeat, since a child's id follows from its caller's attempt.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Expect
from tidegate.backends.stored import Stored
from tidegate.errors import TidegateError, UnavailableError
from tidegate.events import exact_json
from tidegate.project.values import spell_duration
from tidegate.project.workflows import ITEMS_MAX, SUBFLOW_DEPTH_MAX
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.definition.variables import render_tree
from tidegate.workflows.definition.versions import keep_definition
from tidegate.workflows.dependencies.waiters import await_notification
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES, NodeError
from tidegate.workflows.runs import attempts, repairs, slots
from tidegate.workflows.runs.attempts import Record, record_key, write_record
from tidegate.workflows.runs.creation import create, new_run
from tidegate.workflows.runs.ids import child_stem, loop_partition, parse_id, run_id
from tidegate.workflows.runs.scopes import interval_of, is_by_hand, outputs_of, view_of
from tidegate.workflows.runs.state import NO_SLOT, AttemptId, Caller, NodeState, Pool, Run, Status
from tidegate.workflows.runs.store import amend, creation_writes, graph_of, load_run
from tidegate.workflows.runs.values import IN_ATTEMPT_MAX_BYTES, store_json

# Each takes up to three of a transaction's hundred writes.
_RUNS_AT_ONCE = 33
_NAMED_FAILURES_MAX = 5


def children_of(
    rt: Runtime, run: Run, graph: Graph, node: int, attempt: int, *, reverse: bool = False
) -> Iterator[Run]:
    stem = child_stem(run.id, node, attempt)
    if subflow := graph.nodes[node].subflow:
        child = load_run(rt, run_id(subflow, run.scheduled_ms, "subflow", stem))
        return iter([child] if child else [])
    found = stored.load_all(rt.table, loop_partition(stem), Run, reverse=reverse)
    return (each.value for each in found)


def advance(rt: Runtime, run: Run, graph: Graph, node: int) -> Record | None:
    """Makes the node's child runs, or waits for them. Returns its result once there is one."""
    state, timeout_ms = run.nodes[node], graph.nodes[node].timeout_ms
    state.next_ms = None if timeout_ms is None else state.started_ms + timeout_ms
    try:
        if state.children is None:
            state.children = _make(rt, run, graph, node)
        if not _is_awaited(rt, run, graph, node):
            name, secrets = f"{node}-{state.attempt}", Secrets()
            data = _output(rt, run, graph, node, secrets)
            blob = store_json(rt, run.id, name, data, IN_ATTEMPT_MAX_BYTES)
            hidden = attempts.store_secrets(rt, run.id, name, secrets.values)
            record = Record("succeeded", state.started_ms, rt.now_ms(), output=blob, secrets=hidden)
        elif timeout_ms is not None and rt.now_ms() >= state.started_ms + timeout_ms:
            run.stop_if_running(node)
            raise NodeError(f"timed out after {spell_duration(timeout_ms)}")
        else:
            return None
    except (UnavailableError, ConflictError):
        raise
    except TidegateError as error:
        record = Record("failed", state.started_ms, rt.now_ms(), error=str(error))
    key = record_key(run.id, node, state.attempt)
    return write_record(rt, Stored(key, record, Expect.ABSENT), record).value


def kill_children(rt: Runtime, run: Run, graph: Graph, which: AttemptId) -> None:
    def kill(child: Run) -> bool:
        return repairs.kill(child, graph_of(rt, child), rt.now_ms(), alert=False)

    # The last in the queue goes first, so that none takes a slot that another's end sets free.
    for child in list(children_of(rt, run, graph, which.node, which.attempt, reverse=True)):
        if not child.ended:
            amend(rt, child.id, kill)


def _is_awaited(rt: Runtime, run: Run, graph: Graph, node: int) -> bool:
    """Whether a child has yet to end. If so, this node is notified when it does."""
    for child in children_of(rt, run, graph, node, run.nodes[node].attempt, reverse=True):
        if not child.ended:
            await_notification(rt, child.workflow, parse_id(child.id).sort, run, node)
            if (again := load_run(rt, child.id)) and not again.ended:
                return True
            # The others were read before this one ended, so they are read afresh.
            raise ConflictError(f"{child.id} has just ended; look again")
    return False


def _output(rt: Runtime, run: Run, graph: Graph, node: int, secrets: Secrets) -> bytes:
    children = list(children_of(rt, run, graph, node, run.nodes[node].attempt))
    failed = [child.id for child in children if child.status is not Status.SUCCEEDED]
    if failed:
        share = f"{len(failed)} of {len(children)} items" if graph.nodes[node].foreach else "it"
        raise NodeError(f"{share} failed; see {', '.join(failed[:_NAMED_FAILURES_MAX])}")
    objects, size_bytes = [], 0
    for child in children:
        names = graph_of(rt, child).names
        outputs = outputs_of(rt, child, list(range(len(names))), secrets)
        objects.append(exact_json.dumps({name: outputs.get(i) for i, name in enumerate(names)}))
        if (size_bytes := size_bytes + len(objects[-1])) > OUTPUT_MAX_BYTES:
            raise NodeError(
                f"the nested outputs come to over {OUTPUT_MAX_BYTES >> 20}MB; "
                "store the data, and return its path"
            )
    return objects[0] if graph.nodes[node].subflow else b"[" + b",".join(objects) + b"]"


def _make(rt: Runtime, run: Run, graph: Graph, node: int) -> int:
    """Makes the child runs that are missing. Returns how many there are in all."""
    settings, secrets = graph.nodes[node], Secrets()
    scope, _ = view_of(rt, run, graph, node, secrets)
    depth = (run.caller.depth if run.caller else 0) + (settings.subflow is not None)
    caller = Caller(run.id, node, run.nodes[node].attempt, depth)
    if settings.subflow is not None:
        params = {name: scope.node_params[name] for name in settings.params}
        _make_subflow(rt, run, caller, settings.subflow, params, secrets)
        return 1
    assert settings.foreach is not None
    items = _items(render_tree(settings.foreach.items, scope), secrets)
    _make_loop(rt, run, caller, graph, items, secrets)
    return len(items)


def _items(value: Any, secrets: Secrets) -> list[Any]:
    if isinstance(value, str):
        # A shell's output and a parameter are text, which may spell a list.
        with suppress(ValueError):
            value = exact_json.loads(value)
    if not isinstance(value, list):
        shown = repr(exact_json.as_text(secrets.mask(value))[:100])
        raise NodeError(f"`items` is {shown}, which is not a list; give a JSON array")
    if len(value) > ITEMS_MAX:
        raise NodeError(
            f"`items` has {len(value):,} items, and the limit is {ITEMS_MAX:,}; "
            "let each item be a group of them"
        )
    return value


def _make_subflow(
    rt: Runtime, run: Run, caller: Caller, name: str, params: dict[str, Any], secrets: Secrets
) -> None:
    if caller.depth > SUBFLOW_DEPTH_MAX:
        raise NodeError(f"subflows nest more than {SUBFLOW_DEPTH_MAX} deep; flatten them")
    stem = child_stem(run.id, caller.node, caller.attempt)
    child = new_run(rt, name, keep_definition(rt, name), run.scheduled_ms, "subflow", stem)
    _inherit(child, run, caller)
    child.interval = interval_of(run, graph_of(rt, run))
    data = exact_json.dumps(params)
    child.params = store_json(rt, child.id, "params", data)
    if writes := attempts.given_secrets_writes(rt, child, secrets.found_in(data)):
        # A crash just after leaves the caller due, and it makes the run that this goes with.
        rt.table.write(*writes)
    if run.backfill:
        # The backfill's own slots bound it, and it must not take a live run's.
        child.pool, child.slot = None, NO_SLOT
    create(rt, child)


def _make_loop(
    rt: Runtime, run: Run, caller: Caller, graph: Graph, items: list[Any], secrets: Secrets
) -> None:
    name, settings = graph.names[caller.node], graph.nodes[caller.node].foreach
    assert settings is not None
    stem = child_stem(run.id, caller.node, caller.attempt)
    made = {item.key.sort for item in rt.table.query(loop_partition(stem))}
    missing = []
    for index, item in enumerate(items):
        suffix = f"{stem}-{index:04d}"
        child = new_run(rt, run.workflow, run.definition, run.scheduled_ms, "loop", suffix)
        if parse_id(child.id).sort not in made:
            _inherit(child, run, caller)
            child.nodes = [NodeState() for _ in settings.nodes]
            child.loop_path, child.interval = (*run.loop_path, name), run.interval
            child.params = run.params if is_by_hand(run) else None
            child.pool = Pool(loop_partition(stem), settings.parallel, suffix)
            data = exact_json.dumps([item, index])
            child.item = store_json(rt, child.id, "item", data)
            given = attempts.given_secrets_writes(rt, child, secrets.found_in(data))
            missing.append([*creation_writes([child], None), *given])
    for start in range(0, len(missing), _RUNS_AT_ONCE):
        some = missing[start : start + _RUNS_AT_ONCE]
        # A crash just after leaves the caller due, and it makes the rest.
        rt.table.write(*(write for writes in some for write in writes))
    slots.admit(rt, Pool(loop_partition(stem), settings.parallel, ""))


def _inherit(child: Run, run: Run, caller: Caller) -> None:
    child.caller, child.backfill, child.input = caller, run.backfill, run.input
    if run.kind == "manual" or run.caller:
        child.created_ms = run.created_ms  # its delays count from the same moment
