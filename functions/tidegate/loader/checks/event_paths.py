"""Refuses a path or a pattern that a pipe's events cannot have.

At run time such a mistake is silent: a mask hides nothing, and a filter drops everything.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tidegate.connectors.connector import connector_of, event_layout
from tidegate.events.credentials import NEVER_STORED, is_credential
from tidegate.events.layouts import PAYLOAD_FIELDS
from tidegate.events.paths import compile_path, spell_path
from tidegate.events.paths.selectors import Key
from tidegate.events.patterns import pattern_fields
from tidegate.events.templates import lookups_in
from tidegate.lake.paths import parse_template
from tidegate.lake.placement import content_path
from tidegate.loader.checks import event_shapes
from tidegate.loader.checks.event_shapes import SCALAR, DeadEnd, Shape
from tidegate.loader.checks.findings import Finding, nearest
from tidegate.project.model import Project
from tidegate.project.pipes import Pipe
from tidegate.project.sinks import Sink
from tidegate.project.transforms import Step
from tidegate.project.values import KeyPath

# What a rule's pattern calls them, for those who bring one along.
_EVENTBRIDGE_NAMES: dict[Key, str] = {"detail": "data", "detail-type": "type"}


class _Read(NamedTuple):
    key_path: KeyPath
    steps: tuple[Key, ...]  # of a path with wildcards, those before the first
    is_pattern: bool = False
    is_mask: bool = False
    tail: str = ""  # what follows those steps

    def spelt(self, steps: Sequence[Key], tail: str = "") -> str:
        return ".".join(map(str, steps)) if self.is_pattern else spell_path(steps) + tail


def check_event_paths(project: Project) -> Iterator[Finding]:
    for name, pipe in project.pipes.items():
        for shape, read in _reads(project, pipe, ("pipes", name)):
            _, end = event_shapes.follow(shape, read.steps)
            if end and (end.is_certain or not takes_cloudevents(pipe)):
                yield _unreachable(name, pipe, read, end)
            elif reason := _why_withheld(pipe, read):
                yield Finding(read.key_path, *reason)
        connector = connector_of(pipe.source)
        if connector.why_no_ids and pipe.dedupe and pipe.dedupe.key == "$.id":
            problem = f"{connector.why_no_ids}, so each delivery has a new $.id and none is dropped"
            fix = f"use a key in the payload, as in $.data.{connector.layout.payload}.id"
            yield Finding(("pipes", name, "dedupe", "key"), problem, fix)


def _reads(project: Project, pipe: Pipe, key_path: KeyPath) -> Iterator[tuple[Shape, _Read]]:
    """Each path and pattern field, with the shape that the event has there."""
    shape = event_shapes.of_source(pipe.source)
    if pipe.dedupe:
        yield shape, _path((*key_path, "dedupe", "key"), pipe.dedupe.key)
    yield from ((shape, read) for read in _pattern((*key_path, "filter"), pipe.filter))
    for index, step in enumerate(pipe.transform):
        yield from ((shape, read) for read in _step((*key_path, "transform", index), step))
        shape = event_shapes.after(shape, step)
    for index, target in enumerate(pipe.to):
        reads = list(_pattern((*key_path, "to", index, "when"), target.when))
        if target.sink in project.sinks:
            reads += _sink(("sinks", target.sink), pipe, project.sinks[target.sink])
        yield from ((shape, read) for read in reads)


def _path(key_path: KeyPath, text: str) -> _Read:
    steps = compile_path(text).leading_steps
    start = spell_path(steps)
    return _Read(key_path, steps, tail=text.removeprefix(start) if text.startswith(start) else "")


def _pattern(key_path: KeyPath, pattern: Any) -> Iterator[_Read]:
    for field in sorted(pattern_fields(pattern)) if isinstance(pattern, dict) else ():
        yield _Read(key_path, field, is_pattern=True)


def _step(key_path: KeyPath, step: Step) -> Iterator[_Read]:
    if step.mask:
        yield _path((*key_path, "mask", "path"), step.mask.path)._replace(is_mask=True)
    if step.split:
        yield _path((*key_path, "split", "path"), step.split.path)
    if step.enrich:
        yield _path((*key_path, "enrich", "key"), step.enrich.key)
    if step.map:
        yield from (_path((*key_path, "map", "to"), path.text) for path in lookups_in(step.map.to))


def content_of(pipe: Pipe, sink: Sink) -> str:
    return content_path(sink, event_layout(pipe.source))


def _sink(key_path: KeyPath, pipe: Pipe, sink: Sink) -> Iterator[_Read]:
    yield _path((*key_path, "content"), content_of(pipe, sink))
    if sink.version:
        yield _path((*key_path, "version"), sink.version)
    yield from _pattern((*key_path, "delete_when"), sink.delete_when)
    if sink.time != "processing":
        yield _path((*key_path, "time"), sink.time)
    with suppress(ValueError):  # The sink's own check reports it.
        for text, _ in parse_template(sink.path).lookups:
            yield _path((*key_path, "path"), text)


def takes_cloudevents(pipe: Pipe) -> bool:
    """Only a sender's own CloudEvents differ in `type` or `source`."""
    fields = pattern_fields(pipe.filter) if pipe.filter else frozenset()
    return not fields.isdisjoint({("type",), ("source",), ("specversion",)})


