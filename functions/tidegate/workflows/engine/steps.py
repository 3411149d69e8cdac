"""The two workers of a run. Whoever has time left goes on with a node that became ready."""

from collections.abc import Mapping

from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Due, Task
from tidegate.observability import about
from tidegate.runtime import leases
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue, enqueue_when_due
from tidegate.times import MINUTE_MS, SECOND_MS
from tidegate.workflows.definition.graph import CALLERS
from tidegate.workflows.definition.timetable import NEVER_MS
from tidegate.workflows.definition.versions import awaited_nodes
from tidegate.workflows.dependencies import view_readers
from tidegate.workflows.dependencies.upstream import survey
from tidegate.workflows.engine import attempt_runner, child_runs
from tidegate.workflows.engine.outbox import send_outbox
from tidegate.workflows.runs import repairs, retention, rules, slots
from tidegate.workflows.runs.attempts import Record, current_records
from tidegate.workflows.runs.control import Control, control_key
from tidegate.workflows.runs.ids import COUNTED, parse_id
from tidegate.workflows.runs.spans import load_backfill
from tidegate.workflows.runs.state import (
    ENDINGS,
    IN_LINE,
    NO_SLOT,
    AttemptId,
    Cause,
    NodeState,
    Outbox,
    Run,
    Status,
)
from tidegate.workflows.runs.store import Held, commit, graph_of, leave_pool, load_run

_ROUNDS_MAX = 20
# How long a node may be with a worker before we look whether the worker or its message was lost.
_LOOK_AGAIN_MS = 2 * MINUTE_MS


def node_task(run_id: str, attempt: AttemptId) -> Task:
    return Task("node", run_id, f"{attempt.node}:{attempt.attempt}")


