"""What a `write` replaces, and what it never does."""

import io
import json
from contextlib import suppress

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from tests.support.bench import at
from tests.support.faults import WRITES, Crash, intercepted, once
from tests.support.flows import KAFKA, content, send_kafka
from tests.support.runs import Desk
from tidegate.backends.aws.objects import PART_BYTES
from tidegate.workflows.nodes import executors

DAILY = """
    w:
      schedule: "0 2 * * *"
      params: {day: "$[yyyy-mm-dd]", tag: ""}
      nodes:
        state: {sql: "select '${day}${tag}' as v", write: PATH}
"""


def keys(bench, prefix=""):
    return [info.key for info in bench.rt.objects.bucket().list(prefix)]


def stored(bench, directory):
    """Column v, as another tool reads the directory."""
    return ds.dataset(bench.rt.objects.bucket().locate(directory)).to_table()["v"].to_pylist()


def put_parts(bench, *values):
    """A large result, as the first release stored it."""
    for n, value in enumerate(values):
        pq.write_table(pa.table({"v": [value]}), file := io.BytesIO())
        bench.rt.objects.bucket().put(f"out/part-{n}.parquet", file.getvalue())


def writing(value):
    return {"sql": f"select {value} as v", "write": "out/"}


def test_a_large_result_is_one_object_that_any_reader_takes(any_project, run, tmp_path):
    bench = any_project("name: shop")
    put_parts(bench, 1, 2, 3)
    text = "select unhex(sha256(range::varchar)) as v, [1::hugeint << 70] as l from range(280000)"
    assert run({"sql": text, "write": "out/"}, on=bench).output["rows"] == 280_000
    [info] = bench.rt.objects.bucket().list("")
    assert info.key == "out/part-0.parquet" and info.size_bytes > 8 * 2**20
    bench.rt.objects.bucket().download(info.key, tmp_path / "copy")
    query = "select count(*), max(l[1] + 1) from read_parquet(?)"
    assert duckdb.execute(query, [str(tmp_path / "copy")]).fetchall() == [(280_000, 2**70 + 1)]


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_killed_write_leaves_the_old_result_or_the_new(bench, run, attempt, writes):
    put_parts(bench, 1, 2, 3)
    left = iter(range(writes))

    def around(name, proceed, arguments):
        if name.partition(".")[2] in WRITES and next(left, None) is None:
            raise Crash
        return proceed()

    with suppress(Crash):
        executors.start(intercepted(bench.rt, around), attempt(writing(100)))
    total = run({"sql": "select sum(v) as v from o", "read": {"o": "out/"}}).output
    assert total == [{"v": 100 if writes else 6}]
    run(writing(200), number=2)
    assert (keys(bench), stored(bench, "out/")) == (["out/part-0.parquet"], [200])


@pytest.mark.parametrize("first_write", [True, False])
def test_a_stalled_attempt_never_overwrites_its_successor(bench, run, attempt, first_write):
    if not first_write:
        run(writing(1))
    # The successor writes just after the stalled attempt has last found itself alive.
    answers = []

    def cancelled():
        answers.append(bool(answers))
        if not answers[-1]:
            run(writing(3), number=3)
        return answers[-1]

    armed = []
    name = "objects.create" if first_write else "objects.replace"
    rt = once(bench.rt, name, before=lambda: armed.append(True))
    stalled = attempt(writing(2), number=2, cancelled=lambda: bool(armed) and cancelled())
    assert executors.start(rt, stalled).error == "killed"
    assert stored(bench, "out/") == [3]


def test_s3_is_asked_to_finish_a_large_upload_only_over_the_object_that_was_seen(aws_project):
    """moto does not test this condition."""
    bench, sent = aws_project("name: shop"), []
    bench.clients.store("s3").meta.events.register(
        "before-call.s3.CompleteMultipartUpload", lambda params, **_: sent.append(params["headers"])
    )
    lake = bench.rt.objects.bucket()
    lake.put("key", b"old")
    etag = lake.head("key").etag
    assert lake.replace("key", [bytes(PART_BYTES)], etag)
    assert [headers["If-Match"] for headers in sent] == [etag]


