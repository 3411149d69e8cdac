"""A table that holds the newest row of each key."""

import base64
import json
from random import Random

import pytest

from tests.lake.readers import viewed
from tests.support.faults import intercepted
from tests.support.flows import KAFKA, kafka_event, send_kafka, send_unordered, target_counts
from tests.tables.judge import scanned_files, table_rows
from tidegate.backends.ports import Task
from tidegate.errors import UnavailableError
from tidegate.handlers import consumer
from tidegate.lake.iceberg.changes import KeyChange, Stamp, fold, version_on
from tidegate.sinks import writer

DEBEZIUM = KAFKA.replace("}", ", unwrap: debezium}")
UPSERTS = "content: $.data.value, key: id"


def text(settings, source=KAFKA):
    return f"""
    name: shop
    pipes:
      p: {{source: {source}, to: [{{sink: s}}]}}
    sinks:
      s: {{table: t, roll: {{window: 1m}}, {settings}}}
    """


class Topic:
    def __init__(self, project, *settings):
        self.bench, self._offset = project(text(*settings), now="2026-01-01T10:00Z"), 0

    def send(self, *messages):
        """Each is a value, or a message key and a value, which is None for a tombstone."""
        pairs = [each if isinstance(each, tuple) else (None, each) for each in messages]
        event = kafka_event([value for _, value in pairs], offset=self._offset)
        for entry, (key, value) in zip(event["records"]["t-0"], pairs, strict=True):
            entry["key"] = key and base64.b64encode(key.encode()).decode()
            entry["value"] = None if value is None else entry["value"]
        consumer.handle(self.bench.rt, "p", event)
        self._offset += len(messages)

    def land(self, *messages):
        self.send(*messages)
        return self.rows()

    def rows(self):
        self.bench.advance("2m")
        return table_rows(self.bench, by="id")

    def reasons(self):
        return [each["reason"] for each in self.bench.cli("failures", "p", "--json").json]


def change(position, op, before=None, after=None, table="orders", **source):
    source = source or {"connector": "mysql", "file": "b.000001", "pos": position}
    return {
        "op": op,
        "before": before,
        "after": after,
        "source": {"db": "shop", "table": table, "ts_ms": 1000, **source},
    }


def of_postgres(lsn, op, before=None, after=None, time_ms=1000):
    return change(0, op, before, after, connector="postgresql", lsn=lsn, ts_ms=time_ms)


def test_the_later_intake_wins_within_a_batch_a_roll_and_across_commits(project):
    topic = Topic(project, f"{UPSERTS}, delete_when: {{data: {{value: {{gone: [true]}}}}}}")
    topic.send({"id": 1, "v": "a"}, {"id": 2, "v": "a"}, {"id": 1, "v": "b"}, {"id": 3})
    assert topic.land({"id": 2, "v": "b"}) == [{"id": 1, "v": "b"}, {"id": 2, "v": "b"}, {"id": 3}]
    assert topic.land({"id": 1}, {"id": 2, "gone": True, "v": 5}) == [{"id": 1}, {"id": 3}]
    assert topic.land({"id": 2, "v": "c"}) == [{"id": 1}, {"id": 2, "v": "c"}, {"id": 3}]
    contents = {
        each.content.name for task in scanned_files(topic.bench) for each in task.delete_files
    }
    assert contents <= {"POSITION_DELETES"}
    assert topic.bench.cli("tables", "--json").json[0]["rows"] == 3


def test_webhooks_keep_their_order_while_the_clock_stands_still(project):
    bench = project(text(UPSERTS))
    for n in range(12):
        send_unordered(bench, [{"id": 1, "n": -1}] * (12 - n) + [{"id": 1, "n": n}])
    bench.advance("3m")
    assert table_rows(bench) == [{"id": 1, "n": 11}]


def test_a_partition_keeps_its_order_when_the_next_machines_clock_is_behind(project):
    topic = Topic(project, UPSERTS)
    topic.send({"id": 1, "v": "first"})
    topic.bench.clock.time_ms -= 5000
    assert topic.land({"id": 1, "v": "second"}) == [{"id": 1, "v": "second"}]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (9, 10),
        ("9", "10"),
        ("2026-01-01T12:00:00+02:00", "2026-01-01T10:00:00.5Z"),
        ("01HZ", "01J0"),
    ],
)
def test_the_greater_version_wins_however_late_the_other_comes(project, older, newer):
    topic = Topic(project, f"{UPSERTS}, version: $.data.value.v")
    topic.land({"id": 1, "v": newer, "n": 0})
    assert topic.land({"id": 1, "v": older, "n": 1})[0]["n"] == 0
    assert topic.land({"id": 1, "v": newer, "n": 2})[0]["n"] == 2


