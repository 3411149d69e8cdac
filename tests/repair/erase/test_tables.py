"""Erasing from a table."""

from tests.repair.erase.scenes import ANN, TABLE, counts, erase, people, text, traces
from tests.support.flows import manifest, send_kafka
from tests.tables.judge import named_files, opened, stored_files, table_rows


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
