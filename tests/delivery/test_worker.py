import io
import json

import boto3
import pytest

from tests.support.faults import Crash
from tests.support.flows import (
    KAFKA,
    keys,
    numbered,
    send_kafka,
    send_unordered,
    stats,
    target_counts,
    unordered_records,
)
from tidegate.events.batches import RecordBatch
from tidegate.intake.commit import take_in
from tidegate.runtime.usercode import find_function

RECEIVER = """
calls, refused = [], set()
clock = crash = None

def receive(batch):
    print("called")
    numbers = [item.get("data", item)["value"]["n"] for item in batch]
    calls.append((clock(), numbers, batch))
    if refused & set(numbers):
        raise crash or RuntimeError("out of stock")
"""


class Receiver:
    """A project with a function target, and what that function has seen."""

    def __init__(self, make, target="", pipe="", source=KAFKA):
        self.bench = make(self.text(target, pipe, source), files={"shop.py": RECEIVER})
        self._module = find_function(self.bench.root, "shop:receive").target.__globals__
        began_ms = self.bench.clock.now_ms()
        self._module["clock"] = lambda: (self.bench.clock.now_ms() - began_ms) / 1000
        self.refused = self._module["refused"]

    @staticmethod
    def text(target="", pipe="", source=KAFKA):
        return f"""
        name: shop
        pipes:
          p:
            source: {source}
            to: [{{function: "shop:receive", {target}}}]
            {pipe}
        """

    @property
    def calls(self):
        return [(second, numbers) for second, numbers, _ in self._module["calls"]]

    @property
    def batches(self):
        return [batch for _, _, batch in self._module["calls"]]

    def take_seconds(self, seconds):
        clock = self.bench.clock
        self._module["clock"] = lambda: clock.move_to(clock.now_ms() + 1000 * seconds)

    def crash_with(self, error):
        self._module["crash"] = error


def trickle(receiver, send):
    """One event a second, from second 0 to second 9."""
    for n in range(10):
        send(receiver.bench, n)
        receiver.bench.advance("1s")
    receiver.bench.advance("1m")


SOURCES = pytest.mark.parametrize(
    ("source", "send"),
    [
        (KAFKA, lambda bench, n: send_kafka(bench, [{"n": n}], offset=n)),
        ("{type: sqs}", lambda bench, n: send_unordered(bench, [{"n": n}])),
    ],
    ids=["ordered", "unordered"],
)


@SOURCES
def test_the_count_sends_before_the_interval(project, source, send):
    receiver = Receiver(project, "batch: {count: 10, interval: 15s}", source=source)
    trickle(receiver, send)
    assert receiver.calls == [(9, list(range(10)))]


@SOURCES
def test_the_interval_runs_from_the_oldest_event(any_project, source, send):
    receiver = Receiver(any_project, "batch: {count: 32, interval: 15s}", source=source)
    trickle(receiver, send)
    assert receiver.calls == [(15, list(range(10)))]


@pytest.mark.parametrize(("count", "sizes"), [(40, [32, 8]), (20, [20, 20])])
def test_forty_items_of_2048_bytes(project, count, sizes):
    receiver = Receiver(project, f"format: raw, batch: {{count: {count}}}", source="{type: sqs}")
    send_unordered(receiver.bench, numbered(10, 50, pad="x" * 2021))
    receiver.bench.advance("0s")
    assert len(json.dumps(receiver.batches[0][0], separators=(",", ":"))) == 2048
    assert [len(numbers) for _, numbers in receiver.calls] == sizes


def test_an_ordered_source_batches_by_partition(project):
    receiver = Receiver(project, "batch: {count: 10}")
    send_kafka(receiver.bench, numbered(0, 2))
    send_kafka(receiver.bench, numbered(10, 12), partition=1)
    send_kafka(receiver.bench, numbered(2, 3), offset=2)
    receiver.bench.advance("0s")
    assert receiver.calls == [(0, [0, 1, 2]), (0, [10, 11])]


def test_the_default_is_one_cloudevent_a_call(project):
    receiver = Receiver(project)
    send_kafka(receiver.bench, numbered(0, 2), timestamp=1_767_225_600_250)
    receiver.bench.advance("0s")
    [[first], _] = receiver.batches
    assert {name: value for name, value in first.items() if name != "data"} == {
        "specversion": "1.0",
        "id": "t-0-0",
        "source": "/tidegate/shop/p",
        "type": "tidegate.kafka",
        "subject": "t",
        "time": "2026-01-01T00:00:00.250Z",
        "datacontenttype": "application/json",
    }


