"""A Parquet sink's stored schema: how it widens, and what it refuses."""

import json
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from tests.lake.readers import by_duckdb, by_pyarrow, paths, viewed
from tests.support.flows import KAFKA, keys, manifest, rows, send_unordered, target_counts
from tidegate.backends import stored
from tidegate.errors import TidegateError
from tidegate.operations import failures, schemas
from tidegate.operations.failures import Choice
from tidegate.sinks import state

GB = 1024**3


def shop(columns="{}", steps="[]"):
    return f"""
        name: shop
        pipes:
          p: {{source: {KAFKA}, transform: {steps}, to: [{{sink: s}}, {{sink: lines}}]}}
          q: {{source: {KAFKA.replace("topic: t", "topic: u")}, to: [{{sink: s}}]}}
        sinks:
          s:
            path: "out/{{yyyy}}{{MM}}{{dd}}{{HH}}/"
            format: parquet
            content: $.data.value
            columns: {columns}
          lines: {{path: lines/, content: $.data.value, columns: {columns}}}
    """


@pytest.fixture
def bench(project):
    return project(shop())


def publish(bench, *objects):
    """Each list of records becomes one object."""
    for records in objects:
        send_unordered(bench, [r.encode() if isinstance(r, str) else r for r in records])
        bench.advance("6m")


def types(bench, sink="s"):
    return {each["name"]: each["type"] for each in schemas.columns(bench.rt, sink)}


def answer(bench, sql):
    """The one value that both of our views and both outside readers give."""
    found = [viewed(bench, sql.replace("{}", view))[0].popitem()[1] for view in ("s", "lines")]
    for table in (by_duckdb(paths(bench)), by_pyarrow(paths(bench))):
        found += duckdb.from_arrow(table).query("t", sql.replace("{}", "t")).fetchall()[0]
    assert len({Decimal(str(each)) for each in found}) == 1, found
    return Decimal(str(found[0]))


def reasons(bench, pipe="p"):
    return [each["reason"] for _, each in failures.failures(bench.rt, pipe, Choice("invalid"))]


def redrive(bench, pipe="p"):
    report = failures.redrive(bench.rt, pipe, Choice())
    bench.advance("6m")
    return report["accepted"], report["failing"]


def etags(bench):
    return {each.key: each.etag for each in bench.rt.objects.bucket().list("out/")}


WIDE = {f"k{n}": n for n in range(1000)}


@pytest.mark.parametrize(
    ("first", "second", "sql", "expected"),
    [
        ([{"price": 5}], [{"price": 9.49}], "select max(price) from {}", "9.49"),
        ([{"n": 1, "ref": None}], [{"ref": "x"}], "select count(*) + count(ref) from {}", "3"),
        (
            [{"repo": {"name": "shop", "created_at": 1}}],
            [{"repo": {"name": "shop", "created_at": "today"}}],
            "select count(*) from {} where repo.name like 'sh%'",
            "2",
        ),
        (
            [{"repo": {"name": "shop", "metadata": {}}}],
            [{"repo": {"name": "shop", "metadata": {"a": 1}}}],
            "select count(repo.metadata) from {} where repo.name like 'sh%'",
            "2",
        ),
        (
            [{"amount": 10}],
            [WIDE, {"amount": 20}, {"amount": 30}],
            "select sum(amount) from {}",
            "60",
        ),
        (
            [{"id": 9007199254740993}, {"id": 9007199254740992}],
            [{"id": 1.5}],
            "select count(distinct id) from {}",
            "3",
        ),
        (
            ['{"v": 5}', '{"v": 5.0}'],
            ['{"v": "N/A"}', '{"v": 0.50e1}'],
            "select count(*) from {} where v = '5'",
            "3",
        ),
    ],
)
def test_objects_that_would_disagree_give_one_answer(bench, first, second, sql, expected):
    publish(bench, first, second)
    assert answer(bench, sql) == Decimal(expected)
    assert types(bench) == types(bench, "lines")


