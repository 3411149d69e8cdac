"""One suite, which every source passes."""

import base64
import json
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import pytest

from tests.connectors.support import (
    FLAKY,
    FLAKY_FILES,
    counts,
    landed,
    landed_lines,
    one_pipe,
    set_aside,
)
from tidegate.connectors.lambda_events import wrap
from tidegate.errors import UnavailableError, UsageError
from tidegate.handlers import consumer, http
from tidegate.operations.pipes import set_enabled


class Case(NamedTuple):
    type: str
    subject: str
    fields: str
    payload: str | None


CHANGE = "operation database table key before after position sourceTimestamp"
CASES = {
    "http": Case("http", "/hooks/in", "httpMethod path headers queryString body", "body"),
    "sqs": Case("sqs", "queue", "messageId messageBody attributes", "messageBody"),
    "fifo": Case("sqs", "orders.fifo", "messageId messageBody attributes", "messageBody"),
    "kafka": Case("kafka", "orders", "topic partition offset timestamp headers key value", "value"),
    "rabbitmq": Case("rabbitmq", "orders", "envelope props body", "body"),
    "rocketmq": Case("rocketmq", "orders", "topic systemProperties userProperties body", "body"),
    "mqtt": Case("mqtt", "orders/send", "topic props body", "body"),
    "logs": Case("logs", "/shop/orders", "logGroup logStream timestamp message", "message"),
    "kinesis": Case("kinesis", "orders", "partitionKey sequenceNumber value", "value"),
    "dms": Case("cdc", "send.send", CHANGE, "after"),
    "dynamodb": Case("cdc", "orders", CHANGE, "after"),
    "binlog": Case("cdc", "send.send", CHANGE, "after"),
    "eventbridge": Case("", "default", "n", None),
}
POSITIONED = {"kafka", "kinesis", "dms", "binlog"}
NAMELESS = {"http", "mqtt"}
ONLY_JSON = {"dms", "dynamodb", "binlog", "eventbridge"}

every_source = pytest.mark.parametrize("kind", CASES)


def events(bench, *bodies):
    return list(wrap(bench.rt, "in", bodies))


def deliver(rt, event):
    """Whether the source would take the whole event as acknowledged."""
    if "httpMethod" in event:
        return http.handle(rt, event)["statusCode"] == 202
    try:
        return not consumer.handle(rt, "in", event)["batchItemFailures"]
    except UnavailableError:
        return False


def send(bench, *bodies):
    assert all(deliver(bench.rt, event) for event in events(bench, *bodies))


def payloads(bench, kind):
    field = CASES[kind].payload
    return [event["data"][field] if field else event["data"] for event in landed(bench)]


@every_source
def test_the_envelope(project, kind):
    bench, case = project(one_pipe(kind), now="2026-03-01T10:20:30Z"), CASES[kind]
    send(bench, b'{"n": 1}')
    [event] = landed(bench)
    assert list(event.pop("data")) == case.fields.split()
    assert event.pop("id")
    assert event == {
        "specversion": "1.0",
        "source": "/tidegate/shop/in" if case.type else "shop.orders",
        "type": f"tidegate.{case.type}" if case.type else "Placed",
        "subject": case.subject,
        "time": "2026-03-01T10:20:30Z",
        "datacontenttype": "application/json",
    }


@every_source
def test_numbers_keep_their_digits_and_a_pretty_payload_is_one_line(project, kind):
    bench = project(one_pipe(kind))
    send(bench, b'{\n  "n": [9007199254740993,\n 123456789012345678901234567890, 1.10]\n}')
    [line] = landed_lines(bench)
    assert b'{"n":[9007199254740993,123456789012345678901234567890,1.10]}' in line


@pytest.mark.parametrize("kind", [kind for kind in CASES if kind not in ONLY_JSON])
@pytest.mark.parametrize(
    ("decode", "body", "expected"),
    [
        ("auto", "café".encode(), "café"),
        ("json", b"[1.50]", [Decimal("1.50")]),
        ("text", b'{"n": 1}', '{"n": 1}'),
        ("binary", b"\xff\x00\xfe", "/wD+"),
    ],
)
def test_decoding(project, kind, decode, body, expected):
    bench = project(one_pipe(kind, f"decode: {decode}"))
    send(bench, body)
    assert payloads(bench, kind) == [expected]


