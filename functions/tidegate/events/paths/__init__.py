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

__all__ = ["MISSING", "Path", "compile_path", "spell_path"]


class Path:
    """A path of only names and indexes is `singular`. It has `steps`, which are walked directly."""

    def __init__(self, text: str, segments: list[Segment]) -> None:
        self.text = text
        self.segments = segments
        self.steps = plain_steps(segments)
        self.singular = self.steps is not None
        # The names and indexes before its first wildcard, slice, union, filter or descent.
        leading = takewhile(lambda segment: segment.key is not None, segments)
        self.leading_steps = plain_steps(list(leading)) or ()

    def get(self, value: Any) -> Any:
        """What is there, or `MISSING`. A path that is not singular gives a list of its matches."""
        if self.steps is None:
            return self.find(value) or MISSING
        for step in self.steps:
            if isinstance(value, dict):
                value = value.get(step, MISSING)
            elif has_key(value, step):
                value = value[step]
            else:
                return MISSING
        return value

    def find(self, value: Any) -> list[Any]:
        if self.singular:
            return [] if (found := self.get(value)) is MISSING else [found]
        return [holder[key] for holder, key in select_slots(self.segments, value, value)]

    def slots(self, value: Any) -> list[Slot]:
        """The holder and the key of each match, once, so that it can be changed in place."""
        slots = select_slots(self.segments, value, value)
        return list({(id(holder), key): (holder, key) for holder, key in slots}.values())

    def put(self, value: Any, new: Any) -> Any:
        """Sets what a singular path names, adding absent objects on the way. Returns the whole."""
        assert self.steps is not None, self.text
        if not self.steps:
            return new
        holder = value
        for step in self.steps[:-1]:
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
        """What a singular path finds, inside its parents, with nothing beside it."""
        return self.holding(self.get(value))

    def holding(self, kept: Any) -> Any:
        """The least value in which a singular path finds `kept`."""
        assert self.steps is not None, self.text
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
    return Path(text, parse_path(text))


def spell_path(steps: Iterable[Key]) -> str:
    """The path of these names and indexes, as a person would write it."""
    return "$" + "".join(
        f".{step}"
        if isinstance(step, str) and re.fullmatch(r"[^\W\d][\w-]*", step)
        else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in steps
    )
