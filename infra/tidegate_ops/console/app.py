"""The console as the local server's app: its pages, the API, and the designer's routes."""

import json
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, wraps
from pathlib import Path
from typing import Any

from tidegate.api.app import Api
from tidegate.api.project import ALL_ROUTES
from tidegate.api.routes import Route
from tidegate.errors import TidegateError, UsageError
from tidegate.runtime.invocation import Runtime
from tidegate_ops.console import guards
from tidegate_ops.console.designer.routes import designer_routes
from tidegate_ops.local.gateway import call_handler
from tidegate_ops.local.host import Host
from tidegate_ops.local.server import Request, Response, error_response

ASSETS = Path(__file__).with_name("assets")

_REDRIVE = "/api/pipes/{pipe}/redrive"
_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".txt": "text/plain; charset=utf-8",
}


class Console:
    def __init__(
        self,
        current: Callable[[], Runtime],
        reload: Callable[[], None],
        more_routes: Sequence[Route] = (),
    ) -> None:
        """`reload` brings `current`, and the user's code, up to date."""
        self._current = current
        self._reload = reload
        routes = (*ALL_ROUTES, *more_routes)
        self._api = Api(self._reloading(each) if each.path == _REDRIVE else each for each in routes)
        self.token = secrets.token_urlsafe(24)
        self._tickets: list[str] = []

    @classmethod
    def local(cls, host: Host) -> "Console":
        """With the designer, which edits the project that `host` runs."""
        return cls(lambda: host.base, host.reload, designer_routes(host))

    def link(self, url: str) -> str:
        """A browser keeps the fragment to itself, so the token reaches no log."""
        return f"{url}/#token={self.token}"

    def one_time_link(self, url: str) -> str:
        """For starting a browser, whose command line any user of the machine can read."""
        self._tickets.append(ticket := secrets.token_urlsafe(24))
        return f"{url}/#ticket={ticket}"

    def __call__(self, request: Request) -> Response:
        if request.path.startswith(("/api/", "/designer/")):
            response = guards.refusal(request, self.token) or self._call_route(request)
        elif request.path == "/token":
            response = guards.refusal(request, None) or self._redeem(request)
        else:
            response = guards.refusal(request, None) or _asset(request)
        return replace(response, headers={**response.headers, **guards.HEADERS})

    def _reloading(self, route: Route) -> Route:
        """A redrive runs the transforms here and cannot be undone, so it must see every edit."""

        @wraps(route.view)
        def view(rt: Runtime, pipe: str, **arguments: Any) -> Any:
            try:
                self._reload()
            except UsageError as error:
                raise TidegateError(
                    f"nothing is redriven while the project has mistakes: {error}"
                ) from None
            return route.view(replace(rt, project=self._current().project), pipe, **arguments)

        return replace(route, view=view)

    def _redeem(self, request: Request) -> Response:
        # Of two requests at once with one ticket, the second fails to remove it.
        with suppress(StopIteration, ValueError):
            self._tickets.remove(next(t for t in self._tickets if guards.has_token(request, t)))
            body = json.dumps({"token": self.token}).encode()
            return Response(200, body, {"Content-Type": "application/json"})
        return error_response(403, "this link works once; open the one that the command printed")

    def _call_route(self, request: Request) -> Response:
        return call_handler(self._api.answer, self._current().lasting(), request)


def _asset(request: Request) -> Response:
    path = _assets().get(request.path)
    if path is None:
        return error_response(404, "the console is at /, and the API under /api/")
    if request.method not in ("GET", "HEAD"):
        return error_response(405, "a page takes only GET")
    return Response(200, path.read_bytes(), {"Content-Type": _TYPES[path.suffix]})


@cache
def _assets() -> dict[str, Path]:
    """A request only picks from this list, so no path that it gives is ever opened."""
    files = (path for path in ASSETS.rglob("*") if path.suffix in _TYPES)
    by_url = {f"/{path.relative_to(ASSETS).as_posix()}": path for path in files}
    return by_url | {"/": ASSETS / "index.html"}
