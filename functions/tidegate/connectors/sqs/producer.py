"""To an SQS queue, standard or FIFO."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from tidegate.backends.ports import MESSAGE_MAX_BYTES
from tidegate.connectors.access import BrokerError, talking_to
from tidegate.connectors.producer import Outgoing, in_requests
from tidegate.connectors.sqs.client import queue_url
from tidegate.project.source_types.aws import SqsAddress
from tidegate.runtime.invocation import Runtime

_TRIES = 3
_REFUSED_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_GROUP_ID = re.compile(r"[!-~]{1,128}")


def send(rt: Runtime, address: SqsAddress, messages: Sequence[Outgoing]) -> None:
    entries = [_entry(number, message, address.fifo) for number, message in enumerate(messages)]
    with talking_to(f"SQS queue {address.queue}"):
        sqs = rt.services.client("sqs")
        url = queue_url(sqs, address.queue)
        for request in in_requests(entries, _size_bytes, MESSAGE_MAX_BYTES):
            _send_request(sqs, url, request)


def _entry(number: int, message: Outgoing, fifo: bool) -> dict[str, str]:
    # In JSON these can stand only inside a string, where the escape means the same.
    body = _REFUSED_CHARACTERS.sub(lambda found: f"\\u{ord(found[0]):04x}", message.body.decode())
    entry = {"Id": str(number), "MessageBody": body}
    if fifo:
        # With the body in it, two targets' dead letters of one event are not taken for repeats.
        identity = hashlib.sha256(message.id.encode() + b"\0" + message.body).hexdigest()
        entry["MessageDeduplicationId"] = identity
        entry["MessageGroupId"] = _group_id(message.group) if message.group else identity
    return entry


def _group_id(group: str) -> str:
    return group if _GROUP_ID.fullmatch(group) else hashlib.sha256(group.encode()).hexdigest()


def _size_bytes(entry: dict[str, str]) -> int:
    return len(entry["MessageBody"].encode())


def _send_request(sqs: Any, url: str, entries: list[dict[str, str]]) -> None:
    """SQS answers 200 though some entries failed. Only those are sent again."""
    for _ in range(_TRIES):
        failures = sqs.send_message_batch(QueueUrl=url, Entries=entries).get("Failed")
        if not failures:
            return
        if any(failure["SenderFault"] for failure in failures):
            break
        failed = {failure["Id"] for failure in failures}
        entries = [entry for entry in entries if entry["Id"] in failed]
    reason = f"{failures[0]['Code']} {failures[0].get('Message', '')}".strip()
    raise BrokerError(f"SQS queue {url} refused {len(failures)} of the messages: {reason}")
