"""Builds the tree from the YAML parser's events, within the limits."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import events
from ruamel.yaml.error import MarkedYAMLError

from tidegate.loader.checks.findings import suggest
from tidegate.loader.scalars import meaning
from tidegate.loader.tree import Budget, Located, Location, Span, StopReading, Value
from tidegate.loader.yaml_events import parse_events

_CORE_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")
_COLON = re.compile(r"[ \t]*:")
_MERGE_KEY = "<<"


def compose(text: str, file: str) -> tuple[Value, list[Located]]:
    """Raises `MarkedYAMLError` for bad syntax, and `StopReading` at a limit."""
    composer = _Composer(text, file)
    return composer.document(), composer.findings


def _needs_quotes(event: Any, problem: str) -> MarkedYAMLError:
    """For text that parses, but not as its writer meant."""
    return MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Composer:
    def __init__(self, text: str, file: str) -> None:
        self.findings: list[Located] = []
        self._text, self._file = text, file
        self._events = parse_events(text)
        self._anchors: dict[str, Value] = {}
        self._budget = Budget()
        self._closed_at = 0  # the end of the last collection that closed

    def document(self) -> Value:
        roots = []
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                root = self._value(event, 0)
                if not root.is_blank:
                    roots.append(root)
            if len(roots) > 1:
                problem = "a second YAML document starts here"
                raise StopReading(roots[1].location, problem, "remove the --- above it")
        return roots[0] if roots else Value(Location(self._file, 1), None)

    def _value(self, event: Any, depth: int) -> Value:
        location = Location(self._file, event.start_mark.line + 1)
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, events.AliasEvent):
            value = self._alias(event, location, depth)
            value.location, value.span, value.style = location, Span(start, end), "alias"
            return value
        has_foreign_tag = event.ctag is not None and not _CORE_TAG.fullmatch(str(event.ctag))
        if has_foreign_tag:
            self._refuse_tag(event, location)
        self._budget.spend(location, len(getattr(event, "value", "")), depth)
        if isinstance(event, events.ScalarEvent):
            value = self._scalar(event, location)
            # A block scalar's mark takes in the blank lines after it.
            value.span = Span(start, start + len(self._text[start:end].rstrip()))
            value.style = event.style or ""
        else:
            value = self._collection(event, location, depth + 1)
        value.unreadable |= has_foreign_tag
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _collection(self, event: Any, location: Location, depth: int) -> Value:
        value = Value(location, None, style="flow" if event.flow_style else "block")
        if isinstance(event, events.SequenceStartEvent):
            value.data = [self._value(item, depth) for item in self._until_end()]
            value.written = dict(enumerate(value.data))
        else:
            self._fill_mapping(value, depth)
        # A block's own end mark lies at the next token, past any comments.
        last = None if event.flow_style else next(reversed(value.written.values()), None)
        value.span = Span(event.start_mark.index, last.span.end if last else self._closed_at)
        return value

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event
        self._closed_at = event.end_mark.index

    def _refuse_tag(self, event: Any, location: Location) -> None:
        if not re.fullmatch(r"![A-Za-z]\w*|tag:.*", str(event.ctag)):
            raise _needs_quotes(event, "a value cannot start with !")
        fix = "remove it, or quote the value; for a value that varies, use ${var.NAME}"
        self.findings.append(Located(location, f"the tag {event.ctag} is not supported", fix))

    def _alias(self, event: Any, location: Location, depth: int) -> Value:
        if event.anchor in self._anchors:
            return self._budget.copy(self._anchors[event.anchor], location, depth)
        if not re.fullmatch(r"[\w-]+", event.anchor):
            raise _needs_quotes(event, "a value cannot start with *")
        otherwise = f"put &{event.anchor} on a value in this file, or use quotes"
        fix = suggest(event.anchor, self._anchors, otherwise)
        problem = f"the alias *{event.anchor} names no value that ends above it"
        self.findings.append(Located(location, problem, fix))
        return Value(location, None, unreadable=True)

    def _scalar(self, event: Any, location: Location) -> Value:
        text = event.value
        if event.style == '"' and not text.isascii():
            try:
                # JSON spells a character above U+FFFF as two escapes.
                text = text.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeError:
                problem = r"a \u escape gives only half of a character"
                self.findings.append(Located(location, problem, "type the character itself"))
                return Value(location, None, unreadable=True)
        is_text = str(event.ctag).endswith(":str") if event.ctag is not None else event.style
        return Value(location, text if is_text else meaning(text), text)

    def _fill_mapping(self, mapping: Value, depth: int) -> None:
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for event in self._until_end():
            key = self._value(event, depth)
            value = self._value(next(self._events), depth)
            if not key.is_scalar:
                raise _needs_quotes(event, "a key cannot be a mapping or a list")
            if mapping.is_flow and own and value.is_blank and self._is_rest_of_value(event):
                raise _needs_quotes(event, "inside { }, a comma ends a value")
            self._attach(key, value)
            mapping.written[key.text] = value
            if key.text == _MERGE_KEY and not getattr(event, "style", None):
                merged = self._merged(value) | merged
            elif key.text in own:
                first = own[key.text].location.line
                problem = f"the key {key.text} is repeated (first on line {first})"
                self.findings.append(Located(key.location, problem, "keep one, or rename one"))
            elif not key.unreadable:
                own[key.text] = value
        mapping.data = merged | own

    def _attach(self, key: Value, value: Value) -> None:
        colon = _COLON.match(self._text, key.span.end)
        value.location, value.key = key.location, key.span
        value.colon_end = colon.end() if colon else key.span.end
        if value.span.start == value.span.end:
            # The parser puts an empty value at the next token, which may be lines away.
            value.span = Span(value.colon_end, value.colon_end)

    def _is_rest_of_value(self, key: Any) -> bool:
        """Whether a key with no colon is the end of a value, as in `{a: decimal(18,2)}`."""
        start, end = key.start_mark.index, key.end_mark.index
        if ":" in self._text[start:end] or self._text[end : end + 80].lstrip().startswith(":"):
            return False
        return self._text[start - 1] == "," or not self._text[start:end].isidentifier()

    def _merged(self, value: Value) -> dict[str, Value]:
        merged: dict[str, Value] = {}
        for source in value.data if value.is_list else [value]:
            if not source.is_mapping and not source.unreadable:
                problem = "<< merges only mappings"
                self.findings.append(Located(value.location, problem, "write it as <<: *name"))
            merged = source.entries | merged
        return merged
