"""Which objects `read` takes, and what their keys add to the rows."""

import gzip
import io
import json
import tempfile
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from tests.support.bench import at
from tests.support.flows import KAFKA, send_kafka
from tidegate.events import exact_json

VALUES = [
    *("de", "*", "**", "?", "a[1]", "a1", "[", "{a,b}", "NULL", "null", "007", "2026-01-01"),
    *("__HIVE_DEFAULT_PARTITION__", "100%", "%2F", "a+b", "it's", '"q"', "a\\b", "a=b", "a/b"),
    *("数据", " x ", "a\nb", "a\0b", "..", "_internal", ".net", "_temporary", "_SUCCESS"),
    *(".tmp", "_manifests", "invalidRuleData"),
]


def shop(path, more=""):
    return f"""
        name: shop
        pipes: {{p: {{source: {KAFKA}, to: [{{sink: lake}}]}}}}
        sinks:
          lake: {{path: "{path}", content: $.data.value, {more}}}
    """


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def read(bench, run):
    def read(objects, sql="from v order by all", path="in/", **given):
        for key, data in objects.items():
            bench.rt.objects.bucket().put(key, data.encode() if isinstance(data, str) else data)
        return run({"sql": sql, "read": {"v": path}}, **given)

    return read


@pytest.mark.parametrize("more", ["", "format: parquet"])
def test_any_value_can_be_a_partition(project, run, more):
    jobs = "def read(ctx): return sorted(row['r'] for row in ctx.read('lake'))"
    text = shop("in/{yyyy}{MM}{dd}/region={$.data.value.r}/", more)
    bench = project(text, files={"jobs.py": jobs})
    send_kafka(bench, [{"r": value} for value in VALUES])
    bench.advance("25h")
    given = {"on": bench, "periods": {"lake": {at("2026-01-01T00:00Z"): 1}}}

    rows = run({"sql": "from v order by r", "read": {"v": "in/"}}, **given).output
    assert rows == [{"r": value, "region": value} for value in sorted(VALUES)]
    assert run({"sql": "from lake order by r"}, **given).output == [{"r": r["r"]} for r in rows]
    assert run({"python": "jobs:read"}, **given).output == sorted(VALUES)
    for value in ("*", "?", "a[1]"):
        settings = {"sql": "select r from v", "read": {"v": "in/*/region=${r}/"}}
        assert run(settings, params={"r": value}, **given).output == [{"r": value}]


@pytest.mark.parametrize(
    ("path", "asked"), [("in/{$.data.value.r}/", "in/"), ("{$.data.value.r}/", "**")]
)
def test_a_sinks_directory_is_data_whatever_its_name(project, run, path, asked):
    bench = project(shop(path))
    send_kafka(bench, [*({"r": value} for value in VALUES), {"invalid": True}])
    bench.advance("10m")
    lake = bench.rt.objects.bucket()
    assert list(lake.list("invalidRuleData/"))
    lake.put("in/_temporary/0/1767225600000_abcd1234", b'{"r": "a copy"}')
    rows = run({"sql": "from v order by r", "read": {"v": asked}}, on=bench).output
    assert rows == [{"r": value} for value in sorted(VALUES)]


def test_only_markers_and_work_folders_are_skipped(read):
    data = ["_internal/a", ".net/a", "acme/a", "t=_x/a"]
    work = [
        *(
            "_temporary/0/a",
            "acme/.spark-staging-1/a",
            ".hive-staging_hive_1/a",
            "_delta_log/0.json",
        ),
        *("acme/_SUCCESS", "acme/.a.crc", "_internal/_metadata", "acme/._a", "__MACOSX/a"),
    ]
    objects = {f"in/{key}": json.dumps({"key": key}) for key in data + work}
    outcome = read(objects, "select key from v order by key")
    assert [row["key"] for row in outcome.output] == sorted(data)
    assert "skipped as markers or work files: in/.hive-staging_hive_1/a" in outcome.log
    assert read({}, path="in/*/_meta*").output == [{"key": "_internal/_metadata"}]
    assert read({}, path="*/_temporary/").output == [{"key": "_temporary/0/a"}]
    assert "only work files such as out/_SUCCESS" in read({"out/_SUCCESS": ""}, path="out").error


