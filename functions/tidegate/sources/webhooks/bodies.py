"""Reads a request's body by its content type. A bad one is a `ValueError` that says why."""

from contextlib import suppress
from email.message import Message
from email.parser import BytesParser
from email.policy import HTTP
from typing import Any
from urllib.parse import parse_qs

import pybase64

from tidegate.events import exact_json
from tidegate.project.sources import Decode
from tidegate.sources.reading import text_of
from tidegate.sources.webhooks.request import flatten

FORM_FIELDS_MAX = 10_000

_TEXT_SUBTYPES = {"xml", "yaml", "x-yaml", "x-ndjson", "jsonl", "javascript", "graphql", "sql"}


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def read_body(body: bytes, content_type: str, decode: Decode = "auto") -> tuple[Any, bool]:
    """The body's value, and whether that is base64 of its bytes. No body is None."""
    if not body:
        return None, False
    match _kind(body, content_type) if decode == "auto" else decode:
        case "json":
            return read_json(body), False
        case "text":
            return _text(body, content_type), False
        case "form":
            return _form(body), False
        case "multipart":
            return _multipart(body, content_type), False
    return pybase64.b64encode_as_string(body), True


def guess_content_type(body: bytes) -> str:
    with suppress(ValueError):
        read_json(body)
        return "application/json"
    with suppress(ValueError):
        body.decode()
        return "text/plain"
    return "application/octet-stream"


def _kind(body: bytes, content_type: str) -> str:
    kind, _, subtype = (media_type(content_type) or guess_content_type(body)).partition("/")
    syntax = subtype.rpartition("+")[2]
    if subtype == "x-www-form-urlencoded":
        # `curl -d` calls everything a form, and no form begins with a bracket.
        bracketed = body.lstrip()[:1] in (b"{", b"[")
        return "json" if bracketed and guess_content_type(body) == "application/json" else "form"
    if syntax == "json":
        return "json"
    if (kind, subtype) == ("multipart", "form-data"):
        return "multipart"
    return "text" if kind == "text" or syntax in _TEXT_SUBTYPES else "binary"


def read_json(body: bytes) -> Any:
    try:
        return exact_json.loads_payload(body.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"the body is not JSON in UTF-8 ({error})") from None


def _parameters(content_type: str) -> Message:
    header = Message()
    header["content-type"] = content_type
    return header


def _text(body: bytes, content_type: str) -> str:
    try:
        text = body.decode(_parameters(content_type).get_content_charset("utf-8"))
        text.encode()  # Some codecs let half a character through.
    except (ValueError, LookupError):
        raise ValueError(
            "the body is not text in its charset (by default UTF-8); name the charset in "
            "Content-Type, or send application/octet-stream"
        ) from None
    return text


def _form(body: bytes) -> dict[str, Any]:
    try:
        fields = parse_qs(
            body.decode(), keep_blank_values=True, errors="strict", max_num_fields=FORM_FIELDS_MAX
        )
    except ValueError:
        raise ValueError(
            f"the body is not a form in UTF-8 with at most {FORM_FIELDS_MAX:,} fields"
        ) from None
    return flatten(fields)


def _multipart(body: bytes, content_type: str) -> dict[str, Any]:
    boundary = _parameters(content_type).get_boundary("")
    if body.count(f"\n--{boundary}".encode()) > FORM_FIELDS_MAX:
        raise ValueError(f"the form has more than {FORM_FIELDS_MAX:,} parts")
    form = BytesParser(policy=HTTP).parsebytes(f"Content-Type: {content_type}\n\n".encode() + body)
    if form.defects or not form.is_multipart():
        raise ValueError("the body is not a multipart form with the boundary in Content-Type")
    fields: dict[str, list[Any]] = {}
    for part in form.iter_parts():
        name = part.get_param("name", header="content-disposition")
        content = part.get_payload(decode=True)
        if not isinstance(name, str) or not isinstance(content, bytes):
            raise ValueError("a part of the form has no name, or holds further parts")
        fields.setdefault(text_of(name), []).append(_part_value(part, content))
    return flatten(fields)


def _part_value(part: Message, content: bytes) -> Any:
    if (filename := part.get_filename()) is None:
        return _text(content, part.get("content-type", ""))
    return {
        "filename": text_of(filename),
        "contentType": text_of(part.get_content_type()),
        "base64": pybase64.b64encode_as_string(content),
    }
