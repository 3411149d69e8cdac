"""Every list is a page: `items`, and the `next` cursor unless it is the last."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Generic, TypedDict, TypeVar

from msgspec import Meta

from tidegate.api.routes import Given
from tidegate.errors import UsageError
from tidegate.events import exact_json
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime

# A page ends with the item that passes this, so that it fits what Lambda returns.
PAGE_BYTES = MB

T = TypeVar("T")
WithId = TypeVar("WithId", bound=Mapping[str, object])


class Page(TypedDict, Generic[T]):
    """Follow `next` until it is null: a page may be short, or even empty, before then."""

    items: list[T]
    next: str | None


class Paging(Given, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000, description="The most items in the page.")] = 100
    cursor: Annotated[str, Meta(max_length=900, description="The `next` of the page before.")] = ""


def page_of(rt: Runtime, marked: Iterable[tuple[str, T | None]], limit: int) -> Page[T]:
    """`marked` gives each item with the cursor that follows it. An item of None is left out."""
    items: list[T] = []
    size_bytes, last = 0, None
    for mark, item in marked:
        if last and (len(items) >= limit or size_bytes >= PAGE_BYTES or rt.remaining_ms() <= 0):
            return {"items": items, "next": last}
        last = mark
        if item is not None:
            items.append(item)
            size_bytes += len(exact_json.dumps(item))
    return {"items": items, "next": None}


def by_id(items: Iterable[WithId]) -> Iterable[tuple[str, WithId]]:
    return ((str(item["id"]), item) for item in items)


def by_offset(items: Sequence[T], given: Paging) -> Iterable[tuple[str, T]]:
    """Pages a list whose operation takes no cursor."""
    return ((str(index + 1), items[index]) for index in range(offset_of(given), len(items)))


def offset_of(given: Paging) -> int:
    if not re.fullmatch(r"[0-9]{0,7}", given.cursor):
        raise UsageError("that is not a cursor; pass the `next` of the page before")
    return int(given.cursor or 0)
