import json
from dataclasses import replace

import pytest

from tests.support.flows import KAFKA, numbered, numbers, send_kafka
from tidegate.backends import stored
from tidegate.backends.ports import QUEUES, Expect, Put, Task
from tidegate.handlers.dispatch import dispatch
from tidegate.journal import log
from tidegate.runtime.tasks import HOPS_MAX

PROJECT = f"""
name: shop
pipes:
  p: {{source: {KAFKA}, to: [{{sink: s}}]}}
sinks:
  s: {{path: out/, content: $.data.value}}
"""


def test_a_chain_of_messages_is_cut_and_the_tick_carries_it_on(project):
    bench = project(PROJECT)
    bench.advance("0s")
    send_kafka(bench, numbered(0, 1), rt=replace(bench.rt, hops=HOPS_MAX))
    assert bench.host.store.queue.take(QUEUES, 10) == []
    bench.advance("5m")
    assert numbers(bench) == [0]


@pytest.mark.parametrize(
    "body",
    [
        {"format": 2, "wake": Task("sink", "s"), "hops": 1},
        {"format": 1, "wake": Task("new-kind", "s"), "hops": 1},
        "not ours",
    ],
)
def test_a_message_that_cannot_be_read_is_failed_alone(project, body):
    good = {"format": 1, "wake": Task("sink", "s"), "hops": 1}
    errors = dispatch(project(PROJECT).rt, {"bad": json.dumps(body), "good": json.dumps(good)})
    assert list(errors) == ["bad"]


def test_an_item_of_a_newer_format_is_an_outage(project):
    bench = project(PROJECT)
    key = log.read_head(bench.rt, "p").key
    bench.rt.table.write(Put(key, bytes([stored.FORMAT_VERSION + 1]), Expect.ABSENT))
    with pytest.raises(stored.TooNewError, match="upgrade Tidegate"):
        send_kafka(bench, numbered(0, 1))
