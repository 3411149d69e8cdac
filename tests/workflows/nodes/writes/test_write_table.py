"""What a `write` to a table replaces, as pyiceberg reads it."""

from contextlib import suppress

import pytest

from tests.support.bench import at
from tests.support.faults import Crash, once, raising
from tests.tables.judge import named_files, opened, scanned_files, stored_files, table_rows
from tidegate.backends.ports import ConflictError
from tidegate.tables import commits
from tidegate.tables.table import SINK
from tidegate.workflows.nodes import executors

MODES = [{}, {"replace": "all"}, {"key": "id"}]


def node(sql, **mode):
    return {"sql": sql, "write": {"table": "t", **mode}}


def day(number, hour=0):
    return at(f"2025-12-{number:02d}T{hour:02d}:00Z")


def pairs(*values):
    return f"from (values {', '.join(map(repr, values))}) as t(id, v)"


def held(bench):
    return sorted((row["id"], row["v"]) for row in table_rows(bench))


@pytest.fixture
def bench(project):
    return project(
        """
        name: shop
        workflows:
          daily: {nodes: {step: {sql: select 1, write: {table: t}}}}
        """
    )


def test_a_rerun_replaces_the_rows_of_its_time_alone(bench, run):
    first = run(node(pairs((1, "a"), (2, "b"))), scheduled_ms=day(1))
    assert first.output == {"table": "t", "rows": 2}
    run(node(pairs((1, "c"))), scheduled_ms=day(2))
    run(node(pairs((3, "d"))), scheduled_ms=day(1))
    rows = table_rows(bench, by="id", times=True)
    assert [(r["id"], r["v"], r["_run_time"].day) for r in rows] == [(1, "c", 2), (3, "d", 1)]
    assert opened(bench).schema().column_names == ["id", "v", "_run_time"]
    assert len(opened(bench).snapshots()) == 3
    assert len(scanned_files(bench, row_filter="_run_time < '2025-12-02T00:00:00+00:00'")) == 1
    assert run(node(pairs((3, "d")) + " where false"), scheduled_ms=day(1)).output["rows"] == 0
    assert held(bench) == [(1, "c")]


def test_an_older_time_never_replaces_a_newer_even_an_empty_one(bench, run):
    run(node("select 1 as gone", replace="all"), scheduled_ms=day(1))
    run(node(pairs((1, "a")), replace="all"), scheduled_ms=day(2))
    assert opened(bench).schema().column_names == ["id", "v", "_run_time"]
    assert held(bench) == [(1, "a")]
    run(
        node(pairs((1, "a")) + " limit 0", replace="all"),
        scheduled_ms=day(4),
        run_id="w@20251204T000000Z",
    )
    for mode in MODES[1:]:
        late = run(node(pairs((2, "b")), **mode), scheduled_ms=day(3))
        assert late.output["superseded_by"] == "w@20251204T000000Z"
    assert held(bench) == []


def test_keys_are_merged_row_by_row(bench, run):
    run(node(pairs((1, "a"), (2, "a")), key="id"), scheduled_ms=day(1))
    run(node(pairs((2, "c"), (3, "c")), key="ID"), scheduled_ms=day(3))
    late = run(node(pairs((1, "b"), (2, "b"), (4, "b")), key="id"), scheduled_ms=day(2))
    assert held(bench) == [(1, "b"), (2, "c"), (3, "c"), (4, "b")]
    assert "1 of the keys" in late.log
    # The key's own type widens.
    run(node(pairs((3, "x"), (4, "x"), (2**40, "x")), key="id"), scheduled_ms=day(2))
    assert held(bench) == [(1, "b"), (2, "c"), (3, "c"), (4, "x"), (2**40, "x")]
    assert "superseded_by" in run(node(pairs((9, "z")), replace="all"), scheduled_ms=day(2)).output


@pytest.mark.parametrize("mode", MODES[1:])
def test_a_time_in_the_future_does_not_block_the_schedule(bench, run, mode):
    for time, value, kept in [("2040", "a", "a"), ("2025", "b", "a"), ("2027", "c", "c")]:
        run(node(pairs((1, value)), **mode), scheduled_ms=at(f"{time}-01-01T00:00Z"))
        assert held(bench) == [(1, kept)]
        bench.clock.move_to(at("2027-01-02T00:00Z"))


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        (pairs((1, "secret"), (1, "secret")), "duplicate rows for 1 of the values of (id, v)"),
        ("select 1 as id, null as v", "column v is null in 1 of"),
        ("select 1 as id", "no column v"),
        ("select 1 as id, [1] as v", "column v is nested"),
    ],
)
def test_a_bad_key_fails_before_anything_is_written(bench, run, sql, words):
    error = run(node(sql, key=["id", "v"])).error
    assert words in error and "secret" not in error
    assert bench.rt.catalog.get("t") is None


