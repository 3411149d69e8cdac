"""To SQS: on moto, and against a queue that fails as moto never does."""

import json
from types import SimpleNamespace

import pytest

from tests.connectors.support import messages, received
from tests.support.flows import send_kafka, target_counts
from tidegate.connectors.access import BrokerError
from tidegate.connectors.producer import forward
from tidegate.project.source_types.aws import SqsAddress

QUEUE = SqsAddress(type="sqs", queue="https://sqs.us-east-1.amazonaws.com/123456789012/out")


@pytest.fixture
def bench(project):
    return project("name: shop")


def failing_sqs(bench, *rounds, sender_fault=False):
    """Each round lists the ids that fail in one request. Returns the requests' entries."""
    requests, rounds = [], list(rounds)

    def send_message_batch(QueueUrl, Entries):
        requests.append(Entries)
        ids = rounds.pop(0) if rounds else []
        return {"Failed": [{"Id": i, "Code": "Busy", "SenderFault": sender_fault} for i in ids]}

    bench.services.clients["sqs"] = SimpleNamespace(send_message_batch=send_message_batch)
    return requests


def test_a_pipe_forwards_to_one_queue_and_dead_letters_to_another(project, aws):
    bench = project("""
        name: shop
        pipes:
          p:
            source: {type: kafka, brokers: b.example, topic: t}
            retry: backoff
            dead_letter: {type: sqs, queue: dead}
            to:
              - {forward: {type: sqs, queue: out}, format: raw}
              - {forward: {type: sqs, queue: absent}}
    """)
    bench.services.clients |= aws
    out, dead = (aws["sqs"].create_queue(QueueName=name)["QueueUrl"] for name in ("out", "dead"))
    send_kafka(bench, [b'{"price": 1.10}'])
    bench.advance("5m")
    assert '"value":{"price":1.10}' in received(aws, out)[0]["Body"]
    assert "SQS queue absent" in json.loads(received(aws, dead)[0]["Body"])["error"]
    assert (target_counts(bench, 0)["delivered"], target_counts(bench, 1)["dead_lettered"]) == (
        1,
        1,
    )


def test_a_fifo_queue_keeps_the_order_and_drops_a_retrys_repeats(bench, aws):
    bench.services.clients |= aws
    url = aws["sqs"].create_queue(QueueName="o.fifo", Attributes={"FifoQueue": "true"})["QueueUrl"]
    for _ in range(2):
        batch = messages(b"1", b"1", b"2", group="no spaces may be here")
        forward(bench.rt, SqsAddress(type="sqs", queue="o.fifo"), batch)
    found = received(aws, url)
    assert [message["Body"] for message in found] == ["1", "1", "2"]
    (group,) = {message["Attributes"]["MessageGroupId"] for message in found}
    assert group.isalnum()


def test_characters_that_sqs_refuses_are_escaped(bench):
    requests = failing_sqs(bench)
    forward(bench.rt, QUEUE, messages('"é\ufffe\uffff"'.encode()))
    assert requests[0][0]["MessageBody"] == '"é\\ufffe\\uffff"'


def test_requests_to_sqs_stay_within_ten_messages_and_a_mebibyte(bench):
    requests = failing_sqs(bench)
    forward(bench.rt, QUEUE, messages(*[b"1"] * 11, *["é".encode() * 200_000] * 3))
    assert list(map(len, requests)) == [10, 3, 1]


def test_only_the_failed_entries_go_to_sqs_again(bench):
    requests = failing_sqs(bench, ["0", "2"], ["2"])
    forward(bench.rt, QUEUE, messages(b"1", b"2", b"3"))
    assert [[entry["MessageBody"] for entry in each] for each in requests[1:]] == [
        ["1", "3"],
        ["3"],
    ]


@pytest.mark.parametrize(("sender_fault", "tries"), [(False, 3), (True, 1)])
def test_an_entry_that_sqs_keeps_refusing_fails_the_push(bench, sender_fault, tries):
    requests = failing_sqs(bench, *[["0"]] * 3, sender_fault=sender_fault)
    with pytest.raises(BrokerError, match="refused 1 of the messages: Busy"):
        forward(bench.rt, QUEUE, messages(*[b"1"] * 11))
    assert len(requests) == tries


def test_one_message_over_the_limit_fails_before_any_is_sent(bench):
    requests = failing_sqs(bench)
    with pytest.raises(BrokerError, match="make it smaller with a transform"):
        forward(bench.rt, QUEUE, messages(*[b"1"] * 10, b"1" * (2**20 + 1)))
    assert requests == []
