"""Where each YAML value lies in a text. A library's round trip would respell untouched lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from tidegate.errors import UsageError
from tidegate.loader.composer import compose
from tidegate.loader.tree import StopReading, Value

LINE_BREAK = re.compile(r"\r\n|\r|\n")

_COLON = re.compile(r"[ \t]*:")


@dataclass(slots=True)
class Span:
    kind: Literal["scalar", "alias", "mapping", "list"]
    start: int
    end: int
    is_flow: bool = False
    style: str = ""  # a scalar's quote, or its | or >
    text: str = ""  # a scalar's value
    entries: "dict[str, Entry]" = field(default_factory=dict)
    items: "list[Span]" = field(default_factory=list)

    @property
    def is_block_collection(self) -> bool:
        return self.kind in ("mapping", "list") and not self.is_flow

    @property
    def is_block_scalar(self) -> bool:
        return self.style in ("|", ">")


class Entry(NamedTuple):
    key: Span
    value: Span
    colon_end: int


class Parsed(NamedTuple):
    """Both are shared through a cache, and must not be changed."""

    span: Span
    value: Value  # with aliases and merges expanded


@lru_cache(maxsize=16)
def parse(text: str) -> Parsed:
    try:
        # First, since it enforces the limits on size and depth.
        value, findings = compose(text)
        if findings:
            raise StopReading(findings[0].line, findings[0].problem, findings[0].fix)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise UsageError(f"line {line} is not YAML ({error.problem}); mend it") from None
    except ReaderError:
        raise UsageError("YAML allows no control characters; remove them") from None
    except StopReading as stop:
        found = stop.finding
        raise UsageError(f"line {found.line}: {found.problem}; {found.fix}") from None
    stream = YAML(typ="base", pure=True).parse(text)
    first = next((event for event in stream if isinstance(event, events.NodeEvent)), None)
    return Parsed(_span(text, first, stream) if first else Span("scalar", 0, 0), value)


def line_start(text: str, index: int) -> int:
    start = text.rfind("\n", 0, index) + 1
    return max(start, text.rfind("\r", start, index) + 1)


def line_end(text: str, index: int) -> int:
    found = LINE_BREAK.search(text, index)
    return found.start() if found else len(text)


def next_line(text: str, index: int) -> int:
    found = LINE_BREAK.search(text, index)
    return found.end() if found else len(text)


def column(text: str, index: int) -> int:
    return index - line_start(text, index)


def _span(text: str, event: Any, stream: Iterator[Any]) -> Span:
    start, end = event.start_mark.index, event.end_mark.index
    if isinstance(event, events.AliasEvent):
        return Span("alias", start, end)
    if isinstance(event, events.ScalarEvent):
        # A block scalar's mark takes in the blank lines after it.
        end = start + len(text[start:end].rstrip())
        return Span("scalar", start, end, style=event.style or "", text=event.value)
    is_mapping = isinstance(event, events.MappingStartEvent)
    span = Span("mapping" if is_mapping else "list", start, end, bool(event.flow_style))
    while not isinstance(event := next(stream), events.CollectionEndEvent):
        last = _span(text, event, stream)
        if is_mapping:
            entry = span.entries[last.text] = _entry(text, last, _span(text, next(stream), stream))
            last = entry.value
        else:
            span.items.append(last)
        span.end = last.end
    if span.is_flow:
        span.end = event.end_mark.index
    return span


def _entry(text: str, key: Span, value: Span) -> Entry:
    colon = _COLON.match(text, key.end)
    colon_end = colon.end() if colon else key.end
    if value.start == value.end:
        # The parser puts an empty value at the next token, which may be lines away.
        value.start = value.end = colon_end
    return Entry(key, value, colon_end)
