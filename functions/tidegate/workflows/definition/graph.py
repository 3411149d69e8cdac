"""A workflow's nodes as a graph, by index in the order of the file."""

from collections.abc import Collection, Iterable, Sequence
from graphlib import TopologicalSorter

from tidegate.errors import NotFoundError
from tidegate.project.node_kinds import KINDS
from tidegate.project.workflows import Workflow, external_of, kind_of, parents_of, reachable
from tidegate.times import zone_named
from tidegate.workflows.definition.cron import Schedule
from tidegate.workflows.definition.timetable import schedule_of

# The kinds whose work is done by child runs.
CHILD_RUN_KINDS = frozenset(key for key, kind in KINDS.items() if kind.run_by == "child_runs")

# Stands for the whole workflow where a node's index is expected.
WHOLE = -1


class Graph:
    """The nodes of one run: a workflow's, a loop's body, or a choice among a workflow's."""

    def __init__(
        self,
        workflow: Workflow,
        loop_path: Sequence[str] = (),
        chosen: Collection[str] | None = None,
        retired: Collection[str] = (),
    ) -> None:
        nodes = workflow.nodes
        for name in loop_path:
            loop = nodes[name].foreach
            assert loop is not None
            nodes = loop.nodes
        self.workflow = workflow
        self.zone = zone_named(workflow.timezone or "UTC")
        self.names = list(nodes)
        self.nodes = list(nodes.values())
        self.kinds = [kind_of(node) for node in self.nodes]
        self.index = {name: index for index, name in enumerate(nodes)}
        self.declared_parents = [
            tuple(self.index[parent] for parent in parents)
            for parents in parents_of(nodes).values()
        ]
        every = list(TopologicalSorter(dict(enumerate(self.declared_parents))).static_order())
        names = set(nodes if chosen is None else chosen).difference(retired)
        self.order = [i for i in every if self.names[i] in names]
        self.included = frozenset(self.order)
        self.parents = self._nearest_included(every)
        self.children: list[list[int]] = [[] for _ in nodes]
        for index in self.order:
            for parent in self.parents[index]:
                self.children[parent].append(index)
        # For each node, the branches that have it in an arm.
        self.arms: dict[int, dict[int, set[int]]] = {}
        for index in self.order:
            for number, arm in enumerate(self.nodes[index].branch or ()):
                for name in arm.then:
                    self.arms.setdefault(self.index[name], {}).setdefault(index, set()).add(number)
        # A loop waits as a whole for what its body depends on.
        waits = {WHOLE: workflow.after} | {i: external_of(self.nodes[i]) for i in self.order}
        self.waits = {} if loop_path else {i: found for i, found in waits.items() if found}

    @property
    def schedule(self) -> Schedule | None:
        cron = self.workflow.schedule
        return schedule_of(cron, self.workflow.timezone or "UTC") if cron else None

    def find(self, name: str) -> int:
        if name not in self.index:
            shown = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
            raise NotFoundError(f"there is no node named {name!r}; use one of {shown}")
        return self.index[name]

    def ancestors(self, index: int) -> set[int]:
        """Includes the ancestors that the run leaves out."""
        return reachable([index], self.declared_parents.__getitem__)

    def descendants(self, indexes: Iterable[int]) -> set[int]:
        return reachable(indexes, self.children.__getitem__)

    def _nearest_included(self, every: list[int]) -> list[tuple[int, ...]]:
        """Chosen nodes keep their order across the ones left out."""
        parents = list(self.declared_parents)
        if len(self.included) < len(every):
            for index in every:
                found = ((p,) if p in self.included else parents[p] for p in parents[index])
                parents[index] = tuple({each: None for some in found for each in some})
        return parents
