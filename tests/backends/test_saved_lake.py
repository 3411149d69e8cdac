"""A lake of release 0.1, whose objects disagree, reads right and goes on taking records."""

import json
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.backends.saved import archives
from tests.backends.saved.lake import FOLDER, OPEN, SAVED_AT, SEALED, UNPUBLISHED, lines, send
from tests.lake.drift import expected_rows, parse, without_nulls
from tests.lake.readers import by_duckdb, by_pyarrow, paths, rows_of, strictly, viewed
from tests.support.faults import Crash, crashing
from tests.support.flows import content, keys, manifest, target_counts
from tidegate.backends.ports import Task
from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.operations import runs, schemas
from tidegate.sinks import writer

HOUR = "20260101T000000Z"
# The other two have tests of their own.
SINKS = ("drift", "cases", "wide", "crowded", "declared", "pending")
TYPES = {
    "drift": {
        "n": "BIGINT",
        "price": "DOUBLE",
        "ref": "VARCHAR",
        "repo": "STRUCT(name VARCHAR, created_at VARCHAR)",
        "metadata": "STRUCT(plan VARCHAR)",
        "tags": "VARCHAR[]",
        "big": "DECIMAL(38,1)",
        "code": "VARCHAR",
        "owner": "STRUCT(login VARCHAR)",
        "items": "STRUCT(sku VARCHAR, count BIGINT)[]",
        "mixed": "JSON",
    },
    "declared": {
        "amount": "DECIMAL(18,2)",
        "at": "TIMESTAMP",
        "raw": "JSON",
        "place": "STRUCT(city VARCHAR, zip INTEGER)",
        "n": "BIGINT",
        "extra": "VARCHAR",
    },
}


@pytest.fixture
def restore(tmp_path_factory):
    with ExitStack() as stack:

        def make(backend="embedded"):
            bench = archives.restore(FOLDER, backend, tmp_path_factory.mktemp("lake"), SAVED_AT)
            return stack.enter_context(closing(bench))

        yield make


def published(sink):
    return [*SEALED[sink], *OPEN.get(sink, ())]


def taken_in(sink):
    return [*published(sink), *UNPUBLISHED.get(sink, ())]


def assert_rows(found, objects, label=""):
    assert strictly(without_nulls(found)) == strictly(expected_rows(lines(objects))), label


def with_iso_times(rows):
    return [
        {k: f"{v.isoformat()}Z" if isinstance(v, datetime) else v for k, v in row.items()}
        for row in rows
    ]


def assert_all_readers(bench, sink, objects):
    """With no `order by`, so the rows must also be in the order of their intake."""
    files = []
    for number, key in enumerate(keys(bench, f"{sink}/")):
        (copy := bench.root / f"{sink}-{number}.parquet").write_bytes(content(bench, key))
        files.append(str(copy))
    assert_rows(viewed(bench, f"from {sink}"), objects, sink)
    for reader in (by_duckdb, by_pyarrow):
        assert_rows(with_iso_times(rows_of(reader(files))), objects, (sink, reader))
    assert not any(": null" in pq.read_schema(path).to_string() for path in files)


def assert_manifest(bench, sink, before):
    """It is as it was, but for its objects' sizes."""
    objects = [each | {"bytes": len(content(bench, each["key"]))} for each in before["objects"]]
    assert manifest(bench, HOUR, sink) == before | {"objects": objects}


def types(bench, sink):
    return {each["name"]: each["type"] for each in schemas.columns(bench.rt, sink)}


def stored(bench):
    return {key: content(bench, key) for key in keys(bench, "")}


def write(bench, sink, rt=None):
    """Runs one sink's writer alone, once the windows and any lease have run out."""
    bench.clock.move_to(bench.clock.now_ms() + 16 * 60_000)
    writer.write((rt or bench.rt).lasting(), Task("sink", sink))


def add(bench, sink, objects, *members):
    """Publishes these records after `objects`, and returns them all."""
    send(bench, sink, members, len(lines(objects)))
    write(bench, sink)
    return [*objects, members]


def test_queries_read_it_right_and_change_nothing(restore):
    bench = restore()
    before = stored(bench)
    for sink in SINKS:
        assert_rows(viewed(bench, f"from {sink}"), published(sink), sink)
    for sink, columns in TYPES.items():
        assert list(types(bench, sink).items()) == list(columns.items())
    assert stored(bench) == before
    assert not list(bench.rt.objects.state.list("schemas/"))


def test_a_node_reads_its_sinks_and_their_directories_right(restore):
    bench = restore()
    before = stored(bench)
    sinks = ("drift", "cases", "crowded", "declared")
    read = {f"{sink}_sink": {"sink": sink, "periods": "all"} for sink in sinks}
    read |= {f"{sink}_files": f"{sink}/" for sink in (*sinks, "pending")}
    lists = (f"(select list(r order by n) from {view} r) as {view}" for view in read)
    node = json.dumps({"read": read, "sql": f"select {', '.join(lists)}"})
    bench.redeploy(f"{(FOLDER / 'tidegate.yaml').read_text()}  check: {{nodes: {{all: {node}}}}}")
    run_id = runs.start_run(bench.rt, "check")["id"]
    bench.host.settle(is_wanted=lambda task: task.kind != "sink")

    [found] = parse(exact_json.dumps(runs.node_output(bench.rt, run_id, "all")))
    # The directory also has the object that was never recorded.
    assert_rows(found.pop("pending_files"), taken_in("pending")[:2])
    for view, rows in found.items():
        assert_rows(rows, published(view.partition("_")[0]), view)
    assert stored(bench) == before


