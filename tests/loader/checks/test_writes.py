import pytest

from tidegate.loader.checks.nodes import check_nodes
from tidegate.project.model import Project

PARAMS = {"day": "${yyyy-mm-dd}", "same": "${yyyy-mm-dd}", "top": "revenue", "given": ""}


def writes(path, **more):
    return {"sql": "select 1", "write": path, **more}


def findings(**workflows):
    settings = {name: {"params": PARAMS, "nodes": nodes} for name, nodes in workflows.items()}
    return list(check_nodes(Project.model_validate({"name": "shop", "workflows": settings})))


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("revenue/day=${day}/", "revenue/"),
        ("/revenue/a/b", "revenue"),
        ("revenue/${given}/", "${top}/"),
        ("out/${day}/a/", "out/${workflow.same}/"),
        ("s3://reports/a/b/", "s3://reports/a"),
    ],
)
def test_one_directory_inside_another_is_refused(inner, outer):
    [finding] = findings(one={"a": writes(inner)}, two={"b": writes(outer)})
    assert finding.key_path == ("workflows", "one", "nodes", "a", "write") and not finding.warning
    assert f"is inside {outer}, which is where node b of workflow two writes" in finding.problem


def test_two_nodes_cannot_share_a_directory():
    [finding] = findings(w={"a": writes("out/${day}/"), "b": writes("out/${day}")})
    assert "is also where node a of workflow w writes" in finding.problem


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (writes("revenue/"), writes("revenue2/")),
        (writes("out/"), writes("s3://other/out/")),
        (writes("out/${day}/a/"), writes("out/${day}/b/")),
        (writes("out/${t}/", params={"t": "a"}), writes("out/${t}/", params={"t": "b"})),
        (writes("out/${given}/"), writes("out/summary/")),
    ],
)
def test_directories_that_may_differ_pass(one, other):
    assert findings(w={"a": one, "b": other}) == []


@pytest.mark.parametrize(
    ("items", "node", "warnings"),
    [
        (["a", "b"], writes("out/${day}/"), [False]),
        ("${given}", writes("out/"), [True]),
        (["a"], writes("out/"), []),
        (["a", "b"], writes("out/${loop.index}/"), []),
        (["a", "b"], writes("out/${t}/", params={"t": "x${loop.item}"}), []),
    ],
)
def test_each_item_of_a_loop_needs_its_own_directory(items, node, warnings):
    found = findings(w={"each": {"foreach": {"items": items, "nodes": {"a": node}}}})
    assert [finding.warning for finding in found] == warnings