def test_an_item_over_the_size_fails_with_no_retry(project):
    receiver = Receiver(project, "batch: {count: 10, size: 1KB}")
    send_kafka(receiver.bench, [{"n": 0}, {"n": 1, "pad": "x" * 1024}, {"n": 2}])
    receiver.bench.advance("0s")
    assert receiver.calls == [(0, [0]), (0, [2])]
    [letter] = receiver.bench.cli("failures", "p", "--json").json
    assert (letter["attempts"], "batch.size" in letter["reason"]) == (1, True)


def test_exponential_retry_ends_in_a_dead_letter_after_86015_seconds(project):
    receiver = Receiver(project)
    receiver.refused.add(0)
    send_kafka(receiver.bench, numbered(0, 2))
    receiver.bench.advance("2d")
    *failed, last = receiver.calls
    assert [second for second, _ in failed[:5]] == [0, 1, 3, 7, 15]
    assert (len(failed), failed[-1], last) == (177, (86_015, [0]), (86_015, [1]))
    [letter] = receiver.bench.cli("failures", "p", "--kind", "dead", "--json").json
    assert (letter["reason"], letter["attempts"], letter["time"]) == (
        "RuntimeError: out of stock",
        177,
        "2026-01-01T23:53:35Z",
    )
    assert letter["event"]["data"]["value"] == {"n": 0}


def test_only_the_failing_partition_waits(any_project):
    receiver = Receiver(any_project)
    receiver.refused.add(0)
    send_kafka(receiver.bench, numbered(0, 2))
    send_kafka(receiver.bench, numbered(10, 11), partition=1)
    receiver.bench.advance("2s")
    assert "out of stock" in stats(receiver.bench)["targets"][0]["error"]
    receiver.refused.clear()
    receiver.bench.advance("1m")
    assert receiver.calls == [(0, [0]), (0, [10]), (1, [0]), (3, [0]), (3, [1])]


def test_an_unordered_source_goes_on_past_a_failure(project):
    receiver = Receiver(project, pipe="retry: backoff", source="{type: sqs}")
    receiver.refused.add(0)
    send_unordered(receiver.bench, numbered(0, 2))
    receiver.bench.advance("2m")
    assert [numbers for _, numbers in receiver.calls] == [[0], [1], [0], [0], [0]]
    assert target_counts(receiver.bench) == {"routed": 2, "delivered": 1, "dead_lettered": 1}


def blocked(project):
    receiver = Receiver(project, pipe="retry: backoff\n            tolerance: prohibited")
    receiver.refused.add(0)
    send_kafka(receiver.bench, numbered(0, 2))
    receiver.bench.advance("2m")
    send_kafka(receiver.bench, numbered(2, 3), offset=2)
    receiver.bench.advance("3d")
    assert [numbers for _, numbers in receiver.calls] == [[0]] * 4
    assert stats(receiver.bench)["state"] == "blocked"
    assert target_counts(receiver.bench) == {"routed": 3, "pending": 3}
    assert [subject for subject, _ in receiver.bench.services.alerts] == ["Pipe p is blocked"]
    return receiver


def test_resume_tries_the_blocked_batch_again(project):
    receiver = blocked(project)
    assert "out of stock" in receiver.bench.cli("stats").out
    receiver.refused.clear()
    assert receiver.bench.cli("resume", "p", "--json").json["state"] == "enabled"
    assert receiver.bench.cli("advance", "0s", "--json").json == {"now": "2026-01-04T00:02:00Z"}
    assert [numbers for _, numbers in receiver.calls[4:]] == [[0], [1], [2]]


def test_resume_with_skip_dead_letters_the_blocked_batch(project):
    receiver = blocked(project)
    receiver.bench.cli("resume", "p", "--skip")
    receiver.bench.advance("0s")
    assert [numbers for _, numbers in receiver.calls[4:]] == [[1], [2]]
    assert target_counts(receiver.bench) == {"routed": 3, "delivered": 2, "dead_lettered": 1}


def test_dead_letter_none_discards_and_counts(project):
    receiver = Receiver(project, pipe="retry: backoff\n            dead_letter: none")
    receiver.refused.add(0)
    send_kafka(receiver.bench, numbered(0, 1))
    receiver.bench.advance("2m")
    assert target_counts(receiver.bench) == {"routed": 1, "discarded": 1}
    assert receiver.bench.cli("failures", "p", "--json").json == []


