"""SQS's records."""

import json

import pytest

from tests.connectors.support import (
    ARN,
    CITY,
    FLAKY,
    FLAKY_FILES,
    landed,
    one_pipe,
    set_aside,
)
from tidegate.handlers.consumer import handle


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


def test_sqs_keeps_an_attribute_that_is_binary_or_has_the_name_of_one_of_its_own(project):
    bench = project(one_pipe("sqs"))
    own = {"SenderId": {"stringValue": "shop"}, "span": {"binaryValue": "/w=="}}
    entry = {"messageId": "m", "body": json.dumps(CITY), "attributes": {"SenderId": "AIDA"}}
    handle(bench.rt, "in", {"Records": [entry | {"messageAttributes": own}]})
    [event] = landed(bench)
    assert event["data"]["attributes"] == {"SenderId": "AIDA", "span": "/w=="}
    assert event["data"]["attributeList"] == [
        {"name": "SenderId", "value": "shop"},
        {"name": "span", "value": "/w==", "encoding": "base64"},
    ]