def test_what_people_put_in_the_directory_stays(bench, run):
    lake = bench.rt.objects.bucket()
    for key in ("out/notes.txt", "out/_SUCCESS"):
        lake.put(key, b"mine")
    assert "such as notes.txt" in run(writing(1)).log
    lake.put("out/old/mine.parquet", b"mine")
    assert "out/ holds old/mine.parquet" in run(writing(2)).error
    assert keys(bench) == [
        f"out/{name}" for name in ("_SUCCESS", "notes.txt", "old/mine.parquet", "part-0.parquet")
    ]


def test_a_directory_with_too_long_a_name_fails_the_node(run):
    assert (
        "over 255 bytes" in run({"sql": "select 1", "write": "${d}"}, params={"d": "x" * 256}).error
    )


@pytest.mark.parametrize(
    ("path", "error"),
    [("${top}/", "holds x/part-0.parquet"), ("${top}/x/", "result of node a of workflow one")],
)
def test_a_node_never_replaces_anothers_result(project, path, error):
    d = Desk(
        project,
        f"""
        one: {{nodes: {{a: {{sql: select 1 as v, write: out/x/}}}}}}
        two: {{params: {{top: other}}, nodes: {{a: {{sql: select 2 as v, write: "{path}"}}}}}}
    """,
    )
    d.run("one")
    assert error in d.nodes(d.run("two", params={"top": "out"}), "error")["a"]
    assert stored(d, "out/") == [1]


def test_a_directory_passes_to_a_node_that_is_renamed_or_takes_it_over(project):
    d = Desk(project, "w: {nodes: {a: {sql: select 1 as v, write: out/}}}")
    d.run()
    d.redeploy("w: {nodes: {b: {sql: select 2 as v, write: out/}}}")
    assert (d.status(d.run()), stored(d, "out/")) == ("succeeded", [2])
    d.redeploy("w: {nodes: {b: {sql: select 2, write: b/}, c: {sql: select 3 as v, write: out/}}}")
    assert (d.status(d.run()), stored(d, "out/")) == ("succeeded", [3])


def test_the_arms_of_a_branch_may_share_a_directory(project):
    d = Desk(
        project,
        """
        w:
          params: {size: small}
          nodes:
            pick: {branch: [{when: {params: {size: [big]}}, then: [prepare]}, {then: [small]}]}
            prepare: {virtual: true}
            big: {sql: select 'big' as v, write: out/, after: [prepare]}
            small: {sql: select 'small' as v, write: out/}
    """,
    )
    for size in ("small", "big"):
        d.run(params={"size": size})
        assert stored(d, "out/") == [size]


def test_an_item_of_a_loop_never_replaces_anothers_result(project):
    d = Desk(
        project,
        """
        w:
          nodes:
            each:
              foreach:
                items: ${workflow.triggerMessage}
                nodes: {a: {sql: "select ${loop.item.v} as v", write: "out/${loop.item.to}/"}}
    """,
    )

    def run(*items):
        listed = json.dumps([{"to": to, "v": v} for to, v in items])
        d.write({"items.json": listed})
        return d.cli("run", "w", "--input", d.root / "items.json").code

    assert (run(("a", 1), ("b", 2)), run(("b", 3), ("a", 4), ("a", 4))) == (0, 0)
    assert (run(("a", 5), ("a", 6)), stored(d, "out/")) == (1, [5, 3])


@pytest.mark.parametrize(("second", "status"), [("de", "succeeded"), ("fr", "failed")])
def test_a_subflows_callers_share_its_directory_only_if_they_pass_the_same(project, second, status):
    d = Desk(
        project,
        f"""
        one: {{nodes: {{a: {{subflow: child, params: {{r: de}}}}}}}}
        two: {{nodes: {{a: {{subflow: child, params: {{r: {second}}}}}}}}}
        child: {{referenceable: true, nodes: {{a: {{sql: "select ${{r}} as v", write: out/}}}}}}
    """,
    )
    d.run("one")
    assert (d.status(d.run("two")), stored(d, "out/")) == (status, ["de"])


