"""JSONPath: a path means what RFC 9535 says, or it is refused when it is compiled."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Any

from tidegate.events.errors import BadRecordError, kind_of
from tidegate.events.paths.grammar import parse_path
from tidegate.events.paths.selectors import (
    MISSING,
    Key,
    Segment,
    Slot,
    has_key,
    plain_steps,
    select_slots,
)

__all__ = ["MISSING", "Path", "compile_path", "path_of", "spell_path"]


class Path:
    """Any path. One of only names and indexes is `singular`, and has `steps`."""

    singular = False
    steps: tuple[Key, ...] | None = None

    def __init__(self, text: str, segments: list[Segment]) -> None:
        self.text = text
        self.segments = segments

    @property
    def leading_steps(self) -> tuple[Key, ...]:
        """The names and indexes before its first wildcard, slice, union, filter or descent."""
        return plain_steps(list(takewhile(lambda s: s.key is not None, self.segments))) or ()

    def get(self, value: Any) -> Any:
        """What is there, or `MISSING`. A path that is not singular gives a list of its matches."""
        return self.find(value) or MISSING

    def find(self, value: Any) -> list[Any]:
        return [holder[key] for holder, key in select_slots(self.segments, value, value)]

    def places(self, value: Any) -> list[Slot]:
        """The holder and the key of each match, once, so that it can be changed in place."""
        slots = select_slots(self.segments, value, value)
        return list({(id(holder), key): (holder, key) for holder, key in slots}.values())

    def put(self, value: Any, new: Any) -> Any:
        """Sets what a singular path names, adding absent objects on the way. Returns the whole."""
        raise TypeError(f"{self.text} names no single place")

    def only(self, value: Any) -> Any:
        """What a singular path finds, in its place, with nothing beside it."""
        raise TypeError(f"{self.text} names no single place")


class _PlainPath(Path):
    """Names and indexes, walked directly."""

    singular = True
    steps: tuple[Key, ...]

    def __init__(self, text: str, segments: list[Segment], steps: tuple[Key, ...]) -> None:
        super().__init__(text, segments)
        self.steps = steps
        self._parents = steps[:-1]

    def get(self, value: Any) -> Any:
        for step in self.steps:
            if isinstance(value, dict):
                value = value.get(step, MISSING)
            elif has_key(value, step):
                value = value[step]
            else:
                return MISSING
        return value

    def find(self, value: Any) -> list[Any]:
        found = self.get(value)
        return [] if found is MISSING else [found]

    def put(self, value: Any, new: Any) -> Any:
        if not self.steps:
            return new
        holder = value
        for step in self._parents:
            if type(holder) is not dict or type(step) is not str:
                self._require(holder, step)
            elif holder.get(step) is None:
                holder[step] = {}
            holder = holder[step]
        last = self.steps[-1]
        if type(holder) is not dict or type(last) is not str:
            self._require(holder, last)
        holder[last] = new
        return value

    def only(self, value: Any) -> Any:
        kept = self.get(value)
        for step in reversed(self.steps):
            if isinstance(step, str):
                kept = {step: kept}
            else:
                kept = [*[None] * step, kept] if step >= 0 else [kept, *[None] * (-step - 1)]
        return kept

    def _require(self, holder: Any, step: Key) -> None:
        if not has_key(holder, step):
            raise BadRecordError(
                f"{self.text} cannot be set: it leads into {kind_of(holder)}, "
                f"which has no place for {step!r}"
            )


@lru_cache(maxsize=4096)
def compile_path(text: str) -> Path:
    """Raises `PathError`."""
    return path_of(text, parse_path(text))


def path_of(text: str, segments: list[Segment]) -> Path:
    steps = plain_steps(segments)
    return Path(text, segments) if steps is None else _PlainPath(text, segments, steps)


def spell_path(steps: Iterable[Key]) -> str:
    """The path of these names and indexes, as a person would write it."""
    return "$" + "".join(
        f".{step}"
        if isinstance(step, str) and re.fullmatch(r"[^\W\d][\w-]*", step)
        else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in steps
    )