def _unreachable(name: str, pipe: Pipe, read: _Read, end: DeadEnd) -> Finding:
    wanted, holder = read.spelt(read.steps, read.tail), read.spelt(read.steps[: end.at])
    problem = f"the events of pipe {name} have no {wanted} here"
    if end.shape.is_undecoded:
        problem += f", as decode: {pipe.source.decode} leaves {holder} as text"
        # Such a mask leaks nothing: it quarantines the text that holds JSON.
        return Finding(read.key_path, problem, "set decode: json", warning=read.is_mask)
    if not (end.shape.fields or end.shape.others):
        fix = f"use {holder}, or parse it in a python transform"
        return Finding(read.key_path, f"{problem}, as {holder} has nothing inside", fix)
    if mended := _mended(event_layout(pipe.source).payload, read.steps, end):
        fix = f"did you mean {read.spelt(mended, read.tail)}?"
    else:
        fix = f"use one of {', '.join(end.shape.fields)} there"
    if not end.is_certain:
        problem += ", unless they are sent as CloudEvents (then say so with a filter on `type`)"
    return Finding(read.key_path, problem, fix, warning=not end.is_certain)


def _mended(payload: str, steps: tuple[Key, ...], end: DeadEnd) -> tuple[Key, ...] | None:
    before, wrong, rest = steps[: end.at], steps[end.at], steps[end.at + 1 :]
    fields = end.shape.fields
    if end.shape.is_http_headers:
        return (*before, str(wrong).lower(), *rest)
    near = nearest(wrong, fields)
    inside = rest if wrong in PAYLOAD_FIELDS else (wrong, *rest)
    if wrong in PAYLOAD_FIELDS and payload in fields:
        if wrong in fields[payload].fields:
            return (*before, payload, wrong, *rest)
        return (*before, payload, *rest)
    if near and (fields[near] != SCALAR or not rest):
        return (*before, near, *rest)
    if wrong in PAYLOAD_FIELDS and "operation" in fields:
        # A change is the whole of `data`, where it was the payload before `unwrap`.
        return (*before, *rest) if rest[:1] and rest[0] in fields else (*before, "after", *rest)
    if not before and not payload and wrong in _EVENTBRIDGE_NAMES:
        return (_EVENTBRIDGE_NAMES[wrong], *rest)
    if not before and (data := fields.get("data")):
        if wrong in data.fields or payload not in data.fields:
            return ("data", *steps)
        return ("data", payload, *inside)
    # Of a source's data, a change and a log event.
    home = next((name for name in (payload, "after", "message") if name in fields), None)
    return (*before, home, *inside) if home else None


def _why_withheld(pipe: Pipe, read: _Read) -> tuple[str, str] | None:
    """A header that the event does have, but not with its value."""
    if read.is_mask or len(read.steps) < 3 or read.steps[0] != "data":
        return None
    field, name = ".".join(map(str, read.steps[1:-1])), str(read.steps[-1])
    connector, transform = connector_of(pipe.source), pipe.transform
    if field not in event_layout(pipe.source).headers:
        return None
    # After a map or a python step, the name may be the payload's own.
    if any(step.python or (step.map and step.map.path in ("$", "$.data")) for step in transform):
        return None
    if connector.arrives_by == "webhook" and field == "headers" and name in NEVER_STORED:
        return f"the header {name} never reaches an event", "check the sender with a signature"
    masked = [compile_path(step.mask.path).steps for step in transform if step.mask]
    is_for_a_sink = read.key_path[0] == "sinks"
    if is_for_a_sink and is_credential(name, field == "queryString") and read.steps not in masked:
        problem = f"{read.spelt(read.steps)} is a credential, which a sink gets only as [REDACTED]"
        return problem, "hash it with a mask, or copy it to another name with a map"
    return None
