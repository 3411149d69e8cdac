"""The queue's contract, on both backends."""

import pytest

from tidegate.backends.ports import DELAY_MAX_MS, MESSAGE_MAX_BYTES, Message, TooLargeError


def taken(bench, queue):
    return [message.body for message in bench.host.store.queue.take([queue], 100)]


def test_any_number_of_messages_reaches_only_its_queue(bench):
    bodies = [f"é{number}" for number in range(25)] + ["x" * 600_000, "y" * 600_000]
    bench.rt.queue.send("sink", [Message(body) for body in bodies])
    bench.rt.queue.send("step", [])
    assert taken(bench, "step") == []
    assert taken(bench, "sink") == bodies


def test_a_delayed_message_is_never_early(bench):
    start_ms = bench.clock.now_ms()
    bench.rt.queue.send("step", [Message("later", 1500)])
    bench.clock.move_to(start_ms + 1499)
    assert taken(bench, "step") == []
    bench.clock.move_to(start_ms + 2000)
    assert taken(bench, "step") == ["later"]


def test_what_sqs_refuses_is_refused(bench):
    for message in [Message("é" * (MESSAGE_MAX_BYTES // 2 + 1)), Message("x", DELAY_MAX_MS + 1)]:
        with pytest.raises(TooLargeError):
            bench.rt.queue.send("step", [Message("good"), message])
    assert taken(bench, "step") == []
