import asyncio
import gc
import json
import os
import re
import shlex
import subprocess
import sys
import time

import pytest

from tests.integration.brokers.harness import (
    AUTH,
    SECRETS,
    is_silent,
    numbered,
    opened,
    read,
)
from tests.integration.brokers.servers.common import LOOPBACK, USERNAME, wait_for
from tests.support.checking import project_text
from tests.support.outside import free_port
from tidegate.backends.clocks import WallClock
from tidegate.connectors.access import BrokerError
from tidegate.connectors.producer import Outgoing, forward
from tidegate.connectors.rocketmq.client import load_client
from tidegate.connectors.rocketmq.reader import RocketMqReader
from tidegate.project.source_types.brokers import RocketMqAddress
from tidegate.project.sources import origin_of
from tidegate.times import MINUTE_MS, SECOND_MS, iso


class Hasty(RocketMqReader):
    invisible_s = 10  # the proxy's least


@pytest.fixture
def topic(request, rocketmq):
    """A topic, and the name of its group. A test whose name has `fifo` gets FIFO ones."""
    name, is_fifo = re.sub(r"\W", "-", request.node.name)[-60:], "fifo" in request.node.name.lower()
    rocketmq.make_topic(name, "FIFO" if is_fifo else "NORMAL")
    rocketmq.make_group(name, consumeMessageOrderly=is_fifo)
    return name


@pytest.fixture
def bench(project, rocketmq, topic, certificates):
    def make(more=AUTH, endpoint=rocketmq.endpoint, secrets=SECRETS, topic=topic, group=topic):
        source = f"type: rocketmq, endpoint: '{endpoint}', topic: {topic}, group: {group}, {more}"
        authorities = {
            "CA": certificates.ca.read_text(),
            "OTHER": certificates.other_ca.read_text(),
        }
        return project(project_text(source), secrets=secrets | authorities)

    return make


def begun(reader):
    """A group gets its offsets at its first poll."""
    assert all(reader.read(0.2) is None for _ in range(10))
    return reader


def bodies(reader, count):
    records = read(reader, count)
    assert is_silent(reader)
    return sorted(record.payload for record in records)