def test_widening_keeps_keys_and_revisions_and_mends_sizes(bench):
    publish(bench, [{"price": 5}, {"price": 6}])
    bench.advance("1h")
    [key], before = keys(bench), manifest(bench, "20260101T000000Z")
    publish(bench, [{"price": 9.49, "note": "new"}])
    first, _ = paths(bench)
    assert (keys(bench)[0], pq.read_table(first)["price"].to_pylist()) == (key, [5.0, 6.0])
    # This reader takes the first file's types for all.
    highest = duckdb.execute("select max(price) from read_parquet(?)", [paths(bench)])
    assert highest.fetchall() == [(9.49,)]
    size_bytes = bench.rt.objects.bucket().head(key).size_bytes
    assert size_bytes != before["objects"][0]["bytes"]
    before["objects"][0]["bytes"] = size_bytes
    assert manifest(bench, "20260101T000000Z") == before
    assert keys(bench, ".tmp/sinks/") == []


def test_a_new_field_rewrites_nothing_and_its_widening_only_what_has_it(bench):
    publish(bench, [{"n": 1, "ref": None}])
    first = etags(bench)
    publish(bench, [{"n": 2, "ref": 5, "more": {"a": 1}}])
    second = etags(bench)
    publish(bench, [{"ref": "x"}])
    assert first.items() <= etags(bench).items() and not second.items() <= etags(bench).items()
    assert pq.read_schema(paths(bench)[-1]).names == ["n", "ref", "more"]


def test_a_periods_view_has_the_whole_sinks_columns(bench):
    publish(bench, [{"n": 1}])
    bench.advance("1h")
    publish(bench, [{"n": 2, "later": "x"}])
    printed = bench.cli("query", "from s", "--to", "2026-01-01T00:30", "--json")
    assert printed.json == [{"n": 1, "later": None}]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(("held", "invalid"), [(9999, 0), (10_000, 1)])
def test_a_field_settles_at_ten_thousand_values(bench, together, held, invalid):
    amounts, others = [{"amount": 1}] * held, [{"amount": "N/A"}, {"amount": 2.5}]
    publish(bench, *([amounts + others] if together else [amounts, others]))
    assert types(bench) == {"amount": "DOUBLE" if invalid else "VARCHAR"}
    counts = target_counts(bench)
    assert (counts["delivered"], counts.get("invalid", 0)) == (held + 2 - invalid, invalid)
    assert "pending" not in counts


@pytest.mark.parametrize("together", [True, False])
def test_a_misfit_is_invalid_and_lands_once_its_column_is_declared(bench, together):
    amounts = [{"amount": 1}] * 10_000
    others = [{"amount": 2}, {"amount": "N/A"}, {"amount": 3}]
    publish(bench, *([amounts + others] if together else [amounts, others]))
    [reason], [line] = reasons(bench), rows(bench, "invalidRuleData/")
    assert "amount has held numbers" in reason and "`columns: {amount: varchar}`" in reason
    assert (line["reason"], line["event"]["data"]) == (reason, {"value": {"amount": "N/A"}})
    [(_, message)] = bench.services.alerts
    assert "columns: {amount: varchar}" in message
    assert redrive(bench) == (0, 1)
    bench.redeploy(shop("{amount: varchar}"))
    assert redrive(bench) == (1, 0)
    assert target_counts(bench) == {"routed": 10_003, "delivered": 10_003}
    assert answer(bench, "select count(*) from {} where amount in ('1', 'N/A')") == 10_001


def test_a_mended_transform_lands_a_misfit_that_intake_found(bench):
    publish(bench, [{"amount": 1}] * 10_000, [{"amount": "N/A"}])
    bench.redeploy(shop(steps="[{map: {path: $.data.value.amount, to: 0}}]"))
    assert redrive(bench) == (1, 0)
    assert viewed(bench, "select count(amount) n, min(amount) m from s") == [{"n": 10_001, "m": 0}]


@pytest.mark.parametrize(
    ("usual", "odd", "line"),
    [
        ("text", {"a": 1}, "v: json"),
        (True, 1, "v: varchar"),
        (1, int("1" * 50), "v: varchar"),
        ({"a": 1}, {"a": "x"}, "v: json"),
        ([1], ["x"], 'v: "varchar[]"'),
        ("text", 5, None),
        (1, [], None),
    ],
)
def test_what_a_settled_field_refuses(bench, usual, odd, line):
    publish(bench, [{"v": usual}] * 10_000, [{"v": odd}])
    assert [f"columns: {{{line}}}" in each for each in reasons(bench)] == [True] * bool(line)
    if line:
        bench.redeploy(shop(f"{{{line}}}"))
        assert redrive(bench) == (1, 0)
    assert len(by_pyarrow(paths(bench))) == 10_001


