"""The mask step, and its ways to hide a value."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any

from tidegate.events import exact_json
from tidegate.events.credentials import REDACTED
from tidegate.events.mask_guard import MaskGuard
from tidegate.events.path_selectors import Segment, plain_steps
from tidegate.events.paths import MISSING, Path, path_of
from tidegate.events.steps import Event, Transform

_ROW_IMAGES = ("before", "after", "key")


def in_other_images(path: Path, declared: Sequence[Path]) -> list[Path]:
    """The same column in a change's other images, where no earlier or explicit mask has it."""
    image = _image_of(path)
    alike = [each for each in declared if _image_of(each) and _column(each) == _column(path)]
    if image is None or alike[0].text != path.text:
        return []
    return [
        path_of(path.text, [path.segments[0], Segment((other,)), *path.segments[2:]])
        for other in _ROW_IMAGES
        if other not in map(_image_of, alike)
    ]


def _image_of(path: Path) -> str | None:
    start = plain_steps(path.segments[:2]) if len(path.segments) > 2 else None
    return next((image for image in _ROW_IMAGES if start == ("data", image)), None)


def _column(path: Path) -> object:
    return plain_steps(path.segments[2:]) or path.text.partition(_image_of(path) or "$")[2]


def mask_step(path: Path, hide: Callable[[Any], Any], guard: MaskGuard) -> Transform:
    def mask_one(event: Event) -> list[Event]:
        found = path.get(event)
        if found is MISSING:
            guard.check(event, found_any=False)
        elif found is not None:
            path.put(event, hide(found))
        return [event]

    def mask_each(event: Event) -> list[Event]:
        places = path.places(event)
        guard.check(event, found_any=bool(places))
        for holder, key in places:
            if holder[key] is not None:
                holder[key] = hide(holder[key])
        return [event]

    return mask_one if path.singular else mask_each


def redact(value: Any) -> str:
    return REDACTED


def sha256(value: Any) -> str:
    return hashlib.sha256(exact_json.as_text(value).encode()).hexdigest()


def replacer(regex: str, replacement: str) -> Callable[[Any], Any]:
    """Replaces within text and within numbers' digits, at any depth."""
    compiled = re.compile(regex)

    def replace(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: replace(item) for name, item in value.items()}
        if isinstance(value, list):
            return [replace(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        text, count = compiled.subn(replacement, exact_json.as_text(value))
        return text if count else value

    return replace