@every_source
def test_a_redelivery_is_dropped_or_keeps_its_id(project, kind):
    bench = project(one_pipe(kind))
    for event in events(bench, b'{"n": 1}', b'{"n": 1}') * 2:
        assert deliver(bench.rt, event)
        bench.advance("1s")
    ids = [event["id"] for event in landed(bench)]
    assert len(set(ids)) == (4 if kind in NAMELESS else 2)
    assert len(ids) == (2 if kind in POSITIONED else 4)
    assert counts(bench).get("duplicate", 0) == 4 - len(ids)


@pytest.mark.parametrize("kind", [kind for kind in CASES if kind != "http"])
def test_a_bad_record_is_kept_with_its_bytes_and_its_neighbours_go_on(project, kind):
    bench = project(one_pipe(kind, "decode: json"))
    send(bench, b'{"n": 1}', b'{"n": ', b"\xff\xfe", b'{"n": 2}')
    assert sorted(payload["n"] for payload in payloads(bench, kind)) == [1, 2]
    assert counts(bench) == {"received": 4, "quarantined": 2, "accepted": 2}
    kept = {base64.b64decode(failure["payload_base64"]) for failure in set_aside(bench)}
    assert kept == {b'{"n": ', b"\xff\xfe"}


class Crash(BaseException):
    pass


class CrashingTable:
    """Dies at its first write: before it, or just after."""

    def __init__(self, table, *, after):
        self._table, self._after = table, after

    def __getattr__(self, name):
        return getattr(self._table, name)

    def write(self, *writes):
        if self._after:
            self._table.write(*writes)
        raise Crash


@every_source
@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
def test_a_crash_around_the_commit_loses_nothing(project, kind, after):
    bench = project(one_pipe(kind))
    [event] = events(bench, b'{"n": 1}')
    with pytest.raises(Crash):
        deliver(replace(bench.rt, table=CrashingTable(bench.rt.table, after=after)), event)
    assert payloads(bench, kind) == [{"n": 1}] * after
    assert deliver(bench.rt, event)
    assert payloads(bench, kind) == [{"n": 1}] * (2 if after and kind not in POSITIONED else 1)


@every_source
def test_a_disabled_pipe_acknowledges_nothing(project, kind):
    bench = project(one_pipe(kind))
    [event] = events(bench, b'{"n": 1}')
    set_enabled(bench.rt, "in", False)
    assert not deliver(bench.rt, event)
    set_enabled(bench.rt, "in", True)
    assert deliver(bench.rt, event)
    assert payloads(bench, kind) == [{"n": 1}]


@every_source
def test_a_retry_is_neither_acknowledged_nor_quarantined(project, kind):
    bench = project(one_pipe(kind, pipe=FLAKY), files=FLAKY_FILES)
    [event] = events(bench, b'{"n": "later"}')
    assert not deliver(bench.rt, event)
    assert "received" not in counts(bench)
    bench.write({"go": ""})
    assert deliver(bench.rt, event)
    assert payloads(bench, kind) == [{"n": "later"}]


@pytest.mark.parametrize("kind", ["rabbitmq", "logs", "kafka"])
def test_a_batch_that_comes_again_whole_repeats_nothing(project, kind):
    bench = project(one_pipe(kind, pipe=FLAKY), files=FLAKY_FILES)
    [event] = events(bench, b"first", b"later")
    assert not deliver(bench.rt, event)
    bench.write({"go": ""})
    assert deliver(bench.rt, event)
    assert payloads(bench, kind) == ["first", "later"]


@every_source
def test_an_event_of_another_shape_is_a_clear_error(project, kind):
    bench = project(one_pipe(kind))
    other = {"Records": [{"eventSource": "aws:s3", "s3": {}}]}
    for event in [{}, [], None, "text", other, json.loads('{"records": [1], "messages": 1}')]:
        with pytest.raises(UsageError, match=r"this is not .* event, which has"):
            http.handle(bench.rt, event) if kind == "http" else consumer.handle(
                bench.rt, "in", event
            )
    assert counts(bench) == {}
