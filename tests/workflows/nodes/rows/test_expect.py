"""`expect` on a `sql` node."""

import io

import pyarrow.parquet as pq

from tests.support.bench import at
from tests.support.checking import assert_marked
from tests.support.flows import KAFKA
from tests.support.runs import Desk
from tests.tables.judge import table_rows

ORDERS = "from (values (1, 5), (2, -1), (2, null)) as t(id, amount)"


def stored(bench, directory="out/"):
    return pq.read_table(io.BytesIO(bench.rt.objects.bucket().get(f"{directory}part-0.parquet")))


def test_conditions_that_hold_change_nothing(bench, run):
    bench.rt.objects.bucket().put("known.csv", b"id\n1\n2\n")
    text = f"select *, id, null as nothing {ORDERS};"
    conditions = [
        "id > 0; -- a remark",
        "count(*) = ${rows} /* all */ ;",
        "count(*) over (partition by id) <= 2",
        "exists (from known where known.id = result.id)",
        "columns('^id') is not null",
        "${name} = 'it''s; --'",
    ]
    settings = {"sql": text, "read": {"known": "known.csv"}, "expect": conditions}
    checked = run(settings, params={"rows": "3", "name": "it's; --"})
    assert checked.output == run({"sql": text}).output


def test_every_broken_condition_is_named_with_its_count_and_rows(run):
    conditions = {
        "amount > 0": "is not true for 2 of 3 rows\n  amount: -1, id: 2\n  amount: null, id: 2",
        "count(*) = count(distinct id)": "is false over 3 rows",
        "max(amount) filter (id > 5) > 0": "is null over 3 rows",
        "amount <= avg(amount) over () or amount is null": (
            "is not true for 1 of 3 rows\n  amount: 5, id: 1"
        ),
        "amount < 3 * avg(amount)": (
            "mixes a row's column with an aggregate of all rows; "
            "put `over ()` after the aggregate, or make two conditions"
        ),
        "count(*)": "is BIGINT, not true or false; compare it with something",
        "'true'": "is VARCHAR, not true or false; compare it with something",
    }
    outcome = run({"sql": ORDERS, "expect": ["id > 0", *conditions, "amuont > 0"]})
    known, _, mistyped = outcome.error.rpartition("\n")
    assert known == "\n".join(f"expect `{text}` {said}" for text, said in conditions.items())
    assert mistyped.startswith("expect `amuont > 0` cannot be checked") and '"amount"' in mistyped
    assert outcome.log == f"{outcome.error}\n"


def test_the_error_is_bounded_and_has_no_secret(project, run):
    secret = 'long "secret" ' * 20
    bench = project("{name: s, runtime: {env: {KEY: {secret: KEY}}}}", secrets={"KEY": secret})
    columns = ", ".join(f"repeat('x', 20000) as c{n}" for n in range(8))
    text = f"select ${{key}} as key, {columns}, range as n from range(2000) limit 9"
    conditions = [f"n < {n}" for n in range(4)]
    outcome = run({"sql": text, "expect": conditions}, on=bench, params={"key": secret})
    lines = outcome.error.splitlines()
    assert lines[::6] == [f"expect `n < {n}` is not true for {9 - n} of 9 rows" for n in range(4)]
    assert len(lines) == 24 and lines[-1].startswith('  n: 7, key: "***", c0: "xxx')
    assert len(outcome.error) < 2000 and len(outcome.log) < 30_000 and "long" not in outcome.log


def test_no_rows_meet_any_condition_on_a_row_but_not_any_on_all(project, run):
    bench = project(f"""
        name: shop
        pipes: {{p: {{source: {KAFKA}, to: [{{sink: lake}}]}}}}
        sinks: {{lake: {{path: "in/{{yyyy}}{{MM}}{{dd}}/", columns: {{id: bigint}}}}}}
    """)
    given = {"on": bench, "periods": {"lake": {at("2026-01-01"): 0}}}
    node = {"sql": "from lake", "write": "out/"}
    holding = ["amount > 0", "is_paid", "count(*) = count(distinct code)"]
    assert run(node | {"expect": holding}, **given).output["rows"] == 0
    assert stored(bench).column_names == ["id"]
    assert run(node | {"expect": ["count(*) > 0", "sum(amount) >= 0"]}, **given).error == (
        "expect `count(*) > 0` is false over 0 rows\nexpect `sum(amount) >= 0` is null over 0 rows"
    )


