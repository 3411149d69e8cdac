"""Erasing from a sink that writes objects."""

from dataclasses import replace

from tests.repair.erase.scenes import (
    ANN,
    HOURLY,
    counts,
    erase,
    lake,
    people,
    selected,
    text,
    traces,
)
from tests.support.flows import as_bytes, content, keys, manifest, rows, send_kafka, target_counts

FORMATS = ["compression: gzip", "compression: snappy", "compression: zstd", "format: parquet", ""]


def test_the_value_is_gone_from_every_file_of_any_format_and_the_other_rows_stay(project):
    bench = project(text(), now="2026-01-01T00:45Z")
    batches = [["a", ANN, "b"], [ANN, "c"], ["d", ANN], ["e", ANN, "f"], [ANN], ["g"]]
    for number, (emails, settings) in enumerate(zip(batches, [*FORMATS, ""], strict=True)):
        bench.redeploy(text(f"{HOURLY}, {settings}", "archive: 30d"))
        send_kafka(bench, people(*emails, start=number * 10), offset=number * 10)
        bench.advance("2m")
    bench.advance("6m")
    send_kafka(bench, people("h", ANN, start=60), offset=60)
    assert sum(each.startswith("buckets/data/out/") for each in traces(bench)) == 5
    before, untouched = lake(bench), keys(bench)[-1]

    assert counts(erase(bench, dry_run=True)) == (6, 5, 6, 0)
    assert lake(bench) == before
    result = erase(bench)

    assert (counts(result), result["remaining"], traces(bench)) == ((6, 6, 6, 0), [], [])
    assert [row["n"] for row in selected(bench)] == [0, 2, 11, 20, 30, 32, 50, 60]
    assert untouched in keys(bench)
    sealed = manifest(bench, "20260101T000000Z")
    assert (sealed["revision"], sealed["records"]) == (2, 7)
    sizes = {each.key: each.size_bytes for each in bench.rt.objects.bucket().list("out/")}
    assert all(sizes[each["key"]] == each["bytes"] for each in sealed["objects"])
    assert target_counts(bench) == {"routed": 14, "delivered": 14}


def test_a_stack_names_its_backups_and_the_versions_in_a_bucket_of_the_users(project):
    bench = project(text(f"{HOURLY}, bucket: mine"))
    bench.host.base = replace(bench.host.base, stack="prod")
    send_kafka(bench, people(ANN))
    left = erase(bench)["remaining"]
    assert [(each["kind"], each["command"] or each["until"]) for each in left] == [
        ("bucket versions", "aws s3api delete-object --bucket mine --key KEY --version-id VERSION"),
        ("point-in-time recovery", "2026-02-05T00:00:00Z"),
    ]


def test_a_type_that_pending_records_widen_has_the_objects_searched_again(project):
    bench = project(text())
    send_kafka(bench, [{"n": 0, "id": 7}])
    bench.advance("2m")
    send_kafka(bench, [{"n": 1, "id": "07"}], offset=1)
    assert erase(bench, "id = '07'")["rows"] == 1
    assert rows(bench) == [{"n": 0, "id": 7}]


def test_other_lines_stay_byte_for_byte(project):
    bench = project(text())
    lines = [b'{"n":1.50,"e":"\\u00e9"}', as_bytes({"email": ANN}), b'{"n":1e3,"n2":-0}', b"[1]"]
    send_kafka(bench, lines)
    bench.advance("2m")
    [key] = keys(bench)
    before = content(bench, key).splitlines(keepends=True)
    erase(bench)
    assert content(bench, key) == b"".join(before[:1] + before[2:])


def test_other_rows_of_parquet_keep_what_only_its_footer_notes(project):
    bench = project(text(f"{HOURLY}, format: parquet"))
    send_kafka(bench, [{"email": ANN, "v": "a"}, {"n": 2, "v": 5, "w": []}, {"n": 1, "v": "6"}])
    bench.advance("2m")
    erase(bench)
    bench.redeploy(text(f"{HOURLY}, format: parquet, columns: {{v: json, w: json}}"))
    send_kafka(bench, [{"n": 3}], offset=3)
    bench.advance("2m")
    found = selected(bench, "select n, v, w from s")
    assert [tuple(each.values()) for each in found] == [(2, 5, []), (1, "6", None), (3, None, None)]


def test_a_value_that_is_only_in_a_directorys_name_goes_with_the_directory(project, capsys):
    sink = 'path: "out/{yyyy}{MM}{dd}{HH}/email={$.data.value.email}", content: $.data.value.row'
    report = """workflows:
      w: {schedule: "0 * * * *", after: [{sink: s}], nodes: {a: {virtual: true}}}"""
    bench = project(text(f"{sink}, format: parquet", "archive: 1d", more=report))
    contents = [{"n": 0}, {"n": 1}, "no object"]
    send_kafka(
        bench, [{"email": e, "row": row} for e, row in zip((ANN, "b", "c"), contents, strict=True)]
    )
    bench.advance("64m")
    capsys.readouterr()

    result = erase(bench)

    assert (counts(result), traces(bench)) == ((1, 1, 1, 0), [])
    assert ANN not in "".join(capsys.readouterr())
    assert selected(bench) == [{"n": 1}]
    assert any(run["stale"] for run in bench.cli("runs", "w", "--json").json)
