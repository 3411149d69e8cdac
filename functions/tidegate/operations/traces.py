"""Finds a pipe's archived and failed records, and says what became of each."""

from collections.abc import Iterator

from tidegate.operations.failures import Choice
from tidegate.repair.trace.search import Search, Traced
from tidegate.runtime.invocation import Runtime

_NO_END_MS = 10**15 - 1


def trace(
    rt: Runtime, pipe: str, text: str, choice: Choice, after: str = ""
) -> Iterator[tuple[str, Traced | None]]:
    """Newest first, each with the value of `after` that continues past it.

    A long search also gives such values with no record.
    """
    to_ms = _NO_END_MS if choice.to_ms is None else choice.to_ms
    return iter(Search(rt, pipe, text, choice.from_ms or 0, to_ms, after))
