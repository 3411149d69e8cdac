"""The queues, on SQS."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tidegate.backends.aws.clients import Clients, as_outage
from tidegate.backends.limits import check_message
from tidegate.backends.ports import MESSAGE_MAX_BYTES, Message
from tidegate.errors import UnavailableError
from tidegate.times import SECOND_MS

_BATCH_MESSAGES = 10


class SqsQueue:
    def __init__(self, clients: Clients, urls: Mapping[str, str]) -> None:
        self._clients = clients
        self._urls = urls

    def send(self, queue: str, messages: Sequence[Message]) -> None:
        if queue not in self._urls:
            raise UnavailableError(f"the stack has no {queue} queue; deploy it again")
        for message in messages:
            check_message(message)
        for batch in _batches(messages):
            self._send_batch(queue, [_entry(n, message) for n, message in enumerate(batch)])

    def _send_batch(self, queue: str, entries: list[dict[str, Any]]) -> None:
        client = self._clients.store("sqs")
        for _ in self._clients.tries(f"a message to the {queue} queue"):
            with as_outage(f"the {queue} queue"):
                reply = client.send_message_batch(QueueUrl=self._urls[queue], Entries=entries)
            failed = {failure["Id"] for failure in reply.get("Failed", [])}
            if not (entries := [entry for entry in entries if entry["Id"] in failed]):
                break


def _entry(number: int, message: Message) -> dict[str, Any]:
    # Rounded up: a worker that starts early would find nothing due.
    delay_s = -(-message.delay_ms // SECOND_MS)
    return {"Id": str(number), "MessageBody": message.body, "DelaySeconds": delay_s}


def _batches(messages: Sequence[Message]) -> Iterator[list[Message]]:
    """A whole batch has the size limit of one message."""
    batch: list[Message] = []
    total_bytes = 0
    for message in messages:
        size_bytes = len(message.body.encode())
        if len(batch) == _BATCH_MESSAGES or total_bytes + size_bytes > MESSAGE_MAX_BYTES:
            yield batch
            batch, total_bytes = [], 0
        batch.append(message)
        total_bytes += size_bytes
    if batch:
        yield batch
