"""`read` on `python` and `shell` nodes gives the rows that it gives to SQL."""

import io
import json
import shutil
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.bench import at
from tests.support.checking import assert_marked
from tests.support.flows import KAFKA, send_kafka
from tests.support.runs import Desk
from tidegate.events import exact_json

JOBS = """
    def rows(ctx):
        return list(ctx.read("v"))

    def together(ctx):
        next(ctx.read("v"))
        return [[a["n"], b["n"]] for a, b in zip(ctx.read("v"), ctx.read("v"))]
"""
SHOP = f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: lines}}, {{sink: keyed}}]}}
    sinks:
      lines: {{path: "in/{{yyyy}}{{MM}}{{dd}}/", content: $.data.value, roll: {{window: 1m}}}}
      keyed: {{table: t, key: [n], content: $.data.value, roll: {{window: 1m}}}}
"""
PYTHON = {"python": "jobs:rows"}


@pytest.fixture
def bench(project):
    return project(SHOP, files={"jobs.py": JOBS})


def put(bench, objects):
    for key, content in objects.items():
        file = io.BytesIO(content if isinstance(content, bytes) else b"")
        if isinstance(content, list):
            pq.write_table(pa.Table.from_pylist(content), file)
        bench.rt.objects.bucket().put(key, file.getvalue())


def as_json(outcome):
    assert hasattr(outcome, "output"), outcome
    return exact_json.dumps(outcome.output).decode()


def file_of(bench, run, view="v", settings=None, **given):
    outcome = run({"shell": f"cp ${{read.{view}}} copy.parquet", **(settings or {})}, **given)
    assert as_json(outcome) == "null"
    return pq.read_table(bench.root / "copy.parquet")


def shrink_disk(monkeypatch, room_bytes):
    usage = shutil.disk_usage("/")._replace(free=2 * room_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


def test_a_path_of_untidy_objects(bench, run):
    put(
        bench,
        {
            "up/day=2026-01-01/a.csv": b"\xef\xbb\xbfn;Price\r\n1;9007199254740993.10\r\n",
            "up/day=2026-01-02/b.jsonl": b'{"n": 2, "tags": ["a"]}',
            "up/_SUCCESS": b"",
        },
    )
    read = {"read": {"v": "up/", "unused": "nothing/"}}
    found = run(PYTHON | read)
    assert as_json(found) == as_json(run({"sql": "from v", **read}))
    assert "9007199254740993.10" in as_json(found) and "_SUCCESS" in found.log
    rows = file_of(bench, run, settings=read).sort_by("n").to_pylist()
    assert [(r["n"], r["Price"], r["tags"], r["day"].day) for r in rows] == [
        (1, Decimal("9007199254740993.10"), None, 1),
        (2, None, ["a"], 2),
    ]
    pairs = run({"python": "jobs:together", **read}).output
    assert sorted(pairs) == [[1, 1], [2, 2]]


def test_sinks_and_tables_whole_and_in_parts(bench, run, monkeypatch):
    day = {"periods": {"lines": {at("2026-01-01"): 0}, "keyed": {at("2026-01-01"): 0}}}
    assert file_of(bench, run, "lines", **day).num_rows == 0
    batches = [[{"n": 1, "x": 5}, {"n": 2}], [{"n": 3, "x": 9.49}], [{"n": 1, "y": {"z": True}}]]
    for number, batch in enumerate(batches):
        send_kafka(bench, batch, offset=[0, 2, 3][number])
        bench.advance("2m")
    assert sorted(file_of(bench, run, "keyed", **day)["n"].to_pylist()) == [1, 2, 3]
    for source, numbers in [
        ({"sink": "lines", "periods": "all"}, [1, 1, 2, 3]),
        ({"table": "t"}, [1, 2, 3]),
    ]:
        read = {"read": {"v": source}}
        whole = run({"sql": "from v", **read})
        assert sorted(row["n"] for row in whole.output) == numbers
        assert as_json(run(PYTHON | read)) == as_json(whole)
        with monkeypatch.context() as patch:
            shrink_disk(patch, int(whole.log.split()[-2]) - 1)
            assert "has room for" in run({"sql": "from v", **read}).error
            in_parts = run(PYTHON | read).output
        assert sorted(map(json.dumps, in_parts)) == sorted(map(json.dumps, whole.output))


def test_the_parts_of_a_path_are_typed_together(bench, run, monkeypatch):
    lines = {"month=10/a": b'{"x": 5, "y": 1}', "month=9b/b": b'{"x": "N/A"}', "z": b'{"y": 0.25}'}
    put(bench, {f"up/{key}": content for key, content in lines.items()})
    shrink_disk(monkeypatch, 20)
    assert run(PYTHON | {"read": {"v": "up/"}}).output == [
        {"x": "5", "y": 1.0, "month": "10"},
        {"x": "N/A", "y": None, "month": "9b"},
        {"x": None, "y": 0.25, "month": None},
    ]


@pytest.mark.parametrize(
    ("objects", "error"),
    [
        ({"a.csv": b"n\n1\n", "b.csv": b"n\n2\n"}, "this function has room for"),
        ({"n=1/a": b'{"n": 1}', "n=2/b": b'{"n": 3}'}, "n is also a directory"),
        ({"a.parquet": [{"n": 1}], "b.parquet": [{"n": 0.5}]}, "its objects disagree on n"),
    ],
)
def test_what_cannot_be_typed_in_parts_must_fit(bench, run, monkeypatch, objects, error):
    put(bench, {f"up/{key}": content for key, content in objects.items()})
    shrink_disk(
        monkeypatch, sum(each.size_bytes for each in bench.rt.objects.bucket().list("up/")) - 1
    )
    assert error in run(PYTHON | {"read": {"v": "up/"}}).error


def test_a_wrong_name_says_which_views_there_are(run):
    outcome = run(PYTHON | {"read": {"orders": "up/"}})
    assert "no view named v, only orders; add it to `read`" in outcome.error


def test_an_older_run_reads_its_own_rows(project):
    text = """
        w:
          schedule: "0 2 * * *"
          params: {day: "$[dd]"}
          nodes:
            files: {sql: "select '${day}' as day", write: out/}
            table: {sql: "select '${day}' as day", write: {table: t, replace: all}}
            a: {after: [files], python: "jobs:rows", read: {v: "${nodes.files.path}"}}
            b: {after: [table], shell: "cp ${read.v} ${day}.parquet", read: {v: {table: t}}}
    """
    desk = Desk(project, text, now="2026-01-05T01:00Z", files={"jobs.py": JOBS})
    desk.advance("2h")
    outputs = desk.nodes(desk.run(at_ms=at("2026-01-03T02:00Z")), "output")
    assert "superseded_by" in outputs["files"] and "superseded_by" in outputs["table"]
    assert outputs["a"] == [{"day": "03"}]
    assert pq.read_table(desk.root / "03.parquet")["day"].to_pylist() == ["03"]


def test_check_finds_mistakes(tmp_path):
    text = f"""
        name: shop
        pipes: {{p: {{source: {KAFKA}, to: [{{sink: lake}}, {{sink: other}}]}}}}
        sinks:
          lake: {{path: "a/{{yyyy}}{{MM}}{{dd}}/"}}
          other: {{path: "b/{{yyyy}}{{MM}}{{dd}}/"}}
    """
    text += """
        workflows:
          w:
            schedule: "0 2 * * *"
            after: [{sink: lake}]
            nodes:
              a: {after: [{sink: other}], shell: "cat ${read.lake} ${read.other} # ${read.no}"}
              b: {after: [a], foreach: {items: [1], nodes: {c: {shell: "cat ${read.other}"}}}}
              d: {shell: "cat ${read.other}"}  #! ${read.other} is not one of this node's views
              e: {shell: "cat ${read.Rates}", read: {rates: r/}}  #! did you mean rates?
              f: {sql: "from '${read.lake}'"}  #! only the script of a `shell` node
              g: {shell: date, params: {p: "${read.lake}"}}  #! only the script of a `shell` node
              h: {shell: date, read: {v: {table: none}}}  #! no sink or node writes a table
              i: {virtual: true, read: {v: r/}}  #! only to a python or shell or sql node
    """
    assert_marked(tmp_path, text)
