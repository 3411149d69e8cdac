"""Finds the sinks whose objects a deployment would give another suffix."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tidegate.lake.formats import FORMATS, object_suffix
from tidegate.project.model import Project
from tidegate.project.sinks import Sink
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.catalog import last_object

_BEFORE_SUFFIX = re.compile(r"(?s).*\d{13}_[A-Za-z0-9]{8}")


class SuffixChange(NamedTuple):
    sink: str
    old: str
    new: str
    keep: list[str]  # the settings that keep the old suffix

    def describe(self) -> str:
        old, new = self.old or "no suffix", self.new or "no suffix"
        return (
            f"sink {self.sink} has objects with {old}, and its next would have {new}, so a reader "
            f"that picks objects by suffix would miss some; to keep {old}, give the sink "
            + " and ".join(f"`{line}`" for line in self.keep)
        )


def suffix_changes(rt: Runtime, project: Project, held: Collection[str]) -> Iterator[SuffixChange]:
    """`rt` has the deployed project. `held` names its parts that have pending data."""
    for name, sink in project.sinks.items():
        before = None if sink.table else _settings_before(rt, name, sink, held)
        if not before or before.table:
            continue  # a table's readers find its files through its metadata
        if (old := object_suffix(before)) != (new := object_suffix(sink)):
            yield SuffixChange(name, old, new, _lines_to_keep(before, sink))


def _settings_before(rt: Runtime, name: str, sink: Sink, held: Collection[str]) -> Sink | None:
    """Those of the objects that this sink has, or that lie in its directory under another name."""
    deployed = rt.project.sinks
    if name not in deployed and (last := last_object(rt, name)):
        suffix = _BEFORE_SUFFIX.sub("", last.key)
        return sink.model_copy(
            update={"format": last.format, "compression": last.compression, "suffix": suffix}
        )
    renamed = [
        other
        for other, old in deployed.items()
        if not old.table
        and (old.bucket, old.path.strip("/")) == (sink.bucket, sink.path.strip("/"))
    ]
    for other in [name] if name in deployed else renamed:
        if f"sink:{other}" in held or last_object(rt, other):
            return deployed[other]
    return None


def _lines_to_keep(before: Sink, after: Sink) -> list[str]:
    """The old suffix alone, on objects of another format or codec, would mislead readers."""
    lines = [f"format: {before.format}"] if before.format != after.format else []
    if not FORMATS[before.format].compresses_inside and before.compression != after.compression:
        lines.append(f"compression: {before.compression}")
    suffix = object_suffix(before) or '""'
    return [*lines, f"suffix: {suffix}"]