@pytest.mark.parametrize("queue_exists", [True, False])
def test_dead_letters_are_forwarded_or_else_kept(project, moto_account, queue_exists):
    sqs = boto3.client("sqs")
    url = sqs.create_queue(QueueName="dead" if queue_exists else "other")["QueueUrl"]
    settings = "retry: backoff\n            dead_letter: {type: sqs, queue: dead}"
    receiver = Receiver(project, "batch: {count: 2}", settings)
    receiver.refused.add(0)
    send_kafka(receiver.bench, numbered(0, 2))
    receiver.bench.advance("2m")
    messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
    forwarded = [json.loads(message["Body"]) for message in messages]
    kept = receiver.bench.cli("failures", "p", "--json").json
    assert not (forwarded and kept)
    assert [
        (letter["error"], letter["attempts"], letter["event"]["data"]["value"]["n"])
        for letter in (forwarded if queue_exists else kept)
    ] == [("RuntimeError: out of stock", 4, n) for n in (0, 1)]


def test_input_that_kills_the_worker_ends_too(project):
    receiver = Receiver(project, pipe="retry: backoff")
    receiver.refused.add(0)
    receiver.crash_with(Crash())
    send_kafka(receiver.bench, numbered(0, 2))
    for _ in range(4):
        with pytest.raises(Crash):
            receiver.bench.advance("1h")
    receiver.bench.advance("1h")
    assert target_counts(receiver.bench) == {"routed": 2, "delivered": 1, "dead_lettered": 1}


def test_a_removed_target_leaves_dead_letters_and_no_work_files(project):
    receiver = Receiver(project, "batch: {count: 500}")
    receiver.refused.add(0)
    send_kafka(receiver.bench, numbered(0, 1000))
    receiver.bench.advance("1m")
    receiver.bench.redeploy(Receiver.text().replace("shop:receive", "json:dumps"))
    receiver.bench.advance("1h")
    assert len(receiver.bench.cli("failures", "p", "--json").json) == 1000
    assert keys(receiver.bench, ".tmp/") == []


def test_a_lambda_target_fails_by_its_function_error(project):
    class Lambda:
        payloads = []  # noqa: RUF012

        def invoke(self, FunctionName, Payload):
            self.payloads.append(json.loads(Payload))
            failed = {"FunctionError": "Unhandled"} if len(self.payloads) == 1 else {}
            return {"StatusCode": 200, "Payload": io.BytesIO(b"{}"), **failed}

    arn = "arn:aws:lambda:us-east-1:123456789012:function:ship"
    bench = project(Receiver.text("format: raw", source="{type: sqs}").replace("shop:receive", arn))
    bench.services.clients["lambda"] = Lambda()
    send_unordered(bench, [{"n": 0}])
    bench.advance("1s")
    assert Lambda.payloads == [[{"value": {"n": 0}}]] * 2
    assert target_counts(bench) == {"routed": 1, "delivered": 1}


def test_a_second_redrive_of_dead_letters_adds_nothing(project):
    receiver = Receiver(project, pipe="retry: backoff")
    receiver.refused.add(0)
    send_kafka(receiver.bench, numbered(0, 1))
    receiver.bench.advance("2m")
    receiver.refused.clear()
    for flags, redriven in [(["--dry-run"], 1), (["--kind", "invalid"], 0), ([], 1), ([], 0)]:
        assert receiver.bench.cli("redrive", "p", "--json", *flags).json["redriven"] == redriven
    receiver.bench.advance("1m")
    assert len(receiver.calls) == 5
    assert target_counts(receiver.bench) == {"routed": 1, "delivered": 1}


def test_slow_retries_do_not_starve_new_events(project):
    receiver = Receiver(project, source="{type: sqs}")
    receiver.refused.update(range(5))
    receiver.take_seconds(30)
    send_unordered(receiver.bench, numbered(0, 6))
    receiver.bench.host.work_once()
    receiver.bench.host.work_once()
    assert [5] in [numbers for _, numbers in receiver.calls[:11]]


def test_thousands_of_failing_message_groups_fit_the_table(project):
    source, dedupe = "{type: sqs, queue: q.fifo}", "dedupe: {key: $.id}"
    receiver = Receiver(project, pipe=dedupe, source=source)
    receiver.refused.update(range(3300))
    for start in range(0, 3300, 10):
        records = unordered_records(numbered(start, start + 10), start)
        for record in records:
            record.partition = record.id.rjust(128, "g")
        take_in(receiver.bench.rt, "p", RecordBatch.of(records))
    receiver.bench.advance("0s")
    assert len(receiver.calls) == 500
    assert target_counts(receiver.bench) == {"routed": 3300, "pending": 3300}
    receiver.refused.difference_update(range(100))
    receiver.bench.advance("1s")
    assert target_counts(receiver.bench)["delivered"] == 100