def test_misfits_are_counted_for_their_own_pipes(bench):
    send_unordered(bench, [{"v": 1}] * 10_000 + [{"v": "a"}])
    send_unordered(bench, [{"v": "b"}, {"v": 2}, {"v": "c"}], pipe="q")
    bench.advance("6m")
    assert target_counts(bench) == {"routed": 10_001, "delivered": 10_000, "invalid": 1}
    assert target_counts(bench, pipe="q") == {"routed": 3, "delivered": 1, "invalid": 2}
    listed = failures.failures(bench.rt, "q", Choice())
    assert [json.loads(bytes(each["event"])) for _, each in listed] == [{"v": "b"}, {"v": "c"}]


def test_a_file_of_very_many_misfits_is_cut_and_keeps_its_order(bench):
    records = [{"n": n, "v": 1 if n < 10_000 or n % 1000 == 0 else "x"} for n in range(33_000)]
    publish(bench, records)
    kept = [each["n"] for each in records if each["v"] == 1]
    assert len(keys(bench)) == 2
    assert by_pyarrow(paths(bench))["n"].to_pylist() == kept
    assert (
        target_counts(bench)["invalid"]
        == len(rows(bench, "invalidRuleData/"))
        == 33_000 - len(kept)
    )
    assert keys(bench, ".tmp/sinks/") == []


def pretend_size(bench, size_bytes):
    """The catalog's sizes are what the limit counts."""
    for each in state.OBJECTS.query(bench.rt, "s"):
        bench.rt.table.write(stored.put(each.key, replace(each.value, size_bytes=size_bytes)))


@pytest.mark.parametrize(("size_bytes", "invalid"), [(5 * GB, 0), (5 * GB + 1, 1)])
def test_only_columns_rewrites_more_than_5gb(bench, size_bytes, invalid):
    publish(bench, [{"price": 5, "tags": []}])
    pretend_size(bench, size_bytes)
    publish(bench, [{"price": 9.49}, {"price": 6, "tags": ["a"], "new": 1}, {"new": 1.5}])
    assert ["over 5GB" in r and "{price: double}" in r for r in reasons(bench)] == [True] * invalid
    bench.redeploy(shop("{price: double}"))
    assert redrive(bench) == (invalid, 0)
    assert answer(bench, "select sum(price::decimal) + sum(new) from {}") == Decimal("22.99")


@pytest.mark.parametrize("damage", [None, b"not Parquet"])
def test_nothing_widens_while_an_object_cannot_be_read(bench, damage):
    publish(bench, [{"price": 4}], [{"price": 5}])
    bucket, (_, key) = bench.rt.objects.bucket(), keys(bench)
    whole = bucket.get(key)
    bucket.put(key, damage) if damage else bucket.delete([key])
    before = etags(bench)
    publish(bench, [{"price": 9.49}, {"price": 6}])
    assert before.items() <= etags(bench).items() and types(bench) == {"price": "BIGINT"}
    assert ["cannot be read" in each for each in reasons(bench)] == [True]
    assert any(key in message for _, message in bench.services.alerts)
    bucket.put(key, whole)
    assert redrive(bench) == (1, 0)
    assert answer(bench, "select sum(price::decimal) from {}") == Decimal("24.49")


def test_an_object_that_columns_could_not_read_is_rewritten_once_it_can_be(bench):
    publish(bench, [{"price": 4}], [{"price": 5}])
    bucket, (_, key) = bench.rt.objects.bucket(), keys(bench)
    whole = bucket.get(key)
    bucket.delete([key])
    bench.redeploy(shop("{price: double}"))
    publish(bench, [{"price": 9.49}])
    bench.advance("25h")
    bucket.put(key, whole)
    bench.advance("25h")
    assert by_pyarrow(paths(bench))["price"].to_pylist() == [4, 5, 9.49]
    assert len(bench.services.alerts) == 1


def test_a_wider_declared_type_rewrites_with_no_new_record(bench):
    publish(bench, ['{"amount": 1.10, "at": "2026-01-01T05:30:00+05:30"}'])
    bench.redeploy(shop('{amount: "decimal(18,2)", at: timestamptz}'))
    bench.advance("2m")
    assert list(map(str, pq.read_schema(paths(bench)[0]).types)) == [
        "decimal128(18, 2)",
        "timestamp[us, tz=UTC]",
    ]
    assert viewed(bench, "from s") == [{"amount": Decimal("1.10"), "at": "2026-01-01T00:00:00Z"}]


