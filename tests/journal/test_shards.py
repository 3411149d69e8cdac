"""Shards as Lambda delivers them: a parent to its end, and only then its children."""

import base64
import hashlib
import json
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from tests.connectors.support import SOURCES, counts, one_pipe
from tests.support.faults import once
from tidegate.backends.ports import Expect, Key, Put
from tidegate.connectors.kinesis.probe import KinesisProbe
from tidegate.connectors.probe import EndOffsets
from tidegate.errors import UsageError
from tidegate.handlers import consumer
from tidegate.journal import shards
from tidegate.journal.stops import PipeStoppedError
from tidegate.operations.pipes import resume
from tidegate.operations.runs import list_runs, show_run
from tidegate.operations.workflows import set_enabled
from tidegate.runtime.usercode import find_function

FIRST_SEQUENCE = 49590338271490256608559692538361571095921575989136588898


def name(shard):
    return f"shardId-{shard:012d}"


def entry(shard, index=0, key="k", n=0, arrived=1):
    """A message of DMS, which serves a plain stream too."""
    metadata = {"operation": "insert", "table-name": "t", "partition-key-type": "primary-key"}
    data = json.dumps({"data": {"n": n}, "metadata": metadata}).encode()
    sequence = str(FIRST_SEQUENCE + 1000 * shard + index)
    return {
        "eventSource": "aws:kinesis",
        "eventID": f"{name(shard)}:{sequence}",
        "kinesis": {
            "partitionKey": key,
            "sequenceNumber": sequence,
            "approximateArrivalTimestamp": arrived,
            "data": base64.b64encode(data).decode(),
        },
    }


def deliver(rt, *entries):
    assert consumer.handle(rt, "in", {"Records": list(entries)}) == {"batchItemFailures": []}


def read_shards(rt, first, end):
    for start in range(first, end, 250):
        deliver(rt, *map(entry, range(start, min(start + 250, end))))


def head_bytes(bench):
    return len(bench.rt.table.get(Key("head#in")).body)


def idle_shards(bench):
    return len(list(bench.rt.table.query("shards#in")))


@pytest.mark.parametrize("kind", ["kinesis", "dms"])
def test_5000_shards_are_each_known_for_the_longest_retention_and_then_forgotten(project, kind):
    bench = project(one_pipe(kind))
    read_shards(bench.rt, 0, 5000)
    deliver(bench.rt, entry(5000))
    assert head_bytes(bench) < 16_000
    bench.advance("365d")
    read_shards(bench.rt, 0, 5001)
    assert counts(bench) == {"received": 10_002, "accepted": 5001, "duplicate": 5001}
    assert idle_shards(bench) > 4800
    bench.advance("1d")
    assert idle_shards(bench) == 0


def test_a_head_that_an_earlier_release_filled_recovers(project):
    bench = project(one_pipe("kinesis"))
    partitions = {name(n): [str(FIRST_SEQUENCE + 1000 * n), 1_767_225_600_000] for n in range(4595)}
    body = b"\x01" + msgspec.msgpack.encode({"origin": "orders", "lanes": partitions})
    assert len(body) > 399 * 1024
    bench.rt.table.write(Put(Key("head#in"), body, Expect.ABSENT))
    deliver(bench.rt, entry(0), entry(0, 1), entry(4594), entry(9000))
    assert counts(bench) == {"received": 4, "accepted": 2, "duplicate": 2}
    assert head_bytes(bench) < 16_000


def test_an_idle_shard_goes_on_where_it_was_on_both_backends(any_project):
    bench = any_project(one_pipe("kinesis"))
    deliver(bench.rt, entry(0))
    read_shards(bench.rt, 1, 131)
    deliver(bench.rt, entry(0), entry(0, 1))
    read_shards(bench.rt, 131, 261)
    deliver(bench.rt, entry(0), entry(0, 1), entry(0, 2))
    assert counts(bench) == {"received": 266, "accepted": 263, "duplicate": 3}


def test_a_slow_writer_takes_no_record_of_a_shard_that_came_and_went_meanwhile(project):
    bench = project(one_pipe("kinesis"))
    deliver(bench.rt, entry(500))

    def overtake():
        deliver(bench.rt, entry(0))
        read_shards(bench.rt, 1, 200)
        deliver(bench.rt, entry(200))

    deliver(once(bench.rt, "table.write", before=overtake), entry(0))
    assert counts(bench) == {"received": 203, "accepted": 202, "duplicate": 1}


def test_a_recreated_stream_is_known_by_an_idle_shard_and_begins_afresh(project):
    bench = project(one_pipe("kinesis"))
    read_shards(bench.rt, 0, 200)
    with pytest.raises(PipeStoppedError):
        deliver(bench.rt, entry(0, arrived=2))
    resume(bench.rt, "in", new_epoch=True)
    deliver(bench.rt, entry(0, arrived=2))
    deliver(bench.rt, entry(1, arrived=2))
    assert counts(bench) == {"received": 202, "accepted": 202}


@pytest.mark.parametrize("kind", ["kinesis", "dms"])
def test_a_deployed_pipe_refuses_the_records_of_another_stream(project, kind):
    bench = project(one_pipe(kind))
    rt, source = replace(bench.rt, stack="prod"), bench.rt.project.pipe("in").source
    own = (source.dms if kind == "dms" else source.stream).rpartition("/")[2]
    arn = "arn:aws:kinesis:us-east-1:123456789012:stream/"
    with pytest.raises(UsageError, match=f"of stream 'old' and the pipe reads {own}"):
        deliver(rt, entry(0, 9) | {"eventSourceARN": f"{arn}old"})
    deliver(rt, entry(0, 1) | {"eventSourceARN": f"{arn}{own}"})
    assert counts(bench) == {"received": 1, "accepted": 1}


