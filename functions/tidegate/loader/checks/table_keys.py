"""Checks that a pipe's events bring a keyed table its key, and that no mask spoils it.

A mask that gives two keys one value would make the table keep only one of their rows.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tidegate.connectors.connector import event_layout
from tidegate.events.masks import ROW_IMAGES, other_images
from tidegate.events.paths import Path, compile_path, spell_path
from tidegate.events.paths.selectors import Filter, Key, Segment, Selector, Wildcard
from tidegate.events.templates import as_lookup, lookups_in
from tidegate.loader.checks import event_shapes
from tidegate.loader.checks.event_paths import content_of, takes_cloudevents
from tidegate.loader.checks.findings import Finding, Findings, suggest
from tidegate.project.model import Project
from tidegate.project.pipes import Pipe
from tidegate.project.sinks import Sink
from tidegate.project.source_types.cdc import CdcSource
from tidegate.project.transforms import Mask, Step

_Steps = tuple[Key, ...]


class _Hit(NamedTuple):
    """A mask that finds a key's value, or what holds it."""

    step: int
    mask: Mask
    is_holder: bool
    is_certain: bool


def check_table_keys(project: Project) -> Findings:
    for name, pipe in project.pipes.items():
        for index, target in enumerate(pipe.to):
            sink = project.sinks.get(target.sink or "")
            if not (target.sink and sink and sink.table and sink.key):
                continue
            for column in filter(str.strip, sink.key):
                yield from _check_presence(name, pipe, target.sink, sink, column)
                yield from _check_masks(name, pipe, target.sink, sink, column)
            if _has_several_tables(pipe) and not target.when:
                yield Finding(
                    ("pipes", name, "to", index),
                    f"sink {target.sink} keeps the rows of one source table, and gets the changes "
                    "of several, so those of the others will be invalid",
                    "give each a sink, and choose it with when: {data: {table: [NAME]}}",
                    warning=True,
                )


def _has_several_tables(pipe: Pipe) -> bool:
    tables = (pipe.source.tables or []) if isinstance(pipe.source, CdcSource) else []
    may_choose = pipe.filter or any(step.python for step in pipe.transform)
    return not may_choose and (len(set(tables)) > 1 or any("*" in each for each in tables))


def _check_presence(name: str, pipe: Pipe, sink_name: str, sink: Sink, column: str) -> Findings:
    content, layout = content_of(pipe, sink), event_layout(pipe.source)
    payload = "after" if layout.has_row_images else layout.payload
    usual = spell_path(("data", payload) if payload else ("data",))
    event = reduce(event_shapes.after, pipe.transform, event_shapes.of_source(pipe.source))
    row, missing = event_shapes.follow(event, compile_path(content).leading_steps)
    if missing or column.lower() == "_time":
        return  # Other checks report these.
    where = ("sinks", sink_name, "key")
    _, end = event_shapes.follow(row, (column,))
    if end and (end.is_certain or not takes_cloudevents(pipe)):
        held = "the whole CloudEvent" if content == "$" else content
        problem = (
            f"a row of pipe {name} is {held}, which has no {column}, "
            "so every record would be invalid"
        )
        if row.is_undecoded:
            fix = "set decode: json"
        elif content in ("$", "$.data") and content != usual:
            fix = f"set content: {usual}"
        else:
            fix = suggest(column, row.fields, "set content to the object that holds it")
        yield Finding(where, problem, fix, warning=not end.is_certain)
    elif (content, column) == ("$", "id") and "content" not in sink.model_fields_set:
        problem = f"a row of pipe {name} is the whole CloudEvent, so the key is the event's own id"
        fix = f"set content: {usual} for the payload's id, or content: $ if that is meant"
        yield Finding(where, problem, fix, warning=True)


