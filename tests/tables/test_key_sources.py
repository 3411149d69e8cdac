"""What each kind of source, and each stage of a pipe, does to a keyed table."""

import json

import pytest

from tests.support.flows import KAFKA
from tests.tables.judge import table_rows
from tests.tables.test_keys import UPSERTS, Topic, text

DMS = '{type: cdc, dms: "arn:aws:kinesis:us-east-1:123456789012:stream/changes"}'


def test_dms_changes_are_in_order_across_shards(project):
    bench = project(text("key: id", DMS))

    def land(shard, offset, second, operation, row=None):
        metadata = {
            "record-type": "data" if row else "control",
            "operation": operation,
            "table-name": "orders",
            "timestamp": f"2026-01-01T00:00:0{second}.000000Z",
        }
        bench.write({"line": json.dumps({"data": row, "metadata": metadata})})
        bench.cli("send", "p", bench.root / "line", "--partition", shard, "--offset", offset)
        bench.advance("2m")
        return table_rows(bench)

    land(1, 900, 1, "load", {"id": 1, "v": "loaded"})
    assert land(0, 1, 3, "update", {"id": 1, "v": "new"}) == [{"id": 1, "v": "new"}]
    assert land(1, 901, 2, "load", {"id": 1, "v": "late"}) == [{"id": 1, "v": "new"}]
    assert land(1, 902, 4, "truncate-table") == []
    assert land(0, 2, 5, "insert", {"id": 2}) == [{"id": 2}]


def topic_with(project, stages, settings=UPSERTS):
    return Topic(project, settings, f"{KAFKA}, {stages}")


@pytest.mark.parametrize("stages", ["unwrap: array", "transform: [{split: {path: $.data.value}}]"])
def test_a_null_item_is_no_tombstone(project, stages):
    topic = topic_with(project, stages)
    assert topic.land(("1", [{"id": 1}, None])) == [{"id": 1}]
    assert len(topic.reasons()) == 1


def test_a_row_whose_own_value_is_null_is_no_tombstone(project):
    stages = "transform: [{map: {to: $.data.value}}]"
    topic = topic_with(project, stages, "content: $.data, key: id")
    rows = topic.land({"id": 1}, {"id": 2, "key": "1", "value": None}, ("2", None))
    assert rows == [{"id": 1}, {"id": 2, "key": "1"}]
    assert topic.reasons() == ["key: a tombstone needs $.data.key, which the transform removes"]


@pytest.mark.parametrize(
    "stages",
    [
        "unwrap: lines",
        "dedupe: {key: $.data.value.id}",
        "transform: [{map: {path: $.data.value.shop, to: eu}}]",
    ],
)
def test_a_tombstone_passes_a_stage_that_looks_into_payloads(project, stages):
    topic = topic_with(project, stages)
    rows = topic.land(*({"id": n} for n in range(3)), ("0", None), ("1", None))
    assert [row["id"] for row in rows] == [2]


def test_a_tombstones_message_key_may_be_json_text(project):
    topic = Topic(project, UPSERTS)
    rows = [{"id": "a"}, {"id": '"b'}, {"id": "c"}]
    assert topic.land(*rows, ('"a"', None), ('"b', None)) == [{"id": "c"}]
