"""How a route is declared. The Chalice app and the OpenAPI description are made from these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict, TypeVar, cast

import msgspec
from msgspec import Meta

View = TypeVar("View", bound=Callable[..., Any])

From = Annotated[str, Meta(description="A time. Without an offset it is in the project's zone.")]
To = Annotated[str, Meta(description="A time, included. A bare date is included wholly.")]


class Error(TypedDict):
    error: str


class Given(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a caller gives: the query of a GET, or the JSON body of a POST."""


@dataclass(frozen=True)
class Route:
    """`view` takes the Runtime, the path's parameters in order, and perhaps `given` and `key`.

    `key` is the Idempotency-Key header. The view's docstring and annotations describe the route.
    An operation that needs no conversion of its arguments is its own view.
    """

    method: str
    path: str
    view: Callable[..., Any]
    status: int
    name: str  # its `operationId`

    @property
    def takes(self) -> type[Given]:
        return cast(type[Given], self.view.__annotations__.get("given", Given))

    @property
    def takes_key(self) -> bool:
        return "key" in self.view.__annotations__

    @property
    def gives(self) -> Any:
        return self.view.__annotations__["return"]


class Routes(list[Route]):
    def get(self, path: str, name: str = "") -> Callable[[View], View]:
        return self._adder("GET", path, 200, name)

    def post(self, path: str, status: int = 200) -> Callable[[View], View]:
        return self._adder("POST", path, status, "")

    def _adder(self, method: str, path: str, status: int, name: str) -> Callable[[View], View]:
        def add(view: View) -> View:
            self.append(Route(method, path, view, status, name or view.__name__))
            return view

        return add
