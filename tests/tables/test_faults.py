"""What the simulator has found, each in the fewest steps."""

from random import Random

import pyarrow as pa
import pytest

from tests.simulation.tables.other_tool import opened_by_other_tool, replace_files, rows_of
from tests.support.faults import intercepted
from tests.support.flows import manifest
from tests.support.runs import Desk
from tests.tables.judge import named_files, stored_files
from tests.tables.test_keys import DEBEZIUM, UPSERTS, Topic, change, text
from tidegate.backends.ports import QUEUES, ConflictError, Task
from tidegate.handlers.dispatch import dispatch
from tidegate.operations.failures import Choice, redrive
from tidegate.sinks import writer
from tidegate.times import HOUR_MS

APPENDS = "content: $.data.value"


def rewrite_with_other_tool(topic, edit=lambda rows: rows):
    table = opened_by_other_tool(topic.bench.rt, Random(1))
    tasks = list(table.scan().plan_files())
    rows = rows_of(table, tasks)
    replace_files(table, tasks, pa.Table.from_pylist(edit(rows.to_pylist()), rows.schema))


def test_a_type_widens_after_another_tool_has_rewritten_numbers_that_are_stored_as_text(project):
    topic = Topic(project, APPENDS)
    topic.land({"id": 1, "code": 7, "v": 1}, {"id": 2, "code": True})
    rewrite_with_other_tool(topic)
    assert topic.land({"id": 3, "v": 1.5}) == [
        {"id": 1, "code": "7", "v": 1},
        {"id": 2, "code": "true"},
        {"id": 3, "v": 1.5},
    ]


def test_a_widening_that_would_round_another_tools_value_is_refused_and_rows_still_land(project):
    topic = Topic(project, APPENDS)
    topic.land({"id": 1, "v": 1})
    rewrite_with_other_tool(topic, lambda rows: [rows[0] | {"v": 2**53 + 1}])
    assert topic.land({"id": 2, "v": 1.5}, {"id": 3}) == [{"id": 1, "v": 2**53 + 1}, {"id": 3}]
    assert len(topic.reasons()) == 1
    assert "another tool" in topic.bench.services.alerts[0][1]


def test_a_late_row_revises_a_period_from_which_another_tool_has_deleted_one(project):
    topic = Topic(project, f"{APPENDS}, time: $.data.value.at, period: hour")
    topic.send(*({"id": n, "at": "2026-01-01T10:00:00Z"} for n in (1, 2)))
    topic.bench.advance("70m")
    rewrite_with_other_tool(topic, lambda rows: rows[1:])
    topic.send({"id": 3, "at": "2026-01-01T10:00:00Z"})
    topic.bench.advance("10m")
    assert manifest(topic.bench, "20260101T100000Z")["revision"] == 2


def test_a_row_that_is_redriven_stays_removed_by_a_tombstone_after_its_key_is_made_anew(project):
    settings = f"{UPSERTS}, version: $.data.value.v"
    topic = Topic(project, settings + ", columns: {x: bigint}")
    topic.land({"id": 1, "v": 5, "x": "refused"})
    topic.land(("1", None))
    topic.land({"id": 1, "v": 1})
    topic.bench.redeploy(text(settings + ", columns: {x: varchar}"))
    assert redrive(topic.bench.rt, "p", Choice("invalid"))["redriven"] == 1
    assert topic.rows() == [{"id": 1, "v": 1}]


def test_a_key_change_that_comes_again_takes_no_value_from_the_next_row_of_its_old_key(project):
    topic = Topic(project, "key: id", DEBEZIUM)
    move = change(2, "u", {"id": 1}, {"id": 2, "large": "__debezium_unavailable_value"})
    topic.land(change(1, "c", None, {"id": 1, "large": "first"}), move)
    topic.land(change(3, "c", None, {"id": 1, "large": "second"}))
    assert topic.land(move) == [{"id": 1, "large": "second"}, {"id": 2, "large": "first"}]


@pytest.mark.parametrize(
    ("values", "stalls_at"), [([1.5], ".parquet"), ([], ".avro")], ids=["widening", "upkeep"]
)
def test_an_overtaken_writer_whose_file_was_swept_sends_no_alert(project, values, stalls_at):
    topic = Topic(project, APPENDS)
    bench, stalls = topic.bench, [stalls_at]
    topic.land({"id": 1, "v": 1})
    bench.advance("23h")
    for value in values:
        topic.send({"id": 2, "v": value})
    bench.clock.move_to(bench.clock.now_ms() + 2 * HOUR_MS)

    def around(name, proceed, arguments):
        if stalls and str(arguments[0]).endswith(stalls[0]):
            stalls.clear()
            topic.send({"id": 3})
            bench.advance("6d")
        return proceed()

    with pytest.raises(ConflictError):
        writer.write(intercepted(bench.rt, around), Task("sink", "s"))
    assert bench.services.alerts == []


def test_the_file_of_a_node_that_stalled_until_upkeep_had_ended_is_swept(project):
    desk = Desk(project, "w: {nodes: {a: {sql: select 1 as v, write: {table: t}}}}")
    desk.start()

    def around(name, proceed, arguments):
        if name == "objects.create" and "/data/" in arguments[0]:
            desk.advance("3d")
        return proceed()

    while messages := desk.host.store.queue.take(QUEUES, 1):
        dispatch(intercepted(desk.rt, around), {"1": messages[0].body})
    assert stored_files(desk) > named_files(desk)
    desk.advance("2d")
    assert stored_files(desk) == named_files(desk)
