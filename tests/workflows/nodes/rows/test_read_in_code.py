"""`read` on `python` and `shell` nodes gives the rows that it gives to SQL."""

import io
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.bench import at
from tests.support.checking import assert_marked
from tests.support.flows import KAFKA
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


def test_the_project_may_have_modules_with_standard_names(project, run):
    jobs = """
        import secrets

        def rows(ctx):
            [row] = ctx.read("v")
            import csv, email, secrets as again
            return [row, csv.OWN, email.OWN, again.OWN]
    """
    own = dict.fromkeys(["csv.py", "email/__init__.py", "secrets.py"], "OWN = 1")
    bench = project(SHOP, files={"jobs.py": jobs, **own})
    put(bench, {"a.csv": b"at\n2026-01-01T00:00:00Z\n"})
    found = run(PYTHON | {"read": {"v": "a.csv"}}, on=bench)
    assert as_json(found) == '[{"at":"2026-01-01T00:00:00Z"},1,1,1]'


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
