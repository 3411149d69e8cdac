import hmac
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.connectors.http.webhooks import call
from tests.connectors.support import counts, landed, landed_lines, one_pipe
from tidegate.connectors.http import allow
from tidegate.connectors.http.request import BODY_MAX_BYTES
from tidegate.errors import UnavailableError
from tidegate.operations.pipes import set_enabled


def hex_signature(body, key=b"key"):
    return hmac.digest(key, body, "sha256").hex()


def test_the_checks_come_in_order_and_refusals_are_counted(project):
    guards = (
        "allow: {cidrs: [10.45.12.0/24]}, signature: {scheme: hmac-sha256, secret: {secret: K}}"
    )
    bench = project(one_pipe("http", guards), secrets={"K": "key"})
    set_enabled(bench.rt, "in", False)
    request = {"path": "/hooks/other", "method": "OPTIONS", "body": b"{" * (BODY_MAX_BYTES + 1)}

    def status_after(**mended):
        request.update(mended)
        return call(bench.rt, **request).status

    assert status_after() == 404
    assert status_after(path="/hooks/%69n") == 405
    assert status_after(method="POST") == 403
    assert status_after(source_ip="10.45.12.9") == 413
    assert status_after(body=b"{") == 401
    assert status_after(headers={"X-Signature": hex_signature(b"{")}) == 503
    set_enabled(bench.rt, "in", True)
    assert status_after() == 400
    assert status_after(body=b"{}", headers={"X-Signature": hex_signature(b"{}")}) == 202
    assert counts(bench) == {"rejected": 6, "received": 1, "accepted": 1}


def test_a_pipe_of_another_source_has_no_webhook(project):
    assert call(project(one_pipe("sqs")).rt).status == 404


def test_methods_and_protocols(project):
    rt = project(one_pipe("http", "methods: [GET, PUT], protocols: [https]")).rt
    assert call(rt).headers["Allow"] == "GET, PUT"
    assert call(rt, method="PUT", headers={"X-Forwarded-Proto": "http"}).status == 403
    assert call(rt, b"", None, method="GET").status == 202


def test_the_envelope_holds_the_request_but_no_credentials(project):
    bench = project(one_pipe("http"))
    headers = {"AUTHORIZATION": "hush", "Cookie": "hush", "X-Trace": "A1"}
    answer = call(bench.rt, b'{"n": 1.10}', headers=headers, query={"a": ["1", "2"], "b": [""]})
    [event] = landed(bench)
    assert answer.json == {"id": event["id"]}
    assert event["data"] == {
        "httpMethod": "POST",
        "path": "/hooks/in",
        "headers": {"content-type": "application/json", "x-trace": "A1"},
        "queryString": {"a": ["1", "2"], "b": ""},
        "body": {"n": Decimal("1.10")},
    }


def test_a_filtered_or_repeated_event_is_accepted(project):
    stages = "filter: {data: {body: {keep: [true]}}}\n            dedupe: {key: $.data.body.n}"
    bench = project(one_pipe("http", pipe=stages))
    for body in [b'{"n": 1, "keep": true}', b'{"n": 1, "keep": true}', b'{"n": 2}']:
        assert call(bench.rt, body).status == 202
    assert len(landed(bench)) == 1


def test_a_body_at_the_limit_lands(project):
    bench = project(one_pipe("http"))
    assert call(bench.rt, b"x" * BODY_MAX_BYTES, "text/plain").status == 202
    assert b"x" * BODY_MAX_BYTES in landed_lines(bench)[0]


class DownTable:
    def __getattr__(self, name):
        raise UnavailableError("table secret-name is down")


def test_an_outage_is_503_and_tells_the_caller_nothing_of_the_stack(project):
    answer = call(replace(project(one_pipe("http")).rt, table=DownTable()))
    assert answer.status == 503
    assert "secret-name" not in answer.json["error"]


