"""The console as the local server's app: its pages, the API, and the designer's routes."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from tidegate.api.answering import answer
from tidegate.api.project import ALL_ROUTES
from tidegate.api.routing import Route
from tidegate.runtime import Runtime
from tidegate.sources.webhooks.request import gateway_event
from tidegate_ops.console import guards
from tidegate_ops.console.designer.routes import designer_routes
from tidegate_ops.local.host import Host
from tidegate_ops.local.server import Request, Response, error_response

ASSETS = Path(__file__).with_name("assets")

_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".txt": "text/plain; charset=utf-8",
}


class Console:
    def __init__(
        self, current: Callable[[], Runtime], routes: Sequence[Route] = ALL_ROUTES
    ) -> None:
        self._current = current
        self._routes = routes
        self.token = secrets.token_urlsafe(24)

    @classmethod
    def local(cls, host: Host) -> "Console":
        """With the designer, which edits the project that `host` runs."""
        return cls(lambda: host.base, [*ALL_ROUTES, *designer_routes(host)])

    def link(self, url: str) -> str:
        """A browser keeps the fragment to itself, so the token reaches no log."""
        return f"{url}/#token={self.token}"

    def __call__(self, request: Request) -> Response:
        response = guards.refusal(request, self.token) or self._answer(request)
        return replace(response, headers={**response.headers, **guards.HEADERS})

    def _answer(self, request: Request) -> Response:
        if request.path.startswith(("/api/", "/designer/")):
            return self._call_route(request)
        path = _assets().get(request.path)
        if path is None:
            return error_response(404, "the console is at /, and the API under /api/")
        if request.method not in ("GET", "HEAD"):
            return error_response(405, "a page takes only GET")
        return Response(200, path.read_bytes(), {"Content-Type": _TYPES[path.suffix]})

    def _call_route(self, request: Request) -> Response:
        event = gateway_event(
            method=request.method,
            path=request.path,
            headers=request.headers,
            query=request.query,
            body=request.body,
            source_ip=request.peer,
        )
        response = answer(self._routes, self._current().lasting(), event)
        return Response(response["statusCode"], response["body"].encode(), response["headers"])


@cache
def _assets() -> dict[str, Path]:
    """A request only picks from this list, so no path that it gives is ever opened."""
    files = (path for path in ASSETS.rglob("*") if path.suffix in _TYPES)
    return {f"/{path.relative_to(ASSETS).as_posix()}": path for path in files} | {
        "/": ASSETS / "index.html"
    }