def test_a_tombstone_removes_its_key_as_of_its_intake(project):
    topic = Topic(project, f"{UPSERTS}, version: $.data.value.v")
    topic.land({"id": 1, "v": 5}, {"id": 2, "v": 5}, {"id": 3, "v": 5})
    assert topic.land(("1", None), ('{"id": 2}', None), ("x", None), None) == [{"id": 3, "v": 5}]
    assert topic.land({"id": 1, "v": 1}) == [{"id": 1, "v": 1}, {"id": 3, "v": 5}]
    assert sorted(topic.reasons()) == [
        "key: a tombstone's message key must be text, or from a registry",
        "key: the key that it removes does not fit id",
    ]
    assert target_counts(topic.bench) == {"routed": 8, "delivered": 6, "invalid": 2}


def test_a_composite_key_of_declared_types(project):
    columns = "columns: {at: timestamptz, id: 'decimal(9,2)', u: uuid}"
    topic = Topic(project, f"content: $.data.value, key: [id, at, u], {columns}")
    one = {"id": 1.5, "at": "2026-01-01T10:00:00.50Z", "u": "A" * 32}
    same = {"id": "1.50", "at": "2026-01-01T11:00:00.5+01:00", "u": "a" * 32}
    topic.land(one | {"n": 1}, one | {"id": 2, "n": 2})
    assert [row["n"] for row in topic.land(same | {"n": 3}, ("2", None))] == [3, 2]
    assert [row["n"] for row in topic.land((json.dumps(same), None))] == [2]
    assert topic.reasons() == ["key: a tombstone's message key must be a JSON object of id, at, u"]


def test_a_key_is_the_same_key_after_its_column_has_widened(project):
    topic = Topic(project, f"{UPSERTS}, version: $.data.value.v")
    topic.land({"id": 5, "v": 2}, {"id": 6, "v": 2})
    assert len(topic.land({"id": 0.5, "v": 1}, {"id": 5.0, "v": 1})) == 3
    assert topic.land({"id": "5", "v": 1}, {"id": "6", "v": 3}) == [
        {"id": "0.5", "v": 1},
        {"id": "5", "v": 2},
        {"id": "6", "v": 3},
    ]


def test_a_redriven_record_keeps_its_first_place(project):
    topic = Topic(project, f"{UPSERTS}, columns: {{v: bigint}}")
    topic.send({"id": 1, "v": "x"}, {"id": 1, "v": 1}, {"id": 2, "v": 1}, {"id": 3, "v": 1})
    topic.land({"id": 2, "v": "x"}, {"v": 1}, {"id": [1]})
    assert sorted(topic.reasons())[:2] == [
        "key: column id is an object or an array; use a text or a number",
        "key: the record has no value for column id",
    ]
    topic.bench.redeploy(text(f"{UPSERTS}, columns: {{v: varchar}}"))
    topic.bench.cli("redrive", "p")
    assert [row["v"] for row in topic.rows()] == ["1", "x", "1"]


def test_a_table_keeps_its_key_and_records_wait_until_that_is_put_back(project):
    topic = Topic(project, UPSERTS)
    topic.land({"id": 1, "sku": "a"})
    topic.bench.redeploy(text("content: $.data.value, key: sku"))
    assert topic.land({"id": 1, "sku": "b"}) == [{"id": 1, "sku": "a"}]
    assert "holds rows by the key ['id']" in topic.bench.services.alerts[0][1]
    topic.bench.redeploy(text(UPSERTS))
    assert topic.rows() == [{"id": 1, "sku": "b"}]


def test_changes_move_delete_and_truncate_and_an_older_one_does_nothing(project):
    topic = Topic(project, "key: id", DEBEZIUM)
    topic.land(*(change(10 + n, "c", after={"id": n}) for n in range(3)))
    moved = change(20, "u", {"id": 0}, {"id": 7})
    assert topic.land(moved, change(21, "d", {"id": 1})) == [{"id": 2}, {"id": 7}]
    old = [change(10 + n, "c", after={"id": n}) for n in range(2)]
    other = change(30, "t", table="customers")
    assert topic.land(*old, other, change(50, "c", after={"id": 9})) == [
        {"id": n} for n in (2, 7, 9)
    ]
    assert (
        "holds the rows of shop.orders, and this is a change of shop.customers"
        in topic.reasons()[0]
    )
    assert topic.land(change(40, "t"), change(39, "c", after={"id": 5})) == [{"id": 9}]
    assert topic.land(change(38, "c", after={"id": 6})) == [{"id": 9}]
    assert topic.land(change(60, "t")) == []
    assert viewed(topic.bench, "select count(id) as n from t") == [{"n": 0}]


