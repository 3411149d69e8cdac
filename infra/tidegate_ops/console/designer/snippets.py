"""A snippet is the YAML of one value, as if it stood alone. These turn values into snippets."""

import json
import re
from textwrap import dedent

from tidegate.errors import UsageError
from tidegate.loader.scalars import meaning
from tidegate_ops.console.designer.spans import (
    LINE_BREAK,
    Entry,
    Span,
    column,
    line_end,
    next_line,
    parse,
)

_BARE_START = re.compile(r"[\w$/(]|-\w")
_NEVER_BARE = re.compile(r": | #|[ :]$")
_NOT_BARE_IN_FLOW = re.compile(r"[,\[\]{}?]")


def of_text(text: str, style: str = "") -> str:
    """A string, in the `Span.style` of the one that it replaces if it can be."""
    if (style in ("|", ">") or "\n" in text) and _fits_a_block(text):
        header = "|" if text.endswith("\n") else "|-"
        return "\n".join([header, *(line and f"  {line}" for line in text.splitlines())])
    return text if not style and _can_be_bare(text) else _quoted(text, style)


def of_entry(text: str, entry: Entry) -> str:
    """A value as the file spells it, with the comments inside it."""
    value = entry.value
    if value.is_block_collection:
        body = text[next_line(text, entry.colon_end) : line_end(text, value.end)]
        return dedent(LINE_BREAK.sub("\n", body))
    first, *rest = LINE_BREAK.split(text[value.start : value.end])
    margin = re.compile(rf"^ {{0,{column(text, entry.key.start)}}}")
    return "\n".join([first, *(margin.sub("", line) for line in rest)])


def in_flow(snippet: str) -> str:
    """The same value on one line, fit to stand inside { } or [ ]."""
    source = f"{snippet}\n"
    span = parse(source).span
    if span.is_flow and "\n" not in snippet:
        return source[span.start : span.end]
    return _flow(span)


def _flow(span: Span) -> str:
    if span.kind == "alias":
        raise UsageError("an alias cannot be used here; write its value out")
    if span.kind == "list":
        return f"[{', '.join(map(_flow, span.items))}]"
    if span.kind == "mapping":
        pairs = (f"{_flow(entry.key)}: {_flow(entry.value)}" for entry in span.entries.values())
        return f"{{{', '.join(pairs)}}}"
    if not span.style and not isinstance(meaning(span.text), str):
        return span.text or "null"
    is_bare = not span.style and _can_be_bare(span.text) and not _NOT_BARE_IN_FLOW.search(span.text)
    return span.text if is_bare else _quoted(span.text, span.style)


def _can_be_bare(text: str) -> bool:
    return (
        text.isprintable()
        and bool(_BARE_START.match(text))
        and not _NEVER_BARE.search(text)
        and isinstance(meaning(text), str)
    )


def _fits_a_block(text: str) -> bool:
    """Space at either end would need the header's rarer indicators."""
    body = text.removesuffix("\n")
    return bool(body) and body == body.strip() and re.sub(r"[\n\t]", "", body).isprintable()


def _quoted(text: str, style: str) -> str:
    if not text.isprintable():
        return re.sub(r"[^ -~]", _escaped, json.dumps(text, ensure_ascii=False))
    if style == "'" or '"' in text or "\\" in text:
        return "'" + text.replace("'", "''") + "'"
    return f'"{text}"'


def _escaped(found: re.Match[str]) -> str:
    return found[0] if found[0].isprintable() else f"\\U{ord(found[0]):08x}"
