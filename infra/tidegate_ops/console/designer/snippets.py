"""A snippet is the YAML of one value, as if it stood alone. These turn values into snippets."""

import json
import re
from functools import lru_cache
from textwrap import dedent

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from tidegate.errors import UsageError
from tidegate.loader.composer import compose
from tidegate.loader.scalars import meaning, quoted
from tidegate.loader.tree import LINE_BREAK, PROJECT_FILE, StopReading, Value
from tidegate_ops.console.designer.lines import column, line_end, next_line

_BARE_START = re.compile(r"[\w$/(]|-\w")
_NEVER_BARE = re.compile(r": | #|[ :]$")
_NOT_BARE_IN_FLOW = re.compile(r"[,\[\]{}?]")


@lru_cache(maxsize=16)
def parse(text: str) -> Value:
    """The loader's tree of a snippet or a file. It is cached, so it must not be changed."""
    try:
        value, findings = compose(text, PROJECT_FILE)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise UsageError(f"line {line} is not YAML ({error.problem}); mend it") from None
    except ReaderError:
        raise UsageError("YAML allows no control characters; remove them") from None
    except StopReading as stop:
        findings = [stop.finding]
    if findings:
        raise UsageError(f"line {findings[0].line}: {findings[0].problem}; {findings[0].fix}")
    return value


def of_text(text: str, style: str = "") -> str:
    """A string, in the `Value.style` of the one that it replaces if it can be."""
    if (style in ("|", ">") or "\n" in text) and _fits_a_block(text):
        header = "|" if text.endswith("\n") else "|-"
        return "\n".join([header, *(line and f"  {line}" for line in text.splitlines())])
    was_bare = style not in ("'", '"', "|", ">")
    return text if was_bare and _can_be_bare(text) else _quoted(text, style)


def of_entry(text: str, value: Value) -> str:
    """A mapping's value as the file spells it, with the comments inside it."""
    start, end = value.span
    if value.style == "block":
        body = text[next_line(text, value.colon_end) : line_end(text, end)]
        return dedent(LINE_BREAK.sub("\n", body))
    first, *rest = LINE_BREAK.split(text[start:end])
    margin = re.compile(rf"^ {{0,{column(text, value.key.start)}}}")
    return "\n".join([first, *(margin.sub("", line) for line in rest)])


def in_flow(snippet: str) -> str:
    """The same value on one line, fit to stand inside { } or [ ]."""
    value = parse(f"{snippet}\n")
    if value.is_flow and "\n" not in snippet:
        return snippet[value.span.start : value.span.end]
    return _flow(value, snippet)


def _flow(value: Value, source: str) -> str:
    if value.style == "alias":
        raise UsageError("an alias cannot be used here; write its value out")
    if value.is_list:
        return f"[{', '.join(_flow(item, source) for item in value.children)}]"
    if value.is_mapping:
        pairs = []
        for key, entry in value.written.items():
            first = source[entry.key.start : entry.key.end][:1]
            spelled = _flow_scalar(str(key), first if first in "\"'" else "")
            pairs.append(f"{spelled}: {_flow(entry, source)}")
        return f"{{{', '.join(pairs)}}}"
    return _flow_scalar(value.text, value.style)


def _flow_scalar(text: str, style: str) -> str:
    if not style and not isinstance(meaning(text), str):
        return text or "null"
    is_bare = not style and _can_be_bare(text) and not _NOT_BARE_IN_FLOW.search(text)
    return text if is_bare else _quoted(text, style)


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
    return quoted(text, single=style == "'")


def _escaped(found: re.Match[str]) -> str:
    return found[0] if found[0].isprintable() else f"\\U{ord(found[0]):08x}"