class Stepper:
    """One worker's view of one run. Any other writer makes it read the run again."""

    def __init__(self, rt: Runtime, held: Held, control: Control) -> None:
        self.rt = rt
        self.held = held
        self.control = control
        self.graph = graph_of(rt, held.run)
        names = awaited_nodes(rt.project, held.run.workflow) if held.run.kind in COUNTED else ()
        self._awaited = [self.graph.index[name] for name in names if name in self.graph.index]
        self._ready: list[AttemptId] = []  # decided on, and not yet committed

    @classmethod
    def open(cls, rt: Runtime, run_id: str) -> "Stepper | None":
        found = _read(rt, run_id)
        return cls(rt, *found) if found else None

    def step(self, results: Mapping[AttemptId, Record] | None = None) -> AttemptId | None:
        """Do all that the run allows now. Returns an attempt for this worker, and sends the rest.

        Without `results`, those of all the running nodes are read.
        """
        kept, own = None, results
        for _ in range(_ROUNDS_MAX):
            try:
                due_ms = self._decide_and_commit(results)
                if kept is None and self._ready:
                    kept = self._ready.pop(0)
                enqueue(self.rt, *(node_task(self.held.run.id, each) for each in self._ready))
                if due_ms is None or due_ms > self.rt.now_ms():
                    return kept
                if self.held.run.outbox or self.held.run.halts:
                    send_outbox(self.rt, self.held.run, self.graph)
                results = {}
            except ConflictError:
                if (found := _read(self.rt, self.held.run.id)) is None or found[0].run.expired:
                    return None
                self.held, self.control = found
                # Whoever won has usually folded our result in. If not, we fold everyone's.
                is_folded = own and not any(found[0].run.is_running(a) for a in own)
                results = {} if is_folded else None
        enqueue(self.rt, Task("run", self.held.run.id))
        return kept

    def _decide_and_commit(self, results: Mapping[AttemptId, Record] | None) -> int | None:
        rt, run, now_ms = self.rt, self.held.run, self.rt.now_ms()
        self._ready = []
        if run.started_ms is None and not run.ended and _is_unwanted(rt, run):
            repairs.kill(run, self.graph, now_ms, alert=False)
        awaited_before = self._awaited_endings()
        self._collect(results, now_ms)
        look_ms = self._apply_rules(now_ms)
        if self._awaited_endings() != awaited_before:
            run.outbox |= Outbox.NOTIFY
        due_ms = self._next_due_ms(look_ms, now_ms)
        has_moved = due_ms != self.held.saved.due_ms
        commit(rt, self.held, due_ms)
        # The early look at a local worker is only a backstop, which the tick provides.
        is_backstop = bool(self._ready) and rt.is_local
        if has_moved and not is_backstop and due_ms is not None and due_ms > now_ms:
            enqueue_when_due(rt, [Due(due_ms, Task("run", run.id))])
        return due_ms

    def _next_due_ms(self, look_ms: int | None, now_ms: int) -> int | None:
        """Adds the deadline, retention and debts to when the nodes need a step."""
        run = self.held.run
        if run.deadline_ms is not None and run.deadline_ms < (run.ended_ms or now_ms + 1):
            run.deadline_ms = None
            run.outbox |= Outbox.DEADLINE_ALERT
        if run.ended:
            run.deadline_ms = None
        if run.outbox or run.halts:
            return now_ms
        if run.ended_ms is not None:
            return max(retention.expiry_ms(self.rt, run.ended_ms), now_ms + 1)
        return min((each for each in (look_ms, run.deadline_ms) if each is not None), default=None)

    def _awaited_endings(self) -> list[bool]:
        return [self.held.run.nodes[index].status in ENDINGS for index in self._awaited]

    def _collect(self, results: Mapping[AttemptId, Record] | None, now_ms: int) -> None:
        """Fold in what workers and child runs have done."""
        run, kinds = self.held.run, self.graph.kinds
        known = {a.node: r for a, r in (results or {}).items() if run.is_running(a)}
        running = [i for i, state in enumerate(run.nodes) if state.status is Status.RUNNING]
        due = {i for i in running if (at := run.nodes[i].next_ms) is not None and at <= now_ms}
        wanted = running if results is None else sorted(due)
        unread = [i for i in wanted if i not in known and kinds[i] not in CALLERS]
        known |= current_records(self.rt, run, unread)
        for index in sorted({*known, *due}):
            if kinds[index] not in CALLERS:
                self._fold(index, known.get(index), index in due, now_ms)
            elif record := child_runs.tend(self.rt, run, self.graph, index):
                self._fold(index, record, True, now_ms)

    def _fold(self, index: int, record: Record | None, is_due: bool, now_ms: int) -> None:
        run, state, node = self.held.run, self.held.run.nodes[index], self.graph.nodes[index]
        if record:
            state.started_ms = record.started_ms
        if record is None or attempt_runner.wants_worker(self.rt, node, record):
            if is_due:
                self._hand_out(index, now_ms)
        elif record.phase == "waiting":
            state.next_ms = record.at_ms
        elif record.phase == "succeeded":
            rules.succeed(run, index, record.at_ms)
            state.arm = record.arm
        elif record.phase == "failed":
            rules.fail(run, node, index, record.at_ms)
        elif record.lease is None or not leases.is_held(self.rt, record.lease):
            rules.fail(run, node, index, now_ms, Cause.LOST)
        elif is_due:
            state.next_ms = min(record.lease.until_ms, self._look_again_ms(state, now_ms))

    def _apply_rules(self, now_ms: int) -> int | None:
        """Returns when the run next needs a step."""
        run, graph = self.held.run, self.graph
        freezes = rules.in_force(run, self.control.freezes)
        look_ms = NEVER_MS
        # Each round but the last settles a survey or takes a place, so the rounds end.
        while True:
            requests = rules.advance(run, graph, freezes, now_ms)
            for index in requests.started:
                view_readers.register(self.rt, run, graph, index)
                look_ms = min(look_ms, self._hand_out(index, now_ms))
            for index in requests.surveys:
                survey(self.rt, run, graph, index)
            if not requests.surveys and not (requests.slot and self._take_place()):
                break
        if not requests.slot:
            leave_pool(run)
        elif run.pool and run.slot == NO_SLOT:
            # It joins the line, and only then looks whether a place is free.
            run.slot = IN_LINE
            return now_ms
        look_ms = min(look_ms, requests.look_ms or NEVER_MS)
        return None if look_ms == NEVER_MS else look_ms

    def _hand_out(self, index: int, now_ms: int) -> int:
        """Have a node's attempt carried out once this is committed. Returns when to look at it."""
        state = self.held.run.nodes[index]
        if self.graph.kinds[index] in CALLERS:
            state.next_ms = now_ms
        else:
            state.next_ms = self._look_again_ms(state, now_ms)
            self._ready.append(AttemptId(index, state.attempt))
        return state.next_ms

    def _look_again_ms(self, state: NodeState, now_ms: int) -> int:
        """On a laptop a process is often stopped and started again, so the first look is soon."""
        if not self.rt.is_local:
            return now_ms + _LOOK_AGAIN_MS
        return now_ms + min(max(now_ms - state.started_ms, SECOND_MS), _LOOK_AGAIN_MS)

    def _take_place(self) -> bool:
        run = self.held.run
        if run.pool is None or run.slot != IN_LINE:
            return False
        run.slot = slots.front(self.rt, run.pool)[1].get(run.id, IN_LINE)
        return run.slot != IN_LINE


