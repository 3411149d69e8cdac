"""A body is read in the charset that its sender declares, and no header is lost."""

import json

import pytest

from tests.connectors.http.webhooks import call
from tests.connectors.support import (
    CITY,
    LATIN,
    LATIN_JSON,
    b64,
    landed,
    one_pipe,
)
from tidegate.connectors.http.request import gateway_event
from tidegate.handlers import http

MULTIPART = "multipart/form-data; boundary=b"


def form(*parts):
    """Each part is what follows `name=`, and its content."""
    head = b"--b\r\nContent-Disposition: form-data; name="
    return b"".join(head + name + b"\r\n\r\n" + body + b"\r\n" for name, body in parts) + b"--b--"


@pytest.mark.parametrize(
    ("label", "body", "expected"),
    [
        ("application/json" + LATIN, LATIN_JSON, CITY),
        ('application/json;CHARSET="windows-1252"', b'{"price": "\x80"}', {"price": "€"}),
        ("application/json; charset=utf-16", '{"city": "Köln"}'.encode("utf-16"), CITY),
        ("application/x-www-form-urlencoded" + LATIN, b"city=K%F6ln", CITY),
        ("application/x-www-form-urlencoded" + LATIN, b"city=K\xf6ln", CITY),
        ("application/x-www-form-urlencoded" + LATIN, LATIN_JSON, CITY),
        ("application/x-www-form-urlencoded", b"[a b]=1&b[c]=2", {"[a b]": "1", "b[c]": "2"}),
        ("application/x-www-form-urlencoded", b"[1, 2]", [1, 2]),
        (
            "application/x-www-form-urlencoded",
            b"city=K%F6ln&_charset_=latin1",
            CITY | {"_charset_": "latin1"},
        ),
        ("text/plain; charset=Windows-31J", "①".encode("cp932"), "①"),
        (MULTIPART + LATIN, form((b"city", b"K\xf6ln")), CITY),
        (MULTIPART, form((b"city\r\nContent-Type: text/plain" + LATIN.encode(), b"K\xf6ln")), CITY),
        (
            MULTIPART,
            form((b"city", b"K\xf6ln"), (b"_charset_", b"latin1")),
            CITY | {"_charset_": "latin1"},
        ),
    ],
)
def test_a_webhook_is_read_in_its_charset(project, label, body, expected):
    bench = project(one_pipe("http"))
    assert call(bench.rt, body, label).status == 202
    assert [event["data"]["body"] for event in landed(bench)] == [expected]


def test_a_structured_cloudevent_is_too(project):
    bench = project(one_pipe("http"))
    body = b'{"specversion":"1.0","id":"1","source":"/s","type":"t","data":' + LATIN_JSON + b"}"
    assert call(bench.rt, body, "application/cloudevents+json" + LATIN).status == 202
    assert landed(bench)[0]["data"] == CITY


@pytest.mark.parametrize(
    "label", ["utf8mb4", "binary", "us-ascii", "utf-8, application/json", "punycode", "base64"]
)
def test_json_under_a_label_that_names_no_other_charset_is_utf_8(project, label):
    bench = project(one_pipe("http"))
    body, content_type = json.dumps(CITY, ensure_ascii=False), f"application/json; charset={label}"
    assert call(bench.rt, LATIN_JSON, content_type).status == 400
    assert call(bench.rt, body.encode(), content_type).status == 202
    assert [event["data"]["body"] for event in landed(bench)] == [CITY]


@pytest.mark.parametrize(
    "kind", ["message/rfc822", "message/delivery-status", "multipart/related; boundary=x"]
)
def test_a_file_of_any_type_keeps_its_bytes(project, kind):
    mail = b"Subject:   folded\r\n\tline\nX: \xff\r\n\r\n--x\r\n\r\nbody\r\n--x--\r\n"
    name = b'mail; filename="a.eml"\r\nContent-Type: ' + kind.encode()
    bench = project(one_pipe("http"))
    assert call(bench.rt, form((name, mail), (b"n", b"1")), MULTIPART).status == 202
    file = {"filename": "a.eml", "contentType": kind.partition(";")[0], "base64": b64(mail)}
    assert landed(bench)[0]["data"]["body"] == {"mail": file, "n": "1"}


def test_headers_that_differ_only_in_case_are_joined(project):
    bench = project(one_pipe("http"))
    request = {"method": "POST", "path": "/hooks/in", "query": {}, "source_ip": "203.0.113.7"}
    http.handle(bench.rt, gateway_event(headers={"Via": ["a"], "via": ["b"]}, body=b"", **request))
    assert landed(bench)[0]["data"]["headers"] == {"via": "a, b"}