def test_a_file_that_loses_most_of_its_rows_is_soon_written_again(bench, run):
    run(node("select range::int as id from range(500010)", key="id"), scheduled_ms=day(1))
    run(node("select range::int as id from range(500005)", key="id"), scheduled_ms=day(2))
    bench.advance("3m")
    files = sorted((f.file.record_count, len(f.delete_files)) for f in scanned_files(bench))
    assert files == [(5, 0), (500005, 0)]


def test_the_columns_that_the_write_sets_are_its_own(bench, run):
    run(node(pairs((1, "a"))), scheduled_ms=day(1))
    reads = {"read": {"t": {"table": "t"}}}
    run(node("select *, 5 as _time from t") | reads, scheduled_ms=day(2))
    rows = opened(bench).scan().to_arrow().to_pylist()
    assert {(row["_run_time"].day, row["_time"]) for row in rows} == {(1, None), (2, 5)}
    error = run(node("select _run_time, count(*) from t group by all") | reads).error
    assert "`_run_time as source_run_time`" in error


@pytest.mark.parametrize("mode", MODES)
def test_all_of_an_empty_view_adds_no_column(bench, run, mode):
    assert run(node("from t", **mode) | {"read": {"t": {"table": "t"}}}).output["rows"] == 0
    assert opened(bench).schema().column_names == ["_run_time"]


def test_a_sinks_table_is_refused(bench, run):
    commits.create(bench.rt, "t", None, "_time", "day", {SINK: "clicks"})
    assert "made by sink clicks" in run(node("select 1")).error


@pytest.mark.parametrize("mode", MODES)
def test_a_commit_whose_answer_is_lost_is_not_repeated(bench, run, attempt, mode):
    run(node(pairs((1, "a")), **mode))
    rt = once(bench.rt, "catalog.put", after=raising(ConflictError("lost")))
    assert executors.start(rt, attempt(node(pairs((1, "b")), **mode))).output["rows"] == 1
    assert (held(bench), len(opened(bench).snapshots())) == ([(1, "b")], 2)


def test_a_commit_that_loses_a_race_keeps_both_results_and_its_files(bench, run, attempt):
    run(node(pairs((1, "a"))), scheduled_ms=day(1))
    rt = once(
        bench.rt, "catalog.put", before=lambda: run(node(pairs((2, "b"))), scheduled_ms=day(2))
    )
    executors.start(rt, attempt(node(pairs((3, "c"))), scheduled_ms=day(3)))
    assert held(bench) == [(1, "a"), (2, "b"), (3, "c")]
    assert sum(each.endswith(".parquet") for each in stored_files(bench)) == 3


@pytest.mark.parametrize("mode", MODES)
def test_a_stalled_attempt_never_commits_over_its_successor(bench, run, attempt, mode):
    run(node(pairs((1, "a")), **mode), scheduled_ms=day(1))
    ended = []

    def succeed():
        ended.append(run(node(pairs((2, "new")) + " limit 0", **mode), number=3))

    rt = once(bench.rt, "catalog.put", before=succeed)
    stalled = attempt(node(pairs((2, "old")), **mode), number=2, cancelled=lambda: bool(ended))
    assert executors.start(rt, stalled).error == "killed"
    assert (2, "old") not in held(bench)


def test_a_table_is_looked_after_though_its_node_crashes_at_the_commit(bench, run, attempt):
    commits.create(bench.rt, "t", None, "_run_time", "day", {})
    for hour in range(2):
        rt = once(bench.rt, "catalog.put", after=raising(Crash()))
        with suppress(Crash):
            executors.start(rt, attempt(node(pairs((hour, "a"))), scheduled_ms=day(1, hour)))
    assert len(scanned_files(bench)) == 2
    bench.advance("6d")
    assert (len(scanned_files(bench)), len(opened(bench).snapshots())) == (1, 1)
    assert stored_files(bench) == named_files(bench)
    # Its rows are found in the merged file.
    run(node(pairs((5, "b"))), scheduled_ms=day(1, 1))
    assert held(bench) == [(0, "a"), (5, "b")]
