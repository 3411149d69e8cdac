"""Starts, lists and inspects runs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NotRequired, TypedDict, cast

from tidegate.backends import stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import MissingObjectError
from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS, iso
from tidegate.workflows.definition.graph import CHILD_RUN_KINDS, Graph
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.definition.versions import resolved
from tidegate.workflows.engine import explanations
from tidegate.workflows.engine.child_runs import children_of
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES
from tidegate.workflows.runs import attempts, creation
from tidegate.workflows.runs.attempts import Record, read_log, record_key
from tidegate.workflows.runs.ids import Kind, is_run_id, parse_id, runs_partition
from tidegate.workflows.runs.scopes import outputs_of, params_of
from tidegate.workflows.runs.state import Cause, NodeState, Status
from tidegate.workflows.runs.state import Run as StoredRun
from tidegate.workflows.runs.store import graph_of
from tidegate.workflows.runs.values import read_json
from tidegate.workflows.triggers.backfill_plan import chosen_nodes
from tidegate.workflows.triggers.upcoming import find_run

StatusWord = Literal[
    "not_run", "waiting_time", "running", "succeeded", "failed", "frozen", "skipped"
]

PAGE_MAX = 1000
_QUOTED_CHILDREN_MAX = 20
_QUOTED_MAX_CHARS = 256 * 1024


class Run(TypedDict):
    id: str
    workflow: str
    kind: Kind
    scheduled_time: str
    status: StatusWord
    stale: bool
    started: str | None
    ended: str | None


class ListedRun(Run):
    nodes: NotRequired[dict[str, StatusWord]]


class RunPage(TypedDict):
    runs: list[ListedRun]
    next: str | None


class RunNode(TypedDict):
    status: StatusWord
    attempts: int
    started: str | None
    ended: str | None
    output: Any
    error: str | None
    kind: str
    after: list[str]
    included: bool
    runs: NotRequired[list[str]]


class RunDetail(Run):
    params: dict[str, Any]
    input: Any
    nodes: dict[str, RunNode]
    periods: dict[str, dict[str, int]]
    caller: str | None


class _About(TypedDict, total=False):
    run: str
    node: str
    sink: str
    period: str


class Reason(_About):
    text: str
    until: str | None
    needs: explanations.Needs | None
    because: "list[Reason]"


class Why(Run):
    reasons: list[Reason]


class Attempt(TypedDict):
    attempt: int
    status: str
    started: str | None
    ended: str | None
    error: str | None
    log: str


class NodeLogs(TypedDict):
    id: str
    node: str
    attempts: list[Attempt]


def start_run(
    rt: Runtime,
    workflow: str,
    *,
    at_ms: int | None = None,
    params: Mapping[str, Any] | None = None,
    nodes: Sequence[str] = (),
    input_value: Any = None,
    idempotency_key: str | None = None,
) -> Run:
    """Record a manual run. A key that was used before gives the run that it started."""
    creation.require_startable(rt, workflow)
    input_json = None if input_value is None else exact_json.dumps(input_value)
    if input_json and len(input_json) > OUTPUT_MAX_BYTES:
        raise UsageError(
            f"the input is over {OUTPUT_MAX_BYTES >> 20}MB; store the data, and pass its path"
        )
    time_ms = rt.now_ms() if at_ms is None else at_ms
    run_id = creation.start_manual_run(
        rt,
        workflow,
        at_ms=time_ms - time_ms % SECOND_MS,
        params=params or {},
        chosen=chosen_nodes(Graph(resolved(rt.project, workflow)), nodes),
        input_json=input_json,
        idempotency_key=idempotency_key,
    )
    return run_summary(rt, run_id)


def list_runs(rt: Runtime, workflow: str) -> list[Run]:
    """All of the workflow's runs, oldest first."""
    return summaries(_stored_runs(rt, workflow))


