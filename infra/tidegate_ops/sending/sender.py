"""Delivers lines to a pipe, a batch at a time, as its source would."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tidegate.errors import TidegateError, UnavailableError, UsageError
from tidegate.observability import about
from tidegate.pipes.intake import take_in
from tidegate.pipes.journal import read_head
from tidegate.project.sources import Source
from tidegate.runtime import Runtime
from tidegate.sources.cdc import BINLOG_LANE
from tidegate.sources.kinesis import shard_named
from tidegate.sources.reading import Event, Payload
from tidegate.sources.registry import has_positions, records_of
from tidegate.sources.sending import batches, events_for
from tidegate_ops.sending.lines import Line
from tidegate_ops.sending.memory import with_first_times

REFUSALS_SHOWN_MAX = 20

_RETRY = "a transform asked to try again, or met an outage"


@dataclass
class Report:
    pipe: str
    sent: int = 0
    refused: int = 0
    # The first few, each as {"line", "reason"}.
    refusals: list[dict[str, object]] = field(default_factory=list)
    partition: int | None = None
    first_offset: int | None = None


class Sender:
    def __init__(self, rt: Runtime, pipe: str, partition: int | None, offset: int | None) -> None:
        self._rt = rt
        self._pipe = pipe
        self._source = rt.project.pipe(pipe).source
        _check_options(pipe, self._source, partition, offset)
        self._partition = partition or 0
        # A deployed pipe's next offsets belong to its real source, whose records would be taken
        # for duplicates of ours. So there we claim offsets only when told which.
        claims_offsets = has_positions(self._source) and (rt.is_local or offset is not None)
        self._lane = _lane(self._source, self._partition) if claims_offsets else None
        self._offset = self._held() + 1 if offset is None else offset
        self._numbers: deque[int] = deque()
        self.report = Report(pipe)
        if claims_offsets:
            self.report.partition, self.report.first_offset = self._partition, self._offset

    def send(self, lines: Iterable[Line]) -> None:
        bodies = self._bodies(lines)
        try:
            for batch in batches(self._rt, self._pipe, bodies, self._partition, self._offset):
                self._rt = self._rt.lasting()
                with about(pipe=self._pipe):
                    reasons = self._deliver(batch)
                for reason in reasons:
                    self._count(reason)
        except TidegateError as error:
            if not self.report.sent:
                raise
            failure = UsageError if isinstance(error, UsageError) else TidegateError
            raise failure(f"{error} (the {self.report.sent:,} before it were sent)") from None

    def _bodies(self, lines: Iterable[Line]) -> Iterator[bytes]:
        for line in lines:
            self._numbers.append(line.number)
            yield line.body

    def _held(self) -> int:
        lanes = read_head(self._rt, self._pipe).value.lanes
        return lanes[self._lane].position if self._lane in lanes else -1

    def _deliver(self, batch: Sequence[Payload]) -> list[str | None]:
        """For each payload, why it was not taken. Each gives one record."""
        rt, pipe = self._rt, self._pipe
        if self._lane:
            batch = with_first_times(rt, pipe, self._lane, self._held(), batch)
        [event] = events_for(rt, pipe, batch)
        if self._source.type == "http":
            return [_post(rt, pipe, event)]
        records = list(records_of(rt, pipe, event))
        if has_positions(self._source) and not self._lane:
            for record, payload in zip(records, batch, strict=True):
                record.id, record.position = payload.id, None
        put_off = {id(record) for record in take_in(rt, pipe, records)}
        return [_RETRY if id(record) in put_off else None for record in records]

    def _count(self, reason: str | None) -> None:
        number = self._numbers.popleft()
        if reason is None:
            self.report.sent += 1
            return
        if self._lane:
            # To go on would move the lane past this record, and lose it.
            raise UnavailableError(f"line {number}: {reason}; send the file again from that line")
        self.report.refused += 1
        if self.report.refused <= REFUSALS_SHOWN_MAX:
            self.report.refusals.append({"line": number, "reason": reason})


def _post(rt: Runtime, pipe: str, event: Event) -> str | None:
    # Imported here: only webhooks need Chalice.
    from tidegate.handlers import http

    response = http.handle(rt, event)
    if response["statusCode"] == 202:
        return None
    reason = f"{response['statusCode']} {json.loads(response['body']).get('error', 'error')}"
    if response["statusCode"] == 503 and read_head(rt, pipe).value.state != "enabled":
        raise UnavailableError(f"pipe {pipe} is disabled; run `tidegate enable {pipe}`")
    return reason


def _check_options(pipe: str, source: Source, partition: int | None, offset: int | None) -> None:
    positioned = has_positions(source)
    if offset is not None and not positioned:
        raise UsageError(f"the source of pipe {pipe} has no offsets; leave --offset out")
    is_binlog = source.type == "cdc" and source.mysql is not None
    is_fifo = source.type == "sqs" and source.fifo
    if partition and not (is_fifo or (positioned and not is_binlog)):
        raise UsageError(f"the source of pipe {pipe} has no partitions; leave --partition out")


def _lane(source: Source, partition: int) -> str:
    if source.type == "kafka":
        return str(partition)
    return BINLOG_LANE if source.type == "cdc" and source.mysql else shard_named(partition)