def test_the_client_writes_nothing_at_home(tmp_path):
    program = "from tidegate.connectors.rocketmq.client import load_client; load_client()"
    environment = os.environ | {"HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []


def test_a_group_must_be_made_and_begins_at_the_last_message_of_each_queue(bench, rocketmq, topic):
    rocketmq.publish(topic, numbered(range(20)))
    with (
        pytest.raises(BrokerError, match="mqadmin updateSubGroup -n NAMESERVER -c CLUSTER -g unh"),
        opened(RocketMqReader, bench(group="unheard-of")),
    ):
        pass
    rocketmq.mqadmin("updateSubGroup", "-c", "DefaultCluster", "-g", "unheard-of")
    with opened(RocketMqReader, bench(group="unheard-of")) as reader:
        seen, later = [read(reader, 1)[0].payload], set(numbered(range(20, 60)))
        rocketmq.publish(topic, numbered(range(20, 60)))
        while not later <= set(seen):
            seen.append(read(reader, 1)[0].payload)
    # The broker does not always serve the last message of all four.
    assert 41 <= len(seen) == len(set(seen)) <= 44


@pytest.mark.parametrize("start", ["earliest", "time"])
def test_start_is_refused_with_a_way_round_that_works(bench, rocketmq, topic, start):
    rocketmq.publish(topic, numbered(range(10, 30)))
    expected = numbered(range(10 if start == "earliest" else 30, 50))
    start = start.replace("time", f"'{iso(WallClock().now_ms() + SECOND_MS)}'")
    time.sleep(1.5)
    rocketmq.publish(topic, numbered(range(30, 50)))
    group = f"new-{topic}"
    with (
        pytest.raises(BrokerError, match="take `start` out") as refusal,
        opened(RocketMqReader, bench(f"{AUTH}, start: {start}", group=group)),
    ):
        pass
    for command in re.findall("`mqadmin (.*?)`", str(refusal.value)):
        filled = command.replace("NAMESERVER", rocketmq.name_server)
        rocketmq.mqadmin(*shlex.split(filled.replace("CLUSTER", "DefaultCluster")))
    with opened(RocketMqReader, bench(group=group)) as reader:
        assert bodies(reader, len(expected)) == expected


def test_start_does_not_stop_a_pipe_that_has_been_reading(bench, rocketmq, topic):
    shop = bench(f"{AUTH}, start: earliest")
    rocketmq.publish(topic, [b"a"])
    bookmark = origin_of(shop.rt.project.pipe("feed").source).encode()
    with opened(RocketMqReader, shop, bookmark) as reader:
        assert bodies(reader, 1) == [b"a"]


def test_only_the_chosen_tags_are_read(bench, rocketmq, topic):
    with opened(RocketMqReader, bench(f"{AUTH}, tag: [paid, refunded]")) as reader:
        begun(reader)
        for tag in ("paid", "viewed", "refunded"):
            rocketmq.publish(topic, [tag.encode()], tag=tag)
        assert bodies(reader, 2) == [b"paid", b"refunded"]


def test_it_is_not_caught_up_while_an_earlier_pollers_messages_may_be_hidden(bench):
    shop = bench()
    with opened(RocketMqReader, shop, rt=shop.rt) as reader:
        assert is_silent(reader)
        assert reader.progress().caught_up_ms == 0
        shop.clock.move_to(shop.clock.now_ms() + 2 * MINUTE_MS)
        wait_for("empty answers", lambda: reader.read(0.1) or reader.progress().caught_up_ms)
        assert reader.progress().caught_up_ms == shop.clock.now_ms()


def test_a_fifo_group_keeps_its_order_and_is_not_caught_up_while_we_block_it(
    bench, rocketmq, topic
):
    shop = bench()
    with opened(RocketMqReader, shop, rt=shop.rt) as reader:
        rocketmq.publish(topic, numbered([0]), message_group="A")
        records = read(reader, 1)
        rocketmq.publish(topic, numbered(range(1, 100)), message_group="A")
        shop.clock.move_to(shop.clock.now_ms() + 2 * MINUTE_MS)
        assert all(reader.read(1) is None for _ in range(7))  # a whole long poll
        reader.acknowledge(records)
        while len(records) < 100:
            assert reader.progress().caught_up_ms == 0
            records += read(reader, 1)
            reader.acknowledge(records[-1:])
        wait_for("its end", lambda: reader.read(0.1) or reader.progress().caught_up_ms)
    assert [(each.payload, each.partition) for each in records] == [
        (body, "A") for body in numbered(range(100))
    ]


def test_a_group_that_would_not_keep_a_fifo_topics_order_is_named(bench, rocketmq, topic, caplog):
    rocketmq.make_group("unordered")
    with opened(RocketMqReader, bench(group="unordered")) as reader:
        begun(reader)
        rocketmq.publish(topic, [b"a", b"b"], message_group="A")
        read(reader, 2)
    assert caplog.text.count("group unordered is not FIFO") == 1


def test_held_messages_stay_hidden_and_others_come_again_counted(bench, rocketmq, topic):
    shop = bench()
    rocketmq.publish(topic, [b"held"])
    with opened(Hasty, shop) as holder:
        held = read(holder, 1)
        with opened(Hasty, shop) as other:
            until = time.monotonic() + 2.5 * Hasty.invisible_s
            while time.monotonic() < until:
                holder.hold()
                assert other.read(0.5) is None
            assert holder.returns_of(held[0]) == 0
            (again,) = read(other, 1)
            assert (again.payload, other.returns_of(again)) == (b"held", 1)
            # A receipt that has run out is no failure.
            holder.hold()
            holder.acknowledge(held)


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


def test_closing_with_a_receive_in_flight_logs_nothing(bench, caplog):
    with opened(RocketMqReader, bench()) as reader:
        assert is_silent(reader)
    let_the_client_finish()
    assert caplog.text == ""


def test_a_broker_that_freezes_is_noticed_and_its_heartbeats_log_nothing(bench, rocketmq, caplog):
    with (
        opened(RocketMqReader, bench()) as reader,
        rocketmq.frozen(),
        pytest.raises(BrokerError, match="Deadline Exceeded"),
    ):
        wait_for("the reader to notice", lambda: reader.read(0.1))
    let_the_client_finish()
    assert caplog.text == ""


def test_what_is_wrong_with_a_connection_is_named(bench, rocketmq):
    wrong = {"LOGIN": json.dumps({"username": USERNAME, "password": "hunter2"})}
    https = f"https://{rocketmq.endpoint}"
    for settings, advice in [
        ({"more": ""}, "check auth"),
        ({"secrets": wrong}, "check auth"),
        ({"topic": "absent"}, "no such topic"),
        ({"endpoint": f"{LOOPBACK}:{free_port()}"}, "refused.*check the endpoint"),
        ({"endpoint": https}, "set ca to the authority"),
        ({"endpoint": https, "more": f"{AUTH}, ca: {{secret: OTHER}}"}, "set ca to the authority"),
    ]:
        with pytest.raises(BrokerError, match=advice) as error, opened(Hasty, bench(**settings)):
            pass
        print(error.value)
        assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("kind", "fifo_group"), [("normal", None), ("fifo", "A")])
def test_forward_and_read_over_tls(bench, rocketmq, topic, kind, fifo_group):
    https = f"https://{rocketmq.endpoint}"
    shop = bench(f"{AUTH}, ca: {{secret: CA}}", https)
    address = RocketMqAddress(
        type="rocketmq",
        endpoint=https,
        topic=topic,
        tag="t",
        auth={"secret": "LOGIN"},
        ca={"secret": "CA"},
    )
    with opened(RocketMqReader, shop) as reader:
        begun(reader)
        forward(shop.rt, address, [Outgoing("e1", b"1", "A"), Outgoing("e2", b"2", "A")])
        sent = [(each.payload, each.data["systemProperties"]) for each in read(reader, 2)]
    assert sorted((body, s["keys"], s["tag"], s["messageGroup"]) for body, s in sent) == [
        (b"1", ["e1"], "t", fifo_group),
        (b"2", ["e2"], "t", fifo_group),
    ]
    with pytest.raises(BrokerError, match="set ca to the authority"):
        forward(shop.rt, address.model_copy(update={"ca": None}), [Outgoing("e3", b"3", "A")])