def page_of_runs(
    rt: Runtime,
    workflow: str,
    *,
    limit: int = 100,
    cursor: str | None = None,
    newest_first: bool = False,
    with_nodes: bool = False,
) -> RunPage:
    """Pass `next` as the cursor to go on. `with_nodes` adds the status of each run's nodes."""
    if not 1 <= limit <= PAGE_MAX:
        raise UsageError(f"a page holds 1 to {PAGE_MAX:,} runs; change the limit")
    if cursor is not None and not is_run_id(cursor):
        raise UsageError("that is not a cursor; pass the `next` of the page before")
    bound = {"before" if newest_first else "after": parse_id(cursor).sort} if cursor else {}
    runs = _stored_runs(rt, workflow, reverse=newest_first, limit=limit + 1, **bound)
    page = cast(list[ListedRun], summaries(runs[:limit]))
    if with_nodes:
        statuses = {run.id: _statuses(rt, run) for run in runs[:limit]}
        for each in page:
            each["nodes"] = statuses[each["id"]]
    following = runs[limit - 1].id if len(runs) > limit else None
    return {"runs": page[::-1] if newest_first else page, "next": following}


def run_summary(rt: Runtime, run_id: str) -> Run:
    return summary(find_run(rt, run_id)[0])


def summaries(runs: Sequence[StoredRun]) -> list[Run]:
    """Oldest first. Runs of the same time are in the order in which they were made."""
    ordered = sorted(runs, key=lambda run: (run.scheduled_ms, run.serial, run.id))
    return [summary(run) for run in ordered]


def summary(run: StoredRun) -> Run:
    return {
        "id": run.id,
        "workflow": run.workflow,
        "kind": run.kind,
        "scheduled_time": iso(run.scheduled_ms),
        "status": word_of(run.status),
        "stale": run.stale,
        "started": _time(run.started_ms),
        "ended": _time(run.ended_ms),
    }


def word_of(status: Status) -> StatusWord:
    return cast(StatusWord, status.word)


def show_run(rt: Runtime, run_id: str, *, large_values: bool = True) -> RunDetail:
    """Without `large_values`, an input or output held by reference is `{"omitted": true}`."""
    run, _ = find_run(rt, run_id)
    graph = graph_of(rt, run)
    records = attempts.current_records(rt, run, [i for i in graph.order if run.nodes[i].attempt])

    def value(blob: Blob | None) -> Any:
        if blob and blob.key and not large_values:
            return {"omitted": True}
        # A child run's input is its caller's, and goes with the caller.
        with suppress(MissingObjectError):
            return read_json(rt, blob)
        return None

    def output(record: Record) -> Any:
        if record.output and record.output.key and not large_values:
            return value(record.output)
        with suppress(MissingObjectError):  # retention is removing the run
            return Secrets(attempts.secrets_of(rt, record)).mask(value(record.output))
        return None

    nodes: dict[str, RunNode] = {}
    for index, name in enumerate(graph.names):
        state, record = run.nodes[index], records.get(index)
        has_output = state.status is Status.SUCCEEDED and state.cause is Cause.RESULT
        nodes[name] = {
            "status": word_of(state.status),
            "attempts": state.attempt,
            "started": _time(state.started_ms),
            "ended": _time(state.ended_ms),
            "output": output(record) if record and has_output else None,
            "error": explanations.error_of(state, record) if state.ended_ms else None,
            "kind": graph.kinds[index],
            "after": [graph.names[parent] for parent in graph.declared_parents[index]],
            "included": index in graph.included,
        }
        if graph.kinds[index] in CHILD_RUN_KINDS:
            nodes[name]["runs"] = [c.id for c in children_of(rt, run, graph, index, state.attempt)]
    return {
        **summary(run),
        "params": Secrets(attempts.given_secrets(rt, run)).mask(params_of(rt, run, graph)),
        "input": value(run.input),
        "nodes": nodes,
        "periods": _periods(run),
        "caller": run.caller.run if run.caller else None,
    }


