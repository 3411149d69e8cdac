"""To an EventBridge bus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from botocore.exceptions import ClientError

from tidegate.connectors.access import BrokerError, talking_to
from tidegate.connectors.producer import Outgoing, in_requests
from tidegate.project.source_types.aws import EventBridgeAddress
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS

_REQUEST_MAX_BYTES = 1_000_000
_DETAIL_TYPE_MAX_CHARACTERS = 128
_TRIES = 3
_ASK_EVERY_MS = 10 * SECOND_MS

_asked_ms: dict[tuple[Path, str], int] = {}  # by project and bus


class _CloudEvent(msgspec.Struct):
    specversion: str
    type: str


def send(rt: Runtime, address: EventBridgeAddress, messages: Sequence[Outgoing]) -> None:
    source = address.source or f"tidegate.{rt.project.name}"
    shared = {"EventBusName": address.bus, "Source": source}
    entries = [
        shared | {"DetailType": _detail_type(message.body), "Detail": _detail(message.body)}
        for message in messages
    ]
    with talking_to(f"event bus {address.bus}"):
        events = rt.services.client("events")
        _require_bus(rt, events, address.bus)
        for request in in_requests(entries, _size_bytes, _REQUEST_MAX_BYTES):
            _put_request(events, address.bus, request)


def _require_bus(rt: Runtime, events: Any, bus: str) -> None:
    """EventBridge accepts events for a bus that does not exist, and drops them."""
    asked_ms = _asked_ms.get((rt.root, bus))
    if asked_ms is not None and 0 <= rt.now_ms() - asked_ms < _ASK_EVERY_MS:
        return
    try:
        events.describe_event_bus(Name=bus)
    except ClientError as error:
        code = error.response["Error"]["Code"]
        if code == "ResourceNotFoundException":
            raise BrokerError(
                f"there is no event bus {bus} in this region; create it, or mend its name"
            ) from None
        # Another account may let us put events and no more.
        if code != "AccessDeniedException":
            raise
    _asked_ms[rt.root, bus] = rt.now_ms()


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
