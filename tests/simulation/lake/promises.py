"""The promises of the lake as a whole: its view at any time, and the rest once healed."""

from collections import Counter

import pyarrow as pa

from tests.lake.drift import parse
from tests.lake.readers import viewed
from tests.simulation import promises
from tests.simulation.lake.records import fits, key_of
from tests.simulation.lake.world import SINK
from tests.support.flows import keys
from tidegate.errors import TidegateError
from tidegate.operations import failures, pipes
from tidegate.sinks import catalog, rewrites, schemas


def check_view(simulation):
    """It has the catalog's rows. It may only fail where `columns` would round one of them."""
    bench, watcher = simulation.bench, simulation.watcher
    watcher.check()
    listed = catalog.all_objects(bench.rt, SINK)
    expected = sorted(n for each in listed for n in watcher.objects[each.key].numbers)
    if not expected:
        return
    try:
        rows = viewed(bench, f"from {SINK} order by n")
    except TidegateError as error:
        # A type may have been taken while the object that it does not fit could not be read.
        types = simulation.declared if simulation.passed_over else simulation.columns.items()
        sent = [simulation.records.sent[n] for n in expected]
        assert not all(fits(each.get(key), of) for each in sent for key, of in types), error
        assert "does not fit" in str(error), error
        return
    assert [row["n"] for row in rows] == expected, "the view has other rows than the objects"
    for row in rows:
        watcher.check_row(row, "the view")


def check_all(simulation):
    simulation.watcher.check()
    assert keys(simulation.bench) == sorted(simulation.watcher.objects)
    _check_once(simulation)
    _check_types(simulation)
    _check_sizes(simulation)
    _check_counts(simulation)
    check_view(simulation)


def check_clean(simulation):
    promises.check_clean(simulation)
    rt = simulation.host.rt
    assert rewrites.SWAPS.values(rt, SINK) == [], "swaps are left"
    item = schemas.item_of(rt, SINK)
    blobs = {each.key for each in rt.objects.state.list("schemas/")}
    assert blobs == {item and item.blob.key} - {"", None}, "the schema's blobs are not just its own"


def kept_as_invalid(rt, pipe):
    """The writer keeps a record's content, and intake its payload."""
    found = (each for _, each in failures.failures(rt, pipe, failures.Choice("invalid")))
    return [bytes(each["event"]) if "event" in each else each["payload"] for each in found]


def _rows(simulation):
    return [row for each in simulation.watcher.objects.values() for row in each.rows]


def _check_once(simulation):
    rt = simulation.host.rt
    invalid = [text for pipe in rt.project.pipes for text in kept_as_invalid(rt, pipe)]
    assert not (invalid and simulation.is_mended), "a record that fits is still invalid"
    kept = [parse(text) for text in invalid]
    for record in kept:
        simulation.watcher.check_row(record, "the failures")
    found = Counter(each["n"] for each in [*_rows(simulation), *kept])
    wrong = {n: found[n] for n in simulation.records.sent if found[n] != 1}
    assert not wrong, f"lost or repeated: {wrong}"


def _check_types(simulation):
    """A rewrite for `columns` leaves an object that it cannot read, so that one may differ."""
    objects = simulation.watcher.objects
    compared = [each for key, each in objects.items() if key not in simulation.passed_over]
    try:
        schema = pa.unify_schemas([each.schema for each in compared] or [pa.schema([])])
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise AssertionError(f"the objects disagree on a type: {error}") from None
    assert len(set(map(key_of, schema.names))) == len(schema), "a key has two columns"
    if simulation.was_refused:
        return  # blanks do not wait for an object that cannot be read
    for column in (each for each in schema if pa.types.is_nested(each.type)):
        blank = [] if pa.types.is_list(column.type) else {}
        for row in _rows(simulation):
            is_blank = simulation.records.sent[row["n"]].get(column.name) == blank
            assert not is_blank or row.get(column.name) == blank, f"row {row['n']} lost its {blank}"


def _check_sizes(simulation):
    rt, manifests = simulation.host.rt, simulation.watcher.manifests.values()
    sizes = [(each.key, each.size_bytes) for each in rt.objects.bucket().list("out/")]
    listed = sorted((each["key"], each["bytes"]) for one in manifests for each in one["objects"])
    assert listed == sizes, "the manifests do not list each object once, with its size"
    known = sorted((each.key, each.size_bytes) for each in catalog.all_objects(rt, SINK))
    assert known == sizes, "the catalog does not have each object once, with its size"


def _check_counts(simulation):
    sent, landed = (
        Counter(each["origin"].partition("-")[0] for each in records)
        for records in (simulation.records.sent.values(), _rows(simulation))
    )
    check_stats(simulation.host.rt, sent, landed)


def check_stats(rt, sent, landed):
    """Both count records by pipe."""
    for name, pipe in pipes.stats(rt)["pipes"].items():
        [target] = pipe["targets"]
        found = (
            pipe["accepted"],
            *(target[k] for k in ("routed", "delivered", "invalid", "pending")),
        )
        expected = sent[name], sent[name], landed[name], sent[name] - landed[name], 0
        assert found == expected, f"{name} is miscounted: {found}, not {expected}"
