"""A sink whose every event is a row of a table."""

from datetime import UTC, datetime
from decimal import Decimal
from operator import itemgetter

import pytest

from tests.lake.readers import viewed
from tests.support.faults import Crash, counted, intercepted
from tests.support.flows import KAFKA, manifest, numbered, rows, send_kafka, target_counts
from tests.tables.judge import opened, scanned_files, table_rows
from tidegate.backends.ports import ConflictError, Delete, Key, Listing, Task
from tidegate.errors import UnavailableError
from tidegate.sinks import writer


def text(settings="", *, more="", sink="s", table="t"):
    return f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: {sink}}}]}}
    sinks:
      {sink}: {{table: {table}, content: $.data.value, {settings}}}
    {more}
    """


def started(project, *settings, **options):
    bench = project(text(*settings, **options), now="2026-01-01T10:00Z")
    bench.advance("1m")
    return bench


def land(bench, values, offset=0):
    send_kafka(bench, values, offset=offset)
    bench.advance("6m")


def subjects(bench):
    return {subject for subject, _ in bench.services.alerts}


def test_a_roll_is_one_commit_and_a_file_lies_in_one_period_and_one_partition(project):
    bench = started(project, "time: $.data.value.at, timezone: Asia/Kolkata")
    # Two days in India, of which the second lies in two of UTC.
    times = ["2025-12-30T18:29:59.999Z", "2025-12-30T18:30:00Z", "2025-12-31T00:00:00Z"]
    land(bench, [{"n": n, "at": each} for n, each in enumerate(times)])
    assert len(opened(bench).snapshots()) == 1
    assert [row["_time"] for row in table_rows(bench, by="n", times=True)] == [
        datetime.fromisoformat(each) for each in times
    ]
    assert len(scanned_files(bench)) == 3
    assert len(scanned_files(bench, row_filter="_time >= '2025-12-30T18:30:00+00:00'")) == 2
    assert len(scanned_files(bench, row_filter="n = 1")) == 1
    snapshot = opened(bench).current_snapshot().snapshot_id
    assert manifest(bench, "20251230T183000Z") == {
        "revision": 1,
        "records": 2,
        "snapshot": snapshot,
    }
    ranged = bench.cli(
        "query", "select n from t order by n", "--from", "2025-12-31T12:00", "--json"
    )
    assert ranged.json == [{"n": 1}, {"n": 2}]
    [listed] = bench.cli("tables", "--json").json
    assert listed == {
        "name": "t",
        "rows": 3,
        "files": 3,
        "bytes": sum(each.file.file_size_in_bytes for each in scanned_files(bench)),
        "metadata_location": opened(bench).metadata_location,
    }


def test_types_that_engines_lack_are_stored_as_others_and_our_views_give_them_back(project):
    columns = {
        "a": "time",
        "b": "uuid",
        "c": "json",
        "d": "ubigint",
        "e": "tinyint",
        "f": "uinteger",
    }
    bench = started(project, f"columns: {columns | {'g': 'decimal(9,2)'}}")
    uuid = "00000000-0000-0000-0000-00000000000a"
    record = {"a": "05:00:00", "b": uuid, "c": {"k": [1]}, "d": 2**64 - 1, "e": -1, "f": 2**32 - 1}
    land(bench, [record | {"g": "1.10"}])
    assert [str(each.field_type) for each in opened(bench).schema().fields] == [
        *["string"] * 3,
        *["decimal(20, 0)", "int", "long", "decimal(9, 2)", "timestamptz"],
    ]
    assert table_rows(bench) == [record | {"c": '{"k":[1]}', "g": Decimal("1.10")}]
    assert viewed(bench, "select * exclude _time from s") == [record | {"g": Decimal("1.10")}]


def test_a_key_that_iceberg_cannot_have_as_a_name_gets_a_suffix(project):
    bench = started(project)
    record = {"_TIME": 1, "_deleted": 2, "a.b": 3, "a": {"b": 4}}
    land(bench, [record])
    assert table_rows(bench) == [{"_TIME_1": 1, "_deleted_1": 2, "a.b": 3, "a": {"b_1": 4}}]
    assert viewed(bench, "select * exclude _time from t") == [
        {"_TIME_1": 1, "_deleted": 2, "a.b": 3, "a": {"b": 4}}
    ]


def test_names_that_our_own_sql_uses_are_only_names(project):
    names = (
        "file_index file_row_number filename rows c2 c3 item0 __tag __patches __tidegate_patches"
    )
    inner = {"__duckdb_field_id": 1, "it's": [{'"': 2}]}
    records = [dict.fromkeys(names.split(), n) | {"n": n, "s": inner} for n in (7, 8, 0.5)]
    bench = started(project, "key: [c3, rows], period: hour")
    land(bench, records[:2])
    land(bench, [records[0], records[2]], offset=2)
    bench.advance("1h")
    assert viewed(bench, "select * exclude _time from t order by n") == sorted(
        records, key=itemgetter("n")
    )


def test_each_bound_is_the_least_or_the_greatest_value(project):
    types = {"f": "float", "d": "date", "t": "timestamp", "m": "decimal(38,9)", "i": "integer"}
    bench = started(project, f"columns: {types}")
    low = {"x": 1.2345678912345e-10, "f": 0.1, "d": "0001-01-01", "t": "1969-12-31T23:59:59.999999"}
    high = {"x": 1.7e300, "f": 3.3333333, "d": "9999-12-31", "t": "2026-01-01T00:00:00.5"}
    low |= {"m": "-0.000000001", "i": -(2**31), "s": "a\0b", "n": -(2**63)}
    high |= {"m": "9" * 29, "i": 2**31 - 1, "s": "数据", "n": 2**63 - 1}
    land(bench, [low, high, {}])
    [measured] = opened(bench).inspect.files()["readable_metrics"].to_pylist()
    least, greatest = table_rows(bench, by="i", row_filter="i is not null")
    for name in least:
        found = [
            measured[name][each] for each in ("lower_bound", "upper_bound", "null_value_count")
        ]
        assert found == [least[name], greatest[name], 1], name


def test_widening_rewrites_only_the_files_that_have_the_field_and_makes_no_revision(project):
    bench = started(project, "period: hour")
    land(bench, [{"n": 0}])
    [untouched] = scanned_files(bench)
    bench.advance("1h")
    land(bench, [{"n": 1, "price": 5}], offset=1)
    bench.advance("1h")
    land(bench, [{"n": 2, "price": 9.49}], offset=2)
    assert [row.get("price") for row in table_rows(bench, by="n")] == [None, 5.0, 9.49]
    assert untouched.file.file_path in {each.file.file_path for each in scanned_files(bench)}
    sealed = manifest(bench, "20260101T110000Z")
    assert sealed["revision"] == 1
    assert table_rows(bench, by="n", snapshot_id=sealed["snapshot"])[1] == {"n": 1, "price": 5}


def test_columns_may_change_a_decimals_scale_but_never_round(project):
    bench = started(project, "columns: {amount: 'decimal(9,2)'}")
    land(bench, [{"amount": "1.25"}])
    bench.redeploy(text("columns: {amount: 'decimal(9,4)'}"))
    bench.advance("2m")
    assert list(map(str, table_rows(bench)[0].values())) == ["1.2500"]
    bench.redeploy(text("columns: {amount: bigint}"))
    bench.advance("2m")
    assert table_rows(bench) == [{"amount": Decimal("1.25")}]
    assert subjects(bench) == {"Sink s cannot give column amount its declared type"}


def test_a_file_that_cannot_be_read_stops_a_widening_and_the_misfit_can_be_redriven(project):
    bench = started(project)
    land(bench, [{"price": 5}])
    [task] = scanned_files(bench)
    key = task.file.file_path.partition("/buckets/data/")[2]
    content = bench.rt.objects.bucket().get(key)
    bench.rt.objects.bucket().put(key, b"damaged")
    land(bench, [{"price": 9.49}], offset=1)
    assert target_counts(bench) == {"routed": 2, "delivered": 1, "invalid": 1}
    assert [each["event"] for each in rows(bench, "invalidRuleData/")] == [
        {"data": {"value": {"price": 9.49}}}
    ]
    assert bench.cli("failures", "p", "--json").json[0]["event"] == {"price": 9.49}
    bench.rt.objects.bucket().put(key, content)
    assert bench.cli("redrive", "p").code == 0
    bench.advance("6m")
    found = table_rows(bench, by="price", times=True)
    assert [(row["price"], row["_time"].minute) for row in found] == [(5, 1), (9.49, 7)]


@pytest.mark.parametrize("error", [Crash, UnavailableError, ConflictError])
def test_a_commit_whose_answer_is_lost_is_not_repeated(project, error):
    bench = started(project)
    send_kafka(bench, numbered(0, 3))
    bench.clock.move_to(bench.clock.now_ms() + 360_000)
    errors = [error("lost")]

    def lose_the_answer(name, proceed, arguments):
        result = proceed()
        if name == "catalog.put" and errors:
            raise errors.pop()
        return result

    try:
        writer.write(intercepted(bench.rt, lose_the_answer), Task("sink", "s"))
    except error:
        assert error is not ConflictError
    assert not errors
    send_kafka(bench, numbered(3, 4), offset=3)
    bench.advance("30m")
    assert table_rows(bench, by="n") == numbered(0, 4)
    assert target_counts(bench) == {"routed": 4, "delivered": 4}


def test_a_record_of_a_period_that_was_sealed_meanwhile_moves_to_the_next(project):
    bench = started(project, "period: hour")

    def seal_first(name, proceed, arguments):
        if name == "table.write" and bench.clock.now_ms() < 1767265200000:
            bench.advance_to("2026-01-01T11:03Z")
        return proceed()

    bench.advance_to("2026-01-01T10:59Z")
    send_kafka(bench, numbered(0, 1), rt=intercepted(bench.rt, seal_first))
    bench.advance("2h")
    assert table_rows(bench, times=True) == [
        {"n": 0, "_time": datetime(2026, 1, 1, 11, tzinfo=UTC)}
    ]
    assert manifest(bench, "20260101T100000Z") == {"revision": 1, "records": 0, "snapshot": None}


def test_a_run_sees_its_periods_and_a_late_row_makes_it_run_again(project):
    flows = """workflows:
      w:
        schedule: "0 * * * *"
        after: [{sink: s}]
        on_late: rerun
        nodes:
          own: {sql: select sum(n) as n from s}
          whole: {sql: select sum(n) as n from everything, read: {everything: {table: t}}}
          python: {python: "jobs:total"}"""
    bench = project(
        text("period: hour, time: $.data.value.at", more=flows),
        now="2026-01-01T10:30Z",
        files={"jobs.py": "def total(ctx):\n    return sum(r['n'] for r in ctx.read('s'))\n"},
    )
    land(bench, [{"n": 1, "at": "2026-01-01T10:10:00Z"}, {"n": 10, "at": "2026-01-01T11:00:00Z"}])
    bench.advance_to("2026-01-01T11:10Z")
    land(bench, [{"n": 100, "at": "2026-01-01T10:59:59Z"}], offset=2)
    runs = sorted(bench.cli("runs", "w", "--json").json, key=lambda run: run["id"])
    shown = [bench.cli("show", run["id"], "--json").json["nodes"] for run in runs]
    assert [[each[n]["output"] for n in ("own", "whole", "python")] for each in shown] == [
        [[{"n": 1}], [{"n": 11}], 1],
        [[{"n": 101}], [{"n": 111}], 101],
    ]


def test_a_renamed_sink_keeps_its_table_and_its_schema(project):
    bench = started(project)
    land(bench, [{"n": 0, "id": 1, "Id": 2}])
    bench.redeploy(text(sink="renamed"))
    land(bench, [{"n": 1, "Id": 0.5}], offset=1)
    assert table_rows(bench, by="n") == [{"n": 0, "id": 1, "Id_1": 2}, {"n": 1, "Id_1": 0.5}]


def test_another_tools_table_is_refused_and_the_records_wait_for_a_name_that_is_free(project):
    bench = project(text(), now="2026-01-01T10:00Z")
    bench.rt.catalog.put("t", Listing("s3://theirs/t", "s3://theirs/t/1.metadata.json", []), None)
    send_kafka(bench, numbered(0, 2))
    bench.advance("10m")
    assert "was made by another tool" in bench.services.alerts[0][1]
    assert target_counts(bench) == {"routed": 2, "pending": 2}
    bench.redeploy(text(table="ours"))
    bench.advance("10m")
    assert table_rows(bench, "ours", by="n") == numbered(0, 2)


def test_a_table_that_was_dropped_is_not_made_again_without_its_rows(project):
    bench = started(project)
    land(bench, numbered(0, 1))
    location = opened(bench).metadata_location
    bench.rt.table.write(Delete(Key("catalog", "t")))
    send_kafka(bench, numbered(1, 2), offset=1)
    bench.advance("10m")
    assert "has been dropped" in bench.services.alerts[0][1]
    bench.rt.catalog.put("t", Listing("", location, []), None)
    bench.advance("2m")
    assert table_rows(bench, by="n") == numbered(0, 2)


def test_a_sink_that_is_given_another_table_seals_nothing_and_says_why(project):
    bench = started(project, "period: hour")
    land(bench, numbered(0, 1))
    bench.redeploy(text("period: hour", table="other"))
    land(bench, numbered(1, 2), offset=1)
    bench.advance("1h")
    assert table_rows(bench, "other") == numbered(1, 2)
    assert manifest(bench, "20260101T100000Z") is None
    assert "earlier records are in table t" in bench.services.alerts[0][1]


def test_a_copy_of_a_table_under_another_name_is_refused_since_it_shares_its_files(project):
    bench = started(project)
    land(bench, numbered(0, 1))
    bench.rt.catalog.put("copy", Listing("", opened(bench).metadata_location, []), None)
    bench.redeploy(text(table="copy"))
    land(bench, numbered(1, 2), offset=1)
    assert "has been renamed, copied or given another location" in bench.services.alerts[0][1]
    assert target_counts(bench) == {"routed": 2, "delivered": 1, "pending": 1}


def test_a_removed_sink_lands_its_rows_and_revises_their_period_when_it_comes_back(project):
    settings = "period: hour, time: $.data.value.at, late: 1h"
    bench = started(project, settings)
    bench.advance("2h")
    send_kafka(bench, [{"at": "2026-01-01T10:00:00Z"}])
    bench.redeploy("name: shop")
    bench.advance("10m")
    assert len(table_rows(bench)) == 1
    bench.host.base, calls = counted(bench.host.base)
    bench.advance("2d")
    assert not calls["catalog.get"]
    bench.redeploy(text(settings))
    bench.advance("1m")
    assert manifest(bench, "20260101T100000Z") | {"snapshot": 0} == {
        "revision": 2,
        "records": 1,
        "snapshot": 0,
    }