def _is_unwanted(rt: Runtime, run: Run) -> bool:
    """Whether the attempt or the backfill that made a run has been killed since."""
    if run.caller:
        caller = load_run(rt, run.caller.run)
        return caller is None or not caller.is_running(run.caller)
    backfill = load_backfill(rt, run.backfill) if run.backfill and not run.repaired else None
    return backfill is not None and backfill.value.killed


def _read(rt: Runtime, run_id: str) -> tuple[Held, Control] | None:
    identity = parse_id(run_id)
    keys = [identity.key, control_key(identity.workflow)]
    run, control = map(rt.table.get_many(keys).get, keys)
    if run is None:
        return None
    return Held.of(run), stored.decode(control.body, Control) if control else Control()


# With a simulated clock a worker's time never runs out.
_ATTEMPTS_MAX = 1000


def step(rt: Runtime, task: Task) -> None:
    """A run is new, due or nudged."""
    stepper = Stepper.open(rt, task.name)
    if stepper is None:
        return
    run = stepper.held.run
    with about(workflow=run.workflow):
        is_old = run.ended_ms is not None and retention.expiry_ms(rt, run.ended_ms) <= rt.now_ms()
        if run.expired or (is_old and not run.outbox and not run.halts):
            retention.remove(rt, stepper.held)
        else:
            _work(rt, stepper, stepper.step())


def work_on_node(rt: Runtime, task: Task) -> None:
    """An attempt is to be started or polled."""
    if stepper := Stepper.open(rt, task.name):
        with about(workflow=stepper.held.run.workflow):
            _work(rt, stepper, AttemptId(*map(int, task.detail.split(":"))))


def _work(rt: Runtime, stepper: Stepper, attempt: AttemptId | None) -> None:
    graph = stepper.graph
    for _ in range(_ATTEMPTS_MAX):
        run = stepper.held.run
        if attempt is None or not run.is_running(attempt):
            return
        if rt.remaining_ms() < attempt_runner.needed_ms(graph.nodes[attempt.node]):
            break
        with about(node=graph.names[attempt.node]):
            record = attempt_runner.run_attempt(rt, run, graph, attempt)
        if record is None:
            return
        following = stepper.step({attempt: record})
        if record.phase == "waiting" and not stepper.held.run.is_running(attempt):
            # It was killed while its job was being started.
            attempt_runner.stop_attempt(rt, run, graph, attempt)
        attempt = following
    if attempt:
        enqueue(rt, node_task(stepper.held.run.id, attempt))