@pytest.mark.parametrize(
    "more",
    [
        {"suffix": ".csv"},
        {"suffix": ".json", "compression": "gzip"},
        {"suffix": ".parquet", "compression": "snappy"},
        {"suffix": ".gz", "compression": "zstd"},
        {"suffix": ".zstd", "compression": "zstd"},
        {"suffix": "", "format": "parquet"},
    ],
)
def test_a_sinks_suffix_does_not_mislead(project, run, more):
    bench = project(shop("in/"))
    # `check` refuses some of these, but release 0.1 has stored objects under them.
    sinks = bench.rt.project.sinks
    sinks |= {name: sink.model_copy(update=more) for name, sink in sinks.items()}
    send_kafka(bench, [{"n": 1}, {"n": 2}])
    bench.advance("10m")
    settings = {"sql": "from v", "read": {"v": "in/"}}
    assert run(settings, on=bench).output == [{"n": 1}, {"n": 2}]
    bench.redeploy("name: shop")
    assert run(settings, on=bench).output == [{"n": 1}, {"n": 2}]


def test_a_file_that_is_only_named_like_a_sinks_keeps_its_format(read):
    assert read({"in/1767225600000_customers.csv": "n\n1\n"}).output == [{"n": 1}]


def test_a_scratch_folders_name_is_neither_a_glob_nor_a_partition(read, tmp_path, monkeypatch):
    (scratch := tmp_path / "n=9" / "it's [a]*?").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    objects = {"in/a": '{"n": 1}', "in/b.csv": "n\n2", "in/c.parquet": parquet(n=[3])}
    objects["in/d.parquet"] = parquet(n=[4])
    assert read(objects).output == [{"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}]


@pytest.mark.parametrize(
    ("values", "expected", "sql_type"),
    [
        (["7", "12", "__HIVE_DEFAULT_PARTITION__"], [7, 12, None], "BIGINT"),
        (["7", "007"], ["7", "007"], "VARCHAR"),
        (["1.10", "1.1"], ["1.10", "1.1"], "VARCHAR"),
        (["2026-01-31"], ["2026-01-31"], "DATE"),
        (["2026-02-30", "NULL", "", "50%"], ["2026-02-30", "NULL", "", "50%"], "VARCHAR"),
    ],
)
def test_a_partition_gets_a_type_that_changes_no_value(read, values, expected, sql_type):
    objects = {f"in/k={value}/a": f'{{"n": {n}}}' for n, value in enumerate(values)}
    rows = read(objects | {"in/top": '{"n": 9}'}, "select k, typeof(k) t from v order by n").output
    assert rows == [{"k": value, "t": sql_type} for value in [*expected, None]]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl.gz", gzip.compress(b'{"Year": 1998}', mtime=0)),
        ("a.json", '[{"year": 1998}]'),
        ("a.csv", "YEAR\n1998\n"),
        ("a.parquet", parquet(year=[1998])),
    ],
)
def test_a_records_own_value_stands_over_its_directorys(read, name, data):
    objects = {f"in/year=2026/{name}": data, "in/year=2026/unknown": '{"title": "x"}'}
    outcome = read(objects, "select year as y from v order by y")
    assert outcome.output == [{"y": 1998}, {"y": None}]
    assert "differs from the directories' year=" in outcome.log