def _check_masks(name: str, pipe: Pipe, sink_name: str, sink: Sink, column: str) -> Findings:
    rows = [compile_path(content_of(pipe, sink)).leading_steps]
    if event_layout(pipe.source).has_row_images and rows == [("data", "after")]:
        # A delete and a changed key take it from the other images.
        rows = [("data", image) for image in ROW_IMAGES]
    hits = [list(_masks_on(pipe, (*row, column))) for row in rows]
    of_key = f"the key column {column} of sink {sink_name}"
    by_name = "mask the other columns by name"
    for hit in {hit.step: hit for some in hits for hit in some}.values():
        is_warning = not hit.is_certain
        is_hash = hit.mask.method in ("sha256", "hmac-sha256")
        if hit.is_holder and isinstance(hit.mask.method, str):
            problem, fix = f"replace the object that holds {of_key}", by_name
        elif not is_hash:
            problem = f"give different values of {of_key} the same text, so rows would be lost"
            fix = f"hide the key with sha256 or hmac-sha256, and {by_name}"
        elif not all(hits):
            problem = f"hash {of_key} in only some of before, after and key, so deletes would miss"
            fix = f"name the column, as in {spell_path(('data', 'after', column))}"
        elif _has_plain_tombstones(pipe, column):
            problem = f"hash {of_key} but not the message key, so tombstones would be invalid"
            fix, is_warning = "if the topic has any, hash $.data.key in the same way", True
        else:
            continue
        where = ("pipes", name, "transform", hit.step, "mask", "path")
        verb = "would" if hit.is_certain else "may"
        yield Finding(where, f"this mask {verb} {problem}", fix, warning=is_warning)


def _has_plain_tombstones(pipe: Pipe, column: str) -> bool:
    """Whether their message keys reach the sink as they came."""
    event = reduce(event_shapes.after, pipe.transform, event_shapes.of_source(pipe.source))
    data, _ = event_shapes.follow(event, ("data",))
    is_kept = event_layout(pipe.source).has_tombstones and "key" in data.fields
    return is_kept and not any(_masks_on(pipe, ("data", "key", column)))


def _masks_on(pipe: Pipe, value: _Steps) -> Iterator[_Hit]:
    """Follows a value back through the steps, to the masks that have had it."""
    places, is_certain = {value}, True
    for index, step in reversed(list(enumerate(pipe.transform))):
        if mask := step.mask:
            paths = [compile_path(mask.path)]
            if event_layout(pipe.source).has_row_images:
                paths += other_images(paths[0], paths)
            for with_filters in (False, True):
                left = {n for p in paths for at in places for n in _found(p, at, with_filters)}
                if left:
                    yield _Hit(index, mask, max(left) > 0, is_certain and not with_filters)
                    break
        is_certain = is_certain and not step.python
        places = {origin for place in places for origin in _before(step, place)}


def _before(step: Step, place: _Steps) -> Iterator[_Steps]:
    """Where the value at a place was before the step."""
    made = step.map or step.split
    text = made.path if made else step.enrich.into if step.enrich else None
    changed = compile_path(text).leading_steps if text else None
    if changed is None or place[: len(changed)] != changed:
        yield place
    elif step.split:
        yield (*changed, 0, *place[len(changed) :])
    elif step.map:
        yield from _looked_up(step.map.to, place[len(changed) :])


def _looked_up(to: Any, rest: _Steps) -> Iterator[_Steps]:
    while rest and isinstance(to, dict):
        to, rest = to.get(rest[0]), rest[1:]
    if lookup := as_lookup(to):
        yield from [(*lookup.steps, *rest)] if lookup.steps is not None else ()
    elif not rest:
        yield from (path.steps for path in lookups_in(to) if path.steps)


def _found(path: Path, place: _Steps, with_filters: bool) -> Iterator[int]:
    """For each match on the way to a place, how many steps are left from there."""
    segments: Sequence[Segment] = path.segments
    waiting = {0}  # the segments that may take the next step
    for taken, step in enumerate(place, 1):
        passed = {
            at + 1
            for at in waiting
            if any(_selects(each, step, with_filters) for each in segments[at].selectors)
        }
        if len(segments) in passed:
            yield len(place) - taken
        waiting = (passed - {len(segments)}) | {at for at in waiting if segments[at].descends}


def _selects(selector: Selector, step: Key, with_filters: bool) -> bool:
    """Any index stands for every item, since `split` makes an event of each."""
    if isinstance(selector, Filter):
        return with_filters
    if isinstance(selector, str):
        return selector == step
    return isinstance(selector, Wildcard) or isinstance(step, int)
