"""Carries out one attempt of one node, under a lease, and records its result."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Expect, Put
from tidegate.backends.stored import Stored
from tidegate.errors import TidegateError, UnavailableError
from tidegate.events import exact_json
from tidegate.observability import count, logger
from tidegate.project.workflows import Node
from tidegate.runtime import leases
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.definition.variables import Scope
from tidegate.workflows.nodes import kinds
from tidegate.workflows.nodes.contract import (
    CODE_TIMEOUT_MAX_MS,
    Attempt,
    Failed,
    Outcome,
    Succeeded,
    Waiting,
)
from tidegate.workflows.runs.attempts import (
    Record,
    log_writes,
    record_key,
    secrets_of,
    store_secrets,
)
from tidegate.workflows.runs.control import TRIES_MAX
from tidegate.workflows.runs.rules import FREE_LOSSES
from tidegate.workflows.runs.scopes import view_of
from tidegate.workflows.runs.state import AttemptId, Run
from tidegate.workflows.runs.store import load_run
from tidegate.workflows.runs.values import IN_ATTEMPT_MAX_BYTES, store_json

# Beyond a node's timeout: for loading its code, and for storing its result.
_SPARE_MS = 15 * SECOND_MS


def needed_ms(node: Node) -> int:
    """How much time a worker must have left to take the node."""
    return min(node.timeout_ms or CODE_TIMEOUT_MAX_MS, CODE_TIMEOUT_MAX_MS) + _SPARE_MS


def perform(rt: Runtime, run: Run, graph: Graph, node: int) -> Record | None:
    """Start or poll the node's current attempt. None if another worker has it."""
    key, now_ms = record_key(run.id, node, run.nodes[node].attempt), rt.now_ms()
    until_ms = min(rt.deadline_ms, now_ms + needed_ms(graph.nodes[node]) + _SPARE_MS)
    claim = Record("leased", now_ms, lease=replace(leases.take(rt), until_ms=until_ms))
    found = _write_or_read(rt, Stored(key, claim, Expect.ABSENT), claim)
    if found.value.phase == "leased" and wants_worker(rt, graph.nodes[node], found.value):
        takeovers = found.value.takeovers + 1
        found = _write_or_read(
            rt, found, replace(found.value, lease=claim.lease, takeovers=takeovers)
        )
    record = found.value
    if record.phase == "leased" and record.lease != claim.lease:
        return None
    if record.phase == "leased" or wants_worker(rt, graph.nodes[node], record):
        try:
            secrets = Secrets(secrets_of(rt, record))
            outcome, arm = _outcome(rt, run, graph, node, record, secrets)
            return _conclude(rt, run, node, found, outcome, arm, secrets)
        except UnavailableError:
            _give_up_lease(rt, found)
            raise
    return record


def wants_worker(rt: Runtime, node: Node, record: Record) -> bool:
    """Whether an attempt is to be polled, or taken over from a worker that died.

    A job is taken over, since starting the same attempt again finds the job that it started.
    """
    if record.phase == "leased":
        may_take_over = node.job is not None and record.takeovers < FREE_LOSSES
        return may_take_over and not leases.is_held(rt, record.lease)
    return record.phase == "waiting" and record.at_ms <= rt.now_ms()


def stop_waiting_work(rt: Runtime, run: Run, graph: Graph, halt: AttemptId) -> None:
    """Stop the job of an attempt that no longer counts. Running code finds out by itself."""
    if graph.nodes[halt.node].job:
        found = stored.load(rt.table, record_key(run.id, halt.node, halt.attempt), Record)
        if found and found.value.phase == "waiting":
            attempt = _attempt(rt, run, graph, halt, found.value.started_ms, Scope(), {})
            kinds.stop(rt, attempt, found.value.token)


def _outcome(
    rt: Runtime, run: Run, graph: Graph, node: int, record: Record, secrets: Secrets
) -> tuple[Outcome, int | None]:
    """What the attempt came to, and the arm that a branch took."""
    try:
        scope, periods = view_of(rt, run, graph, node, secrets)
        if graph.kinds[node] == "branch":
            return _branch(graph.nodes[node], scope)
        which = AttemptId(node, run.nodes[node].attempt)
        attempt = _attempt(rt, run, graph, which, record.started_ms, scope, periods)
        if record.phase == "waiting":
            return kinds.poll(rt, attempt, record.token), None
        return kinds.start(rt, attempt), None
    except UnavailableError:
        raise
    except TidegateError as error:
        return Failed(secrets.scrub(str(error))), None


