"""Runs one attempt of one node, under a lease, and records its result."""

import dataclasses
from contextlib import suppress

from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Expect
from tidegate.backends.stored import Stored
from tidegate.errors import TidegateError, UnavailableError
from tidegate.events import exact_json
from tidegate.observability import count, logger
from tidegate.project.node_kinds import KINDS
from tidegate.project.workflows import Node, kind_of
from tidegate.runtime import leases
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS
from tidegate.workflows.definition.graph import Graph
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.definition.variables import Scope
from tidegate.workflows.nodes import executors
from tidegate.workflows.nodes.contract import Attempt, Failed, Outcome, Waiting, time_limit_ms
from tidegate.workflows.nodes.log_store import LogWriter
from tidegate.workflows.runs import attempts
from tidegate.workflows.runs.attempts import Record, record_key, write_record
from tidegate.workflows.runs.rules import FREE_LOSSES
from tidegate.workflows.runs.scopes import View, view_of
from tidegate.workflows.runs.state import AttemptId, Run
from tidegate.workflows.runs.store import load_run
from tidegate.workflows.runs.values import IN_ATTEMPT_MAX_BYTES, store_json

# Beyond a node's timeout: for loading its code, and for storing its result.
_SPARE_MS = 15 * SECOND_MS


def run_attempt(rt: Runtime, run: Run, graph: Graph, which: AttemptId) -> Record | None:
    """Starts or polls an attempt. Returns None if another worker has it."""
    node, now_ms = graph.nodes[which.node], rt.now_ms()
    until_ms = min(rt.deadline_ms, now_ms + needed_ms(node) + _SPARE_MS)
    claim = Record("leased", now_ms, lease=replace(leases.take(rt), until_ms=until_ms))
    key = record_key(run.id, which.node, which.attempt)
    found = write_record(rt, Stored(key, claim, Expect.ABSENT), claim)
    if found.value.phase == "leased" and wants_worker(rt, node, found.value):
        taken = replace(found.value, lease=claim.lease, takeovers=found.value.takeovers + 1)
        found = write_record(rt, found, taken)
    record = found.value
    if record.phase == "leased" and record.lease != claim.lease:
        return None
    if record.phase != "leased" and not wants_worker(rt, node, record):
        return record
    try:
        secrets = Secrets(attempts.secrets_of(rt, record))
        log = LogWriter(rt, key, record.log_parts)
        outcome = _execute(rt, run, graph, which, record, secrets, log)
        result = _with_outcome(rt, run, which, record, outcome, secrets)
        result = write_record(rt, found, result, *log.last_writes(outcome.log)).value
        log.clean_up()
        return result
    except UnavailableError:
        if record.lease:
            # Unless it is the table that is down, this saves waiting for the lease to end.
            with suppress(UnavailableError, ConflictError):
                rt.table.write(stored.swap(found, replace(record, lease=None)))
        raise


def needed_ms(node: Node) -> int:
    """How much time a worker must have left to take the node."""
    return time_limit_ms(node) + _SPARE_MS


def wants_worker(rt: Runtime, node: Node, record: Record) -> bool:
    """Whether an attempt is to be polled, or taken over from a worker that died.

    A job is taken over, since starting the same attempt again finds the job that it started.
    """
    if record.phase == "leased":
        may_take_over = KINDS[kind_of(node)].can_stop and record.takeovers < FREE_LOSSES
        return may_take_over and not leases.is_held(rt, record.lease)
    return record.phase == "waiting" and record.at_ms <= rt.now_ms()


def stop_attempt(rt: Runtime, run: Run, graph: Graph, which: AttemptId) -> None:
    """Stops the job of an attempt that no longer counts. Running code finds out by itself."""
    if KINDS[graph.kinds[which.node]].can_stop:
        found = stored.load(rt.table, record_key(run.id, which.node, which.attempt), Record)
        if found and found.value.phase == "waiting":
            attempt = _attempt(rt, run, graph, which, found.value, (Scope(), {}))
            executors.stop(rt, attempt, found.value.token)


def _execute(
    rt: Runtime,
    run: Run,
    graph: Graph,
    which: AttemptId,
    record: Record,
    secrets: Secrets,
    log: LogWriter,
) -> Outcome:
    try:
        view = view_of(rt, run, graph, which.node, secrets)
        attempt = dataclasses.replace(
            _attempt(rt, run, graph, which, record, view), flush_log=log.flush
        )
        if record.phase == "waiting":
            return executors.poll(rt, attempt, record.token)
        return executors.start(rt, attempt)
    except UnavailableError:
        raise
    except TidegateError as error:
        return Failed(secrets.scrub(str(error)))


def _attempt(
    rt: Runtime, run: Run, graph: Graph, which: AttemptId, record: Record, view: View
) -> Attempt:
    def is_cancelled() -> bool:
        latest = load_run(rt, run.id)
        return latest is None or not latest.is_running(which)

    node = graph.nodes[which.node]
    scope, periods = view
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
        deadline_ms=None if node.timeout_ms is None else record.started_ms + node.timeout_ms,
        cancelled=is_cancelled,
    )


def _with_outcome(
    rt: Runtime, run: Run, which: AttemptId, was: Record, outcome: Outcome, secrets: Secrets
) -> Record:
    log_parts = was.log_parts + (outcome.log.size_bytes > 0)
    record = replace(was, at_ms=rt.now_ms(), lease=None, log_parts=log_parts)
    name, to_hide = f"{which.node}-{which.attempt}", set()
    if isinstance(outcome, Waiting):
        to_hide = secrets.values  # a job may give back what it was started with
        check_at_ms = max(outcome.check_at_ms, rt.now_ms() + SECOND_MS)
        record = replace(record, phase="waiting", token=outcome.token, at_ms=check_at_ms)
    elif isinstance(outcome, Failed):
        logger.info("An attempt failed", attempt=which.attempt)
        count(AttemptsFailed=1)
        record = replace(record, phase="failed", error=outcome.error)
    else:
        data = exact_json.dumps(outcome.output)
        to_hide = secrets.found_in(data)
        output = store_json(rt, run.id, name, data, IN_ATTEMPT_MAX_BYTES)
        record = replace(record, phase="succeeded", output=output, arm=outcome.arm)
    return replace(record, secrets=attempts.store_secrets(rt, run.id, name, to_hide))