def test_an_unchanged_column_keeps_its_value_also_under_a_new_key(project):
    topic = Topic(project, "key: id", DEBEZIUM)
    unsent = {"body": "__debezium_unavailable_value"}
    topic.land(*(of_postgres(1 + n, "c", after={"id": n, "body": f"text {n}"}) for n in range(2)))
    updates = [of_postgres(5 + n, "u", after={"id": 0, "n": n} | unsent) for n in range(2)]
    moved = [of_postgres(9, "d", {"id": 1}), of_postgres(9, "c", after={"id": 2} | unsent)]
    expected = [{"id": 0, "body": "text 0", "n": 1}, {"id": 2, "body": "text 1"}]
    assert topic.land(*updates[::-1], *moved[::-1]) == expected
    assert topic.land(*updates, *moved) == expected
    assert not topic.bench.services.alerts
    assert topic.land(of_postgres(20, "u", after={"id": 3} | unsent))[2] == {"id": 3}
    assert "Column body is null" in topic.bench.services.alerts[0][1]


def test_an_unchanged_column_that_no_change_has_carried_holds_nothing_up(project):
    topic = Topic(project, "key: id", DEBEZIUM)
    update = of_postgres(1, "u", after={"id": 1, "body": "__debezium_unavailable_value"})
    assert topic.land(update) == [{"id": 1}]


def test_a_second_snapshot_of_postgres_replaces_rows_and_a_repeat_of_the_first_does_not(project):
    topic = Topic(project, "key: id", DEBEZIUM)
    first = of_postgres(1, "r", after={"id": 1, "v": "loaded"})
    topic.land(first, of_postgres(5, "u", after={"id": 1, "v": "changed"}, time_ms=2000))
    assert topic.land(first)[0]["v"] == "changed"
    assert (
        topic.land(of_postgres(9, "r", after={"id": 1, "v": "new"}, time_ms=3000))[0]["v"] == "new"
    )


def test_positions_that_fall_get_an_alert_and_a_new_version_starts_from_the_order_of_intake(
    project,
):
    topic = Topic(project, "key: id", DEBEZIUM)
    topic.land(of_postgres(900, "c", after={"id": 1, "v": "old server"}))
    topic.land(of_postgres(800, "c", after={"id": 1, "v": "repeat"}))
    assert not topic.bench.services.alerts
    restarted = of_postgres(5, "u", after={"id": 1, "v": "new server"}, time_ms=3_600_000)
    assert topic.land(restarted)[0]["v"] == "old server"
    assert "positions have fallen" in topic.bench.services.alerts[0][0]
    topic.bench.redeploy(text("key: id, version: $.data.sourceTimestamp", DEBEZIUM))
    assert topic.land(restarted)[0]["v"] == "new server"


def test_a_delete_takes_its_time_and_version_from_the_row_that_it_was(project):
    topic = Topic(project, "key: id, time: $.data.after.at, version: $.data.after.v", DEBEZIUM)
    row = {"id": 1, "at": "2025-06-01T00:00:00Z", "v": 3}
    topic.land(change(1, "c", after=row), change(2, "c", after=row | {"id": 2}))
    assert topic.land(change(3, "d", row), change(4, "d", {"id": 2})) == []
    assert topic.land(change(5, "u", after=row | {"v": 2})) == []


@pytest.mark.parametrize("seed", range(2))
def test_shuffled_changes_give_the_databases_rows_wherever_commits_fall(project, seed):
    random, topic, database, changes = Random(seed), Topic(project, "key: id", DEBEZIUM), {}, []
    for position in range(1, 120):
        key, chance = random.randrange(15), random.random()
        before, new = database.pop(key, None), random.choice([key, key, random.randrange(15)])
        if chance < 0.02:
            database.clear()
            changes.append(change(position, "t"))
        elif before and chance < 0.3:
            changes.append(change(position, "d", before))
        else:
            new = key if new in database else new
            database[new] = {"id": new, "n": position}
            changes.append(change(position, "u" if before else "c", before, database[new]))
    changes += random.sample(changes, 20)
    random.shuffle(changes)
    for start in range(0, len(changes), 20):
        topic.send(*changes[start : start + 20])
        topic.bench.advance("2m")
    assert topic.rows() == [database[key] for key in sorted(database)]


