"""Merges that no run can meet or that only a failure can, and nodes that no run can reach.

Each ending of each node gets the choices that lead to it: which arm a branch took, and whether a
node failed. Where there are too many ways to list, only what they share is kept. That can miss a
mistake, but never invents one.
"""

from collections.abc import Iterable, Mapping
from functools import reduce
from graphlib import CycleError, TopologicalSorter

from tidegate.loader.checks.findings import Finding, Findings
from tidegate.project.values import KeyPath
from tidegate.project.workflows import Node, parents_of

# One way for something to happen: for some nodes, the arm taken or the ending.
_Way = frozenset[tuple[str, int | str]]
_Ways = frozenset[_Way]

_NEVER: _Ways = frozenset()
_ALWAYS: _Ways = frozenset({frozenset()})
_WAYS_MAX = 64
_NO_ARM = -1


def check_merges(nodes: Mapping[str, Node], outer: KeyPath) -> Findings:
    if not any(node.merge or node.branch for node in nodes.values()):
        return
    parents = parents_of(nodes)
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:
        return  # reported by its own check
    any_run = _Endings(nodes, parents, may_fail=True)
    good_run = _Endings(nodes, parents, may_fail=False)
    for name in order:
        node, key_path = nodes[name], (*outer, "nodes", name)
        finding = None
        if not any_run.starts(name):
            why = "since it follows arms that exclude each other"
            fix = "join them with a merge that has require: any"
            finding = Finding(key_path, f"node {name} is always skipped, {why}", fix, warning=True)
        elif node.merge and not any_run.meets(name):
            finding = _never_met(name, node, any_run, (*key_path, "merge"))
        elif node.merge and not good_run.meets(name):
            finding = Finding(
                (*key_path, "merge"),
                f"only a failure can meet merge {name}: it fails when nothing else does, "
                "and otherwise forgives the failure",
                "to be told of a failure use `alerts`, or accept succeeded too",
                warning=True,
            )
        if finding:
            yield finding
        for endings in (any_run, good_run):
            endings.add(name, is_reported=finding is not None)


def _never_met(name: str, node: Node, endings: "_Endings", key_path: KeyPath) -> Finding:
    for parent, accepted in (node.merge or {}).items():
        if not endings.of(parent, accepted):
            possible = [each for each in endings.ways[parent] if endings.of(parent, [each])]
            problem = f"merge {name} can never be met: {parent} is never {' or '.join(accepted)}"
            return Finding((*key_path, parent), problem, f"accept {' or '.join(possible)}")
    return Finding(
        key_path,
        f"merge {name} can never be met: no run ends its parents as listed, as when they are on "
        "different arms of a branch",
        "add require: any, or accept skipped too" if node.require == "all" else "accept skipped",
    )


class _Endings:
    """Nodes are added parents first."""

    def __init__(
        self, nodes: Mapping[str, Node], parents: Mapping[str, list[str]], *, may_fail: bool
    ) -> None:
        self._nodes, self._parents, self._may_fail = nodes, parents, may_fail
        self.ways: dict[str, dict[str, _Ways]] = {}
        self._starts: dict[str, _Ways] = {}

    def of(self, name: str, endings: Iterable[str]) -> _Ways:
        if name not in self.ways or not endings:
            return _ALWAYS  # reported by its own check
        return _any(self.ways[name][each] for each in endings)

    def starts(self, name: str) -> _Ways:
        if name not in self._starts:
            keys = self._nodes[name].merge or {}
            others = (parent for parent in self._parents[name] if parent not in keys)
            self._starts[name] = _all(self._allows(parent, name) for parent in others)
        return self._starts[name]

    def meets(self, name: str) -> _Ways:
        node = self._nodes[name]
        each = (self.of(parent, endings) for parent, endings in (node.merge or {}).items())
        return _all([self.starts(name), _all(each) if node.require == "all" else _any(each)])

    def add(self, name: str, *, is_reported: bool) -> None:
        """A node that was reported may end in any way, so that one mistake is reported once."""
        node = self._nodes[name]
        if is_reported:
            self._starts[name] = _ALWAYS
        starts = self.starts(name)
        passes = self.meets(name) if node.merge and not is_reported else starts
        self.ways[name] = {
            "succeeded": _all([passes, _one_of(name, self._choices(name))]),
            "failed": _all([starts, _one_of(name, ["failed"])]) if self._may_fail else _NEVER,
            "skipped": _ALWAYS if is_reported else self._skips(name),
        }

    def _allows(self, parent: str, child: str) -> _Ways:
        ways = self._succeeds(parent, child, on_arm=True)
        # A merge is not skipped with its parents.
        return _any([ways, self.ways[parent]["skipped"]]) if self._nodes[child].merge else ways

    def _skips(self, name: str) -> _Ways:
        parents = self._parents[name]
        with_parent = [] if self._nodes[name].merge else [self.ways[p]["skipped"] for p in parents]
        return _any([*with_parent, *(self._succeeds(p, name, on_arm=False) for p in parents)])

    def _succeeds(self, parent: str, child: str, *, on_arm: bool) -> _Ways:
        """The ways in which a parent succeeds and runs the child, or succeeds and skips it."""
        arms = [n for n, arm in enumerate(self._nodes[parent].branch or ()) if child in arm.then]
        if not arms:
            return self.ways[parent]["succeeded"] if on_arm else _NEVER
        choices = [each for each in self._choices(parent) if (each in arms) == on_arm]
        return _all([self.starts(parent), _one_of(parent, choices)])

    def _choices(self, name: str) -> list[int | str]:
        """The ways in which a node can succeed."""
        if not (arms := self._nodes[name].branch):
            return ["succeeded"]
        return [*range(len(arms)), *([] if arms[-1].when is None else [_NO_ARM])]


def _one_of(name: str, choices: Iterable[int | str]) -> _Ways:
    return frozenset(frozenset({(name, each)}) for each in choices)


def _any(each: Iterable[_Ways]) -> _Ways:
    ways = _NEVER.union(*each)
    return _shared(ways) if len(ways) > _WAYS_MAX else ways


def _all(each: Iterable[_Ways]) -> _Ways:
    return reduce(_both, each, _ALWAYS)


def _both(some: _Ways, others: _Ways) -> _Ways:
    fewer, more = sorted((some, others), key=len)
    if len(fewer) * len(more) > _WAYS_MAX:
        return _both(fewer, _shared(more))
    joined = (first | second for first in fewer for second in more)
    # A way that gives one node two choices is impossible.
    return frozenset(way for way in joined if len(dict(way)) == len(way))


def _shared(ways: _Ways) -> _Ways:
    return frozenset({frozenset.intersection(*ways)})
