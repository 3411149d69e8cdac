"""Stands in for API Gateway: hands the local server's requests to a handler, as events."""

from collections.abc import Callable
from dataclasses import replace

from tidegate.connectors.http.request import BODY_MAX_BYTES, PATH_PREFIX, gateway_event
from tidegate.connectors.source import Event
from tidegate.handlers import http
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS
from tidegate_ops.local.server import App, Request, Response, error_response

_GATEWAY_TIMEOUT_MS = 29 * SECOND_MS


def with_hooks(current: Callable[[], Runtime], rest: App | None = None) -> App:
    """The webhooks, with `rest` on every other path."""

    def answer(request: Request) -> Response:
        if not request.path.startswith(PATH_PREFIX):
            return rest(request) if rest else error_response(404, "webhooks are at /hooks/PIPE")
        # As on the real gateway, the caller cannot set these.
        headers = request.headers | {"x-forwarded-proto": ["http"]}
        if request.too_large:
            headers["content-length"] = [str(BODY_MAX_BYTES + 1)]
        rt = current().lasting(_GATEWAY_TIMEOUT_MS)
        return call_handler(http.handle, rt, replace(request, headers=headers))

    return answer


def call_handler(
    handle: Callable[[Runtime, Event], Event], rt: Runtime, request: Request
) -> Response:
    event = gateway_event(
        method=request.method,
        path=request.path,
        headers=request.headers,
        query=request.query,
        body=request.body,
        source_ip=request.peer,
    )
    response = handle(rt, event)
    return Response(response["statusCode"], response["body"].encode(), response["headers"])