def test_the_writer_makes_its_objects_agree(restore):
    bench = restore()
    old_keys = {sink: keys(bench, f"{sink}/") for sink in SINKS}
    manifests = {sink: manifest(bench, HOUR, sink) for sink in SINKS if sink != "crowded"}
    # A sink with no periods has no work until its next record.
    send(bench, "crowded", ['"scores": {"s2": 2}'], 2)
    bench.advance_to("2026-01-01T02:30Z")

    for sink in SINKS:
        objects = taken_in(sink) + [['"scores": {"s2": 2}']] * (sink == "crowded")
        assert_all_readers(bench, sink, objects)
        found = keys(bench, f"{sink}/")
        assert (found[: len(old_keys[sink])], len(found)) == (old_keys[sink], len(objects))
        records = len(lines(objects))
        assert target_counts(bench, pipe=sink) == {"routed": records, "delivered": records}
    for sink, before in manifests.items():
        assert_manifest(bench, sink, before)
    assert types(bench, "declared") == TYPES["declared"]
    assert [(run["status"], run["stale"]) for run in runs.list_runs(bench.rt, "hourly")] == [
        ("succeeded", False)
    ]
    assert [subject for subject, _ in bench.services.alerts if "narrowed" not in subject] == []
    # A key that has only been null can still be asked for, and equal JSON has one spelling.
    sql = "select count(never) as never, count(distinct mixed) as mixed from drift"
    assert viewed(bench, sql) == [{"never": 0, "mixed": 2}]


@pytest.mark.usefixtures("moto_account")
def test_the_writer_does_so_on_aws(restore):
    bench = restore("aws")
    before = manifest(bench, HOUR, "pending")
    write(bench, "pending")
    assert_all_readers(bench, "pending", taken_in("pending"))
    assert_manifest(bench, "pending", before)


def test_new_records_widen_it_further(restore):
    bench = restore()
    before = manifest(bench, HOUR, "drift")
    wider = '"price": "free", "never": 1, "tags": [{"a": 1}], "big": 0.25, "owner": {"site": 1}'
    assert_all_readers(bench, "drift", add(bench, "drift", taken_in("drift"), wider))
    assert_manifest(bench, "drift", before)
    twins = '"Id": 1.5, "ID": 2, "key": "x", "line_2": 0.5, "apart": {"ID": 3, "id": "y"}'
    assert_all_readers(bench, "cases", add(bench, "cases", taken_in("cases"), twins))


def test_a_field_with_10_000_old_values_is_settled(restore):
    bench = restore()
    add(bench, "settled", taken_in("settled"), '"amount": "N/A"', '"amount": 0.5, "few": "N/A"')
    assert target_counts(bench, pipe="settled") == {
        "routed": 10_002,
        "delivered": 10_001,
        "invalid": 1,
    }
    assert types(bench, "settled") == {"n": "BIGINT", "amount": "DOUBLE", "few": "VARCHAR"}
    assert sum(by_pyarrow(paths(bench, "settled/"))["amount"].to_pylist()) == 15_000.5


def test_a_narrowed_column_never_rounds(restore):
    bench = restore()
    with pytest.raises(TidegateError, match="amount does not fit bigint"):
        viewed(bench, "select sum(amount) from narrowed")
    objects = add(bench, "narrowed", taken_in("narrowed"), '"amount": 3')
    assert [subject for subject, _ in bench.services.alerts] == [
        "Sink narrowed cannot give column amount its declared type"
    ]
    with pytest.raises(TidegateError, match="amount does not fit bigint"):
        viewed(bench, "select sum(amount) from narrowed")
    bench.redeploy((FOLDER / "tidegate.yaml").read_text().replace("{amount: bigint}", "{}"))
    assert_all_readers(bench, "narrowed", objects)


@pytest.mark.parametrize("harm", ["missing", "cut short", "garbled"])
def test_an_unreadable_object_does_not_stop_the_sink(restore, harm):
    bench = restore()
    bucket, key = bench.rt.objects.bucket(), keys(bench, "drift/")[0]
    data = bucket.get(key)
    if harm == "missing":
        bucket.delete([key])
    else:
        bucket.put(key, data[:100] if harm == "cut short" else data[:4] + bytes(200) + data[204:])
    write(bench, "drift")

    assert target_counts(bench, pipe="drift") == {"routed": 6, "delivered": 6}
    [(subject, message)] = bench.services.alerts
    assert (subject, key in message) == ("Sink drift cannot read one of its objects", True)
    others = [path for path in paths(bench, "drift/") if Path(path).name not in key]
    prices = [row.get("price") for row in rows_of(by_pyarrow(others))]
    assert prices == [Decimal("9.49"), None, 7, Decimal("0.125")]


# The first writes of `pending` record the upload that release 0.1 did not.
@pytest.mark.parametrize(("sink", "most_writes"), [("declared", 100), ("pending", 4)])
def test_a_crash_at_any_write_of_the_adoption_ends_right(restore, sink, most_writes):
    expected = expected_rows(lines(taken_in(sink)))
    for number in range(1, most_writes + 1):
        bench = restore()
        before = manifest(bench, HOUR, sink)
        rt, made = crashing(bench.rt, number)
        with suppress(Crash):
            write(bench, sink, rt)
        if len(made) < number:
            assert "objects.replace" in made
            break
        if made[-1] == "objects.replace":
            assert_rows(viewed(bench, f"from {sink}"), published(sink), made)
        write(bench, sink)
        assert with_iso_times(rows_of(by_pyarrow(paths(bench, f"{sink}/")))) == expected, made
        counts = target_counts(bench, pipe=sink)
        assert counts == {"routed": len(expected), "delivered": len(expected)}
        assert_manifest(bench, sink, before)
