"""Builds the tree from the YAML parser's events, within the limits."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import events
from ruamel.yaml.docinfo import DocInfo
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.loader import BaseLoader

from tidegate.loader.checks.findings import suggest
from tidegate.loader.scalars import meaning
from tidegate.loader.tree import Allowance, Located, StopReading, Value

_CORE_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")
_MERGE_KEY = "<<"


class _Parser(BaseLoader):
    """ruamel's parser, fixed at YAML 1.2. It otherwise spends much of its time asking which."""

    scanner_processing_version = processing_version = (1, 2)
    doc_infos = (DocInfo(),)  # where it notes a %YAML line


def compose(text: str) -> tuple[Value, list[Located]]:
    """Raises `MarkedYAMLError` for bad syntax, and `StopReading` at a limit."""
    composer = _Composer(text)
    return composer.document(), composer.findings


def _events(text: str) -> Iterator[Any]:
    parser = _Parser(text)
    try:
        while parser.check_event():
            yield parser.get_event()
    except (ValueError, OverflowError):
        problem = "an escape names no character"
        raise MarkedYAMLError(problem=problem, problem_mark=parser.get_mark()) from None


def _needs_quotes(event: Any, problem: str) -> MarkedYAMLError:
    """For text that parses, but not as its writer meant."""
    return MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Composer:
    def __init__(self, text: str) -> None:
        self.findings: list[Located] = []
        self._text = text
        self._events = _events(text)
        self._anchors: dict[str, Value] = {}
        self._allowance = Allowance()

    def document(self) -> Value:
        roots = []
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                root = self._value(event, 0)
                if not root.is_blank:
                    roots.append(root)
            if len(roots) > 1:
                problem = "a second YAML document starts here"
                raise StopReading(roots[1].line, problem, "remove the --- above it")
        return roots[0] if roots else Value(1, None)

    def _value(self, event: Any, depth: int) -> Value:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            return self._alias(event, line, depth)
        has_foreign_tag = event.ctag is not None and not _CORE_TAG.fullmatch(str(event.ctag))
        if has_foreign_tag:
            self._refuse_tag(event, line)
        self._allowance.spend(line, len(getattr(event, "value", "")), depth)
        if isinstance(event, events.ScalarEvent):
            value = self._scalar(event, line)
        elif isinstance(event, events.SequenceStartEvent):
            value = Value(line, [self._value(item, depth + 1) for item in self._until_end()])
        else:
            value = Value(line, self._entries(depth + 1, flow=bool(event.flow_style)))
        value.unreadable |= has_foreign_tag
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _refuse_tag(self, event: Any, line: int) -> None:
        if not re.fullmatch(r"![A-Za-z]\w*|tag:.*", str(event.ctag)):
            raise _needs_quotes(event, "a value cannot start with !")
        fix = "remove it, or quote the value; for a value that varies, use ${var.NAME}"
        self.findings.append(Located(line, f"the tag {event.ctag} is not supported", fix))

    def _alias(self, event: Any, line: int, depth: int) -> Value:
        if event.anchor in self._anchors:
            return self._allowance.copy(self._anchors[event.anchor], line, depth)
        if not re.fullmatch(r"[\w-]+", event.anchor):
            raise _needs_quotes(event, "a value cannot start with *")
        fix = suggest(event.anchor, self._anchors, f"put &{event.anchor} on a value, or use quotes")
        problem = f"the alias *{event.anchor} names no value that ends above it"
        self.findings.append(Located(line, problem, fix))
        return Value(line, None, unreadable=True)

    def _scalar(self, event: Any, line: int) -> Value:
        text = event.value
        if event.style == '"' and not text.isascii():
            try:
                # JSON spells a character above U+FFFF as two escapes.
                text = text.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeError:
                problem = r"a \u escape gives only half of a character"
                self.findings.append(Located(line, problem, "type the character itself"))
                return Value(line, None, unreadable=True)
        is_text = str(event.ctag).endswith(":str") if event.ctag is not None else event.style
        return Value(line, text if is_text else meaning(text), text)

    def _entries(self, depth: int, *, flow: bool) -> dict[str, Value]:
        own: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for event in self._until_end():
            key = self._value(event, depth)
            value = self._value(next(self._events), depth)
            if not key.is_scalar:
                raise _needs_quotes(event, "a key cannot be a mapping or a list")
            if flow and own and value.is_blank and self._is_rest_of_value(event):
                raise _needs_quotes(event, "inside { }, a comma ends a value")
            value.line = key.line
            if key.text == _MERGE_KEY and not getattr(event, "style", None):
                merged = self._merged(value) | merged
            elif key.text in own:
                problem = f"the key {key.text} is repeated (first on line {own[key.text].line})"
                self.findings.append(Located(key.line, problem, "keep one, or rename one"))
            elif not key.unreadable:
                own[key.text] = value
        return merged | own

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
                self.findings.append(Located(value.line, problem, "write it as <<: *name"))
            merged = source.entries | merged
        return merged
