"""Makes an `http` node's call."""

from typing import Any
from urllib.parse import urljoin

import urllib3
from urllib3.connection import HTTPConnection
from urllib3.util import parse_url

from tidegate.backends import keepalive
from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.events.payloads import charset_in
from tidegate.workflows.nodes.child.channel import Channel

RESPONSE_MAX_BYTES = 8 * 1024 * 1024

_REDIRECTS_MAX = 5
_CONNECT_TIMEOUT_S = 30
# What may follow a redirect to another origin. Any other header could be a credential.
_HARMLESS_HEADERS = ("accept", "user-agent")


def call(_: Channel, task: dict[str, Any]) -> bytes:
    timeout = urllib3.Timeout(connect=_CONNECT_TIMEOUT_S)
    options = [*HTTPConnection.default_socket_options, *keepalive.SOCKET_OPTIONS]
    try:
        with (
            urllib3.PoolManager(timeout=timeout, socket_options=options) as pool,
            _follow(pool, task) as response,
        ):
            data = response.read(RESPONSE_MAX_BYTES + 1)
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        raise TidegateError(f"the call failed: {error}") from None
    charset = charset_in(response.headers.get("content-type", ""))
    text = data.decode(charset, errors="replace").removeprefix("\ufeff")
    if not 200 <= response.status < 300:
        print(text)  # whole, since the log must find any secret in it before it cuts
        raise TidegateError(f"the server answered {response.status} {response.reason}")
    if len(data) > RESPONSE_MAX_BYTES:
        raise TidegateError(
            f"the response is over {RESPONSE_MAX_BYTES >> 20}MB; fetch it in a `python` node"
        )
    try:
        content = exact_json.loads_payload(text or "null")
    except ValueError:
        content = text
    return exact_json.dumps({"status": response.status, "body": content})


def _follow(pool: urllib3.PoolManager, task: dict[str, Any]) -> urllib3.BaseHTTPResponse:
    method, url = task["method"], task["url"]
    body = None if task["body"] is None else task["body"].encode()
    headers = {name: value.encode() for name, value in task["headers"].items()}
    for _ in range(_REDIRECTS_MAX + 1):
        origin = _origin(url)
        response = pool.request(
            method, url, headers=headers, body=body, retries=False, preload_content=False
        )
        # Not the path or the query, which may hold a token.
        print(f"{method} {origin}: {response.status} {response.reason}")
        if not (location := response.get_redirect_location()):
            return response
        response.close()
        url = urljoin(url, location)
        is_elsewhere = _origin(url) != origin
        if harm := _harm(response.status, method, body is not None, is_elsewhere):
            # What a secret address is redirected to often repeats its path.
            hidden = " (at a path that may be secret)"
            path = hidden if task["is_url_secret"] else parse_url(url).path or ""
            fix = "if that address is right, put it in `url`"
            if response.status == 303:
                fix = "it may have acted on the call, so follow it in a `python` node"
            raise TidegateError(
                f"the server answered {response.status} {response.reason}, and redirects {harm} "
                f"to {_origin(url)}{path}; {fix}"
            )
        if response.status == 303 and method != "HEAD":
            method = "GET"
        if is_elsewhere:
            headers = {name: headers[name] for name in _HARMLESS_HEADERS if name in headers}
    raise TidegateError(f"there were over {_REDIRECTS_MAX} redirects; call the final URL")


def _harm(status: int, method: str, has_body: bool, is_elsewhere: bool) -> str:
    """Why following a redirect would not make the call that was asked for."""
    if (status == 303 and has_body) or (status in (301, 302) and method == "POST"):
        return f"the {method}, as a GET with no body,"
    return "the body" if has_body and is_elsewhere else ""


def _origin(url: str) -> str:
    parts = parse_url(url)
    if parts.scheme not in ("http", "https") or not parts.host:
        raise TidegateError("only http:// and https:// URLs can be called")
    return f"{parts.scheme}://{parts.netloc}"
