"""A webhook request, as API Gateway describes it, and its refusal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pybase64

from tidegate.connectors.source import Event, bytes_of, text_of
from tidegate.errors import TidegateError
from tidegate.project.values import MB

ROUTE = "/hooks/{pipe}"
PATH_PREFIX = "/hooks/"

# In base64 this still fits the 6 MB that Lambda takes.
BODY_MAX_BYTES = 4 * MB


class RefusalError(TidegateError):
    """Its text goes to the caller, so it names nothing of the stack or of a secret."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = dict(headers or {})


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    method: str
    path: str
    headers: dict[str, str]  # names in lower case
    query: dict[str, str | list[str]]
    body: bytes | None  # None: the event calls it base64, and it is not
    source_ip: str

    @property
    def protocol(self) -> str:
        # The gateway sets this header, after any value that the caller gave.
        return self.headers.get("x-forwarded-proto", "https").rpartition(",")[2].strip().lower()

    @property
    def size_bytes(self) -> int:
        """`dev` leaves an oversize body unread, so the declared length counts too."""
        declared = self.headers.get("content-length", "")
        return max(len(self.body or b""), int(declared[:20]) if declared.isdecimal() else 0)


def read_request(event: Event) -> Request:
    """Raises one of `MALFORMED` for an event of another shape."""
    context = event.get("requestContext") or {}
    headers = _merged(event, "headers", "multiValueHeaders")
    return Request(
        id=text_of(context.get("requestId")),
        method=(event.get("httpMethod") or context["httpMethod"]).upper(),
        path=text_of(event.get("path")),
        headers=_by_lower_case(headers),
        query=flatten(_merged(event, "queryStringParameters", "multiValueQueryStringParameters")),
        body=_body(event),
        source_ip=text_of((context.get("identity") or {}).get("sourceIp")),
    )


def flatten(fields: Mapping[str, list[Any]]) -> dict[str, Any]:
    """A name that is given once has its value, and one that is repeated a list."""
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _by_lower_case(headers: dict[str, list[str]]) -> dict[str, str]:
    """The gateway keeps `Via` and `via` apart, and they are one header."""
    joined: dict[str, list[str]] = {}
    for name, values in headers.items():
        joined.setdefault(name.lower(), []).extend(values)
    return {name: ", ".join(values) for name, values in joined.items()}


def _merged(event: Event, single_key: str, multiple_key: str) -> dict[str, list[str]]:
    """The gateway gives every name in both maps; only the second holds repeats."""
    single, multiple = event.get(single_key) or {}, event.get(multiple_key) or {}
    fields = {name: [value] for name, value in single.items()}
    fields |= {name: each for name, each in multiple.items() if len(each) > 1 or not single}
    return {text_of(name): [text_of(value) for value in each] for name, each in fields.items()}


def _body(event: Event) -> bytes | None:
    body = event.get("body") or ""
    if not isinstance(body, str):
        raise TypeError("the body is not a string")
    try:
        if event.get("isBase64Encoded"):
            return pybase64.b64decode(body, validate=True)
        return bytes_of(body)
    except ValueError:
        return None


def gateway_event(
    *,
    method: str,
    path: str,
    headers: Mapping[str, list[str]],
    query: Mapping[str, list[str]],
    body: bytes,
    source_ip: str,
) -> Event:
    """What API Gateway would hand to the function for this request."""
    return {
        "resource": ROUTE,
        "path": path,
        "httpMethod": method,
        "headers": {name: values[-1] for name, values in headers.items()},
        "multiValueHeaders": dict(headers),
        "queryStringParameters": {name: values[-1] for name, values in query.items()} or None,
        "multiValueQueryStringParameters": dict(query) or None,
        "pathParameters": {"pipe": path.removeprefix(PATH_PREFIX)},
        "stageVariables": None,
        "requestContext": {
            "resourcePath": ROUTE,
            "httpMethod": method,
            "identity": {"sourceIp": source_ip},
        },
        "body": pybase64.b64encode_as_string(body),
        "isBase64Encoded": True,
    }
