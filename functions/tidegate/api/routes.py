"""A table of routes. Requests are answered from it, and the OpenAPI description is made from it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

View = TypeVar("View", bound=Callable[..., Any])

From = Annotated[str, Meta(description="A time. Without an offset it is in the project's zone.")]
To = Annotated[str, Meta(description="A time, included. A bare date is included wholly.")]

_PARAMETER = re.compile(r"\{(\w+)\}")


class Given(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a caller gives: the query of a GET, or the JSON body of a POST."""


@dataclass(frozen=True)
class Route:
    """`view` takes the Runtime and the path's parameters, and perhaps `given` and `key`.

    `key` is the Idempotency-Key header. The view's docstring is the route's description.
    """

    method: str
    path: str
    view: Callable[..., Any]
    gives: Any
    status: int

    @property
    def parameters(self) -> list[str]:
        return _PARAMETER.findall(self.path)

    @property
    def takes(self) -> type[Given]:
        found: type[Given] = self.view.__annotations__.get("given", Given)
        return found

    @property
    def takes_key(self) -> bool:
        return "key" in self.view.__annotations__

    @cached_property
    def _segments(self) -> list[str]:
        return self.path.split("/")

    def match(self, segments: list[str]) -> dict[str, str] | None:
        if len(segments) != len(self._segments):
            return None
        found = {}
        for wanted, segment in zip(self._segments, segments, strict=True):
            if wanted.startswith("{") and segment:
                found[wanted.strip("{}")] = segment
            elif wanted != segment:
                return None
        return found


class Routes(list[Route]):
    def get(self, path: str, gives: Any) -> Callable[[View], View]:
        return self._adder("GET", path, gives, 200)

    def post(self, path: str, gives: Any = dict, status: int = 200) -> Callable[[View], View]:
        return self._adder("POST", path, gives, status)

    def _adder(self, method: str, path: str, gives: Any, status: int) -> Callable[[View], View]:
        def add(view: View) -> View:
            self.append(Route(method, path, view, gives, status))
            return view

        return add


def at_path(routes: Iterable[Route], segments: list[str]) -> list[tuple[Route, dict[str, str]]]:
    """The routes of one path, each with the values of its parameters."""
    return [(each, found) for each in routes if (found := each.match(segments)) is not None]