def test_only_the_key_column_of_a_large_file_is_fetched(project):
    bench, random = project(text(UPSERTS)), Random(1)
    send_kafka(
        bench, [{"id": n // 2 * 7, "text": random.randbytes(600).hex()} for n in range(4000)]
    )
    bench.advance("2m")
    [task], fetched = scanned_files(bench), []

    def note(name, proceed, arguments):
        result = proceed()
        if name.startswith("objects.") and task.file.file_path.endswith(str(arguments[0])):
            fetched.append(len(result) if name == "objects.get" else task.file.file_size_in_bytes)
        return result

    send_kafka(bench, [{"id": 700, "text": "new"}], offset=4000)
    bench.clock.move_to(bench.clock.now_ms() + 120_000)
    writer.write(intercepted(bench.rt, note), Task("sink", "s"))
    assert 0 < sum(fetched) < task.file.file_size_in_bytes / 10
    assert table_rows(bench, row_filter="id = 700") == [{"id": 700, "text": "new"}]
    assert len(table_rows(bench)) == 2000


def test_an_update_that_matches_delete_when_removes_the_key_that_the_row_had(project):
    topic = Topic(project, "key: id, delete_when: {data: {after: {gone: [true]}}}", DEBEZIUM)
    topic.send(*(change(1 + n, "c", after={"id": n}) for n in range(3)))
    same = change(5, "u", {"id": 0}, {"id": 0, "gone": True})
    assert topic.land(same, change(6, "u", {"id": 1}, {"id": -1, "gone": True})) == [{"id": 2}]


@pytest.mark.parametrize(("more", "kept"), [("", 2), (", version: $.data.value.v", 1)])
def test_a_record_that_came_while_the_key_was_taken_out_is_never_dropped(project, more, kept):
    topic = Topic(project, UPSERTS + more)
    topic.land({"id": 1, "v": 1})
    topic.bench.redeploy(text("content: $.data.value"))
    topic.send({"id": 1, "v": 2})
    topic.bench.redeploy(text(UPSERTS + more))
    assert topic.rows() == [{"id": 1, "v": kept}]
    assert ["had no key" in each for each in topic.reasons()] == [True] * bool(more)


def test_a_key_past_the_limit_of_fields_is_invalid_until_it_is_declared(project):
    topic = Topic(project, UPSERTS)
    assert topic.land(dict.fromkeys(map(str, range(10_000))) | {"id": 1}, {"id": 1}) == []
    assert ["declare it in `columns`" in each for each in topic.reasons()] == [True, True]
    topic.bench.redeploy(text(f"{UPSERTS}, columns: {{id: bigint}}"))
    topic.bench.cli("redrive", "p")
    assert topic.rows() == [{"id": 1}]


def test_a_tombstone_of_a_hashed_key_is_kept_until_its_message_key_is_hashed_too(project):
    def hashing(*paths):
        masks = [{"mask": {"path": each, "with": "sha256"}} for each in paths]
        return UPSERTS, f"{KAFKA}, transform: {json.dumps(masks)}"

    topic = Topic(project, *hashing("$.data.value.id"))
    assert len(topic.land({"id": 5}, ("5", None))) == 1
    assert "hash $.data.key in the same way" in topic.reasons()[0]
    topic.bench.redeploy(text(*hashing("$.data.value.id", "$.data.key")))
    topic.bench.cli("redrive", "p")
    assert topic.rows() == []


def test_records_that_wait_for_a_commit_are_judged_again_under_a_new_tables_key(project):
    topic = Topic(project, UPSERTS)
    bench = topic.bench
    bench.advance("1m")
    topic.send({"id": 1, "sku": "a"}, {"id": 2}, {"id": 3, "sku": "a"})
    bench.clock.move_to(bench.clock.now_ms() + 120_000)

    def refuse_commits(name, proceed, arguments):
        if name == "catalog.put":
            raise UnavailableError("the catalog is down")
        return proceed()

    with pytest.raises(UnavailableError):
        writer.write(intercepted(bench.rt, refuse_commits), Task("sink", "s"))
    bench.redeploy(text("content: $.data.value, key: sku").replace("table: t", "table: u"))
    bench.advance("3m")
    assert table_rows(bench, "u") == [{"id": 3, "sku": "a"}]
    assert target_counts(bench) == {"routed": 3, "delivered": 2, "invalid": 1}


def test_a_row_that_moves_to_a_vacated_key_takes_no_value_from_the_row_that_was_there():
    delete = KeyChange(Stamp(version_on("lsn", "1"), "1"), None, "new")
    move = KeyChange(Stamp(version_on("lsn", "2"), "2"), "new", "old", ["large"])
    assert fold([delete, move], {}, None).rows["new"].carried == {"large": ("old",)}
