"""The types of a table that nodes write, as pyiceberg reads them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.tables.judge import opened, table_rows
from tidegate.times import DAY_MS

ID = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
STORED = {
    f"{2**100}::hugeint": ("decimal(38, 0)", 2**100),
    f"{2**64 - 1}::ubigint": ("decimal(20, 0)", 2**64 - 1),
    f"{2**32 - 1}::uinteger": ("long", 2**32 - 1),
    "255::utinyint": ("int", 255),
    "0.5::float": ("float", 0.5),
    "9.49": ("decimal(3, 2)", Decimal("9.49")),
    "'2026-01-02 03:04:05'::timestamp_s": ("timestamp", datetime(2026, 1, 2, 3, 4, 5)),
    "'1969-01-02 00:00:00.000001'::timestamp_ns": ("timestamp", datetime(1969, 1, 2, 0, 0, 0, 1)),
    "'2026-01-02 03:00:00+01'::timestamptz": ("timestamptz", datetime(2026, 1, 2, 2, tzinfo=UTC)),
    "'b'::enum('a', 'b')": ("string", "b"),
    f"'{ID}'::uuid": ("string", ID),
    """'{"a":1}'::json""": ("string", '{"a":1}'),
    "'01:02:03'::time": ("string", "01:02:03"),
    r"'\xff'::blob": ("binary", b"\xff"),
    "null": ("string", None),
    "[]": ("list<string>", []),
    "[1, null]::hugeint[2]": ("list<decimal(38, 0)>", [1, None]),
    "map {'a': [[1::tinyint]]}": ("map<string, list<list<int>>>", [("a", [[1]])]),
}


@pytest.fixture
def bench(project):
    text = "{name: shop, workflows: {daily: {nodes: {step: {sql: select 1, write: {table: t}}}}}}"
    return project(text)


@pytest.fixture
def write(run):
    def write(day, sql, **mode):
        outcome = run({"sql": sql, "write": {"table": "t", **mode}}, scheduled_ms=day * DAY_MS)
        return getattr(outcome, "error", None)

    return write


def types(bench):
    return {each.name: str(each.field_type) for each in opened(bench).schema().fields}


def test_each_type_is_stored_exactly_and_comes_back(bench, run, write):
    sql = "select " + ", ".join(f"{each} as c{n}" for n, each in enumerate(STORED))
    assert write(1, sql) is None
    [row], kinds = table_rows(bench), types(bench)
    assert [(kinds[f"c{n}"], row.get(f"c{n}")) for n in range(len(STORED))] == [*STORED.values()]
    back = run({"sql": "select * exclude (_run_time) from t", "read": {"t": {"table": "t"}}})
    assert back.output == run({"sql": sql}).output


def test_a_value_that_no_table_holds_names_its_column_and_the_cast(bench, write):
    for value, words in {
        "interval 1 day": "column v is INTERVAL, which a table cannot hold; store its seconds",
        "[{a: union_value(b := 1)}]": "column v.element.a is UNION(b INTEGER)",
        "row(1, 2)": "name its fields",
        "'01:00+02'::timetz": "::varchar",
        "[1::hugeint << 126, (1::hugeint << 126) - 1 + (1::hugeint << 126)]": "over 38 digits",
        "'2026-01-01 00:00:00.000000001'::timestamp_ns": "v, of which a value has nanoseconds",
    }.items():
        assert words in write(1, f"select {value} as v")
    assert bench.rt.catalog.get("t") is None


def test_fields_are_added_at_any_depth_and_a_missing_one_is_null(bench, write):
    write(1, "select 1 as n, [{a: 1}] as l, {a: 1, z: null} as s, 1 as n, 1 + 1, 7 as _file")
    write(2, "select 2 as N, [{b: 'x'}, null] as l, {A: 2.5, z: [1]} as s, true as more")
    first, second = table_rows(bench, by="n")
    assert (first["l"], first["s"]) == ([{"a": 1, "b": None}], {"a": 1, "z": None})
    assert (first["n_1"], first["(1 + 1)"], first["_file_1"]) == (1, 2, 7)
    assert second == {
        "n": 2,
        "l": [{"a": None, "b": "x"}, None],
        "s": {"a": 2.5, "z": [1]},
        "more": True,
    }


def test_a_type_widens_only_as_far_as_every_value_stays_the_same(bench, write):
    def values():
        return types(bench)["v"], [row.get("v") for row in table_rows(bench, by="n")]

    write(0, "select 0 as n, null::date as v")
    write(1, "select 1 as n, 5::bigint as v")
    write(2, "select 2 as n, 6.0::double as v")
    assert values() == ("long", [None, 5, 6])
    write(3, "select 3 as n, 9.49 as v")
    assert values() == ("decimal(38, 2)", [None, 5, 6, Decimal("9.49")])
    write(2, "select 2 as n, 1 / 3 as v")
    assert values() == ("double", [None, 5, 1 / 3, 9.49])
    assert len(opened(bench).snapshots()) == 5
    for value in (2**53 + 1, "'7'"):
        assert "and DOUBLE in the table" in write(4, f"select 4 as n, {value} as v")
    write(4, "select 4 as n, null::varchar[] as v")
    assert values() == ("double", [None, 5, 1 / 3, 9.49, None])


def test_types_that_were_guessed_or_that_a_rerun_mends_do_not_stay(bench, run, write):
    guess = {"sql": "select sum(v) as v from t", "read": {"t": {"table": "t"}}}
    assert run(guess | {"write": {"table": "t"}}, scheduled_ms=0).output["rows"] == 1
    assert write(1, "select 'x' as v") is None
    assert write(1, "select date '2026-01-01' as v") is None
    assert table_rows(bench) == [{"v": date(2026, 1, 1)}, {}]
    assert write(1, "select 1.5 as v where false") is None
    assert write(2, "select {a: 'x'} as v") is None
    assert write(2, "select {a: 7} as v") is None
    assert table_rows(bench) == [{"v": {"a": 7}}, {}]
