"""A replay whose worker dies, or finds that others have got in first."""

from itertools import count
from random import Random

import pyarrow as pa
import pytest

from tests.repair.replay.shop import LINES, TABLE, Shop, order
from tests.simulation.tables.other_tool import opened_by_other_tool, replace_files, rows_of
from tests.support.faults import Crash, crashing, intercepted
from tests.support.flows import keys, manifest
from tidegate.backends.ports import ConflictError, Task
from tidegate.sinks import catalog, writer

DEDUPE = "dedupe: {key: $.data.value.n}"


def test_views_have_all_of_it_or_none_after_each_write_and_it_goes_on_after_a_crash(project):
    shop = Shop(project, LINES, "fussy", pipe=DEDUPE)
    shop.land(order(1, 1), order(2, 1), order(3, 2), order(4, 2))
    shop.edit(step="tenfold")
    job, seen = shop.start(1, 2), set()
    for number in count():
        # Each try gets a little further, or repeats what the last one could not store.
        try:
            shop.work(crashing(shop.rt, 2 + number % 7)[0])
        except Crash:
            shop.bench.clock.time_ms += 15 * 60_000
        seen.add(tuple(each.records for each in catalog.all_objects(shop.rt, "s")))
        if shop.status(job) != "running":
            break
        assert number < 300
    assert (shop.status(job), seen, number > 10) == ("succeeded", {(1, 1), (2, 2)}, True)
    shop.bench.advance("1h")
    assert [row["cents"] for row in shop.rows()] == [1010, 1020, 1030, 1040]
    assert (shop.revision(1), shop.revision(2), shop.failures()) == (2, 2, [])
    assert shop.counts() == {"accepted": 4, "routed": 4, "delivered": 4}


def test_a_writer_that_wakes_after_the_replay_takes_its_object_away_again(project):
    shop = Shop(project, LINES, "tenfold")
    shop.send(order(1))
    shop.bench.clock.time_ms += 5 * 60_000

    def around(name, proceed, arguments):
        if name != "objects.create":
            return proceed()
        key, data = arguments[0], list(arguments[1])
        shop.bench.advance("20m")
        shop.edit(step="right")
        shop.replay()
        return shop.rt.objects.bucket().create(key, data)

    with pytest.raises(ConflictError):
        writer.write(intercepted(shop.rt, around), Task("sink", "s", "p"))
    assert shop.rows() == [order(1)]
    assert [each["key"] for each in manifest(shop.bench, "20260101T000000Z")["objects"]] == keys(
        shop.bench
    )


def test_another_tools_commit_just_before_the_switch_is_kept(project):
    shop = Shop(project, TABLE, "tenfold")
    shop.land(order(1, 1), order(2, 2))
    shop.edit(step="right")
    job, pending = shop.start(1), [True]

    def around(name, proceed, arguments):
        if name == "catalog.put" and pending and pending.pop():
            table = opened_by_other_tool(shop.rt, Random(1))
            tasks = list(table.scan("n = 2").plan_files())
            rows = rows_of(table, tasks)
            edited = [row | {"cents": 7} for row in rows.to_pylist()]
            replace_files(table, tasks, pa.Table.from_pylist(edited, rows.schema))
        return proceed()

    shop.work(intercepted(shop.rt, around))
    assert (shop.finish(job)["status"], pending) == ("succeeded", [])
    assert shop.rows() == [order(1, 1), order(2, 2, cents=7)]
