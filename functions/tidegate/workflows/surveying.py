"""Finds out whether a node's outside dependencies are met, and if not, arranges to hear of it."""

from tidegate.backends.ports import ConflictError
from tidegate.project.workflows import Dependency
from tidegate.runtime import Runtime
from tidegate.sinks import catalog
from tidegate.times import compact
from tidegate.workflows.graph import Graph
from tidegate.workflows.lateness import earlier_renewal, mark_stale
from tidegate.workflows.state import WHOLE, Outside, Run, as_streaks
from tidegate.workflows.upstream import Standing, awaited_periods, gaps_for, upstream_of
from tidegate.workflows.waiters import await_news, register_reader
from tidegate.workflows.windows import Window

_ROUNDS_MAX = 5


def binding_waits(run: Run, graph: Graph, node: int) -> list[Dependency]:
    """A debug run of chosen nodes needs its data, but not the runs before it."""
    is_debug = run.kind == "manual" and run.chosen is not None
    return [wait for wait in graph.waits.get(node, ()) if wait.sink or not is_debug]


def survey(rt: Runtime, run: Run, graph: Graph, node: int, *, listen: bool = True) -> None:
    """Set the node's `outside`. Without `listen` nothing is written."""
    found = _Survey(rt, run, graph, node, listen)
    results = {
        found.of_sink(wait) if wait.sink else found.of_workflow(wait)
        for wait in binding_waits(run, graph, node)
    }
    if gaps_for(rt, run, graph, node):
        results.add(Outside.BLOCKED)
    if node == WHOLE and run.waits_its_turn and results <= {Outside.MET}:
        results.add(found.of_turn())
    outside = next((o for o in (Outside.BLOCKED, Outside.PENDING) if o in results), Outside.MET)
    run.set_outside(node, outside)
    if outside is Outside.MET:
        if node in run.periods and run.revisions_of(node) != found.periods:
            mark_stale(rt, run, renew=False)  # the nodes that a rerun kept saw older data
        if found.periods:
            run.periods[node] = {sink: as_streaks(used) for sink, used in found.periods.items()}
        if followed := {each.id: each.repair_serial for each in found.used if each.cascade}:
            run.followed[node] = followed
        for used in found.used:
            if used.stale:
                mark_stale(rt, run, renew=used.renew)


class _Survey:
    def __init__(self, rt: Runtime, run: Run, graph: Graph, node: int, listen: bool) -> None:
        self.rt, self.run, self.graph, self.node, self.listen = rt, run, graph, node, listen
        self.periods: dict[str, dict[int, int]] = {}
        self.used: list[Run] = []  # the upstream runs that count

    def of_sink(self, wait: Dependency) -> Outside:
        assert wait.sink is not None
        periods = awaited_periods(self.rt, self.run, self.graph, wait)
        if periods is None:
            return Outside.BLOCKED
        used = self.periods.setdefault(wait.sink, {})
        if not periods:
            return Outside.MET
        self._register(f"sink:{wait.sink}", Window(periods[0].start_ms, periods[-1].start_ms))
        revisions = catalog.sealed_revisions(self.rt, wait.sink, periods)
        used.update(revisions)
        return Outside.MET if len(revisions) == len(periods) else Outside.PENDING

    def of_workflow(self, wait: Dependency) -> Outside:
        # Listen for the time that holds us, then check that it still does.
        awaited_ms = None
        for round_number in range(_ROUNDS_MAX):
            upstream = upstream_of(self.rt, self.run, self.graph, wait)
            if upstream is None:
                return Outside.MET
            for name in upstream.names if round_number == 0 else ():
                self._register(f"workflow:{name}", upstream.window)
            standings = upstream.standings(self.rt)
            holding = _holding(standings)
            if holding is None:
                self.used += [each.run for each in standings if each.run]
                return Outside.MET
            if holding.time_ms == awaited_ms or not self.listen:
                return holding.outside
            awaited_ms = holding.time_ms
            for name in upstream.names:
                await_news(self.rt, name, compact(awaited_ms), self.run, self.node)
        raise ConflictError(f"the runs of {wait.workflow} are changing too quickly; try again")

    def of_turn(self) -> Outside:
        awaited_ms = None
        while earlier := earlier_renewal(self.rt, self.run):
            if earlier.scheduled_ms == awaited_ms or not self.listen:
                return Outside.PENDING
            awaited_ms = earlier.scheduled_ms
            await_news(self.rt, earlier.workflow, compact(awaited_ms), self.run, WHOLE)
        return Outside.MET

    def _register(self, source: str, window: Window) -> None:
        if self.listen:
            register_reader(self.rt, source, self.run, self.node, window)


def _holding(standings: list[Standing]) -> Standing | None:
    """The one time to listen for. The last is the likeliest to be the last to be met."""
    for outside in (Outside.BLOCKED, Outside.PENDING):
        for each in reversed(standings):
            if each.outside is outside:
                return each
    return None
