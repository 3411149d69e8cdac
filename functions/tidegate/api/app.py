"""Answers API Gateway's event from a table of routes, through Chalice."""

import json
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

import msgspec
from chalice.app import Chalice, Request, Response

from tidegate.api.routes import Given, Route, at_path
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
_STATUSES = (
    (NotFoundError, 404),
    (UsageError, 400),
    (TooLargeError, 413),
    (UnavailableError, 503),
    (ConflictError, 503),
    (TidegateError, 409),
)


def answer(routes: Iterable[Route], rt: Runtime, event: dict[str, Any]) -> dict[str, Any]:
    # The gateway routes every path as /api/{proxy+}, and does not decode it.
    proxy = (event.get("pathParameters") or {}).get("proxy")
    path = f"/api/{proxy}" if proxy else event["path"]
    found = at_path(routes, [unquote(segment) for segment in path.split("/")])
    if not found:
        return _refusal(404, "there is no such route; GET /api/openapi.json lists them").to_dict()
    for route, parameters in found:
        if route.method == event["httpMethod"]:
            return _call(route, rt.lasting(min(rt.remaining_ms(), WORK_MAX_MS)), event, parameters)
    allowed = ", ".join(route.method for route, _ in found)
    return _refusal(405, f"this route takes only {allowed}", Allow=allowed).to_dict()


def _call(
    route: Route, rt: Runtime, event: dict[str, Any], parameters: dict[str, str]
) -> dict[str, Any]:
    # An app holds its current request, so threads cannot share one; making one takes microseconds.
    app = Chalice("tidegate.api", configure_logs=False, env={})

    @app.route(route.path, methods=[route.method], content_types=[])
    def view(**names: str) -> Response:
        request = app.current_request
        assert request is not None
        return _guarded(route, lambda: route.view(rt, **names, **_arguments(route, request)))

    # Chalice needs keys that a hand-written event leaves out.
    blank = dict.fromkeys(("headers", "body", "multiValueQueryStringParameters", "stageVariables"))
    context = {"resourcePath": route.path, "httpMethod": route.method}
    return app(blank | event | {"requestContext": context, "pathParameters": parameters}, None)


def _guarded(route: Route, work: Callable[[], object]) -> Response:
    try:
        return Response(_body(work()), {**_HEADERS}, route.status)
    except TidegateError as error:
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        return _refusal(status, str(error), **({"Retry-After": "1"} if status == 503 else {}))
    except Exception as error:
        logger.exception("A request failed", route=route.path, reason=type(error).__name__)
        return _refusal(500, "the request failed; the server's log has the cause")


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
    """`nodes`, the one list, may be repeated or have commas, which no name holds."""
    query = dict(request.to_original_event().get("queryStringParameters") or {})
    if every := request.query_params:
        query |= {name: ",".join(every.getlist(name)) for name in every}
    return {name: text.split(",") if name == "nodes" else text for name, text in query.items()}


def _body(value: object) -> str:
    body = exact_json.dumps(value).decode()
    if len(body) > MB and len(json.dumps(body)) > _RESPONSE_MAX_BYTES:
        raise TooLargeError(
            "the answer is over the 6MB that Lambda returns; "
            "ask for less, or use the `tidegate` command with --json"
        )
    return body


def _refusal(status: int, reason: str, **headers: str) -> Response:
    return Response({"error": reason}, {**_HEADERS, **headers}, status)
