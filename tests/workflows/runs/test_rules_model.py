"""The engine, on random graphs, against the status rules written a second time as recursion."""

from dataclasses import replace
from functools import cache
from itertools import count, product

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tidegate.loader.checks.workflows.merges import check_merges
from tidegate.operations import repairs
from tidegate.project.model import Project

ENDINGS = ["succeeded", "failed", "skipped"]
ARN = "arn:aws:lambda:us-east-1:123456789012:function:"


@st.composite
def graphs(draw):
    nodes = {}
    for index in range(draw(st.integers(2, 8))):
        earlier = list(nodes)
        parents = draw(st.lists(st.sampled_from(earlier), max_size=3, unique=True)) if index else []
        kind = draw(st.sampled_from(["ok", "ok", "bad", "branch", "merge", "merge"]))
        accepted = st.lists(st.sampled_from(ENDINGS), min_size=1, unique=True)
        nodes[f"n{index}"] = {
            "kind": "ok" if kind == "merge" and not parents else kind,
            "parents": parents,
            "accepts": {parent: draw(accepted) for parent in parents},
            "require": draw(st.sampled_from(["all", "any"])),
            "taken": {parent: draw(st.booleans()) for parent in parents},  # by a branch above
            "frozen": draw(st.integers(0, 9)) == 9,
            "delay": draw(st.integers(0, 2)),
        }
    return nodes


def expected(nodes, is_backfill):
    """Each node's status, and the run's."""

    @cache
    def status(name):
        node = nodes[name]
        above = {parent: status(parent) for parent in node["parents"]}
        if any(
            nodes[parent]["kind"] == "branch" and ended == "succeeded" and not node["taken"][parent]
            for parent, ended in above.items()
        ) or (node["kind"] != "merge" and "skipped" in above.values()):
            return "skipped"
        if node["frozen"]:
            return "frozen"
        if node["kind"] == "merge":
            test = all if node["require"] == "all" else any
            if test(ended in node["accepts"][parent] for parent, ended in above.items()):
                return "succeeded"
            return "not_run" if is_backfill and any(map(only_frozen, above)) else "failed"
        if set(above.values()) - {"succeeded"}:
            return "not_run"
        return "failed" if node["kind"] == "bad" else "succeeded"

    def only_frozen(name):
        """It did not run, and a freeze is the whole reason."""
        parents = [] if nodes[name]["kind"] == "merge" else nodes[name]["parents"]
        return status(name) in ("frozen", "not_run") and all(
            status(parent) == "succeeded" or only_frozen(parent) for parent in parents
        )

    def forgiven(name):
        children = [child for child in nodes if name in nodes[child]["parents"]]
        return bool(children) and all(
            (nodes[child]["kind"], status(child)) == ("merge", "succeeded") or forgiven(child)
            for child in children
        )

    statuses = {name: status(name) for name in nodes}
    fails = any(ended == "failed" and not forgiven(name) for name, ended in statuses.items())
    fails |= "frozen" in statuses.values() and not is_backfill
    return statuses, "failed" if fails else "succeeded"


def settings_of(nodes):
    found = {}
    for name, node in nodes.items():
        does = {"lambda": ARN + node["kind"], "after": node["parents"]}
        if node["kind"] == "merge":
            does = {"merge": node["accepts"], "require": node["require"]}
        if node["kind"] == "branch":
            arms = [[n for n in nodes if nodes[n]["taken"].get(name) is t] for t in (False, True)]
            branch = [{"when": {"input": [1]}, "then": arms[0]}, {"then": arms[1]}]
            does = {"branch": branch, "after": node["parents"]}
        found[name] = does | {"delay": f"{node['delay']}m"}
    return found


def unchecked_project(workflow, nodes):
    """The engine must also run what `check` refuses, since a stack may hold it already."""
    settings = {"schedule": "0 0 1 1 *", "nodes": settings_of(nodes)}
    return Project.model_validate({"name": "test", "workflows": {workflow: settings}})


def every_run(nodes):
    """The statuses for each choice of arms and of nodes that fail."""
    free = [name for name, node in nodes.items() if node["kind"] != "merge"]
    options = [range(3 if nodes[name]["kind"] == "branch" else 2) for name in free]
    for choices in product(*options):
        chosen = dict(zip(free, choices, strict=True))
        changed = {
            name: node
            | {
                "frozen": False,
                "kind": "bad" if chosen.get(name) == 0 else node["kind"].replace("bad", "ok"),
                "taken": {p: on == (chosen.get(p) == 1) for p, on in node["taken"].items()},
            }
            for name, node in nodes.items()
        }
        yield expected(changed, is_backfill=False)[0]


@given(graphs())
@settings(max_examples=100)
def test_check_says_of_a_merge_only_what_the_model_bears_out(nodes):
    body = unchecked_project("w", nodes).workflows["w"].nodes
    runs = list(every_run(nodes))
    for finding in check_merges(body, ()):
        name = finding.key_path[1]
        met = [statuses for statuses in runs if statuses[name] == "succeeded"]
        if "only a failure" in finding.problem:
            assert all("failed" in statuses.values() for statuses in met)
        else:
            assert not met


def test_the_engine_agrees_with_the_model(desk):
    d = desk("w: {nodes: {a: {virtual: true}}}", now="2026-02-01")
    d.work.failing.add("bad")
    numbers = count()

    @given(graphs())
    @settings(max_examples=80, suppress_health_check=list(HealthCheck))
    def check(nodes):
        workflow = f"w{next(numbers)}"
        d.host.base = replace(d.host.base, project=unchecked_project(workflow, nodes))
        for name in (name for name in nodes if nodes[name]["frozen"]):
            repairs.set_frozen(d.rt, workflow, True, node=name)
        d.start(workflow)
        d.backfill(workflow, "2026-01-01", "2026-01-01")
        d.advance("2m")
        assert d.runs(workflow, "kind") == ["backfill", "manual"]
        for run, kind in d.runs(workflow, "id", "kind"):
            statuses, status = expected(nodes, kind == "backfill")
            assert (d.nodes(run), d.status(run)) == (statuses, status)
            ran = {name: int(ended in ENDINGS[:2]) for name, ended in statuses.items()}
            assert d.nodes(run, "attempts") == ran

    check()
