"""A Kinesis stream. It tells no shard's end, but records come in order of their arrival.

So a shard is behind while the first record after the journal's position arrived before the probe.
"""

from collections.abc import Iterator
from typing import Any

from tidegate.pipes.journal import Lane, read_head
from tidegate.pipes.shards import held_lanes
from tidegate.project.sources import CdcSource, KinesisSource, start_time_ms
from tidegate.runtime import Runtime
from tidegate.sources.probes.base import Ends, Probe
from tidegate.times import iso, to_datetime, to_ms

# A read that finds nothing may still be far from the tip, as each covers only so much time.
_READS_MAX = 200


class KinesisProbe(Probe):
    def __init__(self, rt: Runtime, pipe: str, source: KinesisSource | CdcSource) -> None:
        self._rt = rt
        self._source = source
        self._pipe = pipe
        self._kinesis = rt.services.client("kinesis")
        stream = source.stream if isinstance(source, KinesisSource) else source.dms or ""
        self._name = stream.rpartition("/")[2]
        # Another account's stream is found only by its ARN.
        self._arn = {"StreamARN": stream} if stream.startswith("arn:") else {}
        self._stream = {"StreamName": self._name} | self._arn

    def fix_ends(self) -> Ends:
        return Ends(self._rt.now_ms())

    def behind(self, ends: Ends, first: Ends) -> list[str]:
        shards = list(self._shards())
        held = held_lanes(self._rt, self._pipe, read_head(self._rt, self._pipe).value, shards)
        lags = {each: self._lag(each, held.get(each), ends.at_ms, first.at_ms) for each in shards}
        return [f"shard {shard} of stream {self._name} {lag}" for shard, lag in lags.items() if lag]

    def _shards(self) -> Iterator[str]:
        """Closed ones too. With a token, the stream must not be named."""
        request = self._stream
        while request:
            page = self._kinesis.list_shards(**request)
            yield from (shard["ShardId"] for shard in page["Shards"])
            request = {"NextToken": page["NextToken"]} if page.get("NextToken") else {}

    def _lag(self, shard: str, lane: Lane | None, at_ms: int, began_ms: int) -> str | None:
        iterator = self._kinesis.get_shard_iterator(
            ShardId=shard, **self._stream, **self._unread(lane, began_ms)
        )["ShardIterator"]
        for _ in range(_READS_MAX):
            page = self._kinesis.get_records(ShardIterator=iterator, Limit=1, **self._arn)
            if page["Records"]:
                arrived_ms = to_ms(page["Records"][0]["ApproximateArrivalTimestamp"])
                return f"has a backlog from {iso(arrived_ms)}" if arrived_ms <= at_ms else None
            iterator = page.get("NextShardIterator")
            if not iterator or self._rt.now_ms() - page["MillisBehindLatest"] >= at_ms:
                return None
        return "could not be read to its end"

    def _unread(self, lane: Lane | None, began_ms: int) -> dict[str, Any]:
        """Where the records begin that may still reach intake."""
        if lane:
            after = str(lane.position)
            return {"ShardIteratorType": "AFTER_SEQUENCE_NUMBER", "StartingSequenceNumber": after}
        if self._source.start == "earliest":
            return {"ShardIteratorType": "TRIM_HORIZON"}
        start_ms = start_time_ms(self._source.start, self._rt.project.zone())
        since = to_datetime(began_ms if start_ms is None else start_ms)
        return {"ShardIteratorType": "AT_TIMESTAMP", "Timestamp": since}
