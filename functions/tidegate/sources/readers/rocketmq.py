"""RocketMQ 5, as a simple consumer. What is not acknowledged comes again after a while."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import grpc

from tidegate.brokers.access import TIMEOUT_S, BrokerError
from tidegate.brokers.rocketmq import client_settings, load_client, name_of, queues_of
from tidegate.events.record import Record
from tidegate.observability import logger
from tidegate.project.sources import RocketMqSource, group_of, origin_of, start_time_ms
from tidegate.runtime import Runtime
from tidegate.sources import rocketmq
from tidegate.sources.polled import Progress
from tidegate.sources.readers.base import Ends, Reader
from tidegate.times import SECOND_MS

_RECEIVE_MAX = 32  # the broker's limit
_LONG_POLL_S = 5  # the proxy's least
_INVISIBLE_S = 60
_ACKNOWLEDGING_MAX = 8


class RocketMqReader(Reader):
    _consumer: Any
    # A FIFO group gets no more until these are acknowledged.
    window = _RECEIVE_MAX

    def __init__(self, rt: Runtime, pipe: str, source: RocketMqSource, bookmark: bytes) -> None:
        self._rt = rt
        self._source = source
        self._client = load_client()
        self._group = group_of(rt.project.name, rt.stack, pipe, source)
        self._bookmark = origin_of(source).encode()
        self._is_new = bookmark != self._bookmark
        self._start_ms = start_time_ms(source.start, rt.project.zone()) or 0
        self._asked = min(_RECEIVE_MAX, source.batch.count)
        self._receiving: dict[Any, tuple[int, Future[list[Any]]]] = {}  # by queue: since when
        self._drained_ms: dict[Any, int] = {}
        self._messages: deque[Any] = deque()
        self._unacknowledged: dict[str, Any] = {}
        self._read_count = 0
        self._ends = Ends()
        # What an earlier poller took, and did not acknowledge, is hidden until then.
        self._all_visible_ms = rt.now_ms() + (_INVISIBLE_S + _LONG_POLL_S) * SECOND_MS

    def open(self) -> None:
        tags = self._client.FilterExpression(self._source.tag or "*")
        self._consumer = self._client.SimpleConsumer(
            consumer_group=self._group,
            subscription={self._source.topic: tags},
            await_duration=_LONG_POLL_S,
            **client_settings(self._rt, self._source),
        )
        self._consumer.startup()
        queues = self._queues()
        is_placed = not self._is_new or all(self._place_group(queue) for queue in queues)
        if not is_placed and self._source.start != "latest":
            logger.warning(
                f"This RocketMQ does not let a client choose where group {self._group} starts; "
                f"to start at {self._source.start}, use mqadmin resetOffsetByTime"
            )

    def _queues(self) -> list[Any]:
        queues = queues_of(self._consumer, self._source)
        readable = [queue for queue in queues if queue.is_readable() and queue.is_master_broker()]
        if not readable:
            raise BrokerError(f"{name_of(self._source)} has no queue that may be read")
        return readable

    def _place_group(self, queue: Any) -> bool:
        """Move a group that has no offset to `start`. False if the server cannot do that."""
        service, codes = self._client.grpc_protocol.service_pb2, self._client.grpc_protocol.Code
        here = {"message_queue": queue.message_queue0()}
        ours = here | {"group": {"name": self._group}}
        known = self._call(queue, "GetOffset", service.GetOffsetRequest(**ours))
        if known is None or (known.status.code == codes.OK and known.offset >= 0):
            return known is not None
        policy = {"latest": "END", "earliest": "BEGINNING"}.get(self._source.start, "TIMESTAMP")
        query = service.QueryOffsetRequest(query_offset_policy=policy, **here)
        query.timestamp.FromMilliseconds(self._start_ms)
        found = self._call(queue, "QueryOffset", query)
        if found is None or found.status.code != codes.OK:
            return False
        update = service.UpdateOffsetRequest(offset=found.offset, **ours)
        moved = self._call(queue, "UpdateOffset", update)
        return moved is not None and moved.status.code == codes.OK

    def _call(self, queue: Any, method: str, request: Any) -> Any:
        """A call of the protocol that the client has no method for. None if the server has none."""
        rpc = self._consumer.rpc_client

        async def call() -> Any:
            stub = rpc.retrieve_or_create_channel(queue.endpoints).async_stub
            metadata = self._consumer.sign()
            return await getattr(stub, method)(request, metadata=metadata, timeout=TIMEOUT_S)

        try:
            return self._start(call()).result()
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                return None
            raise

    def _start(self, call: Coroutine[Any, Any, Any]) -> Future[Any]:
        """Run a call on the client's loop. Closing the client cancels it.

        The client's own `_async` methods answer through threads that its shutdown has ended by
        then, so a call in flight would print a traceback.
        """
        loop = self._consumer.rpc_client.get_channel_io_loop()
        return asyncio.run_coroutine_threadsafe(call, loop)

    def read(self, wait_s: float) -> Record | None:
        if not self._messages:
            self._receive(wait_s)
        while self._messages:
            message = self._messages.popleft()
            self._read_count += 1
            if message.message_id in self._unacknowledged:
                # It came again while it waits for a retry. Only its newest receipt is valid.
                self._unacknowledged[message.message_id] = message
                continue
            self._unacknowledged[message.message_id] = message
            return _record(message)
        return None

    def _receive(self, wait_s: float) -> None:
        """Each queue has a long poll of its own: the client's `receive` tries one at random."""
        for queue in self._queues():
            if queue not in self._receiving:
                request = self._consumer._receive_req(
                    self._source.topic, queue, self._asked, False, _INVISIBLE_S, _LONG_POLL_S
                )
                since_ms, timeout_s = self._rt.now_ms(), _LONG_POLL_S + TIMEOUT_S
                answer = self._start(self._consumer._receive_coroutine(queue, request, timeout_s))
                self._receiving[queue] = (since_ms, answer)
        wait([answer for _, answer in self._receiving.values()], wait_s, FIRST_COMPLETED)
        for queue, (since_ms, answer) in list(self._receiving.items()):
            if answer.done():
                del self._receiving[queue]
                if isinstance(error := answer.exception(), grpc.RpcError):
                    raise BrokerError(f"{name_of(self._source)}: {error.details()}") from error
                self._messages += (messages := answer.result())
                if len(messages) < self._asked:
                    self._drained_ms[queue] = since_ms

    def acknowledge(self, records: Sequence[Record]) -> None:
        messages = [self._unacknowledged.pop(record.id) for record in records]
        with ThreadPoolExecutor(_ACKNOWLEDGING_MAX) as pool:
            list(pool.map(self._acknowledge, messages))

    def _acknowledge(self, message: Any) -> None:
        try:
            self._consumer.ack(message)
        except self._client.v5.exception.ClientException as error:
            # If it took us too long, the message comes again, and nothing is lost.
            if error.code != self._client.grpc_protocol.Code.INVALID_RECEIPT_HANDLE:
                raise

    def progress(self) -> Progress:
        """A queue that gives fewer messages than were asked for had no more at the time."""
        drained_ms = min(self._drained_ms.get(queue, 0) for queue in self._queues())
        if drained_ms >= self._all_visible_ms:
            self._ends.fix(drained_ms, self._read_count + len(self._messages))
        return Progress(self._ends.caught_up_ms(self._read_count), self._bookmark)

    def close(self) -> None:
        if hasattr(self, "_consumer"):
            self._consumer.shutdown()


def _record(message: Any) -> Record:
    return rocketmq.record(
        topic=message.topic,
        message_id=message.message_id,
        tag=message.tag,
        keys=sorted(message.keys),
        group=message.message_group,
        born_ms=message.born_timestamp,
        properties=message.properties,
        body=message.body,
    )
