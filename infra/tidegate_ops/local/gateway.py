"""Stands in for API Gateway: hands requests under /hooks/ to the webhooks' handler."""

from collections.abc import Callable

from tidegate.connectors.http.request import BODY_MAX_BYTES, PATH_PREFIX, gateway_event
from tidegate.handlers import http
from tidegate.runtime.invocation import Runtime
from tidegate.times import SECOND_MS
from tidegate_ops.local.server import App, Request, Response, error_response

_GATEWAY_TIMEOUT_MS = 29 * SECOND_MS


def with_hooks(current: Callable[[], Runtime], rest: App | None = None) -> App:
    """The webhooks, with `rest` on every other path."""

    def answer(request: Request) -> Response:
        if request.path.startswith(PATH_PREFIX):
            return _call_hook(current().lasting(_GATEWAY_TIMEOUT_MS), request)
        return rest(request) if rest else error_response(404, "webhooks are at /hooks/PIPE")

    return answer


def _call_hook(rt: Runtime, request: Request) -> Response:
    # As on the real gateway, the caller has no say in these.
    headers = request.headers | {"x-forwarded-proto": ["http"]}
    if request.too_large:
        headers["content-length"] = [str(BODY_MAX_BYTES + 1)]
    event = gateway_event(
        method=request.method,
        path=request.path,
        headers=headers,
        query=request.query,
        body=request.body,
        source_ip=request.peer,
    )
    response = http.handle(rt, event)
    return Response(response["statusCode"], response["body"].encode(), response["headers"])
