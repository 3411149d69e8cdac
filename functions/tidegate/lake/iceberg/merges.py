"""Decides which small things to merge: files, or manifests."""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import TypeVar

T = TypeVar("T")

_FEWEST = 6
_GROWTH = 3


def worth_merging(items: Iterable[T], size_of: Callable[[T], int]) -> list[T]:
    """The most of the smallest that make something three times the size of their largest.

    So each byte is copied a logarithmic number of times, and as few items are left.
    """
    ordered = sorted(items, key=size_of)
    totals = enumerate(accumulate(map(size_of, ordered)), 1)
    counts = [
        n for n, total in totals if n >= _FEWEST and total >= _GROWTH * size_of(ordered[n - 1])
    ]
    return ordered[: max(counts, default=0)]


def packed(items: Iterable[T], size_of: Callable[[T], float], most: float) -> list[list[T]]:
    """In order, in groups of at most that size. A larger item is alone."""
    groups: list[list[T]] = []
    room = 0.0
    for each in items:
        if not groups or size_of(each) > room:
            groups.append([])
            room = most
        groups[-1].append(each)
        room -= size_of(each)
    return groups
