import asyncio
import gc
import os
import subprocess
import sys

import pytest

from tests.integration.brokers.harness import AUTH, SECRETS, is_silent, opened, read
from tests.integration.brokers.servers import wait_for
from tests.support.bench import at
from tests.support.checking import project_text
from tidegate.brokers.access import BrokerError
from tidegate.brokers.rocketmq import load_client
from tidegate.pipes.forwarders.send import Outgoing, forward
from tidegate.project.sources import RocketMqAddress
from tidegate.sources.readers.rocketmq import RocketMqReader
from tidegate.times import MINUTE_MS


@pytest.fixture
def bench(project, rocketmq):
    def make(more=AUTH):
        source = f"type: rocketmq, endpoint: '{rocketmq.endpoint}', topic: orders, {more}"
        return project(project_text(source), secrets=SECRETS)

    return make


def bodies(reader, count):
    records = read(reader, count)
    assert is_silent(reader)
    return sorted(record.payload for record in records)


def test_the_client_writes_nothing_at_home(tmp_path):
    program = "from tidegate.brokers.rocketmq import load_client; load_client()"
    environment = os.environ | {"HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("start", "expected"),
    [("latest", [b"c"]), ("earliest", [b"a", b"b", b"c"]), ("2026-01-02", [b"b", b"c"])],
)
def test_a_new_group_begins_at_start(bench, rocketmq, start, expected):
    rocketmq.publish("orders", [b"a"], stored_ms=at("2026-01-01"))
    rocketmq.publish("orders", [b"b"], stored_ms=at("2026-01-02"))
    with opened(RocketMqReader, bench(f"{AUTH}, start: {start}")) as reader:
        rocketmq.publish("orders", [b"c"], stored_ms=at("2026-01-03"))
        assert bodies(reader, len(expected)) == expected


def test_a_group_with_offsets_is_not_moved(bench, rocketmq):
    rocketmq.publish("orders", [b"a"])
    with opened(RocketMqReader, bench(f"{AUTH}, start: earliest, group: ours")) as reader:
        reader.acknowledge(read(reader, 1))
        assert rocketmq.unacknowledged() == 0
    with opened(RocketMqReader, bench(f"{AUTH}, start: earliest, group: ours")) as reader:
        assert is_silent(reader)


def test_a_server_that_cannot_place_a_group_is_still_read(bench, rocketmq):
    rocketmq.has_offset_calls = False
    with opened(RocketMqReader, bench(f"{AUTH}, start: earliest")) as reader:
        wait_for("the group to begin", lambda: reader.read(0.1) or rocketmq.is_polled())
        rocketmq.publish("orders", [b"a"])
        assert bodies(reader, 1) == [b"a"]


def test_only_the_chosen_tags_are_read(bench, rocketmq):
    for tag in ("paid", "viewed", "refunded"):
        rocketmq.publish("orders", [tag.encode()], tag=tag)
    with opened(RocketMqReader, bench(f"{AUTH}, start: earliest, tag: [paid, refunded]")) as reader:
        assert bodies(reader, 2) == [b"paid", b"refunded"]


def test_it_is_not_caught_up_while_an_earlier_pollers_messages_may_be_hidden(bench):
    shop = bench()
    with opened(RocketMqReader, shop, rt=shop.rt) as reader:
        assert is_silent(reader)
        assert reader.progress().caught_up_ms == 0
        shop.clock.move_to(shop.clock.now_ms() + 2 * MINUTE_MS)
        wait_for("empty answers", lambda: reader.read(0.1) or reader.progress().caught_up_ms)
        assert reader.progress().caught_up_ms == shop.clock.now_ms()


def let_the_client_finish():
    """Its calls end, and their callbacks run, on a thread that outlives it."""

    async def count_calls():
        gc.collect()  # an error that nobody took is logged only now
        return len(asyncio.all_tasks()) - 1

    loop = load_client().v5.client.connection.RpcClient.get_channel_io_loop()
    for _ in range(2):
        wait_for(
            "its calls to end",
            lambda: not asyncio.run_coroutine_threadsafe(count_calls(), loop).result(),
        )


def test_closing_with_a_receive_in_flight_logs_nothing(bench, rocketmq, caplog):
    rocketmq.has_offset_calls, rocketmq.long_poll_s = False, 600
    with opened(RocketMqReader, bench()) as reader:
        wait_for("the long polls", lambda: reader.read(0.1) or rocketmq.is_polled())
    let_the_client_finish()
    assert caplog.text == ""


def test_a_heartbeat_that_fails_logs_nothing(bench, rocketmq, caplog):
    rocketmq.refuses_heartbeats = True
    with opened(RocketMqReader, bench()):
        wait_for("a heartbeat", lambda: rocketmq.heartbeats)
    let_the_client_finish()
    assert caplog.text == ""


def test_a_missing_login_is_named(bench):
    with pytest.raises(BrokerError, match="the topic and auth"), opened(RocketMqReader, bench("")):
        pass


@pytest.mark.parametrize(("topic", "group"), [("out", ""), ("out-fifo", "lane")])
def test_forward(bench, rocketmq, topic, group):
    address = RocketMqAddress(
        type="rocketmq", endpoint=rocketmq.endpoint, topic=topic, tag="t", auth={"secret": "LOGIN"}
    )
    forward(bench().rt, address, [Outgoing("e1", b"1", "lane"), Outgoing("e2", b"2", "lane")])
    sent = [(each.body, each.system_properties) for each in rocketmq.messages(topic)]
    assert sorted((body, s.keys[0], s.tag, s.message_group, s.born_host) for body, s in sent) == [
        (b"1", "e1", "t", group, "127.0.0.1"),
        (b"2", "e2", "t", group, "127.0.0.1"),
    ]