def _branch(node: Node, scope: Scope) -> tuple[Outcome, int | None]:
    # Imported here: most workers never meet a branch.
    from tidegate.events.patterns import compile_pattern, pattern_fields

    readers: dict[str, Callable[[], Any]] = {
        "params": lambda: scope.params,
        "input": scope.read_input,
        "nodes": lambda: dict(scope.nodes),
    }
    facts: dict[str, Any] = {}
    for number, arm in enumerate(node.branch or ()):
        wanted = {field[0] for field in pattern_fields(arm.when)} if arm.when else set()
        facts |= {name: read() for name, read in readers.items() if name in wanted - set(facts)}
        if arm.when is None or compile_pattern(arm.when)(facts):
            return Succeeded(arm.then, f"Arm {number + 1} matches: {', '.join(arm.then)}\n"), number
    return Succeeded([], "No arm matches\n"), None


def _attempt(
    rt: Runtime,
    run: Run,
    graph: Graph,
    which: AttemptId,
    started_ms: int,
    scope: Scope,
    periods: dict[str, dict[int, int]],
) -> Attempt:
    def is_cancelled() -> bool:
        latest = load_run(rt, run.id)
        return latest is None or not latest.is_running(which.node, which.attempt)

    node = graph.nodes[which.node]
    return Attempt(
        run_id=run.id,
        workflow=run.workflow,
        name=graph.names[which.node],
        node=node,
        number=which.attempt,
        scheduled_ms=run.scheduled_ms,
        zone=graph.zone,
        scope=scope,
        periods=periods,
        deadline_ms=None if node.timeout_ms is None else started_ms + node.timeout_ms,
        cancelled=is_cancelled,
    )


def _conclude(
    rt: Runtime,
    run: Run,
    node: int,
    found: Stored[Record],
    outcome: Outcome,
    arm: int | None,
    secrets: Secrets,
) -> Record:
    logs = log_writes(rt, found.key, found.value.log_pieces, outcome.log)
    log_pieces = found.value.log_pieces + len(logs)
    record = replace(found.value, at_ms=rt.now_ms(), lease=None, log_pieces=log_pieces, arm=arm)
    name, held = f"{node}-{run.nodes[node].attempt}", set()
    if isinstance(outcome, Waiting):
        held = secrets.values  # a job may give back what it was started with
        check_at_ms = max(outcome.check_at_ms, rt.now_ms() + SECOND_MS)
        record = replace(record, phase="waiting", token=outcome.token, at_ms=check_at_ms)
    elif isinstance(outcome, Failed):
        logger.info("An attempt failed", attempt=run.nodes[node].attempt)
        count(AttemptsFailed=1)
        record = replace(record, phase="failed", error=outcome.error)
    else:
        data = exact_json.dumps(outcome.output)
        held = secrets.found_in(data)
        output = store_json(rt, run.id, name, data, IN_ATTEMPT_MAX_BYTES)
        record = replace(record, phase="succeeded", output=output)
    record = replace(record, secrets=store_secrets(rt, run.id, name, held))
    return _write_or_read(rt, found, record, *logs).value


def _write_or_read(
    rt: Runtime, before: Stored[Record], record: Record, *logs: Put
) -> Stored[Record]:
    """The record as it is after trying to write it: ours, or that of whoever was first."""
    for _ in range(TRIES_MAX):
        with suppress(ConflictError):
            # A crash just after leaves a lease that ends, or a result that the next step folds.
            return Stored(before.key, record, rt.table.write(stored.swap(before, record), *logs))
        found = stored.load(rt.table, before.key, Record)
        if found and found.version != before.version:
            return found
    raise UnavailableError(f"{before.key.partition} could not be written; try again")


def _give_up_lease(rt: Runtime, found: Stored[Record]) -> None:
    """Saves waiting for the whole lease, if the table is not what is out."""
    if found.value.lease:
        with suppress(UnavailableError, ConflictError):
            rt.table.write(stored.swap(found, replace(found.value, lease=None)))
