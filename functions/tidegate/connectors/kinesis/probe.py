"""A Kinesis stream. It tells no shard's end, but records come in order of their arrival.

So a shard is behind while the first record after the journal's position arrived before the probe.
A read that finds nothing may still be far from the tip, so finding that record can take many looks.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from tidegate.connectors.probe import EndOffsets, Probe, Progress
from tidegate.journal.log import Partition, read_head
from tidegate.journal.shards import held_partitions
from tidegate.project.source_types.aws import KinesisSource
from tidegate.project.source_types.cdc import CdcSource
from tidegate.project.sources import start_time_ms
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS, iso, to_datetime, to_ms

# Looks are a second or more apart. A shard takes five reads a second, the mapping's among them.
_READS_A_LOOK = 3
# An iterator has up to 512 bytes, and all are kept in one item. Further shards wait their turn.
_CURSORS_MAX = 200
# Arrival times are approximate, and by another clock.
_MARGIN_MS = MINUTE_MS
_UNREAD = "has yet to be read to its end"


class _Lag(NamedTuple):
    words: str
    iterator: str  # from which the next look reads on


class KinesisProbe(Probe[KinesisSource | CdcSource]):
    def __init__(self, rt: Runtime, pipe: str, source: KinesisSource | CdcSource) -> None:
        super().__init__(rt, pipe, source)
        self._kinesis = rt.services.client("kinesis")
        # The SDK's retries would use up the mapping's share of reads.
        self._reader = rt.services.client("kinesis", retry=False)
        stream = source.stream
        self._name = stream.rpartition("/")[2]
        # Another account's stream is found only by its ARN.
        self._arn = {"StreamARN": stream} if stream.startswith("arn:") else {}
        self._stream = {"StreamName": self._name} | self._arn

    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        through, cursors = self.progress.through, self.progress.cursors
        shards = sorted(each for each in self._shards() if each in cursors or each > through)
        held = held_partitions(self._rt, self._pipe, read_head(self._rt, self._pipe).value, shards)
        start, zone = self._source.start, self._rt.project.zone()
        since_ms = first.at_ms if start == "latest" else start_time_ms(start, zone)
        lags: dict[str, _Lag] = {}
        for shard in shards:
            if len(lags) == _CURSORS_MAX:
                break
            through = max(through, shard)
            # Kinesis refuses a start that is still to come, and nothing before it is wanted.
            is_wanted = shard in held or (since_ms or 0) <= ends.at_ms
            if is_wanted and (lag := self._look(shard, held.get(shard), ends.at_ms, since_ms)):
                lags[shard] = lag
        self.progress = Progress(
            through,
            {shard: lag.iterator for shard, lag in lags.items()},
            is_cut_short=any(lag.words == _UNREAD for lag in lags.values()),
        )
        return [f"shard {shard} of stream {self._name} {lag.words}" for shard, lag in lags.items()]

    def _shards(self) -> Iterator[str]:
        """Closed ones too. With a token, the stream must not be named."""
        request = self._stream
        while request:
            page = self._kinesis.list_shards(**request)
            yield from (shard["ShardId"] for shard in page["Shards"])
            request = {"NextToken": page["NextToken"]} if page.get("NextToken") else {}

    def _look(
        self, shard: str, partition: Partition | None, at_ms: int, since_ms: int | None
    ) -> _Lag | None:
        """None if the shard is clear."""
        iterator = self.progress.cursors.get(shard, "")
        try:
            for _ in range(_READS_A_LOOK):
                iterator = iterator or self._iterator(
                    shard, _start(partition, since_ms, self.cleared_ms)
                )
                asked_ms = self._rt.now_ms()
                page = self._reader.get_records(ShardIterator=iterator, Limit=1, **self._arn)
                if not page["Records"]:
                    iterator, behind_ms = page.get("NextShardIterator"), page["MillisBehindLatest"]
                    if not iterator or behind_ms == 0 or asked_ms - behind_ms >= at_ms + _MARGIN_MS:
                        return None
                elif partition and int(page["Records"][0]["SequenceNumber"]) <= partition.position:
                    iterator = self._iterator(shard, _after(partition))
                else:
                    arrived_ms = to_ms(page["Records"][0]["ApproximateArrivalTimestamp"])
                    backlog = _Lag(f"has a backlog from {iso(arrived_ms)}", iterator)
                    return backlog if arrived_ms <= at_ms else None
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if code == "ProvisionedThroughputExceededException":
                return _Lag("refuses more reads; it has too many consumers", iterator)
            if code != "ExpiredIteratorException":
                raise
            iterator = ""
        return _Lag(_UNREAD, iterator)

    def _iterator(self, shard: str, start: dict[str, Any]) -> str:
        found = self._reader.get_shard_iterator(ShardId=shard, **self._stream, **start)
        return str(found["ShardIterator"])


def _start(partition: Partition | None, since_ms: int | None, cleared_ms: int) -> dict[str, Any]:
    """No later than the first record that may still reach intake."""
    if cleared_ms:
        # Not the partition's position, which on an idle shard may lie days of empty reads back.
        since_ms = max(cleared_ms - _MARGIN_MS, 0 if partition else since_ms or 0)
    elif partition:
        return _after(partition)
    if since_ms is None:
        return {"ShardIteratorType": "TRIM_HORIZON"}
    return {"ShardIteratorType": "AT_TIMESTAMP", "Timestamp": to_datetime(since_ms)}


def _after(partition: Partition) -> dict[str, Any]:
    position = str(partition.position)
    return {"ShardIteratorType": "AFTER_SEQUENCE_NUMBER", "StartingSequenceNumber": position}
