"""Decides a mapping's logical id and where it starts. A change of either replaces the mapping.

CloudFormation updates a mapping in place where Lambda cannot: it leaves a Kafka mapping on its
old topic and group, and sends Amazon MQ's virtual host, which an update may not hold. Such a
change gets a new logical id. Anything else keeps the id and the position that it has.
"""

import hashlib
import json
from typing import Any, NamedTuple

from tidegate_ops.deploy.template.history import History, source_arn, starts_at_latest

_POSITION = ("StartingPosition", "StartingPositionTimestamp")
_FIXED = (
    "EventSourceArn",
    "SelfManagedEventSource",
    "Topics",
    "AmazonManagedKafkaEventSourceConfig",
    "SelfManagedKafkaEventSourceConfig",
)
_BEFORE_ANY_RECORD_S = 1


class Pin(NamedTuple):
    logical_id: str
    position: dict[str, Any]
    # For `start: latest`, the time to start at, or 0 for Lambda's LATEST. Else None.
    start_s: int | None


def pin(first_id: str, wanted: dict[str, Any], history: History | None, now_s: int) -> Pin:
    """`wanted` are the mapping's properties as the project file gives them.

    With no history the mapping may exist, so it gets what cannot replace one.
    """
    earlier = history.find(first_id) if history else None
    if earlier and _identity(earlier.properties) == _identity(wanted):
        return Pin(earlier.logical_id, _position(earlier.properties), earlier.pinned_s)
    suffix = hashlib.sha256(_identity(wanted).encode()).hexdigest()[:8].upper() if earlier else ""
    if not starts_at_latest(wanted):
        start_s = None
    elif earlier and _name_read(earlier.properties) == _name_read(wanted):
        # Starting now would skip what the old mapping has not read. Intake drops the repeats.
        start_s = earlier.pinned_s or _BEFORE_ANY_RECORD_S
    else:
        # LATEST would miss what comes while the mapping is being created or updated.
        start_s = now_s if history else 0
    return Pin(first_id + suffix, _position(wanted), start_s)


def _identity(properties: dict[str, Any]) -> str:
    keys = properties.keys() - {"FunctionName"} if "Queues" in properties else _FIXED
    return json.dumps({key: properties.get(key) for key in keys}, sort_keys=True, default=repr)


def _position(properties: dict[str, Any]) -> dict[str, Any]:
    return {key: properties[key] for key in _POSITION if key in properties}


def _name_read(properties: dict[str, Any]) -> object:
    """A topic or a stream is the same under another address."""
    return properties.get("Topics") or source_arn(properties).rpartition("/")[2]