def test_an_older_time_never_overwrites_a_newer(project):
    d = Desk(project, DAILY.replace("PATH", "out/"))
    d.advance_to("2026-01-02T03:00Z")
    first, second = d.runs("w", "id")
    assert d.cli("rerun", first).code == 0
    d.advance("1m")
    d.backfill("w", "2026-01-01", "2026-01-01")
    assert d.cli("run", "w", "--at", "2026-01-01 02:00").code == 0
    assert d.runs() == ["succeeded"] * 4
    assert d.nodes(first, "output")["state"] == {"path": "out/", "rows": 1, "superseded_by": second}
    assert f"holds the result of a newer run, {second}" in d.cli("logs", first, "state").out
    assert (keys(d), stored(d, "out/")) == (["out/part-0.parquet"], ["2026-01-02"])

    d.rt.objects.bucket().delete(keys(d))
    d.backfill("w", "2026-01-01", "2026-01-01")
    assert stored(d, "out/") == ["2026-01-01"]


def test_a_late_run_leaves_the_next_days_state(project):
    top = f"""
        pipes: {{p: {{source: {KAFKA}, to: [{{sink: lake}}]}}}}
        sinks:
          lake: {{path: "in/{{yyyy}}{{MM}}{{dd}}/", time: $.data.value.at, content: $.data.value}}
    """
    workflows = """
        w:
          schedule: "0 2 * * *"
          start: "2026-01-02"
          params: {day: "${yyyy-mm-dd}"}
          after: [{sink: lake, match: previous_day}]
          on_late: rerun
          nodes:
            state:
              read: {every: {sink: lake, periods: all}}
              sql: select '${day}' as v from every where "at" < '${day}U' limit 1
              write: current/
    """
    d = Desk(project, workflows, top=top)
    send_kafka(d, [{"at": "2026-01-01T00:00:00Z"}])
    d.advance_to("2026-01-03T03:00Z")
    send_kafka(d, [{"at": "2026-01-01T00:00:01Z"}], offset=1)
    d.advance("1h")
    assert ("late", "succeeded") in d.runs("w", "kind", "status")
    assert stored(d, "current/") == ["2026-01-02"]


def test_a_manual_run_never_blocks_the_schedules_results(project):
    d = Desk(project, DAILY.replace("PATH", "out/"), now="2026-01-01T10:00Z")
    assert d.cli("run", "w", "--at", "2030-01-01").code == 0
    assert stored(d, "out/") == ["2030-01-01"]
    d.backfill("w", "2026-01-01", "2026-01-01")
    assert stored(d, "out/") == ["2026-01-01"]
    d.advance("1d")
    assert stored(d, "out/") == ["2026-01-02"]


def test_a_directory_that_a_parameter_chose_stays_its_own_times(project):
    d = Desk(project, DAILY.replace("PATH", '"out/${day}/"'), now="2026-01-09T10:00Z")
    d.run(params={"day": "2026-01-01", "tag": " by hand"})
    assert stored(d, "out/") == ["2026-01-01 by hand"]
    d.backfill("w", "2026-01-01", "2026-01-01")
    assert stored(d, "out/") == ["2026-01-01"]


def test_an_edited_schedule_can_backfill_its_days(project):
    daily = DAILY.replace("PATH", '"out/${day}/"')
    d = Desk(project, daily)
    d.advance("12h")
    d.redeploy(daily.replace("0 2", "0 1").replace('tag: ""', "tag: x"))
    d.backfill("w", "2026-01-01", "2026-01-01")
    assert stored(d, "out/") == ["2026-01-01x"]


def test_an_older_event_run_never_overwrites_a_newer(project):
    top = f"pipes: {{p: {{source: {KAFKA}, to: [{{workflow: w}}]}}}}"
    node = 'sql: "select ${workflow.triggerMessage[0].data.value.n} as v", write: out/'
    d = Desk(project, f"w: {{nodes: {{a: {{{node}}}}}}}", top=top)
    for n in range(2):
        send_kafka(d, [{"n": n}], offset=n)
        d.advance("1m")
    assert d.cli("rerun", d.runs("w", "id")[0]).code == 0
    d.advance("1m")
    assert (d.runs(), stored(d, "out/")) == (["succeeded"] * 2, [1])


