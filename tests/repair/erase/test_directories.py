"""Erasing from a sink that writes objects."""

import pytest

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
from tests.support.flows import keys, manifest, send_kafka, target_counts

FORMATS = ["", "compression: gzip", "compression: snappy", "compression: zstd", "format: parquet"]


@pytest.mark.parametrize("settings", FORMATS)
def test_the_value_is_gone_from_every_file_and_the_other_rows_stay(project, settings):
    bench = project(text(f"{HOURLY}, {settings}", "archive: 30d"))
    for offset, emails in ((0, ["a", ANN, "b"]), (3, ["c"]), (4, [ANN])):
        send_kafka(bench, people(*emails, start=offset), offset=offset)
        bench.advance("2m")
    bench.advance("1h")
    send_kafka(bench, people("d", ANN, start=5), offset=5)
    assert any(each.startswith("buckets/") for each in traces(bench))
    before, untouched = lake(bench), keys(bench)[1]

    assert counts(erase(bench, dry_run=True)) == (3, 2, 3, 0)
    assert lake(bench) == before
    result = erase(bench)

    assert (counts(result), result["remaining"], traces(bench)) == ((3, 3, 3, 0), [], [])
    assert [row["n"] for row in selected(bench)] == [0, 2, 3, 5]
    assert untouched in keys(bench)
    sealed = manifest(bench, "20260101T000000Z")
    assert (sealed["revision"], sealed["records"]) == (2, 3)
    sizes = {each.key: each.size_bytes for each in bench.rt.objects.bucket().list("out/")}
    assert all(sizes[each["key"]] == each["bytes"] for each in sealed["objects"])
    assert target_counts(bench) == {"routed": 7, "delivered": 7}