def test_a_condition_that_names_no_column_is_checked_with_no_rows_too(bench, run):
    bench.rt.objects.bucket().put("raw", b"")
    holding = ["user like '%@%'", "count(*) over () > 1", "columns(*) is null", "true"]
    node = {"sql": "from raw", "read": {"raw": "raw"}, "write": "out/"}
    outcome = run(node | {"expect": [*holding, "(select count(*) from raw) > 0"]})
    assert outcome.error == "expect `(select count(*) from raw) > 0` is false over 0 rows"


def test_columns_may_have_the_names_that_the_check_uses(run):
    text = "select {id: -1} as result, 1 as id, true as tidegate_test_0"
    assert run({"sql": text, "expect": "result.id > 0"}).error == (
        "expect `result.id > 0` is not true for 1 of 1 row\n"
        '  result: {"id":-1}, id: 1, tidegate_test_0: true'
    )


def test_a_row_counts_once_however_many_of_its_elements_break_a_condition(run):
    text = "from (values ([1]), ([-1, -2, -3]), ([])) as t(sizes)"
    conditions = ["unnest(sizes) > 0", "unnest([count(*) > 0, count(*) > 5])"]
    assert run({"sql": text, "expect": conditions}).error.splitlines() == [
        f"expect `{conditions[0]}` is not true for 1 of 3 rows",
        "  sizes: [-1,-2,-3]",
        f"expect `{conditions[1]}` is false over 3 rows",
    ]


def test_the_rows_that_are_checked_are_those_that_are_written(bench, run):
    text = "select setseed(0.5); select random() as draw"
    [first] = run({"sql": text}).output
    assert run({"sql": text, "expect": f"draw = {first['draw']}e0", "write": "out/"}).output["rows"]
    assert stored(bench).to_pylist() == [first]
    assert "end with a query" in run({"sql": "create table t as select 1", "expect": "true"}).error


def test_a_broken_one_leaves_the_earlier_results_and_holds_the_dependants(project):
    def workflows(amount):
        checked = f"sql: select {amount} as amount, expect: amount > 0"
        return f"""
            w:
              schedule: "0 * * * *"
              nodes:
                files: {{{checked}, write: out/}}
                table: {{{checked}, write: {{table: t, replace: all}}}}
                child: {{after: [files], work: child}}
            next:
              schedule: "0 * * * *"
              after: [{{workflow: w, match: interval}}]
              nodes: {{a: {{work: next}}}}
        """

    desk = Desk(project, workflows(5), now="2026-01-01T00:30Z")
    desk.advance("1h")
    desk.redeploy(workflows(-5))
    desk.advance("1h")
    assert (desk.runs("w"), desk.runs("next")) == (
        ["succeeded", "failed"],
        ["succeeded", "not_run"],
    )
    assert desk.work.counts == {"child": 1, "next": 1}
    assert stored(desk)["amount"].to_pylist() == [row["amount"] for row in table_rows(desk)] == [5]


def test_check_finds_mistakes(tmp_path):
    text = """
        name: shop
        workflows:
          w:
            params: {days: "3", column: id}
            nodes:
              a: {shell: date, expect: [amount > 0]}  #! expect applies only to a sql node
              b: {sql: select 1, expect: "amount >"}  #! is not valid SQL
              c:
                sql: select 1
                expect:
                  - day > now() - interval ${days} day and ${column|ident} > 0; -- fine
                  - (select count(*) from other) > 0
                  - a > 0, b > 0  #! more than one expression
                  - a > 0; drop table t  #! more than one expression
                  - a > 0 from t  #! more than one expression
                  - a) or (b  #! is not valid SQL
                  - select a > 0  #! is not an expression
                  - a > ${least}  #! ${least} is not declared
                  - a = 'open  #! stays open
                  - "-- later"  #! the condition is empty
                  - ""  #! is empty
              e: {sql: select 1, expect: "day = '$[yyyy-mm-dd]'"}  #! works only in
              d: {sql: select 1, expect: [round(a, 2) > 0]}  #! has a comma #! has a comma
    """
    assert_marked(tmp_path, text)