MULTIPART = (
    b'--b\r\nContent-Disposition: form-data; name="note"\r\n\r\ncaf\xc3\xa9\r\n'
    b'--b\r\nContent-Disposition: form-data; name="photo"; filename="\xc3\xa9.png"\r\n'
    b"Content-Type: image/png\r\n\r\n\xff\r\n\x00\r\n--b--\r\n"
)
FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("Application/JSON; charset=utf-8", b"\xef\xbb\xbf[1]", [1]),
        ("application/vnd.api+json", b'"a"', "a"),
        ("application/json", b"", None),
        (FORM, b"a=1&a=2&b=caf%C3%A9+x&c=", {"a": ["1", "2"], "b": "café x", "c": ""}),
        (FORM, b'{"a": "b&c"}', {"a": "b&c"}),
        ("text/plain", b'{"a": 1}', '{"a": 1}'),
        ('text/csv; charset="ISO-8859-1"', b"caf\xe9", "café"),
        ("application/soap+xml", b"<a/>", "<a/>"),
        ("application/octet-stream", b"abc", "YWJj"),
        (None, b'{"a": 1}', {"a": 1}),
        (None, b"abc", "abc"),
        (None, b"\xff", "/w=="),
        (
            "multipart/form-data; boundary=b",
            MULTIPART,
            {
                "note": "café",
                "photo": {"filename": "é.png", "contentType": "image/png", "base64": "/w0KAA=="},
            },
        ),
    ],
)
def test_a_body_is_read_by_its_content_type(project, content_type, body, expected):
    bench = project(one_pipe("http"))
    assert call(bench.rt, body, content_type).status == 202
    assert [event["data"]["body"] for event in landed(bench)] == [expected]


def test_a_bad_body_is_400_with_the_cause(project):
    bench = project(one_pipe("http"))
    for content_type, body, cause in [
        ("application/json", b'{"a": NaN}', "not JSON"),
        ("application/json", b'"\xff"', "not JSON"),
        ("application/json", b"[" * 200 + b"]" * 200, "128 levels"),
        ("text/plain", b"\xff", "charset"),
        ("text/plain; charset=klingon", b"a", "charset"),
        (FORM, b"a=%ff", "not a form"),
        (FORM, b"a&" * 10_001, "10,000 fields"),
        ("multipart/form-data", MULTIPART, "boundary"),
        ("multipart/form-data; boundary=b", MULTIPART[:-8], "boundary"),
    ]:
        answer = call(bench.rt, body, content_type)
        assert (answer.status, cause in answer.json["error"]) == (400, True), answer
    assert counts(bench) == {"rejected": 9}


@pytest.mark.parametrize(
    ("source_ip", "allowed"),
    [
        ("10.45.12.255", True),
        ("10.45.13.0", False),
        ("10.45.12.1:5678", True),
        ("10.45.12.1/32", True),
        ("::ffff:10.45.12.1", True),
        ("192.0.2.1", True),
        ("2001:DB8::1", True),
        ("[2001:db8::1]:443", True),
        ("2001:db9::1", False),
        ("test-invoke-source-ip", False),
        ("", False),
    ],
)
def test_addresses(source_ip, allowed):
    cidrs = ["10.45.12.0/24", "192.0.2.1", "2001:db8::/32"]
    assert allow.address_is_allowed(cidrs, source_ip) is allowed


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"origin": "https://SHOP.test:8443"}, True),
        ({"origin": "https://a.b.example.com"}, True),
        ({"referer": "https://a.example.com/page?x=1"}, True),
        ({"origin": "https://example.com"}, False),
        ({"origin": "https://badexample.com"}, False),
        ({"origin": "https://a.shop.test"}, False),
        ({"origin": "https://shop.test@other.test"}, False),
        ({"origin": "null", "referer": "https://shop.test/"}, False),
        ({"referer": "https://other.test/a.example.com"}, False),
        ({"origin": "https://["}, False),
        ({}, False),
    ],
)
def test_domains(headers, allowed):
    assert allow.domain_is_allowed(["Shop.test", "*.example.com"], headers) is allowed


def test_both_lists_must_hold_and_no_header_stands_for_the_address(project):
    rt = project(one_pipe("http", "allow: {cidrs: [10.45.12.0/24], domains: [shop.test]}")).rt
    headers = {"Origin": "https://shop.test", "X-Forwarded-For": "10.45.12.1"}
    assert call(rt, headers=headers).status == 403
    assert call(rt, source_ip="10.45.12.1").status == 403
    assert call(rt, headers=headers, source_ip="10.45.12.1").status == 202
