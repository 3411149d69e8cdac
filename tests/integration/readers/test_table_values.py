"""pyiceberg, Trino and Spark read every type and name in a table, and filter by its statistics."""

import json
import operator
from decimal import Decimal
from functools import partial

from tests.integration.readers.lake import ENGINES, appended, timed

AT = "2026-01-01T00:00:00Z"
NINES = "9" * 28 + "." + "9" * 10
# By column: the declared type, Spark's, and a low and a high value.
DECLARED = {
    "flag": ("boolean", "boolean", False, True),
    "i8": ("tinyint", "int", -128, 127),
    "i16": ("smallint", "int", -32768, 32767),
    "i32": ("integer", "int", -(2**31), 2**31 - 1),
    "i64": ("bigint", "bigint", -(2**63), 2**63 - 1),
    "u8": ("utinyint", "int", 0, 255),
    "u16": ("usmallint", "int", 0, 65535),
    "u32": ("uinteger", "bigint", 0, 2**32 - 1),
    "u64": ("ubigint", "decimal(20,0)", 0, 2**64 - 1),
    "f32": ("float", "float", -1.5, 1024.25),
    "f64": ("double", "double", -1234.5, 0.1),
    "d4": ("decimal(4,1)", "decimal(4,1)", Decimal("-999.9"), Decimal("12.8")),
    "d9": ("decimal(9,2)", "decimal(9,2)", Decimal("-1.28"), Decimal("9999999.99")),
    "d18": ("decimal(18,4)", "decimal(18,4)", Decimal("-99999999999999.9999"), Decimal("0.0255")),
    "d19": ("decimal(19,0)", "decimal(19,0)", Decimal(-129), Decimal(10**19 - 1)),
    "d38": ("decimal(38,10)", "decimal(38,10)", Decimal(f"-{NINES}"), Decimal(NINES)),
    "words": ("varchar", "string", "", "東京"),
    "born": ("date", "date", "1000-01-01", "9999-12-31"),
    "opens": ("time", "string", "00:00:00", "23:59:59.000001"),
    "wall": ("timestamp", "timestamp_ntz", "1969-12-31T23:59:59.999999Z", "2262-05-01T00:00:00Z"),
    "paid": ("timestamptz", "timestamp", "1900-01-01T00:00:00Z", "2026-03-04T05:06:07.000008Z"),
    "ref": ("uuid", "string", *(f"{n * 8}-0000-4000-8000-00000000000a" for n in "0f")),
    "doc": ("json", "string", [1, "x"], {"a": {"b": 1.5}}),
    "prices": ("decimal(6,2)[]", "array<decimal(6,2)>", [], [Decimal("1.5"), None]),
    "grid": ("uinteger[][]", "array<array<bigint>>", [[], None], [[1, 2**32 - 1]]),
    "stop": (
        "struct(on time, legs struct(day date, n ubigint)[])",
        "struct<on:string,legs:array<struct<day:date,n:decimal(20,0)>>>",
        {},
        {"on": "01:02:03", "legs": [{"day": "2026-02-28", "n": 2**64 - 1}, None, {}]},
    ),
}
OPERATORS = {"=": operator.eq, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


def as_json(record):
    return json.dumps(record, default=str).encode()


def literal(engine, kind, value):
    if kind in ("timestamp", "timestamptz") and engine != "pyiceberg":
        is_wall = kind == "timestamp"
        keyword = "TIMESTAMP_NTZ" if is_wall and engine == "spark" else "TIMESTAMP"
        return f"{keyword} '{value[:-1].replace('T', ' ')}{'' if is_wall else ' UTC'}'"
    if kind in ("timestamp", "timestamptz"):
        return f"'{value[:-1]}{'+00:00' * (kind == 'timestamptz')}'"
    if kind == "date" and engine != "pyiceberg":
        return f"DATE '{value}'"
    if kind.startswith(("decimal", "ubigint")):
        scale = int(kind[:-1].partition(",")[2] or 0)
        text = f"'{Decimal(value):.{scale}f}'"
        return text if engine == "pyiceberg" else f"CAST({text} AS decimal(38,{scale}))"
    return f"'{value}'" if isinstance(value, str) else str(value)


def assert_filters(lake, rows, tests):
    """Each test is a column, its type, an operator and a value."""
    expected = {
        (name, sign, value): [
            row["id"] for row in rows if name in row and OPERATORS[sign](row[name], value)
        ]
        for name, _, sign, value in tests
    }
    for engine in ENGINES:
        conditions = [f"{n} {sign} {literal(engine, kind, v)}" for n, kind, sign, v in tests]
        assert dict(zip(expected, lake.ids(engine, conditions), strict=True)) == expected, engine


def test_every_declared_type(lake):
    columns = {name: each[0] for name, each in DECLARED.items()}
    shop = lake(appended(f"columns: {json.dumps(columns)}"))
    low, high = ({name: each[end] for name, each in DECLARED.items()} for end in (2, 3))
    # A file each. Values that repeat get a dictionary and a Bloom filter.
    rows = []
    for some in ([low], [high, {}] * 40, [{}]):
        new = [{"id": n, "at": AT} | each for n, each in enumerate(some, len(rows))]
        shop.send(*map(as_json, new))
        rows += new
    assert shop.types() == {name: each[1] for name, each in DECLARED.items()} | {
        "id": "bigint",
        "at": "string",
        "_time": "timestamp",
    }
    # Only our own views know that the text is JSON.
    as_text = partial(json.dumps, separators=(",", ":"))
    stored = [row | {"doc": as_text(row["doc"])} if "doc" in row else row for row in rows]
    ends = [
        (name, kind, "=", value)
        for name, (kind, _, *values) in DECLARED.items()
        for value in values
        if not isinstance(value, list | dict)
    ]
    for is_compacted in (False, True):
        shop.assert_rows(timed(stored), in_views=timed(rows))
        assert_filters(shop, rows, ends)
        assert len(shop.data_files()) == (1 if is_compacted else 3)
        shop.wait("2d")


def test_awkward_names(lake):
    shop = lake(appended())
    in_views = {"Id": "Id_1", "_time": "_time_1"}
    stored = in_views | {n: f"{n}_1" for n in ("a.b", "_deleted", "_file", "_time_day", "$path")}
    kept = ["content-type", "größe", "名前", "two words", "1st", "select", 'a"b', "a`b", "a,b:c"]
    inner = {"b": 1, "x-y": 2, "é": [{"k.l": 3, "_pos": 4}]}
    first = {"id": 1, "at": AT, "a": inner}
    second = {"id": 2, "at": AT, "a": {"b": 5}} | {n: len(n) for n in [*stored, *kept]}
    # The last one makes the others be rewritten.
    third = {"id": 3, "at": AT, "a": {"x-y": 2.5}, "a.b": 0.5, "_deleted": 2.5, "größe": 1.5}
    sent = []

    def named(names):
        return timed({names.get(name, name): v for name, v in each.items()} for each in sent)

    for record in (first, second, third):
        sent += shop.send(record)
        shop.assert_rows(named(stored), in_views=named(in_views))
    shop.wait("2d")
    assert len(shop.data_files()) == 1
    shop.assert_rows(named(stored), in_views=named(in_views))


def test_filters_find_text_whose_bounds_are_cut_short(lake):
    shop = lake(appended())
    texts = [
        *("a" * 31 + end for end in ("", "a", "ab", "é" * 9, "\x7fz", "\ud7ffz", "\uffffz")),
        *(each * 300 for each in ("z", "é", "東", "\uffff", "🌊", "\U0010ffff")),
        "x" * 255 + "東京" * 9,
        "y" * 70_000,
    ]
    # A file each, since each is in a day of its own.
    rows = [
        {"id": n, "at": f"2025-12-{n + 1:02d}T10:00:00Z", "words": each}
        for n, each in enumerate(texts)
    ]
    shop.send(*rows)
    assert len(shop.data_files()) == len(texts)
    tests = [("words", "varchar", "=", each) for each in texts]
    tests += [("words", "varchar", sign, each) for each in texts[2:12:3] for sign in "<>"]
    assert_filters(shop, rows, tests)


def test_filters_find_nulls_and_members(lake):
    shop = lake(appended())
    members = [{"n": 5}, {"n": None, "m": 1}, None, {"n": -5}]
    days = [[0], [1], [2], [0, 2], [3, 1], [2, 2]]
    rows = [
        {"id": 10 * day + n, "at": f"2025-12-{day + 1:02d}T10:00:00Z", "box": members[each]}
        for day, some in enumerate(days)
        for n, each in enumerate(some)
    ]
    shop.send(*rows)
    numbers = {row["id"]: (row["box"] or {}).get("n") for row in rows}
    expected = {
        "box.n IS NULL": [key for key, n in numbers.items() if n is None],
        "box.n IS NOT NULL": [key for key, n in numbers.items() if n is not None],
        "box.n > 0": [key for key, n in numbers.items() if n == 5],
        "box.n < 0": [key for key, n in numbers.items() if n == -5],
    }
    for engine in ENGINES:
        assert shop.ids(engine, expected) == list(expected.values()), engine