@pytest.mark.parametrize(
    ("value", "declared"),
    [
        ("1.25", "bigint"),
        ("1.25", "decimal(9,1)"),
        ("9007199254740993", "double"),
        ("16777217", "float"),
        ('"2026-01-01T00:00:00.1234567Z"', "timestamp"),
        ('{"a": 1, "b": 2}', "struct(a int)"),
    ],
)
def test_a_narrower_type_never_rounds_what_is_stored(bench, value, declared):
    publish(bench, [f'{{"v": {value}}}'] * 4)
    before, read = etags(bench), viewed(bench, "from s")
    bench.redeploy(shop(f'{{v: "{declared}"}}'))
    publish(bench, [{"other": 1}])
    assert before.items() < etags(bench).items()
    assert ["cannot give column v" in subject for subject, _ in bench.services.alerts] == [True]
    with pytest.raises(TidegateError, match=r"out/.*column v does not fit"):
        viewed(bench, "from s")
    bench.redeploy(shop())
    assert viewed(bench, "select v from s limit 4") == read


def test_pending_records_land_before_a_narrower_type_is_tried(bench):
    send_unordered(bench, [{"amount": 1.25}] * 4)
    bench.redeploy(shop("{amount: bigint}"))
    bench.advance("10m")
    assert pq.read_table(paths(bench)[0])["amount"].to_pylist() == [1.25] * 4


def test_a_column_that_is_no_longer_declared_keeps_its_type_until_it_must_widen(project):
    bench = project(shop('{amount: "decimal(9,2)", day: date}'))
    publish(bench, [{"amount": 1.5, "day": "2026-01-01"}])
    bench.redeploy(shop())
    publish(bench, [{"amount": 2, "day": "2026-01-02"}])
    assert types(bench) == {"amount": "DECIMAL(9,2)", "day": "DATE"}
    publish(bench, [{"amount": 0.125, "day": "soon"}])
    assert types(bench) == {"amount": "DECIMAL(38,3)", "day": "VARCHAR"}
    assert by_pyarrow(paths(bench))["day"].to_pylist() == ["2026-01-01", "2026-01-02", "soon"]
    assert answer(bench, "select sum(amount) from {}") == Decimal("3.625")


def test_past_the_limit_a_top_level_key_goes_to_the_rest_and_a_nested_one_is_invalid(bench):
    # Blank fields count too, and cost nothing to write.
    full = {"user": {"id": 1}} | dict.fromkeys(f"k{n}" for n in range(9997))
    publish(bench, [full, {"last": 1, "extra": 2}], [{"extra": 3, "user": {"id": 2}}])
    publish(bench, [{"user": {"id": 3, "name": "x"}}])
    assert types(bench) == {"user": "STRUCT(id BIGINT)", "last": "BIGINT", "_rest": "JSON"}
    assert ["10,000 fields" in r and "{user: json}" in r for r in reasons(bench)] == [True]
    sql = "select sum((_rest->>'extra')::int) + sum(last) as n from {}"
    assert viewed(bench, sql.format("s")) == viewed(bench, sql.format("lines")) == [{"n": 6}]
    bench.redeploy(shop("{user: json, extra: int}"))
    assert redrive(bench) == (1, 0)
    assert by_pyarrow(paths(bench))["extra"].to_pylist() == [None, 2, 3, None]


def test_past_a_thousand_fields_an_object_has_only_those_that_it_uses(bench):
    publish(bench, [{"wide": WIDE, "id": 1}], [{"Id": 2, "wide": {}}], [{"wide": {"k7": 3}}])
    schemas_of = [pq.read_schema(path) for path in paths(bench)[1:]]
    assert [each.names for each in schemas_of] == [["wide", "Id_1"], ["wide"]]
    assert answer(bench, "select sum(wide.k7) + count(wide) + sum(Id_1) from {}") == 15


def test_schema_prints_the_columns(bench):
    assert bench.cli("schema", "s", "--json").json == []
    publish(bench, [{"id": 1, "Id": {"a b": [1.5], "c": True}, "never": None}])
    columns = [
        {"name": "id", "type": "BIGINT"},
        {"name": "Id_1", "type": 'STRUCT("a b" DOUBLE[], c BOOLEAN)'},
    ]
    assert [bench.cli("schema", sink, "--json").json for sink in ("s", "lines")] == [columns] * 2
    assert "Id_1" in bench.cli("schema", "s").out
    assert bench.cli("schema", "nope").code == 2
