"""The transform steps that need nothing but the event: split and map."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from tidegate.events import exact_json
from tidegate.events.batches import Event
from tidegate.events.errors import BadRecordError, kind_of
from tidegate.events.paths import MISSING, Path
from tidegate.events.templates import as_lookup, compile_shape

# It may change the event that it is given.
Transform = Callable[[Event], list[Event]]

# What one record may grow into.
EVENTS_MAX = 100_000
OUTPUT_MAX_BYTES = 64 * 1024 * 1024


def check_growth(events: int, size_bytes: int) -> None:
    if events > EVENTS_MAX:
        raise BadRecordError(f"the record would become more than {EVENTS_MAX:,} events")
    if size_bytes > OUTPUT_MAX_BYTES:
        raise BadRecordError(f"the record would become more than {OUTPUT_MAX_BYTES >> 20}MB")


def split_step(path: Path, separator: str | None) -> Transform:
    cutter = None if separator is None else re.compile(separator)

    def split(event: Event) -> list[Event]:
        parent_id, items = event["id"], _items_of(path.get(event), path, cutter)
        rest = path.put(event, None)
        # Each piece gets its own copy of the rest, so refuse before making them.
        check_growth(len(items), len(items) * len(exact_json.dumps(rest)))
        pieces = [path.put(exact_json.clone(rest), item) for item in items]
        return numbered(pieces, parent_id)

    return split


def numbered(events: list[Event], parent_id: str) -> list[Event]:
    for index, event in enumerate(events):
        event["id"] = f"{parent_id}#{index}"
    return events


def _items_of(found: Any, path: Path, cutter: re.Pattern[str] | None) -> list[Any]:
    if isinstance(found, list):
        return found
    if found is MISSING:
        raise BadRecordError(f"{path.text} finds nothing")
    if not isinstance(found, str):
        raise BadRecordError(f"{path.text} is {kind_of(found)}, which cannot be split")
    if cutter is None:
        raise BadRecordError(f"{path.text} is text, and the step has no separator")
    # Not `re.split`, which would add the separator's groups to the pieces.
    pieces, at = [], 0
    for cut in islice(cutter.finditer(found), EVENTS_MAX):
        pieces.append(found[at : cut.start()])
        at = cut.end()
    return [*pieces, found[at:]]


def map_step(path: Path, to: Any) -> Transform:
    source = as_lookup(to)
    if source is None or source.steps is None:
        build = compile_shape(to)
        return lambda event: [path.put(event, build(event))]
    # What lies inside the value being replaced can move up without a copy.
    moves_up = source.steps[: len(path.steps or ())] == path.steps

    def replace(event: Event) -> list[Event]:
        found = source.get(event)
        if found is MISSING:
            # Null in its place would let one misspelt path wipe every record.
            raise BadRecordError(f"{source.text} finds nothing")
        return [path.put(event, found if moves_up else exact_json.clone(found))]

    return replace
