"""Where each sink's objects lie, which is where a replay or an erase may delete."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.lake.paths import parse_template
from tidegate.project.sinks import Sink
from tidegate_ops.deploy.template.document import Row

# The key in the template's Metadata, by which the next deployment learns of them.
_EARLIER = "EarlierPlaces"

# How a sink's objects are named: 13 digits of time, and 8 letters.
_OBJECT_NAME = f"{'?' * 13}_{'?' * 8}"


class Place(NamedTuple):
    bucket: str | None  # None for the lake
    path: str

    @property
    def pattern(self) -> str:
        """What its keys start with, as IAM spells it."""
        template = parse_template(self.path)
        if not template.layout:
            return _OBJECT_NAME
        return re.sub(r"[*?$]", r"${\g<0>}", template.fixed_prefix)

    def holds(self, bucket: str | None, key: str) -> bool:
        directory = key[: key.rfind("/") + 1]
        return bucket == self.bucket and parse_template(self.path).can_give(directory)


Places = Mapping[str, Sequence[Place]]  # by sink


def place_of(sink: Sink) -> Place:
    return Place(sink.bucket, sink.path)


def as_metadata(earlier: Places) -> dict[str, Any]:
    noted = {
        sink: [Row({"Bucket": bucket} if bucket else {}, Path=path) for bucket, path in places]
        for sink, places in earlier.items()
    }
    return {_EARLIER: noted} if noted else {}


def from_metadata(metadata: Mapping[str, Any]) -> Places:
    return {
        sink: [Place(each.get("Bucket"), each["Path"]) for each in places]
        for sink, places in metadata.get(_EARLIER, {}).items()
    }
