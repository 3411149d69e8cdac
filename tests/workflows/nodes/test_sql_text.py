import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegate.workflows.definition.parameters import ExpressionError
from tidegate.workflows.definition.variables import Scope
from tidegate.workflows.nodes.sql.literals import render_sql, sql_references


@pytest.fixture(scope="module")
def select():
    with duckdb.connect() as database:
        yield lambda text, **params: database.execute(
            render_sql(f"select {text}", Scope(params, nodes=params))
        ).fetchone()


PIECES = [*"'\"\\$;\né ", "--", "/*", "*/", "$$", "$t$", "${v}", "'; drop table t --"]
PLACES = r"""
    ${v}, '${v}', e'${v}', $$${v}$$, $t$${v}$t$, -- it's ${nowhere}
    /* ' /* " */ ${nowhere} */ ${v} as "it's", e'' -- '
    '${v}', substr(e'\'${v}', 2), substr('''${v}', 2) as a$b$, ${v} as c$b$
"""


@settings(max_examples=50)
@given(value=st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_value_stays_a_value(select, value):
    assert select(PLACES, v=value) == (value,) * 10


def test_identifiers_are_quoted(select):
    assert select('${c|ident}, "x ${c}" from (select 1 "a""b", 2 "x a""b")', c='a"b') == (1, 2)


def test_parameters_compare_as_they_read(select):
    text = "10 > ${n}, 6 > ${half}, 1-${minus}, date '2026-01-02' > ${day}, ${code}, '${n}'"
    params = {"n": "5", "half": "5.5", "minus": "-1", "day": "2026-01-01", "code": "01"}
    assert select(text, **params) == (True, True, 2, True, "01", "5")
    assert select("(date ${day} + interval ${n} day)::date::text", **params) == ("2026-01-06",)


def test_outputs_keep_their_json_types(select):
    outputs = {"a": "5", "b": 5, "c": None, "d": True, "e": [1]}
    text = ", ".join(f"${{nodes.{name}}}" for name in outputs) + ", '$${a}'"
    assert select(text, **outputs) == ("5", 5, None, True, "[1]", "${a}")


@pytest.mark.parametrize(
    ("text", "problem"), [("select\n'a ${v}", "line 2"), ("select e'a'\n${v}", "follows a string")]
)
def test_what_cannot_be_made_safe_is_refused(text, problem):
    with pytest.raises(ExpressionError, match=problem):
        sql_references(text)


def test_athena_has_its_own_rules():
    scope = Scope({"v": "a\\'"})
    assert render_sql("/* /* */ select '${v}'", scope, "athena") == "/* /* */ select 'a\\'''"
    with pytest.raises(ExpressionError, match="a quote, a backslash"):
        render_sql("alter table t add partition (day = '${v}')", scope, "athena")
