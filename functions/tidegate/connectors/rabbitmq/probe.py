"""A queue on Amazon MQ, which Lambda reads. Only its management API counts what Lambda holds.

A queue is first in, first out, so the messages of one time are committed once as many have been
acknowledged, or once the queue is empty.
"""

from base64 import b64encode
from urllib.parse import quote
from urllib.request import Request, urlopen

import msgspec

from tidegate.connectors.access import TIMEOUT_S, BrokerError, login_of
from tidegate.connectors.probe import EndOffsets, Probe
from tidegate.project.source_types.brokers import RabbitMqSource
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS, iso

# RabbitMQ gathers its statistics every five seconds.
_STATISTICS_LAG_MS = 10 * SECOND_MS


class _Totals(msgspec.Struct, frozen=True):
    ack: int = 0


class _Queue(msgspec.Struct):
    messages: int  # ready, or delivered and not yet acknowledged
    message_stats: _Totals = _Totals()


class AmazonMqProbe(Probe[RabbitMqSource]):
    def __init__(self, rt: Runtime, pipe: str, source: RabbitMqSource) -> None:
        super().__init__(rt, pipe, source)
        self._at_ms = rt.now_ms() - _STATISTICS_LAG_MS
        self._queue = _look_at(rt, source)

    def end_offsets(self) -> EndOffsets:
        end = self._queue.message_stats.ack + self._queue.messages
        return EndOffsets(self._at_ms, {"ack": end})

    def behind(self, ends: EndOffsets, first: EndOffsets) -> list[str]:
        left = min(self._queue.messages, ends.marks["ack"] - self._queue.message_stats.ack)
        if left <= 0:
            return []
        queue = self._source.queue
        return [f"queue {queue} holds {left:,} messages from before {iso(ends.at_ms)}"]


def _look_at(rt: Runtime, source: RabbitMqSource) -> _Queue:
    login = login_of(rt, source.auth)
    if login is None:
        raise BrokerError("Amazon MQ needs a login; add auth: {secret: NAME} to the source")
    broker_id = str(source.broker).rpartition(":")[2]
    instance = rt.services.client("mq").describe_broker(BrokerId=broker_id)["BrokerInstances"][0]
    path = "/".join(quote(name, safe="") for name in (source.vhost, source.queue))
    request = Request(f"{instance['ConsoleURL'].rstrip('/')}/api/queues/{path}")
    credentials = b64encode(f"{login.username}:{login.password}".encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {credentials}")
    with urlopen(request, timeout=TIMEOUT_S) as response:
        return msgspec.json.decode(response.read(), type=_Queue)
