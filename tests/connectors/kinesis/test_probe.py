"""The probe of a stream that behaves as AWS documents, on the injected clock."""

from collections import Counter
from dataclasses import replace
from itertools import count

import pytest
from botocore.exceptions import ClientError

from tests.connectors.kinesis.events import record_of_clicks
from tests.support.bench import at
from tidegate.backends.ports import Task
from tidegate.connectors import prober
from tidegate.events.batches import RecordBatch
from tidegate.intake.commit import take_in
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS, to_datetime, to_ms

NOW = at("2026-01-10T10:30Z")


def refusal(code):
    return ClientError({"Error": {"Code": code}}, "GetRecords")


class Stream:
    """A read covers five minutes, an iterator lasts five, and a shard takes five reads a second."""

    def __init__(self, clock, shards):
        self.clock = clock
        self.records = {f"shardId-{number:012d}": [] for number in range(shards)}
        self.reads = Counter()  # by shard and second
        self.others = 1  # reads a second, by the mapping
        self._numbers = count(10**50)

    def put(self, arrived_ms, shard=0):
        name, number = list(self.records)[shard], next(self._numbers)
        self.records[name].append((arrived_ms, number))
        return record_of_clicks(name, str(number), arrived_ms, b"{}")

    def list_shards(self, StreamName):
        return {"Shards": [{"ShardId": name} for name in self.records]}

    def get_shard_iterator(self, StreamName, ShardId, ShardIteratorType, **start):
        time_ms, after = self.clock.now_ms() - DAY_MS, int(start.get("StartingSequenceNumber", 0))
        if ShardIteratorType == "AT_TIMESTAMP":
            if to_ms(start["Timestamp"]) > self.clock.now_ms():
                raise refusal("InvalidArgumentException")
            time_ms = max(time_ms, to_ms(start["Timestamp"]))
        elif after:
            [time_ms] = [ms for ms, number in self.records[ShardId] if number == after]
        return {"ShardIterator": f"{ShardId} {time_ms} {after} {self.clock.now_ms()}"}

    def get_records(self, ShardIterator, Limit):
        shard, *numbers = ShardIterator.split()
        (time_ms, after, made_ms), now_ms = map(int, numbers), self.clock.now_ms()
        self.reads[shard, now_ms // 1000] += 1
        if self.reads[shard, now_ms // 1000] + self.others > 5:
            raise refusal("ProvisionedThroughputExceededException")
        if now_ms - made_ms > 5 * MINUTE_MS:
            raise refusal("ExpiredIteratorException")
        until_ms = min(time_ms + 5 * MINUTE_MS, now_ms)
        found = [
            (ms, n) for ms, n in self.records[shard] if time_ms <= ms <= until_ms and n > after
        ]
        until_ms, after = found[0] if found else (until_ms, after)
        return {
            "Records": [
                {"SequenceNumber": str(number), "ApproximateArrivalTimestamp": to_datetime(ms)}
                for ms, number in found[:Limit]
            ],
            "NextShardIterator": f"{shard} {until_ms} {after} {now_ms}",
            "MillisBehindLatest": now_ms - until_ms,
        }


@pytest.fixture
def deployed(project):
    def make(start="earliest", shards=1):
        text = f"""
            name: shop
            pipes:
              p: {{source: {{type: kinesis, stream: clicks, start: {start}}}, to: [{{sink: s}}]}}
            sinks:
              s: {{path: "out/{{yyyy}}/{{MM}}/{{dd}}/{{HH}}/", time: $.time}}
        """
        bench = project(text, now="2026-01-10T10:30Z", live=True)
        bench.host.base = replace(bench.host.base, stack="prod")
        stream = bench.services.clients["kinesis"] = Stream(bench.clock, shards)
        return bench, stream

    return make


def cleared_ms(bench):
    return prober.watermark(bench.rt, "p", 0).until_ms


def test_a_shard_that_has_idled_for_a_day_clears_and_then_costs_only_the_new_hour(deployed):
    bench, stream = deployed()
    take_in(bench.rt, "p", RecordBatch.of([stream.put(NOW - 23 * HOUR_MS)]))
    bench.advance("10m")
    assert cleared_ms(bench) >= NOW
    bench.advance("1h")
    before = stream.reads.total()
    bench.advance("1h")
    assert cleared_ms(bench) > at("2026-01-10T12:00Z")
    assert 0 < stream.reads.total() - before <= 14
    assert max(stream.reads.values()) == 3


@pytest.mark.parametrize("hours", [23, 12, 0])
def test_a_record_behind_empty_pages_holds_until_it_is_committed(deployed, hours):
    bench, stream = deployed()
    record = stream.put(NOW - hours * HOUR_MS)
    bench.advance("45m")
    assert cleared_ms(bench) == 0
    take_in(bench.rt, "p", RecordBatch.of([record]))
    bench.advance("10m")
    assert cleared_ms(bench) >= NOW


@pytest.mark.parametrize("offset_ms", [-30_000, 1, 20 * MINUTE_MS])
def test_starting_from_the_cleared_time_skips_no_unread_record(deployed, offset_ms):
    bench, stream = deployed()
    bench.advance("40m")
    before_ms = cleared_ms(bench)
    committed, unread = (stream.put(before_ms + offset_ms) for _ in range(2))
    take_in(bench.rt, "p", RecordBatch.of([committed]))
    bench.advance("55m")
    assert cleared_ms(bench) == before_ms
    assert "has a backlog" in prober.holds(bench.rt, "p")[0]
    take_in(bench.rt, "p", RecordBatch.of([unread]))
    bench.advance("3m")
    assert cleared_ms(bench) > before_ms


def test_a_throttled_shard_holds_and_goes_on_from_where_it_was(deployed):
    bench, stream = deployed()
    bench.advance("4m")
    stream.others = 5
    bench.advance("3m")
    assert cleared_ms(bench) == 0
    assert "too many consumers" in prober.holds(bench.rt, "p")[0]
    stream.others = 1
    bench.advance("2m")
    assert cleared_ms(bench) >= NOW
    assert stream.reads.total() < 24 * 12 + 20


def test_a_stream_of_many_shards_is_read_in_turns_to_its_last(deployed):
    bench, stream = deployed("2026-01-10T10:00:00Z", shards=450)
    record = stream.put(NOW, shard=449)
    bench.advance("5m")
    [hold] = prober.holds(bench.rt, "p")
    assert "shardId-000000000449 of stream clicks has a backlog" in hold
    take_in(bench.rt, "p", RecordBatch.of([record]))
    bench.advance("2m")
    assert cleared_ms(bench) >= NOW


def test_repeated_tasks_make_no_more_reads(deployed):
    bench, stream = deployed()
    for _ in range(5):
        prober.probe(bench.rt, Task("probe", "p"))
    assert stream.reads.total() == 3


def test_a_start_that_is_still_to_come_waits_for_nothing(deployed):
    bench, _ = deployed("2026-02-01T00:00:00Z")
    bench.advance("5m")
    assert cleared_ms(bench) >= NOW
