"""The Chalice app that answers the operations' routes, with its errors and its limits."""

import json
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from chalice.app import Request, Response
from chalice.local import RouteMatcher

from tidegate.api.chalice_app import App
from tidegate.api.routes import Error, Given, Route
from tidegate.backends.ports import ConflictError, TooLargeError
from tidegate.errors import NotFoundError, TidegateError, UnavailableError, UsageError
from tidegate.events import exact_json
from tidegate.observability import logger
from tidegate.project.values import KB, MB
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS

# API Gateway waits 29 s. A view that can stop early does so at this, and has time to answer.
WORK_MAX_MS = 20 * SECOND_MS
KEY_LENGTH_MAX = 200

# Lambda's limit on a response, less its other fields. The body is one JSON string within it.
_RESPONSE_MAX_BYTES = 6 * MB - KB
_HEADERS = {"Content-Type": "application/json", "Cache-Control": "no-store"}
_LISTS = ("nodes", "status")
_STATUSES = (
    (NotFoundError, 404),
    (UsageError, 400),
    (TooLargeError, 413),
    (UnavailableError, 503),
    (ConflictError, 503),
    (TidegateError, 409),
)


class Api(App):
    """Made once for a table of routes. Each request brings the Runtime that it acts on."""

    def __init__(self, routes: Iterable[Route]) -> None:
        super().__init__("tidegate.api")
        self.register_middleware(_reword_405, "http")
        for route in routes:
            self._add(route)
        # The gateway sends every path as /api/{proxy+}, so Chalice's own matcher finds the route.
        self._matcher = RouteMatcher(list(self.routes))

    def answer(self, rt: Runtime, event: dict[str, Any]) -> dict[str, Any]:
        try:
            found = self._matcher.match_route(_path_of(event))
        except ValueError:
            reason = "there is no such route; GET /api/openapi.json lists them"
            return _refusal(404, reason).to_dict()
        names = {name: unquote(value) for name, value in found.captured.items()}
        rt = rt.lasting(min(rt.remaining_ms(), WORK_MAX_MS))
        return self.call(event, event["httpMethod"], found.route, names, rt)

    def _add(self, route: Route) -> None:
        @self.route(route.path, name=route.name, methods=[route.method], content_types=[])
        def view(**names: str) -> Response:  # Chalice gives them in the order of the path
            try:
                arguments = _arguments(route, self.current_request)
                result = route.view(self.lambda_context, *names.values(), **arguments)
                return Response(_body(result), {**_HEADERS}, route.status)
            except TidegateError as error:
                status = next(status for kind, status in _STATUSES if isinstance(error, kind))
                retry = {"Retry-After": "1"} if status == 503 else {}
                return _refusal(status, str(error), **retry)
            except Exception as error:
                logger.exception("A request failed", route=route.path, reason=type(error).__name__)
                return _refusal(500, "the request failed; the server's log has the cause")


def _path_of(event: dict[str, Any]) -> str:
    """The path with each segment encoded afresh, so that no `;` or `?` in a name cuts it short."""
    proxy = (event.get("pathParameters") or {}).get("proxy")
    segments = (f"/api/{proxy}" if proxy else event["path"]).split("/")
    if not all(segments[1:]):
        raise ValueError("the matcher would take an empty segment for a name")
    return "/".join(quote(unquote(segment), safe="") for segment in segments)


def _reword_405(request: Request, respond: Callable[[Request], Response]) -> Response:
    """Only Chalice answers 405. This gives it the body that every other error has."""
    response = respond(request)
    if response.status_code == 405:
        allowed = str(response.headers["Allow"])
        return _refusal(405, f"this route takes only {allowed}", Allow=allowed)
    return response


def _arguments(route: Route, request: Request) -> dict[str, Any]:
    given = _given(route, request)
    arguments: dict[str, Any] = {} if route.takes is Given else {"given": given}
    if route.takes_key:
        key = arguments["key"] = request.headers.get("idempotency-key")
        if key is not None and not 0 < len(key.encode(errors="replace")) <= KEY_LENGTH_MAX:
            raise UsageError(f"an Idempotency-Key has 1 to {KEY_LENGTH_MAX} bytes; use a UUID")
    return arguments


def _given(route: Route, request: Request) -> Given:
    query = _query(request)
    if route.method == "POST" and query:
        # Ignoring ?dry_run=true would do for real what was only to be counted.
        raise UsageError("a POST takes no query; give its settings as a JSON object in the body")
    where = "query" if route.method == "GET" else "body"
    try:
        if route.method == "GET":
            return msgspec.convert(query, route.takes, strict=False)
        return msgspec.json.decode(request.raw_body.strip() or b"{}", type=route.takes)
    except (ValueError, RecursionError) as error:
        fields = ", ".join(route.takes.__struct_encode_fields__) or "no fields"
        raise UsageError(f"the {where} is wrong ({error}); this route takes {fields}") from None


def _query(request: Request) -> dict[str, Any]:
    """A list may be repeated, or split by commas, which no name holds."""
    query = dict(request.to_original_event().get("queryStringParameters") or {})
    if every := request.query_params:
        query |= {name: ",".join(every.getlist(name)) for name in every}
    return {name: text.split(",") if name in _LISTS else text for name, text in query.items()}


def _body(value: object) -> str:
    body = exact_json.dumps(value).decode()
    if len(body) > MB and len(json.dumps(body)) > _RESPONSE_MAX_BYTES:
        raise TooLargeError(
            "the answer is over the 6MB that Lambda returns; "
            "ask for less, or use the `tidegate` command with --json"
        )
    return body


def _refusal(status: int, reason: str, **headers: str) -> Response:
    return Response(Error(error=reason), {**_HEADERS, **headers}, status)
