"""To an EventBridge bus."""

from collections.abc import Sequence
from typing import Any

import msgspec

from tidegate.brokers.access import BrokerError, talking_to
from tidegate.pipes.forwarders.send import Outgoing, in_requests
from tidegate.project.sources import EventBridgeAddress
from tidegate.runtime import Runtime

_ENTRIES_MAX = 10
_REQUEST_MAX_BYTES = 1_000_000
_DETAIL_TYPE_MAX_CHARACTERS = 128
_TRIES = 3


class _CloudEvent(msgspec.Struct):
    specversion: str
    type: str


def send(rt: Runtime, address: EventBridgeAddress, messages: Sequence[Outgoing]) -> None:
    shared = {
        "EventBusName": address.bus,
        "Source": address.source or f"tidegate.{rt.project.name}",
    }
    entries = [
        shared | {"DetailType": _detail_type(message.body), "Detail": _detail(message.body)}
        for message in messages
    ]
    with talking_to(f"event bus {address.bus}"):
        events = rt.services.client("events")
        for request in in_requests(
            entries, _size_bytes, count_max=_ENTRIES_MAX, bytes_max=_REQUEST_MAX_BYTES
        ):
            _put_request(events, address.bus, request)


def _detail(body: bytes) -> str:
    """EventBridge takes only an object."""
    return body.decode() if body.startswith(b"{") else f'{{"data":{body.decode()}}}'


def _detail_type(body: bytes) -> str:
    try:
        own_type = msgspec.json.decode(body, type=_CloudEvent).type
    except msgspec.DecodeError:
        own_type = ""
    return own_type[:_DETAIL_TYPE_MAX_CHARACTERS] or "tidegate.event"


def _size_bytes(entry: dict[str, str]) -> int:
    return sum(len(entry[field].encode()) for field in ("Source", "DetailType", "Detail"))


def _put_request(events: Any, bus: str, entries: list[dict[str, str]]) -> None:
    """EventBridge answers entry by entry, in their order. Only the failed ones are sent again."""
    for _ in range(_TRIES):
        results = events.put_events(Entries=entries)["Entries"]
        failures = [pair for pair in zip(entries, results, strict=True) if pair[1].get("ErrorCode")]
        if not failures:
            return
        entries = [entry for entry, _ in failures]
    result = failures[0][1]
    reason = f"{result['ErrorCode']} {result.get('ErrorMessage', '')}".strip()
    raise BrokerError(f"event bus {bus} refused {len(failures)} of the events: {reason}")