def node_output(rt: Runtime, run_id: str, node: str) -> Any:
    run, _ = find_run(rt, run_id)
    index = graph_of(rt, run).find(node)
    secrets = Secrets()
    output = outputs_of(rt, run, [index], secrets).get(index)
    return secrets.mask(output)


def node_logs(rt: Runtime, run_id: str, node: str) -> NodeLogs:
    """Each attempt of a node, oldest first, with its log."""
    run, _ = find_run(rt, run_id)
    graph = graph_of(rt, run)
    index = graph.find(node)
    records = attempts.all_records(rt, run.id, index)
    found = []
    for number in range(1, run.nodes[index].attempt + 1):
        record, key = records.get(number), record_key(run.id, index, number)
        log = read_log(rt, key) if record and record.log_chunks else ""
        if graph.kinds[index] in CHILD_RUN_KINDS:
            log = _childrens_log(rt, children_of(rt, run, graph, index, number))
        found.append(_attempt(run.nodes[index], number, record, log))
    return {"id": run.id, "node": node, "attempts": found}


def why(rt: Runtime, run_id: str) -> Why:
    """What the run waits for, or why it failed."""
    run, _ = find_run(rt, run_id)
    return {**summary(run), "reasons": [_reason(each) for each in explanations.explain(rt, run)]}


def _stored_runs(rt: Runtime, workflow: str, **bounds: Any) -> list[StoredRun]:
    found = list(stored.load_all(rt.table, runs_partition(workflow), StoredRun, **bounds))
    if not found:
        rt.project.workflow(workflow)  # refuses an unknown name
    return [each.value for each in found]


def _childrens_log(rt: Runtime, children: Iterable[StoredRun]) -> str:
    """A line for each child run, and the last logs of the nodes of the first few."""
    parts = []
    for number, child in enumerate(children):
        parts.append(f"{child.id} {child.status.word}\n")
        is_quoted = number < _QUOTED_CHILDREN_MAX
        for index, name in enumerate(graph_of(rt, child).names if is_quoted else ()):
            if sum(map(len, parts)) < _QUOTED_MAX_CHARS:
                log = read_log(rt, record_key(child.id, index, child.nodes[index].attempt))
                parts += [f"  {name}: {line}\n" for line in log.splitlines()]
    return "".join(parts)


def _statuses(rt: Runtime, run: StoredRun) -> dict[str, StatusWord]:
    names = graph_of(rt, run).names
    return {name: word_of(state.status) for name, state in zip(names, run.nodes, strict=True)}


def _attempt(state: NodeState, number: int, record: Record | None, log: str) -> Attempt:
    is_latest = number == state.attempt and state.started_ms > 0
    started_ms = record.started_ms if record else state.started_ms if is_latest else None
    if record and record.phase in ("succeeded", "failed"):
        status, ended_ms, error = str(record.phase), record.at_ms, record.error or None
    elif is_latest:
        error = explanations.error_of(state, None)
        status, ended_ms = "failed" if error else state.status.word, state.ended_ms
    elif record:
        status, ended_ms, error = "failed", 0, "it was lost or killed"
    else:
        status, ended_ms, error = "replaced", 0, None  # it needed no worker, so it left no record
    return {
        "attempt": number,
        "status": status,
        "started": _time(started_ms),
        "ended": _time(ended_ms),
        "error": error,
        "log": log,
    }


def _periods(run: StoredRun) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for node in run.periods:
        for sink, revisions in run.revisions_of(node).items():
            found.setdefault(sink, {}).update((iso(at), n) for at, n in sorted(revisions.items()))
    return found


def _reason(reason: explanations.Reason) -> Reason:
    return {
        "text": reason.text,
        **cast(_About, reason.about),
        "needs": reason.needs,
        "until": _time(reason.until_ms),
        "because": [_reason(each) for each in reason.because],
    }


def _time(time_ms: int | None) -> str | None:
    return iso(time_ms) if time_ms else None
