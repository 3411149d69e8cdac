"""What is particular to each source's records."""

import base64
import gzip
import json
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.connectors.support import ARN, FLAKY, FLAKY_FILES, counts, landed, one_pipe, set_aside
from tidegate.connectors.cdc.dynamodb_values import plain_item, typed_item
from tidegate.connectors.kafka import source as kafka
from tidegate.connectors.lambda_events import wrap
from tidegate.connectors.registry import records_of
from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.handlers.consumer import handle
from tidegate.journal.log import read_head


def b64(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def kafka_entry(offset, **fields):
    return {"topic": "orders", "partition": 0, "offset": offset, "timestamp": 1000} | fields


def kafka_event(*entries):
    return {"records": {"orders-0": list(entries)}}


def test_a_tombstone_and_bytes_that_are_not_text_cost_no_kafka_record(project):
    bench = project(one_pipe("kafka"))
    headers = [{"raw": [118, -36, 0]}, {"city": [-61, -87]}, {"none": None}, {"a": [49]}]
    event = kafka_event(
        kafka_entry(0, key=b64("42")),
        kafka_entry(2, key=b64(b"\xff"), value=b64("1"), headers=[*headers, {"a": [50]}]),
        kafka_entry(5, value=""),
    )
    handle(bench.rt, "in", event)
    assert [[e["data"][name] for name in ("key", "value", "headers")] for e in landed(bench)] == [
        ["42", None, {}],
        ["/w==", 1, {"raw": "dtwA", "city": "é", "none": "", "a": "2"}],
        [None, "", {}],
    ]


def test_an_unreadable_kafka_record_keeps_its_place_if_it_has_one(project):
    bench = project(one_pipe("kafka"))
    event = kafka_event(
        kafka_entry(0, value=b64("a"), key="not base64!", timestamp=-1),
        {"value": b64("no offset")},
        kafka_entry(1, value=b64("b"), timestamp=10**18),
        kafka_entry(2, value="not base64!"),
    )
    handle(bench.rt, "in", event)
    assert [(e["data"]["value"], e["time"]) for e in landed(bench)] == [
        ("a", "2026-01-01T00:00:00Z"),
        ("b", "2026-01-01T00:00:00Z"),
    ]
    assert [(each["position"], each["reason"]) for each in set_aside(bench)] == [
        (None, "the record cannot be read: it has no 'topic'"),
        ("2", "its value is not base64"),
    ]
    assert read_head(bench.rt, "in").value.partitions["0"].position == 2


@given(st.none() | st.binary(max_size=4), st.none() | st.binary(max_size=4), st.binary(max_size=4))
def test_kafka_gives_one_envelope_through_lambda_and_through_the_poller(key, value, header):
    encoded = {name: b64(raw) for name, raw in [("key", key), ("value", value)] if raw is not None}
    event = kafka_event(kafka_entry(7, headers=[{"h": list(header)}], **encoded))
    assert list(kafka.records(SimpleNamespace(topic="orders"), event)) == [
        kafka.record(
            topic="orders",
            partition=0,
            offset=7,
            timestamp_ms=1000,
            key=key,
            value=value,
            headers=[("h", header)],
        )
    ]


def sqs_event(queue, *messages):
    return {
        "Records": [
            {
                "messageId": name,
                "body": body,
                "attributes": {"MessageGroupId": name[0]},
                "eventSourceARN": ARN("sqs", queue),
            }
            for name, body in messages
        ]
    }


@pytest.mark.parametrize(("queue", "failed"), [("q.fifo", ["A2", "A3"]), ("q", ["A2"])])
def test_a_retry_holds_back_only_the_rest_of_its_fifo_group(project, queue, failed):
    bench = project(one_pipe("sqs", pipe=FLAKY), files=FLAKY_FILES)
    names = ["A1", "B1", "A2", "B2", "A3"]
    event = sqs_event(queue, *[(name, "later" if name == "A2" else "now") for name in names])
    response = handle(bench.rt, "in", event)
    assert response == {"batchItemFailures": [{"itemIdentifier": name} for name in failed]}
    assert [e["id"] for e in landed(bench)] == [name for name in names if name not in failed]


def test_sqs_bodies_in_base64(project):
    bench = project(one_pipe("sqs", "base64: true"))
    handle(bench.rt, "in", sqs_event("q", ("a", "eyJuIj\r\nogMX0=\n"), ("b", "plain text!")))
    assert [e["data"]["messageBody"] for e in landed(bench)] == [{"n": 1}]
    assert [each["payload"] for each in set_aside(bench)] == ["plain text!"]


def logs_event(**envelope):
    return {"awslogs": {"data": b64(gzip.compress(json.dumps(envelope).encode()))}}


def test_a_logs_envelope_is_a_line_for_each_event_and_a_control_message_is_none(project):
    bench = project(one_pipe("logs").replace("path: events/", "path: events/, compression: gzip"))
    entries = [{"id": str(n), "timestamp": n, "message": f"line {n}"} for n in range(3)]
    for kind in ("DATA_MESSAGE", "CONTROL_MESSAGE"):
        event = logs_event(messageType=kind, logGroup="g", logStream="s", logEvents=entries)
        assert handle(bench.rt, "in", event) == {"batchItemFailures": []}
    bench.advance("3m")
    [published] = (bench.root / ".tidegate/buckets/data/events").iterdir()
    lines = gzip.decompress(published.read_bytes()).splitlines()
    assert [json.loads(line)["data"]["message"] for line in lines] == ["line 0", "line 1", "line 2"]
    assert counts(bench) == {"received": 3, "accepted": 3}


@pytest.mark.parametrize(
    "packed", [b64("not gzip"), b64(gzip.compress(b"[1]")[:-4]), "?"], ids=["text", "cut", "?"]
)
def test_a_damaged_logs_envelope_is_quarantined_whole(project, packed):
    bench = project(one_pipe("logs"))
    handle(bench.rt, "in", {"awslogs": {"data": packed}})
    assert [each["payload"] for each in set_aside(bench)] == [packed]


FIRST_SEQUENCE = 49590338271490256608559692538361571095921575989136588898


def kinesis_event(*bodies):
    return {
        "Records": [
            {
                "eventID": f"shardId-000000000006:{number}",
                "kinesis": {"sequenceNumber": str(number), "partitionKey": "7", "data": b64(body)},
            }
            for number, body in enumerate(bodies, FIRST_SEQUENCE)
        ]
    }


def test_kinesis_names_the_sequence_numbers_that_must_come_again(project):
    bench = project(one_pipe("kinesis", pipe=FLAKY), files=FLAKY_FILES)
    failures = handle(bench.rt, "in", kinesis_event("a", "later", "c"))["batchItemFailures"]
    assert [int(each["itemIdentifier"]) - FIRST_SEQUENCE for each in failures] == [1, 2]


def dms(operation, table="orders", kind="data", **parts):
    metadata = {
        "record-type": kind,
        "operation": operation,
        "schema-name": "shop",
        "table-name": table,
        "partition-key-type": "primary-key",
        "timestamp": "2026-01-01T00:00:01.509179Z",
    }
    fields = [f'"{name}": {text}' for name, text in parts.items()]
    return "{" + ", ".join([*fields, f'"metadata": {json.dumps(metadata)}']) + "}"


def test_dms_changes_are_exact(project):
    bench = project(one_pipe("dms"))
    row = '{"id": 9007199254740993, "rate": 0.1032}'
    event = kinesis_event(
        dms("update", data=row, earlier='{"rate": 0.10}'), dms("delete", data=row)
    )
    handle(bench.rt, "in", event)
    updated, deleted = (event["data"] for event in landed(bench))
    assert updated == {
        "operation": "update",
        "database": "shop",
        "table": "orders",
        "key": "7",
        "before": {"rate": Decimal("0.10")},
        "after": {"id": 9007199254740993, "rate": Decimal("0.1032")},
        "position": str(FIRST_SEQUENCE),
        "sourceTimestamp": 1767225601509,
    }
    assert (deleted["before"], deleted["after"]) == (updated["after"], None)


def test_other_tables_and_control_records_are_filtered_and_move_the_lane(project):
    bench = project(one_pipe("dms", "tables: [shop.orders, 'line_*']"))
    tables = ["orders", "line_items", "users"]
    changes = [dms("load", table, data="{}") for table in tables]
    handle(bench.rt, "in", kinesis_event(*changes, dms("create-table", kind="control")))
    assert [event["subject"] for event in landed(bench)] == ["shop.orders", "shop.line_items"]
    assert counts(bench) == {"received": 4, "filtered": 2, "accepted": 2}
    partition = read_head(bench.rt, "in").value.partitions["shardId-000000000006"]
    assert partition.position == FIRST_SEQUENCE + 3


def test_dynamodb_types_become_plain_json():
    item = {
        "n": {"NS": ["0.1032", "9007199254740993", ".50"]},
        "m": {"M": {"l": {"L": [{"NULL": True}, {"BOOL": False}, {"B": "/w=="}, {"SS": ["a"]}]}}},
    }
    plain = b'{"n":[0.1032,9007199254740993,0.50],"m":{"l":[null,false,"/w==",["a"]]}}'
    assert exact_json.dumps(plain_item(item)) == plain
    assert exact_json.dumps(plain_item(typed_item(exact_json.loads(plain)))) == plain


JUNK = st.sampled_from([None, True, -1, 1e300, "", "x", "\ud800", [], [None], [1], {}, {"x": 1}])


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    "kind",
    "sqs kafka rabbitmq rocketmq mqtt logs kinesis dms dynamodb binlog eventbridge".split(),  # noqa: SIM905
)
def test_a_damaged_event_is_taken_or_clearly_refused(project, kind):
    bench = project(one_pipe(kind))
    [whole] = wrap(bench.rt, "in", [b'{"n": 1}'])

    @settings(max_examples=40)
    @given(st.data(), JUNK)
    def damage(data, junk):
        event = json.loads(json.dumps(whole))
        found = list(places(event))
        holder, key = found[data.draw(st.integers(0, len(found) - 1))]
        holder[key] = junk
        try:
            records = records_of(bench.rt, "in", event)
        except UsageError:
            return
        assert all(isinstance(record.id, str) and record.id for record in records)
        handle(bench.rt, "in", event)

    damage()
