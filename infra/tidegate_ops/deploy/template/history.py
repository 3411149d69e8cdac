"""Reads a stack's earlier mappings, and from them decides each one's logical id and start.

A change of either replaces the mapping. CloudFormation updates a mapping in place where Lambda
cannot: it leaves a Kafka mapping on its old topic and group, and sends Amazon MQ's virtual host,
which an update may not hold. Such a change gets a new logical id. Anything else keeps the id and
the position that it has.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from tidegate.errors import TidegateError
from tidegate_ops.deploy.template.document import Call
from tidegate_ops.deploy.template.places import Places, from_metadata

MAPPING = "AWS::Lambda::EventSourceMapping"

_INTRINSICS = {"Ref": "Ref", "Fn::Sub": "Sub"}
_POSITION = ("StartingPosition", "StartingPositionTimestamp")
_FIXED = (
    "EventSourceArn",
    "SelfManagedEventSource",
    "Topics",
    "AmazonManagedKafkaEventSourceConfig",
    "SelfManagedKafkaEventSourceConfig",
)
_BEFORE_ANY_RECORD_S = 1


@dataclass(frozen=True)
class Pinned:
    """A mapping, as an earlier template has it or as the next one must."""

    logical_id: str
    properties: dict[str, Any]
    # With `start: latest`, the time to start at, or 0 for Lambda's LATEST. Else None.
    start_s: int | None

    @property
    def position(self) -> dict[str, Any]:
        return {key: self.properties[key] for key in _POSITION if key in self.properties}


@dataclass(frozen=True)
class History:
    stack: str
    mappings: tuple[Pinned, ...] = ()
    # False for a template in the folder, which the stack may not have been deployed from.
    is_certain: bool = True
    places: Places = field(default_factory=dict)  # where its sinks wrote before

    def find(self, first_id: str) -> Pinned | None:
        ids = re.compile(rf"{first_id}([0-9A-F]{{8}})?")
        return next((each for each in self.mappings if ids.fullmatch(each.logical_id)), None)


def start_parameter(logical_id: str) -> str:
    return f"{logical_id}Start"


def pin(first_id: str, wanted: dict[str, Any], history: History | None, now_s: int) -> Pinned:
    """`wanted` are the mapping's properties as the project file gives them.

    With no history the mapping may exist, so it gets what cannot replace one.
    """
    earlier = history.find(first_id) if history else None
    if earlier and _identity(earlier.properties) == _identity(wanted):
        return earlier
    suffix = hashlib.sha256(_identity(wanted).encode()).hexdigest()[:8].upper() if earlier else ""
    if not _starts_at_latest(wanted):
        start_s = None
    elif earlier and _name_read(earlier.properties) == _name_read(wanted):
        # Starting now would skip what the old mapping has not read. Intake drops the repeats.
        start_s = earlier.start_s or _BEFORE_ANY_RECORD_S
    else:
        # LATEST would miss what comes while the mapping is being created or updated.
        start_s = now_s if history else 0
    return Pinned(first_id + suffix, wanted, start_s)


def _identity(properties: dict[str, Any]) -> str:
    keys = properties.keys() - {"FunctionName"} if "Queues" in properties else _FIXED
    return json.dumps({key: properties.get(key) for key in keys}, sort_keys=True, default=repr)


def _name_read(properties: dict[str, Any]) -> object:
    """A topic or a stream is the same under another address."""
    return properties.get("Topics") or _source_arn(properties).rpartition("/")[2]


def _starts_at_latest(properties: dict[str, Any]) -> bool:
    """Where a time would do better. A DynamoDB stream's mapping takes none."""
    is_table = ":dynamodb:" in _source_arn(properties)
    return properties.get("StartingPosition") == "LATEST" and not is_table


def _source_arn(properties: dict[str, Any]) -> str:
    arn = properties.get("EventSourceArn", "")
    return arn.argument if isinstance(arn, Call) else str(arn)


def read_history(text: str, parameters: Mapping[str, str] | None = None) -> History:
    """`text` is as we wrote it, or as SAM uploaded it. Only a deployed stack has `parameters`."""
    yaml = YAML(typ="safe")
    yaml.Constructor = _Constructor
    try:
        template = yaml.load(text)
        values = {name: each["Default"] for name, each in template.get("Parameters", {}).items()}
        mappings = tuple(
            _mapping(name, _with_calls(body["Properties"]), values | dict(parameters or {}))
            for name, body in template["Resources"].items()
            # One with a condition is of example brokers, and was not created.
            if body["Type"] == MAPPING and "Condition" not in body
        )
        places = from_metadata(template.get("Metadata", {}))
        stack = template["Outputs"]["Stack"]["Value"]
        return History(stack, mappings, parameters is not None, places)
    except (YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise TidegateError("it is not a template as Tidegate writes it") from None


def _mapping(name: str, properties: dict[str, Any], values: dict[str, Any]) -> Pinned:
    unpinned = 0 if _starts_at_latest(properties) else None
    pinned = values.get(start_parameter(name))
    return Pinned(name, properties, unpinned if pinned is None else int(pinned))


def _with_calls(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_calls(each) for each in value]
    if not isinstance(value, dict):
        return value
    for key, function in _INTRINSICS.items():
        if list(value) == [key]:
            return Call(function, value[key])
    return {key: _with_calls(each) for key, each in value.items()}


class _Constructor(SafeConstructor):
    """Reads `!Ref StateTable` and its like."""


_Constructor.add_multi_constructor("!", lambda _, function, node: Call(function, node.value))
