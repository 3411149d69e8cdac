import gzip
import json

import pyarrow.parquet as pq
import pytest

from tests.lake.readers import first_object
from tests.support.bench import at
from tidegate.events import exact_json

TEN, ELEVEN, NOON = (at(f"2026-01-01T{hour}:00Z") for hour in (10, 11, 12))
SHOP = """
    name: shop
    pipes:
      orders:
        source: {type: kafka, brokers: ["b:9092"], topic: orders}
        to: [{sink: lake}]
    sinks:
      lake:
        path: "orders/{yyyy}/{MM}/{dd}/{HH}/"
        content: $.data.value
        time: $.data.value.at
        columns: {amount: "decimal(18,2)"}
        roll: {window: 1m}
"""


def send(bench, *lines):
    bench.write({"orders.jsonl": "\n".join(lines)})
    assert bench.cli("send", "orders", bench.root / "orders.jsonl").code == 0


def as_json(outcome):
    assert hasattr(outcome, "output"), outcome
    return exact_json.dumps(outcome.output).decode()


def parquet(*lines):
    return first_object(lines)


@pytest.mark.parametrize(
    "setting", ["compression: gzip", "compression: snappy", "compression: zstd", "format: parquet"]
)
def test_a_view_is_exactly_the_runs_periods(project, run, setting):
    jobs = "def read(ctx): return [order['id'] for order in ctx.read('lake')]"
    bench = project(f"{SHOP}        {setting}", now="2026-01-01T10:00Z", files={"jobs.py": jobs})
    send(bench, '{"id": 1, "at": "2026-01-01T10:00:00Z", "amount": 9007199254740993.10}')
    bench.advance("10m")
    send(
        bench,
        '{"id": 2, "at": "2026-01-01T10:59:59Z", "amount": "0.20", "added": {"a": 1}}',
        '{"id": 3, "at": "2026-01-01T11:00:00Z", "amount": 5}',
    )
    bench.advance("3h")
    send(bench, '{"id": 4, "at": "2026-01-01T10:30:00Z", "amount": 0.01}')
    bench.advance("10m")

    def total(periods, **settings):
        text = "select list(id order by id) ids, sum(amount) total, sum(added.a) a from lake"
        return as_json(run({"sql": text, **settings}, on=bench, periods={"lake": periods}))

    assert total({TEN: 1}) == '[{"ids":[1,2],"total":9007199254740993.30,"a":1}]'
    assert total({TEN: 2, NOON: 1}) == '[{"ids":[1,2,4],"total":9007199254740993.31,"a":1}]'
    assert "[1,2,3,4]" in total({}, read={"lake": {"sink": "lake", "periods": "all"}})
    streamed = run({"python": "jobs:read"}, on=bench, periods={"lake": {TEN: 1, ELEVEN: 1}})
    assert streamed.output == [1, 2, 3]


def test_an_empty_period_gives_no_rows_whatever_is_asked(project, run):
    given = {"on": project(SHOP), "periods": {"lake": {TEN: 0}}}
    text = """
        select status, l.region, sum(amount), max(geo.lat) from lake l
        join (select 1 as id) using (id) where kind = 'order' and qty > 1 group by all
    """
    assert run({"sql": text}, **given).output == []
    typed = run({"sql": "select count(*) n, typeof(min(amount)) t from lake"}, **given)
    assert typed.output == [{"n": 0, "t": "DECIMAL(18,2)"}]


def test_an_empty_period_takes_columns_that_need_a_type(project, run):
    given = {"on": project(SHOP), "periods": {"lake": {TEN: 0}}}
    text = "select date_trunc('hour', seen), item from lake, unnest(items) t(item)"
    assert run({"sql": text}, **given).output == []
    assert run({"sql": "select * exclude (secret) from lake"}, **given).output == []
    assert "GROUP BY" in run({"sql": "select kind, sum(qty) from lake"}, **given).error


def test_outputs_are_exact_with_iso_times(run):
    text = """
        create table t as select 1;
        select 1.10 a, 2::hugeint * 9223372036854775807 a, date '2026-01-02' d,
            timestamptz '2026-01-01 05:30+05:30' z, [{'t': timestamp '2026-01-01 01:02:03.5'}] l,
            '{"x": 1.10}'::json j, 'nan'::double n from t; -- done
    """
    assert as_json(run({"sql": text})) == (
        '[{"a":1.10,"a_1":18446744073709551614,"d":"2026-01-02","z":"2026-01-01T00:00:00Z",'
        '"l":[{"t":"2026-01-01T01:02:03.500000Z"}],"j":{"x":1.10},"n":"nan"}]'
    )


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"sql": "select nope"}, '"nope"'),
        ({"sql": "-- nothing"}, "no statement"),
        ({"sql": "from 's3://bucket/key.parquet'"}, "httpfs"),
        ({"sql": "from v", "read": {"v": "nowhere/"}}, "nothing to read"),
        ({"sql": "create table t (a int)", "write": "out/"}, "end with a query"),
        ({"sql": "select repeat('x', 1000000) from range(40)"}, "store them with `write`"),
        ({"sql": "set memory_limit = '20MB'; select list(range) from range(99999999)"}, "athena"),
    ],
)
def test_failures_say_why(run, settings, error):
    assert error in run(settings).error


