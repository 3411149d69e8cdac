import pytest

from tests.support.checking import assert_marked
from tidegate.loader.checks.nodes import check_nodes
from tidegate.project.model import Project


def findings(node, params=None):
    nodes = {
        "root": {"branch": [{"then": ["parent"]}]},
        "parent": {"virtual": True},
        "stranger": {"virtual": True},
        "it": {"after": ["parent"], **node},
    }
    project = {
        "name": "shop",
        "sinks": {"lake": {"path": "orders/{yyyy}/{MM}/"}},
        "workflows": {"daily": {"params": params or {"day": "${yyyy-mm-dd}"}, "nodes": nodes}},
    }
    return list(check_nodes(Project.model_validate(project)))


@pytest.mark.parametrize(
    "node",
    [
        {"shell": "echo ${day} ${HOME} ${a:-b} ${nodes.root} $${nodes.x} # ${nodes.x}"},
        {"sql": "select ${own|ident} -- ${nope}", "params": {"own": "$[hh24] ${nodes.parent.a}"}},
        {"sql": "select 1", "write": "orders/summary/${day}/", "read": {"v": "s3://b-1/a/*.csv"}},
        {"wait_for": {"object": "in/${day}/_SUCCESS"}, "timeout": "2d"},
        {"http": {"url": "https://example.com/${day}", "body": ["${workflow.triggerMessage[0]}"]}},
        {
            "params": {"own": "1"},
            "foreach": {
                "items": "${nodes.parent}",
                "nodes": {"a": {"sql": "select ${loop.item.a}, ${own}, ${nodes.root}"}},
            },
        },
    ],
)
def test_sound_nodes(node):
    assert findings(node) == []


@pytest.mark.parametrize(
    ("node", "key_path", "problem"),
    [
        ({"sql": "select ${nope}, '${nope}'"}, "sql", "not declared"),
        ({"sql": "select ${yyyymmdd}"}, "sql", "only in a parameter"),
        ({"sql": "select 'open"}, "sql", "stays open"),
        ({"shell": "echo ${nodes.stranger}"}, "shell", "not an ancestor"),
        ({"shell": "echo ${workflow.nope}"}, "shell", "not declared"),
        ({"shell": "echo ${loop.index}"}, "shell", "outside any loop"),
        ({"shell": "echo ${day|ident}"}, "shell", "not in SQL"),
        ({"shell": "echo ${nodes.parent[}"}, "shell", "${nodes.parent[}"),
        ({"shell": "echo ${day:0:4}"}, "shell", "bash has no variable day"),
        ({"shell": "true", "params": {"a": "${hh24}"}}, "params.a", "no time of day"),
        ({"shell": "true", "timeout": "15m"}, "timeout", "over 14m"),
        ({"shell": "true", "write": "a/"}, "write", "only to a sql node"),
        ({"sql": "select 1", "write": "/"}, "write", "empty"),
        ({"sql": "select 1", "write": "a/../b"}, "write", "dotted"),
        ({"sql": "select 1", "write": "orders/2026"}, "write", "sink lake"),
        ({"sql": "from v", "read": {"v": "s3://${day}/a"}}, "read.v", "bucket's name"),
        ({"sql": "from v", "read": {"v": {"sink": "lak", "periods": "all"}}}, "read.v", "no sink"),
        ({"http": {"url": "${day}/a"}}, "http.url", "http://"),
        ({"http": {"url": "http://a/", "headers": {"a b": "c"}}}, "http.headers.a b", "header"),
        ({"http": {"url": "http://a/", "body": {"a": ["${x}"]}}}, "http.body.a.0", "not declared"),
        ({"lambda": "notify"}, "lambda", "not the ARN"),
        ({"job": {"glue": {"name": "etl-${day}"}}}, "job.glue.name", "names a resource"),
        ({"job": {"athena": {"query": "select ${x}"}}}, "job.athena.query", "not declared"),
        ({"wait_for": {"object": "in/*.csv"}}, "wait_for.object", "one object"),
    ],
)
def test_mistakes(node, key_path, problem):
    [finding] = findings(node)
    assert ".".join(map(str, finding.key_path)) == f"workflows.daily.nodes.it.{key_path}"
    assert problem in finding.problem and finding.fix


@pytest.mark.parametrize("text", ["$[yyyymmdd-x]", "${YYYYMMDD}", "${nodes.root}"])
def test_a_workflows_parameter_takes_only_sound_time_expressions(text):
    [finding] = findings({"virtual": True}, {"day": text})
    assert finding.key_path == ("workflows", "daily", "params", "day")
    assert "is not a time expression" in finding.problem


def test_a_parameter_without_braces_and_a_variable_in_another_language(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: x
        runtime: {env: {MODE: live}}
        workflows:
          w:
            params: {day: "1", MODE: "2"}
            nodes:
              a: {shell: 'ls out/$day ${day}'} #! $day is empty
              b: {shell: 'day=${day}; echo $day $MODE $days'}
              c: {shell: "\\x23!/usr/bin/env python3\\nprint(${day})"} #! does not name bash
        """,
    )


@pytest.mark.parametrize(
    ("script", "warnings"),
    [
        ("rm -r out/$day", [False]),
        ("echo ${day:0:4}", [False]),
        ("source env.sh; echo $day", [True]),
        ("perl -e 'print $day'", [True]),
        ("day=${day}; echo $day ${day:0:4}", []),
        ("for day in a b; do echo $day; done", []),
    ],
)
def test_a_parameter_that_bash_would_find_empty_is_refused(script, warnings):
    assert [each.warning for each in findings({"shell": script})] == warnings
