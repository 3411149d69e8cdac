"""Rewrites and split files, at the moments where a crash or an overtaken writer matters."""

from contextlib import suppress
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from tests.lake.readers import paths
from tests.support.faults import Crash, crashing, intercepted
from tests.support.flows import (
    KAFKA,
    content,
    keys,
    manifest,
    numbered,
    numbers,
    send_kafka,
    target_counts,
)
from tidegate.backends.ports import ConflictError, RefusedError, Task
from tidegate.errors import UnavailableError
from tidegate.sinks import catalog, rewrites, schemas, state, writer
from tidegate.times import MINUTE_MS

PROJECT = f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}]}}
    sinks:
      s:
        path: "out/{{dd}}/{{HH}}/"
        format: parquet
        content: $.data.value
        time: $.data.value.at
        roll: {{window: 1m}}
"""


@pytest.fixture
def bench(project):
    """One object, whose amount is a bigint."""
    bench = project(PROJECT, now="2026-01-01T10:00Z")
    send(bench, 0, 5)
    bench.advance("1m")
    return bench


def send(bench, offset, amount):
    """And lets its window pass, with no work done."""
    send_kafka(bench, [{"at": "2026-01-01T10:00:00Z", "amount": amount}], offset=offset)
    bench.clock.move_to(bench.clock.now_ms() + 2 * MINUTE_MS)


def write(bench, around):
    writer.write(intercepted(bench.rt, around), Task("sink", "s"))


def withholding(name, proceed, arguments):
    if name == "objects.download":
        raise RefusedError("access is denied")
    return proceed()


def amount_types(bench):
    return [pq.read_schema(path).field("amount").type for path in paths(bench)]


def test_an_overtaken_writer_does_not_switch_the_objects_of_a_later_plan(bench):
    def crashing_at_a_swap(name, proceed, arguments):
        result = proceed()
        if name == "table.write" and rewrites.SWAPS.values(bench.rt, "s"):
            raise Crash
        return result

    def freezing_before_the_swaps(name, proceed, arguments):
        if name == "table.query" and arguments[0] == rewrites.SWAPS.of("s") and not overtaken:
            overtaken.append(True)
            bench.advance("20m")
            send(bench, 2, "N/A")
            with pytest.raises(Crash):
                write(bench, crashing_at_a_swap)
        return proceed()

    overtaken = []
    send(bench, 1, 9.49)
    with pytest.raises(ConflictError):
        write(bench, freezing_before_the_swaps)
    assert catalog.writer_state(bench.rt, "s").rewrite.phase == "writing"
    assert amount_types(bench) == [pa.float64()] * 2


def test_a_switch_that_leaves_the_old_object_is_tried_again(bench):
    def losing_the_race(name, proceed, arguments):
        return False if name == "objects.replace" else proceed()

    send(bench, 1, 9.49)
    with suppress(UnavailableError):
        write(bench, losing_the_race)
    bench.advance("5m")
    assert amount_types(bench) == [pa.float64()] * 2


def test_late_records_that_are_all_refused_make_no_revision(bench):
    bench.advance("2h")
    send(bench, 1, 9.49)
    bench.clock.move_to(bench.clock.now_ms() + 10 * MINUTE_MS)
    write(bench, withholding)
    assert target_counts(bench) == {"routed": 2, "delivered": 1, "invalid": 1}
    assert state.TIMERS.values(bench.rt, "s") == state.UNSEALED.values(bench.rt, "s") == []
    assert manifest(bench, "20260101T100000Z")["revision"] == 1


def test_a_type_taken_while_an_object_was_unreadable_does_not_stop_later_rewrites(bench):
    def with_few_downloads(name, proceed, arguments):
        assert name != "objects.download" or next(downloads) < 10, "the rewrites do not end"
        return proceed()

    downloads = count()
    bench.redeploy(f"{PROJECT}        columns: {{at: bigint}}")
    write(bench, withholding)
    bench.redeploy(f"{PROJECT}        columns: {{at: bigint, amount: double}}")
    write(bench, with_few_downloads)
    assert schemas.load(bench.rt, "s").declared == {"at": "bigint", "amount": "double"}


class Merging:
    """A job of another kind: it makes one object, under a new key, of all that there are."""

    def __init__(self, owner):
        self._owner = owner

    def swaps(self, after):
        if after:
            return
        old = {each.key.sort: each.value for each in state.OBJECTS.query(self._owner.rt, "s")}
        data = b"".join(content(self._owner, each.key) for each in old.values())
        last_id, last = max(old.items())
        merged = replace(last, key=f"{last.key}.all", records=4, size_bytes=len(data))
        added = rewrites.Written(
            f"{last_id}1", merged, rewrites.write_work_file(self._owner, [data])
        )
        yield "all", rewrites.Swap([added], old)

    def on_switch(self):
        return []


def test_a_job_that_swaps_objects_for_new_keys_ends_right_after_a_crash_at_any_write(project):
    def merge(rt):
        owner = state.Writer(rt, "s", ())
        if not owner.state.rewrite and len(catalog.all_objects(rt, "s")) > 1:
            rewrites.begin(owner, "merging", b"")
        if owner.state.rewrite:
            list(rewrites.carry_out(owner, owner.state.rewrite, Merging(owner)))

    for crash_at in count(1):
        bench = project(PROJECT.replace("parquet", "jsonl"), now="2026-01-01T10:00Z")
        for start in (0, 2):
            send_kafka(bench, numbered(start, start + 2, at="2026-01-01T10:00:00Z"), offset=start)
            bench.advance("2m")
        bench.advance("1h")
        rt, made = crashing(bench.rt, crash_at)
        with suppress(Crash):
            merge(rt)
        assert set(numbers(bench)) == {0, 1, 2, 3}
        merge(bench.rt)
        found = manifest(bench, "20260101T100000Z")
        assert numbers(bench) == [0, 1, 2, 3]
        assert (found["revision"], [each["key"] for each in found["objects"]]) == (1, keys(bench))
        if len(made) < crash_at:
            break
    assert len(made) > 8
