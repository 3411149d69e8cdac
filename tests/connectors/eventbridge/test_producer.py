"""To EventBridge: on moto, and against a bus that fails as moto never does."""

import json
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from tests.connectors.support import messages, received
from tidegate.connectors.access import BrokerError
from tidegate.connectors.producer import forward
from tidegate.project.source_types.aws import EventBridgeAddress

BUS = EventBridgeAddress(type="eventbridge")


@pytest.fixture
def bench(project):
    return project("name: shop")


def failing_bus(bench, *rounds):
    """Each round lists the details that fail in one request. Returns the requests' details."""
    requests, rounds = [], list(rounds)

    def put_events(Entries):
        requests.append([entry["Detail"] for entry in Entries])
        failed = rounds.pop(0) if rounds else []
        return {"Entries": [{"ErrorCode": "Busy"} if d in failed else {} for d in requests[-1]]}

    bench.services.clients["events"] = SimpleNamespace(
        put_events=put_events, describe_event_bus=lambda Name: {}
    )
    return requests


def test_a_bus_gets_each_event_as_its_detail(bench, aws):
    bench.services.clients |= aws
    url = aws["sqs"].create_queue(QueueName="seen")["QueueUrl"]
    aws["events"].put_rule(Name="ours", EventPattern='{"source": ["tidegate.shop"]}')
    target = {"Id": "seen", "Arn": "arn:aws:sqs:us-east-1:123456789012:seen"}
    aws["events"].put_targets(Rule="ours", Targets=[target])
    forward(bench.rt, BUS, messages(b'{"specversion":"1.0","type":"order.paid"}', b"[1]"))
    events = [json.loads(message["Body"]) for message in received(aws, url)]
    assert [(event["detail-type"], event["detail"]) for event in events] == [
        ("order.paid", {"specversion": "1.0", "type": "order.paid"}),
        ("tidegate.event", {"data": [1]}),
    ]


def test_a_bus_that_does_not_exist_is_not_sent_to(bench, aws):
    bench.services.clients |= aws
    address = EventBridgeAddress(type="eventbridge", bus="shop")
    for _ in range(2):
        with pytest.raises(BrokerError, match="there is no event bus shop"):
            forward(bench.rt, address, messages(b"1"))
        aws["events"].create_event_bus(Name="shop")
        forward(bench.rt, address, messages(b"1"))
        aws["events"].delete_event_bus(Name="shop")
        bench.advance("10s")


def test_a_bus_that_may_not_be_described_is_still_sent_to(bench):
    def deny(Name):
        raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "DescribeEventBus")

    requests = failing_bus(bench)
    bench.services.clients["events"].describe_event_bus = deny
    forward(bench.rt, BUS, messages(b"1"))
    assert len(requests) == 1


def test_a_bus_fails_entry_by_entry(bench):
    bodies = [b'{"n":%d}' % number for number in range(12)]
    requests = failing_bus(bench, ['{"n":4}'], [], *[['{"n":11}']] * 3)
    with pytest.raises(BrokerError, match="refused 1 of the events: Busy"):
        forward(bench.rt, BUS, messages(*bodies))
    assert list(map(len, requests)) == [10, 1, 2, 1, 1]


def test_one_message_over_the_limit_fails_before_any_is_sent(bench):
    requests = failing_bus(bench)
    with pytest.raises(BrokerError, match="make it smaller with a transform"):
        forward(bench.rt, BUS, messages(*[b"1"] * 10, b"1" * (2**20 + 1)))
    assert requests == []