def test_a_probe_reads_an_idle_shard_from_its_position(project):
    bench = project(one_pipe("kinesis", "start: earliest"))
    read_shards(bench.rt, 0, shards.IN_HEAD_MAX + 1)
    deliver(bench.rt, entry(999))
    asked = []
    bench.services.clients["kinesis"] = SimpleNamespace(
        list_shards=lambda **_: {"Shards": [{"ShardId": name(0)}]},
        get_shard_iterator=lambda **given: asked.append(given) or {"ShardIterator": "i"},
        get_records=lambda **_: {"Records": [], "MillisBehindLatest": 0},
    )
    rt = replace(bench.rt, stack="prod")
    assert (
        KinesisProbe(rt, "in", rt.project.pipe("in").source).behind(EndOffsets(1), EndOffsets(1))
        == []
    )
    assert asked[0]["StartingSequenceNumber"] == str(FIRST_SEQUENCE)


RECEIVER = """
received, refused = [], set()

def receive(batch):
    numbers = [(item.get("after") or item["value"]["data"])["n"] for item in batch]
    if refused & set(numbers):
        raise RuntimeError("out of stock")
    received.extend(numbers)
"""
# By their hashes, as a split in the middle parts them.
KEYS = sorted(map(str, range(40)), key=lambda key: hashlib.md5(key.encode()).digest())
LOW, HIGH = KEYS[:20], KEYS[20:]


class Stream:
    def __init__(self, make, kind="kinesis", target='function: "shop:receive"', more=""):
        text = f"""
            name: shop
            pipes:
              in:
                source: {SOURCES[kind]}
                to: [{{{target}, format: raw}}]
                {more}
            workflows:
              w: {{nodes: {{done: {{virtual: true}}}}}}
        """
        self.bench = make(text, files={"shop.py": RECEIVER})
        module = find_function(self.bench.root, "shop:receive").target.__globals__
        self.received, self.refused = module["received"], module["refused"]

    def put(self, shard, key, n):
        deliver(self.bench.rt, entry(shard, n, key, n))
        self.bench.advance("1s")

    def mend(self):
        self.refused.clear()
        self.bench.advance("10m")


@pytest.mark.parametrize(
    ("kind", "more"), [("kinesis", ""), ("dms", ""), ("kinesis", "dedupe: {key: $.id}")]
)
def test_both_children_of_a_split_wait_for_the_parent_and_other_shards_go_on(project, kind, more):
    stream = Stream(project, kind, more=more)
    stream.refused.add(2)
    stream.put(0, LOW[0], 1)
    stream.put(0, LOW[-1], 2)
    stream.put(0, LOW[-1], 3)
    stream.put(2, LOW[3], 4)
    stream.put(3, LOW[-1], 5)
    stream.put(1, HIGH[0], 6)
    stream.put(4, HIGH[0], 7)
    assert stream.received == [1, 6, 7]
    stream.mend()
    assert stream.received == [1, 6, 7, 2, 3, 4, 5]


def test_a_merge_waits_for_both_parents_and_so_does_its_own_child(any_project):
    stream = Stream(any_project)
    stream.refused.update([1, 2])
    stream.put(0, LOW[0], 1)
    stream.put(1, HIGH[0], 2)
    stream.put(2, LOW[0], 3)
    stream.put(2, HIGH[0], 4)
    stream.put(3, LOW[0], 5)
    stream.refused.remove(1)
    stream.bench.advance("1m")
    assert stream.received == [1]
    stream.mend()
    assert stream.received == [1, 2, 3, 4, 5]


def test_shards_that_are_read_together_do_not_wait_though_they_share_a_key(project):
    stream = Stream(project)
    stream.refused.add(2)
    stream.put(1, "k", 1)
    stream.put(0, "k", 2)
    stream.put(1, "k", 3)
    stream.put(2, "other", 4)
    assert stream.received == [1, 3, 4]


def test_a_child_waits_for_a_parent_that_has_left_the_head(project):
    stream = Stream(project, target='function: "shop:receive", when: {data: {partitionKey: [a]}}')
    stream.refused.add(1)
    stream.put(0, "a", 1)
    read_shards(stream.bench.rt, 1, 200)
    stream.put(200, "a", 2)
    assert stream.received == []
    stream.mend()
    assert stream.received == [1, 2]


def test_a_childs_full_batch_waits_for_its_parents_interval(project):
    stream = Stream(project, target='function: "shop:receive", batch: {count: 2, interval: 15s}')
    for shard, n in [(0, 1), (1, 2), (1, 3)]:
        stream.put(shard, "k", n)
    stream.bench.advance("15s")
    assert stream.received == [1, 2, 3]


def test_a_child_goes_on_once_its_parents_batch_is_dead_lettered(project):
    stream = Stream(project, more="retry: backoff")
    stream.refused.add(1)
    stream.put(0, "k", 1)
    stream.put(1, "k", 2)
    assert stream.received == []
    stream.bench.advance("2m")
    assert stream.received == [2]


def test_runs_are_made_in_the_order_of_a_split(project):
    stream = Stream(project, target="workflow: w")
    set_enabled(stream.bench.rt, "w", False)
    stream.put(0, "k", 1)
    stream.bench.advance("5m")
    set_enabled(stream.bench.rt, "w", True)
    stream.put(1, "k", 2)
    stream.mend()
    runs = sorted(run["id"] for run in list_runs(stream.bench.rt, "w"))
    inputs = [show_run(stream.bench.rt, run)["input"] for run in runs]
    assert [item["value"]["data"]["n"] for [item] in inputs] == [1, 2]
