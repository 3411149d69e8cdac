"""What the console's server refuses, and the headers that confine its pages.

Any page in the operator's browser can send requests to loopback, and so can any user of the
machine. The first is told apart by Host and Origin, and the second by the token.
"""

import hmac
import re

from tidegate_ops.local.server import Request, Response, error_response

_POLICY = (
    "default-src 'none'; script-src 'self'; worker-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

# Any port, so that a forwarded one works.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


def refusal(request: Request, token: str | None) -> Response | None:
    """`token` is None for the pages' own files, which hold nothing of the project."""
    host = request.header("host")
    if not _LOOPBACK.fullmatch(host):
        return error_response(403, "the console answers only as 127.0.0.1 or localhost")
    if "origin" in request.headers and request.header("origin") != f"http://{host}":
        return error_response(403, "the console takes no requests from other sites")
    if token is not None and not has_token(request, token):
        return error_response(
            403,
            "this needs the console's token, which is new at each start; "
            "open the whole link that the command printed, "
            "or send `Authorization: Bearer TOKEN`",
        )
    if request.too_large:
        return error_response(413, "the request is too large; send at most 4MB")
    return None


def has_token(request: Request, token: str) -> bool:
    given = request.header("authorization").encode(errors="replace")
    return hmac.compare_digest(given, f"Bearer {token}".encode())
