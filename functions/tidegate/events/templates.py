"""The `to` of a map step: any JSON value, in which `$.x` is a lookup and `"a {$.x}"` a template."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from tidegate.events.errors import PathError, kind_of, shown
from tidegate.events.exact_json import as_text, clone
from tidegate.events.paths import MISSING, Path, compile_path

Build = Callable[[Any], Any]

DEPTH_MAX = 32
_PATH_START = r"\$(?=[.\[}]|\Z)"
_OPENING = re.compile(rf"\{{\s*(?={_PATH_START})")
# Up to the first `}` outside quotes.
_INSIDE = re.compile(r"""(?s)((?:[^}'"]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")*)\}""")


def as_lookup(shape: Any) -> Path | None:
    """The path, if the whole value is one. Other text that starts with `$`, like `$5`, is not."""
    return compile_path(shape) if isinstance(shape, str) and re.match(_PATH_START, shape) else None


def compile_shape(shape: Any, depth: int = 0) -> Build:
    """Raises `PathError`. What it builds shares nothing with the event, or with an earlier one."""
    if depth > DEPTH_MAX:
        raise PathError(f"the value is more than {DEPTH_MAX} levels deep; flatten it")
    if path := as_lookup(shape):
        return _compile_lookup(path)
    if isinstance(shape, str):
        return _compile_template(shape)
    if isinstance(shape, list):
        items = [compile_shape(item, depth + 1) for item in shape]
        return lambda event: [build(event) for build in items]
    if isinstance(shape, dict):
        fields = {_name(name): compile_shape(item, depth + 1) for name, item in shape.items()}
        return lambda event: {name: build(event) for name, build in fields.items()}
    is_finite = isinstance(shape, float) and math.isfinite(shape)
    if shape is None or isinstance(shape, int) or is_finite:
        return lambda event: shape
    raise PathError(f"{shown(shape)} is {kind_of(shape)} that JSON cannot hold; put it in quotes")


def _compile_template(text: str) -> Callable[[Any], str]:
    """A path that finds nothing leaves no text."""
    parts = _template_parts(text)
    if len(parts) == 1:
        return lambda event: text
    return lambda event: "".join([_spell(part, event) for part in parts])


def lookups_in(shape: Any) -> Iterator[Path]:
    if path := as_lookup(shape):
        yield path
    elif isinstance(shape, str):
        yield from (part for part in _template_parts(shape) if isinstance(part, Path))
    elif isinstance(shape, list | dict):
        for item in shape.values() if isinstance(shape, dict) else shape:
            yield from lookups_in(item)


def _template_parts(text: str) -> list[str | Path]:
    parts: list[str | Path] = []
    at = 0
    while opening := _OPENING.search(text, at):
        if not (inside := _INSIDE.match(text, opening.end())):
            raise PathError(f"the template {shown(text)} leaves a {{ open; close it with }}")
        parts += [text[at : opening.start()], compile_path(inside[1].rstrip())]
        at = inside.end()
    return [*parts, text[at:]]


def _spell(part: str | Path, event: Any) -> str:
    found = part if isinstance(part, str) else part.get(event)
    return "" if found is MISSING else as_text(found)


def _compile_lookup(path: Path) -> Build:
    if not path.singular:
        return lambda event: clone(path.find(event))
    return lambda event: None if (found := path.get(event)) is MISSING else clone(found)


def _name(name: Any) -> str:
    if not isinstance(name, str):
        raise PathError(f"the key {shown(name)} is not text; put it in quotes")
    return name
