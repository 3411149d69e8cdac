from contextlib import suppress
from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegate.events import exact_json
from tidegate.workflows.definition.parameters import ExpressionError
from tidegate.workflows.definition.variables import (
    Loop,
    Scope,
    render_params,
    render_path,
    render_text,
    render_url,
    render_value,
)
from tidegate.workflows.nodes.shell.script import prepare_script
from tidegate.workflows.nodes.sql.literals import render_sql

SCOPE = Scope(
    workflow_params={"day": "outer", "n": "01"},
    node_params={"day": "inner"},
    read_input=lambda: exact_json.loads('[{"price": 1.10, "text": "${day} $bizdate"}]'),
    nodes={"sum-up": [{"a": 1}, {"a": 2}], "sh": '{"k": [7]}'},
    loop=Loop({"id": 9}, 3),
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${day} ${workflow.day} ${n}", "inner outer 01"),
        ("${workflow.triggerMessage[0].price}", "1.10"),
        ("${workflow.triggerMessage[0].text}", "${day} $bizdate"),
        ("${nodes.sum-up} ${nodes.sum-up[*].a}", '[{"a":1},{"a":2}] [1,2]'),
        ("${nodes.sh.k[0]}", "7"),
        ("${loop.item.id}/${loop.index}", "9/3"),
        ("$${day} $day", "${day} $day"),
    ],
)
def test_text(text, expected):
    assert render_text(text, SCOPE) == expected


def test_a_lone_variable_keeps_its_type():
    assert render_value("${nodes.sum-up[1]}", SCOPE) == {"a": 2}
    assert render_value("${loop.index} ", SCOPE) == "3 "


def test_a_nodes_parameters_are_read_once():
    params = {"a": "${yyyy} ${workflow.triggerMessage[0].text} $${n}", "b": "${loop.index}"}
    assert render_params(params, SCOPE, 0, UTC) == {"a": "1969 ${day} $bizdate ${n}", "b": 3}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("${nope}", "not declared"),
        ("${nodes.other}", "not an ancestor"),
        ("${nodes.sum-up[5]}", "finds nothing"),
        ("${nodes.sum-up[}", "bad path"),
        ("${yyyymmdd}", "only in a parameter"),
        ("${a b}", "not a variable"),
    ],
)
def test_what_has_no_value_says_why(text, problem):
    with pytest.raises(ExpressionError, match=problem):
        render_text(text, SCOPE)


@pytest.mark.parametrize(
    ("value", "in_url", "in_path"),
    [
        ("../../y", "..%2F..%2Fy", "..%2F..%2Fy"),
        ("..", "%2E%2E", "%2E%2E"),
        ("a=b c&d#é%", "a%3Db%20c%26d%23%C3%A9%25", "a%3Db%20c&d#é%25"),
    ],
)
def test_values_are_encoded(value, in_url, in_path):
    assert render_url("a/${v}/", Scope({"v": value})) == f"a/{in_url}/"
    assert render_path("a/${v}/", Scope({"v": value})) == f"a/{in_path}/"


PIECES = [*"${}[]().'\"`\\|#\n e", "${", "$$", "${day}", "nodes.sh", "<<'E'", "E", "/*", "--", "[["]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_only_our_own_error_is_raised(text):
    for render in (render_text, render_path, render_sql):
        with suppress(ExpressionError):
            render(text, SCOPE)
    assert "inner" not in prepare_script(text, SCOPE.params)[0]
