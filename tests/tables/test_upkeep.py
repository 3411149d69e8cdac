"""A table looks after itself."""

from pathlib import Path

from tests.support.faults import counted
from tests.support.flows import keys, manifest, numbered, send_kafka
from tests.tables.judge import named_files, opened, scanned_files, stored_files, table_rows
from tests.tables.test_appends import started

HOURLY = "period: hour, roll: {window: 1m}, time: $.data.value.at"
TEN = "2026-01-01T10:00:00Z"


def trickle(bench, start, stop, **fields):
    for n in range(start, stop):
        send_kafka(bench, [{"n": n, "at": TEN, **fields}], offset=n)
        bench.advance("2m")


def test_files_and_manifests_stay_few_and_a_sealed_period_ends_as_one_file(project):
    bench = started(project, HOURLY)
    trickle(bench, 0, 20)
    table = opened(bench)
    assert 1 < len(scanned_files(bench)) < 7
    assert len(table.current_snapshot().manifests(table.io)) < 9
    bench.advance("30m")
    assert len(scanned_files(bench)) == 1
    assert table_rows(bench, by="n") == numbered(0, 20, at=TEN)
    assert manifest(bench, "20260101T100000Z")["revision"] == 1
    summary = opened(bench).current_snapshot().summary
    assert (summary.operation.value, summary["total-records"]) == ("replace", "20")


def test_what_nothing_names_is_removed_in_time_and_then_only_a_weekly_look_is_due(project):
    bench = started(project, "roll: {window: 1m}, key: n")
    trickle(bench, 0, 3)
    send_kafka(bench, numbered(0, 10, v=1), offset=3)
    bench.advance("2m")
    send_kafka(bench, numbered(0, 1, v=2), offset=13)
    bench.advance("2m")
    assert any(task.delete_files for task in scanned_files(bench))
    expected, before = table_rows(bench), opened(bench).snapshots()
    stray = opened(bench).location().partition("/buckets/data/")[2] + "/data/stray.parquet"
    bench.rt.objects.bucket().put(stray, b"left by a crash")
    bench.advance("23h")
    assert stray in keys(bench, "_tables/")
    bench.advance("2d")
    assert stray not in keys(bench, "_tables/")
    assert opened(bench).snapshots()[: len(before)] == before
    assert all(Path(each).exists() for each in named_files(bench))
    bench.advance("5d")
    assert len(opened(bench).snapshots()) == 1
    assert stored_files(bench) == named_files(bench)
    assert [task.delete_files for task in scanned_files(bench)] == [set()]
    assert table_rows(bench) == expected
    assert 0 < len(list(bench.rt.objects.state.list("tables/"))) <= 2
    bench.advance("7d")
    bench.rt.objects.bucket().put(stray, b"left by another tool")
    bench.host.base, calls = counted(bench.host.base)
    bench.advance("14d")
    assert 2 <= calls["catalog.put"] <= 3
    assert stored_files(bench) == named_files(bench)


def test_a_snapshot_outlives_its_retention_for_queries_that_have_just_begun_on_it(project):
    bench = started(project, "roll: {window: 1m}", more="retention: {snapshots: 2h}")
    trickle(bench, 0, 1)
    bench.advance("3h")
    trickle(bench, 1, 2)
    assert len(opened(bench).snapshots()) == 2
    bench.advance("2h")
    assert len(opened(bench).snapshots()) == 1


def test_a_table_that_cannot_be_compacted_still_takes_rows_and_says_so(project):
    bench = started(project, HOURLY)
    trickle(bench, 0, 2)
    damaged = Path(scanned_files(bench)[0].file.file_path)
    content = damaged.read_bytes()
    damaged.write_bytes(b"damaged")
    bench.advance("1h")
    assert [subject for subject, _ in bench.services.alerts] == ["Table t cannot be tidied"]
    trickle(bench, 2, 3)
    damaged.write_bytes(content)
    bench.advance("1h")
    assert len(scanned_files(bench)) == 1
    assert table_rows(bench, by="n") == numbered(0, 3, at=TEN)
