"""Sends messages on to a queue, a topic or a bus. At least once: a retry repeats the batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from tidegate.connectors.access import BrokerError, require_client
from tidegate.connectors.connector import connector_of, load
from tidegate.project.sources import Address
from tidegate.runtime.invocation import Runtime

_ENTRIES_MAX = 10  # in one request, to SQS or to EventBridge

T = TypeVar("T")


class Outgoing(NamedTuple):
    id: str
    body: bytes  # one JSON value
    group: str  # the order key; empty if there is none


def forward(rt: Runtime, address: Address, messages: Sequence[Outgoing]) -> None:
    """Raises `TidegateError` unless every message was accepted."""
    if not messages:
        return
    if placeholder := address.placeholder:
        raise BrokerError(f"{placeholder} is only an example; name a real broker in the project")
    require_client(address)
    producer = connector_of(address).producer
    assert producer
    load(producer)(rt, address, messages)


def in_requests(
    entries: Sequence[T], size_of: Callable[[T], int], bytes_max: int
) -> Iterator[list[T]]:
    """Cut entries into requests. One that fits in none fails before any is sent."""
    sizes = [size_of(entry) for entry in entries]
    if max(sizes) > bytes_max:
        raise BrokerError(
            f"a message has {max(sizes):,} bytes, and the destination takes {bytes_max:,}; "
            "make it smaller with a transform"
        )
    request: list[T] = []
    request_bytes = 0
    for entry, size_bytes in zip(entries, sizes, strict=True):
        if len(request) == _ENTRIES_MAX or request_bytes + size_bytes > bytes_max:
            yield request
            request, request_bytes = [], 0
        request.append(entry)
        request_bytes += size_bytes
    yield request
