"""Webhooks: what a request must pass, and the records that it then gives."""

from collections.abc import Callable

from msgspec.structs import replace

from tidegate.connectors.http import allow, bodies, cloudevents, signatures
from tidegate.connectors.http.request import (
    BODY_MAX_BYTES,
    PATH_PREFIX,
    RefusalError,
    Request,
    gateway_event,
)
from tidegate.connectors.source import Event, Payload
from tidegate.events.batches import RecordBatch
from tidegate.events.credentials import NEVER_STORED
from tidegate.events.errors import BadRecordError
from tidegate.events.record import Record
from tidegate.project.source_types.http import HttpSource
from tidegate.project.values import spell_size

FindSecret = Callable[[str], str]


def guard(source: HttpSource, request: Request, find_secret: FindSecret, now_ms: int) -> None:
    """Raises `RefusalError` with 405, 403, 413 or 401: the first of these that applies."""
    if request.method not in source.methods:
        methods = ", ".join(source.methods)
        raise RefusalError(405, f"this pipe takes only {methods}", {"Allow": methods})
    if reason := _why_forbidden(source, request):
        raise RefusalError(403, reason)
    if request.size_bytes > BODY_MAX_BYTES:
        raise RefusalError(413, f"the body is over the limit of {spell_size(BODY_MAX_BYTES)}")
    if signature := source.signature:
        secret, body = find_secret(signature.secret.secret), request.body or b""
        if reason := signatures.why_refused(signature, secret, request.headers, body, now_ms):
            raise RefusalError(401, reason)


def _why_forbidden(source: HttpSource, request: Request) -> str | None:
    cidrs, domains = (source.allow.cidrs, source.allow.domains) if source.allow else (None, None)
    if request.protocol not in source.protocols:
        return f"this pipe takes only {' and '.join(source.protocols)}"
    if cidrs is not None and not allow.address_is_allowed(cidrs, request.source_ip):
        return f"the address {request.source_ip} is not allowed"
    if domains is not None and not allow.domain_is_allowed(domains, request.headers):
        return "the request has no Origin or Referer of an allowed domain"
    return None


def records(source: HttpSource, request: Request, spare_id: str) -> RecordBatch:
    """One record, or those of a CloudEvents batch. Raises `RefusalError` with 400."""
    if request.body is None:
        raise RefusalError(400, "the event says that its body is base64, and it is not")
    try:
        if cloudevents.is_cloudevent(request.headers):
            sent = cloudevents.records(request.headers, request.body, request.path, source.decode)
            return RecordBatch.of(sent)
        data = {
            "httpMethod": request.method,
            "path": request.path,
            "headers": {n: text for n, text in request.headers.items() if n not in NEVER_STORED},
            "queryString": request.query,
        }
        found = _with_body(source, Record("", request.path, None, data, payload=request.body))
    except ValueError as error:
        raise RefusalError(400, str(error)) from None
    except RecursionError:
        raise RefusalError(400, "the body is nested too deeply") from None
    own_id = signatures.delivery_id(source.signature, request.headers, found.data["body"])
    found.id = own_id or request.id or spare_id
    return RecordBatch.of([found])


def read_again(source: HttpSource, record: Record) -> Record:
    """A stored record, with its body read by today's `decode`."""
    try:
        if record.attributes:
            return cloudevents.read_again(record, source.decode)
        is_request = isinstance(record.data, dict) and "httpMethod" in record.data
        return _with_body(source, record) if is_request else record
    except (ValueError, RecursionError) as error:
        return replace(record, problem=str(error))


def _with_body(source: HttpSource, record: Record) -> Record:
    content_type = record.data["headers"].get("content-type", "")
    try:
        body, _ = bodies.read_body(record.payload or b"", content_type, source.decode)
    except BadRecordError as error:
        return replace(record, data=record.data | {"body": None}, problem=str(error))
    return replace(record, data=record.data | {"body": body}, problem=None)


def event(source: HttpSource, pipe: str, payload: Payload, find_secret: FindSecret) -> Event:
    """A request for this payload that the pipe's guards let through."""
    cidrs, domains = (source.allow.cidrs, source.allow.domains) if source.allow else (None, None)
    content_type = bodies.guess_content_type(payload.body)
    headers = {"content-type": content_type} if content_type else {}
    headers["x-forwarded-proto"] = "https" if "https" in source.protocols else "http"
    if domains:
        headers["origin"] = f"https://{domains[0].replace('*', 'send')}"
    if signature := source.signature:
        secret = find_secret(signature.secret.secret)
        headers |= signatures.sign(signature, secret, payload.body, payload.id, payload.time_ms)
    return gateway_event(
        method="POST" if "POST" in source.methods else source.methods[0],
        path=PATH_PREFIX + pipe,
        headers={name: [value] for name, value in headers.items()},
        query={},
        body=payload.body,
        source_ip=str(allow.network(cidrs[0])[0]) if cidrs else "127.0.0.1",
    )