def test_read_takes_objects_directories_and_wildcards(run, bench):
    lake = bench.rt.objects.bucket()
    lake.put("ref/rates.csv", "\ufeffcode;rate\r\nEUR;2\r\n".encode())
    lake.put("ref/list.json", json.dumps([{"n": 1}, {"n": 2}], indent=2).encode())
    lake.put("in/day=2026-01-01/a.jsonl.gz", gzip.compress(b'{"n": 1}'))
    lake.put("in/day=2026-01-02/b.parquet", parquet('{"n": 2}'))
    lake.put("in/day=2026-01-02/_SUCCESS", b"not data")
    bench.rt.objects.bucket("other").put("x.jsonl", b'\xef\xbb\xbf"text"\r\n\r\n')

    def read(path):
        return run({"sql": "from v order by all", "read": {"v": path}}, params={"s": "*"})

    assert read("ref/rates.csv").output == [{"code": "EUR", "rate": 2}]
    assert read("ref/list.json").output == [{"n": 1}, {"n": 2}]
    assert read("in").output == [{"n": 1, "day": "2026-01-01"}, {"n": 2, "day": "2026-01-02"}]
    assert read("in/*/*.parquet").output == [{"n": 2, "day": "2026-01-02"}]
    assert read("s3://other/x.jsonl").output == [{"value": "text"}]
    assert "nothing to read" in read("in/${s}/").error


def test_files_whose_types_clash_are_still_joined(run, bench):
    lake = bench.rt.objects.bucket()
    lake.put("in/1.parquet", parquet('{"k": 1, "a": 1, "b": {"x": 1}, "c": null, "d": {"x": 1}}'))
    lake.put("in/2.parquet", parquet('{"k": 2, "a": "t", "b": "t", "c": [1], "d": {"y": 2}}'))
    assert run({"sql": "from v order by k", "read": {"v": "in/"}}).output == [
        {"k": 1, "a": "1", "b": {"x": 1}, "c": None, "d": {"x": 1, "y": None}},
        {"k": 2, "a": "t", "b": "t", "c": [1], "d": {"x": None, "y": 2}},
    ]


def test_write_replaces_its_directory_and_no_other(run, bench):
    lake = bench.rt.objects.bucket()
    for key in ("out/v=..%2Fy/part-1.parquet", "out/v=..%2Fyz/kept.parquet"):
        lake.put(key, b"old")
    for count in (3, 0, 2):
        text = f"select sum(range) + 9007199254740993 as n from range({count}) group by range"
        outcome = run({"sql": text, "write": "out/v=${v}"}, params={"v": "../y"})
        assert outcome.output == {"path": "out/v=..%2Fy/", "rows": count}
    written, kept = (info.key for info in lake.list("out/"))
    assert (written, kept) == ("out/v=..%2Fy/part-0.parquet", "out/v=..%2Fyz/kept.parquet")
    values = pq.ParquetFile(lake.locate(written)).read()["n"].to_pylist()
    assert sorted(values) == [9007199254740993, 9007199254740994]


@pytest.mark.parametrize("directory", ["orders", "_manifests", "retired", ""])
def test_write_never_erases_a_sinks_data(project, run, directory):
    bench = project(SHOP)
    key = "retired/2025/1767225600000_abcd1234.gz"
    bench.rt.objects.bucket().put(key, b"precious")
    outcome = run({"sql": "select 1", "write": "${d}/"}, on=bench, params={"d": directory})
    assert outcome.error
    assert [info.key for info in bench.rt.objects.bucket().list("")] == [key]


def test_views_and_write_work_on_both_backends(any_project, run):
    bench = any_project("name: shop")
    for n in range(12):
        bench.rt.objects.bucket().put(f"in/{n}", b'{"n": %d}\n' % n)
    run({"sql": "select sum(n) as n from v", "read": {"v": "in/"}, "write": "out/"}, on=bench)
    assert run({"sql": "from v", "read": {"v": "out/"}}, on=bench).output == [{"n": 66}]