def test_a_directory_fills_in_for_objects_without_the_column(read):
    objects = {
        "in/day=2026-01-01/month=01/a.parquet": parquet(n=[1]),
        "in/day=2026-01-02/month=01/a.parquet": parquet(n=[2, 3], day=["2026-01-02", None]),
        "in/day=2026-01-03/month=01/a.parquet": parquet(n=[4], month=["01"]),
    }
    rows = read(objects, "select day + 1 as next, month from v order by n").output
    assert [row["next"] for row in rows] == ["2026-01-02", "2026-01-03", None, "2026-01-04"]
    assert {row["month"] for row in rows} == {"01"}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([5], [9.49], "[5.0,9.49]"),
        ([9007199254740993], [1.5], "[9007199254740993.0,1.5]"),
        ([16777217], pa.array([0.5], pa.float32()), "[16777217.0,0.5]"),
        (pa.array([7], pa.decimal128(38, 0)), [Decimal("1.25")], "[7.00,1.25]"),
        (
            [Decimal("0.12345678901234567891")],
            [1.5],
            "[0.12345678901234567891,1.50000000000000000000]",
        ),
        ([9007199254740993], [1e300], '["9007199254740993","1e+300"]'),
        ([{"a": [9007199254740993]}], [{"a": [1.5]}], '[{"a":[9007199254740993.0]},{"a":[1.5]}]'),
    ],
)
def test_numbers_of_several_objects_join_without_rounding(read, first, second, expected):
    objects = {"in/a.parquet": parquet(k=[1], x=first), "in/b.parquet": parquet(k=[2], x=second)}
    rows = read(objects, "select x from v order by k").output
    assert exact_json.dumps([row["x"] for row in rows]).decode() == expected


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("b.parquet", parquet(n=[1])[:-3], "cut short"),
        ("b.parquet", b"", "not Parquet"),
        ("b.parquet", b"PAR1\xff\xff\xff\x00PAR1", ""),
        ("b.csv.gz", gzip.compress(b"n\n1\n" * 99, mtime=0)[:-12], "cut short"),
        ("b.zst", zstandard.compress(b'{"n": 1}\n' * 99)[:-3], "cut short"),
        ("b.snappy", b"\0\0\0\x09\0\0\0\x0b\x09", "cut short"),
        ("notes.txt", b"Do not touch", "line 1 is not JSON"),
    ],
)
def test_a_damaged_object_fails_with_its_key(read, name, data, cause):
    error = read({"in/a.parquet": parquet(n=[1]), f"in/{name}": data}).error
    assert f"in/{name}" in error and cause in error


def test_a_node_reads_the_object_that_an_ancestor_waited_for(project):
    bench = project("""
        name: shop
        workflows:
          w:
            nodes:
              wait: {wait_for: {object: "in/my rates[1].csv"}}
              load: {sql: from v, read: {v: "${nodes.wait.path}"}, after: [wait]}
    """)
    bench.rt.objects.bucket().put("in/my rates[1].csv", b"n\n1\n")
    assert bench.cli("run", "w", "--json").json["nodes"]["load"]["output"] == [{"n": 1}]


def test_many_small_objects_with_keys_of_their_own_keep_their_rows_and_directories(read):
    objects = {
        f"in/part={n:03}x/a.parquet": parquet(n=[n], more=[{f"k{n}": n}], **{f"k{n}": ["own"]})
        for n in range(150)
    }
    rows = read(objects, "select n, part, k77, more.k149 from v").output
    assert rows == [
        {
            "n": n,
            "part": f"{n:03}x",
            "k77": "own" if n == 77 else None,
            "k149": n if n == 149 else None,
        }
        for n in range(150)
    ]


def test_an_object_whose_keys_are_data_becomes_json_and_its_siblings_stay(read):
    records = [{"user": {"name": "a", "seen": {f"id{n}": n}}} for n in range(10_100)]
    sql = """select count(user.name) as n, max(typeof(user.seen)) as t,
        sum((user.seen->>'id5')::int) as v from v"""
    rows = read({"in/a.jsonl": "\n".join(map(json.dumps, records))}, sql).output
    assert rows == [{"n": 10_100, "t": "JSON", "v": 5}]


def test_a_file_that_no_sink_wrote_keeps_its_empty_lists_and_objects(read):
    record = {"tags": [], "more": {}, "deep": {"parts": [{}]}, "nothing": None}
    assert read({"in/a.jsonl": json.dumps(record)}, "from v").output == [record]
