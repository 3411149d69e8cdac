"""Makes an `http` node's call."""

from typing import Any
from urllib.parse import urljoin

import urllib3
from urllib3.util import parse_url

from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.workflows.nodes.child.channel import Channel

RESPONSE_MAX_BYTES = 8 * 1024 * 1024

_REDIRECTS_MAX = 5
_CONNECT_TIMEOUT_S = 30
_LOGGED_BYTES = 4096
# What may follow a redirect to another origin. Any other header could be a credential.
_HARMLESS_HEADERS = ("accept", "user-agent")


def call(_: Channel, task: dict[str, Any]) -> bytes:
    body = None if task["body"] is None else task["body"].encode()
    headers = {name: value.encode() for name, value in task["headers"].items()}
    try:
        with (
            urllib3.PoolManager(timeout=urllib3.Timeout(connect=_CONNECT_TIMEOUT_S)) as pool,
            _follow(pool, task["method"], task["url"], headers, body) as response,
        ):
            data = response.read(RESPONSE_MAX_BYTES + 1)
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        raise TidegateError(f"the call failed: {error}") from None
    if not 200 <= response.status < 300:
        print(data[:_LOGGED_BYTES].decode(errors="replace"))
        raise TidegateError(f"the server answered {response.status} {response.reason}")
    if len(data) > RESPONSE_MAX_BYTES:
        raise TidegateError(
            f"the response is over {RESPONSE_MAX_BYTES >> 20}MB; fetch it in a `python` node"
        )
    try:
        content = exact_json.loads_payload(data or b"null")
    except ValueError:
        content = data.decode(errors="replace")
    return exact_json.dumps({"status": response.status, "body": content})


def _follow(
    pool: urllib3.PoolManager, method: str, url: str, headers: dict[str, Any], body: bytes | None
) -> urllib3.BaseHTTPResponse:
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
        if response.status == 303 or (response.status in (301, 302) and method == "POST"):
            method, body = "HEAD" if method == "HEAD" else "GET", None
        if _origin(url) != origin:
            if body is not None:
                raise TidegateError(
                    f"the server redirects the body to {_origin(url)}; if that is right, call it"
                )
            headers = {name: headers[name] for name in _HARMLESS_HEADERS if name in headers}
    raise TidegateError(f"there were over {_REDIRECTS_MAX} redirects; call the final URL")


def _origin(url: str) -> str:
    parts = parse_url(url)
    if parts.scheme not in ("http", "https") or not parts.host:
        raise TidegateError("only http:// and https:// URLs can be called")
    return f"{parts.scheme}://{parts.netloc}"