@pytest.mark.parametrize("path", ["staging/", '"${nodes.state.path}"'])
def test_a_run_reads_what_it_wrote_though_a_newer_result_stays(any_project, path):
    load = '    load: {sql: from s, read: {s: READ}, write: "out/${day}/", after: [state]}'
    load = load.replace("READ", path)
    d = Desk(
        any_project, DAILY.replace("PATH", "staging/") + "    " + load, now="2026-01-05T00:00Z"
    )
    d.advance("3h")
    d.backfill("w", "2026-01-01", "2026-01-01")
    found = {key: pq.read_table(io.BytesIO(content(d, key)))["v"].to_pylist() for key in keys(d)}
    assert found == {
        "out/2026-01-01/part-0.parquet": ["2026-01-01"],
        "out/2026-01-05/part-0.parquet": ["2026-01-05"],
        "staging/part-0.parquet": ["2026-01-05"],
    }


def test_a_day_is_redone_by_its_date_alone(project):
    daily = DAILY.replace("PATH", '"out/${day}/"')
    d = Desk(project, daily)
    d.advance("3d")
    d.redeploy(daily.replace('tag: ""', "tag: x"))
    d.run(at_ms=at("2026-01-02T00:00Z"))
    assert stored(d, "out/") == ["2026-01-01", "2026-01-02x", "2026-01-03"]


def test_a_backfill_takes_the_directories_that_a_mended_parameter_gives_it(project):
    daily = DAILY.replace("PATH", '"out/${day}/"')
    d = Desk(project, daily.replace("$[yyyy-mm-dd]", "${yyyy-mm-dd}"))
    d.advance("3d")
    d.redeploy(daily.replace('tag: ""', "tag: x"))
    d.backfill("w", "2026-01-01", "2026-01-03")
    assert stored(d, "out/") == ["2025-12-31", "2026-01-01x", "2026-01-02x", "2026-01-03x"]


def test_a_months_directory_stays_its_newest_days(project):
    monthly = DAILY.replace("PATH", '"out/${month}/"').replace("tag:", 'month: "$[yyyymm]", tag:')
    d = Desk(project, monthly)
    d.advance("3d")
    d.backfill("w", "2026-01-02", "2026-01-02")
    d.run(at_ms=at("2026-01-03T00:00Z"))
    assert stored(d, "out/") == ["2026-01-03"]


def test_a_result_with_no_stamp_counts_from_when_it_was_written(project):
    d = Desk(project, DAILY.replace("PATH", "out/"), now="2026-01-03T02:05Z")
    put_parts(d, "earlier release")
    d.backfill("w", "2026-01-02", "2026-01-02")
    assert stored(d, "out/") == ["earlier release"]
    d.backfill("w", "2026-01-03", "2026-01-03")
    assert stored(d, "out/") == ["2026-01-03"]


def test_a_renamed_project_keeps_its_directories(project):
    d = Desk(project, "w: {nodes: {a: {sql: select 1 as v, write: out/}}}")
    d.run()
    d.bench.redeploy((d.root / "tidegate.yaml").read_text().replace("name: test", "name: other"))
    assert d.status(d.run()) == "succeeded"


@pytest.mark.parametrize("value", ["hi", 7])
def test_a_column_of_nulls_joins_any_other(bench, run, value):
    run({"sql": "select null as v", "write": "out/a/"})
    run({"sql": f"select {value!r} as v", "write": "out/b/"})
    assert stored(bench, "out/") == [None, str(value)]
    assert run({"sql": "from o", "read": {"o": "out/"}}).output == [{"v": None}, {"v": value}]


def test_a_result_that_holds_its_partition_column_reads_back(run):
    for day in ("2026-01-01", "2026-01-02"):
        run({"sql": "select '${d}' as day", "write": "out/day=${d}/"}, params={"d": day})
    outcome = run({"sql": "select day + 1 as next from o", "read": {"o": "out/"}})
    assert outcome.output == [{"next": "2026-01-02"}, {"next": "2026-01-03"}]


def test_any_value_can_name_a_results_directory(project):
    names = ["*", ".net", "_temporary", "__HIVE_DEFAULT_PARTITION__", "a[1]"]
    d = Desk(
        project,
        f"""
        w:
          nodes:
            each:
              foreach:
                items: {json.dumps(names)}
                nodes: {{a: {{sql: "select ${{loop.item}} as v", write: "out/${{loop.item}}/"}}}}
            load: {{sql: select list(v order by v) as vs from o, read: {{o: out/}}, after: [each]}}
    """,
    )
    assert d.nodes(d.run(), "output")["load"] == [{"vs": sorted(names)}]
