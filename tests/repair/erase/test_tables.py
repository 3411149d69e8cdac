"""Erasing from a table."""

import json
from pathlib import Path

from pyiceberg.table.update.snapshot import ManageSnapshots

from tests.repair.erase.scenes import (
    ANN,
    IS_ANN,
    TABLE,
    counts,
    ended,
    erase,
    people,
    refusal,
    text,
    traces,
)
from tests.support.faults import once
from tests.support.flows import manifest, send_kafka
from tests.tables.judge import named_files, opened, scanned_files, stored_files, table_rows
from tests.tables.test_keys import DEBEZIUM, Topic, change
from tests.tables.test_other_tools import altered
from tidegate.operations import rewrites
from tidegate.repair import jobs, worker


def test_an_appended_table_keeps_one_snapshot_and_no_file_that_it_does_not_name(project):
    bench = project(text(TABLE, "archive: 30d"))
    for offset, emails in ((0, ["b", ANN, "z"]), (3, ["c"]), (4, [ANN])):
        send_kafka(bench, people(*emails, start=offset), offset=offset)
        bench.advance("2m")
    bench.advance("1h")
    send_kafka(bench, people("d", ANN, start=5), offset=5)
    assert any(each.endswith(".avro") for each in traces(bench))

    assert counts(erase(bench, dry_run=True)) == (3, 1, 3, 0)
    result = erase(bench, target="t")

    assert (counts(result), result["remaining"], traces(bench)) == ((3, 2, 3, 0), [], [])
    assert [row["n"] for row in table_rows(bench, by="n")] == [0, 2, 3, 5]
    assert len(opened(bench).snapshots()) == 1
    assert stored_files(bench) == named_files(bench)
    sealed = manifest(bench, "20260101T000000Z")
    assert (sealed["revision"], sealed["records"]) == (2, 3)


def test_a_key_goes_with_its_earlier_rows_and_all_its_changes(project):
    topic = Topic(project, "key: email", f"{DEBEZIUM}, archive: 1d")
    bench, old, new = topic.bench, {"email": ANN, "city": "Oldham"}, {"email": ANN, "city": "Bath"}
    others = [{"id": n, "email": f"{n}", "city": "York"} for n in range(9)]
    key, inserts = json.dumps({"email": ANN}), [change(1, "c", None, each) for each in others]
    topic.send(*inserts, change(2, "c", None, old))
    bench.advance("2m")
    topic.send(change(3, "d", {"email": ANN}), (key, None), change(4, "c", None, new))
    bench.advance("2m")

    result = erase(bench, "city = 'Bath'")

    assert (counts(result), traces(bench), traces(bench, "Oldham")) == ((1, 1, 4, 0), [], [])
    assert topic.land(change(2, "c", None, old)) == others


def test_a_row_that_was_deleted_leaves_the_snapshots_and_takes_its_earlier_changes(project):
    topic = Topic(project, "key: id", f"{DEBEZIUM}, archive: 1d")
    bench, first, last = topic.bench, {"id": 1, "email": "maiden"}, {"id": 1, "email": ANN}
    topic.land(change(1, "c", None, first), change(2, "c", None, {"id": 2, "email": "b"}))
    topic.land(change(3, "u", {"id": 1}, last), change(4, "d", {"id": 2}))
    rows = topic.land(change(5, "d", last), change(6, "c", None, {"id": 1, "email": "heir"}))

    assert counts(erase(bench, f"{IS_ANN} or email is null")) == (0, 0, 3, 0)

    assert (traces(bench), traces(bench, "maiden"), table_rows(bench)) == ([], [], rows)
    assert len(bench.cli("trace", "p", "--json").json) == 3


def test_a_table_that_nodes_write_loses_the_rows_that_are_committed_meanwhile_too(project):
    bench = project("""
    name: shop
    workflows:
      load:
        nodes:
          a: {sql: "select unnest(['b', 'ann' || '.x@example.com']) as email", write: {table: t}}
      report:
        nodes:
          a: {read: {t: {table: t}}, sql: from t, write: {table: u}}
          b: {read: {t: {table: t}}, sql: from t, write: copy/}
    """)
    bench.cli("run", "load", "--at", "2025-01-01")
    started = rewrites.start_erase(bench.rt, "t", IS_ANN)
    bench.host.store.queue.take(["repair"], 10)

    def rival():
        bench.cli("run", "load", "--at", "2025-01-02")

    worker.work(once(bench.rt, "catalog.put", before=rival), jobs.TASK)

    result = ended(bench, started)["result"]
    assert (counts(result), table_rows(bench)) == ((2, 2, 0, 0), [{"email": "b"}] * 2)
    assert traces(bench) == []
    assert [(each["kind"], each["command"] or each["until"]) for each in result["remaining"]] == [
        ("runs", "2026-04-01T00:00:00Z"),
        ("runs", "2026-04-01T00:00:00Z"),
        ("dependants", "tidegate rerun RUN --downstream"),
        ("dependants", "tidegate erase u --where CONDITION"),
    ]


def test_a_table_is_left_as_it_is_while_a_tag_holds_a_snapshot_or_a_file_is_damaged(project):
    bench = project(text(TABLE))
    send_kafka(bench, people("7", ANN))
    bench.advance("2m")
    assert "cannot be evaluated for a row of table t" in refusal(bench, "email::int = 7")
    path = Path(scanned_files(bench)[0].file.file_path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    assert "a file of table t is unusable: it is damaged" in refusal(bench)
    path.write_bytes(whole)
    with altered(bench, ManageSnapshots) as snapshots:
        snapshots.create_tag(opened(bench).current_snapshot().snapshot_id, "audit")
    assert "has the tag or branch audit" in refusal(bench)


def test_a_file_that_another_tool_may_yet_commit_is_named_and_not_deleted(project):
    bench = project(text(TABLE))
    send_kafka(bench, people("b", ANN))
    bench.advance("2m")
    key = f"_tables/{Path(opened(bench).location()).name}/data/00000-0-upload.parquet"
    bench.rt.objects.bucket().put(key, b"PAR1")
    [left] = erase(bench)["remaining"]
    assert left["place"].startswith("work files of table t: 1 ")
    assert bench.rt.objects.bucket().head(key)
