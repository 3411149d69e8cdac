"""A masked value reaches no byte of the lake, and a record that a mask cannot clear is kept."""

import base64
import gzip
import hashlib
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.connectors.http.webhooks import call
from tests.connectors.support import counts, landed, one_pipe, set_aside
from tests.support.faults import intercepted
from tests.support.flows import send_kafka
from tidegate.connectors.lambda_events import module_of
from tidegate.connectors.source import Payload
from tidegate.handlers import consumer
from tidegate.operations.failures import Choice, redrive

EMAIL = "ada-7f3k@example.com"
ORDER = json.dumps({"n": 1, "email": EMAIL}).encode()
FORM = "application/x-www-form-urlencoded"
CLOUDEVENT = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/s", "ce-type": "t"}


def masking(kind, *paths, source="", before=""):
    steps = "".join(f"{{mask: {{path: '{path}', with: redact}}}}, " for path in paths)
    return one_pipe(kind, source, f"transform: [{before}{steps}]")


def reasons(bench):
    return [failure["reason"] for failure in set_aside(bench)]


@pytest.mark.parametrize(
    "payload",
    [
        b'{"email": "a@b.c", "n": NaN}',
        b'{"email": "a@b.c", "n": -Infinity}',
        b'{"email": "a@b.c", "note": "\\ud83d"}',
        b'{"email": "a@b.c", "note": "a\tb"}',
        b'\xef\xbb\xbf \r\n{ \n "email": "a@b.c",}',
        b'{"email": "a@b',
        b'{"n": 1}\n{"n": 2}',
        b'{}\n{"n": 2}',
        b'[{"email": "a@b.c"}, NaN]',
        b'[ [1, null, {"email": "a@b.c"',
        b'["a@b.c", "d@',
        b"[1.5, NaN]",
        b'["a@b.c"]\n["d@e.f"]',
    ],
)
def test_broken_json_is_quarantined_from_a_broker_and_from_send(project, payload):
    bench = project(one_pipe("kafka"))
    send_kafka(bench, [payload], pipe="in")
    hooked = project(one_pipe("http"))
    assert [call(hooked.rt, payload, label).status for label in (None, FORM)] == [202, 202]
    found = reasons(bench) + reasons(hooked)
    assert [("begins as JSON" in reason) for reason in found] == [True] * 3
    assert landed(bench) == landed(hooked) == []


@pytest.mark.parametrize(
    "line",
    [
        "[INFO] started",
        "[2026-01-01 10:00:00,123] up",
        "[12] up",
        "[1, 2] done",
        '["GET"] 200',
        "{main} started",
        '[] "GET /" 200',
        "\x1b[32mok\x1b[0m\tdone\x07",
        'INFO config {"debug": true}',
        "the email was sent",
    ],
)
@pytest.mark.parametrize("path", ["$.data.value.email", "$..email"])
def test_a_log_line_is_text_and_passes_a_mask(project, line, path):
    bench = project(masking("kafka", path))
    send_kafka(bench, [line.encode()], pipe="in")
    assert [event["data"]["value"] for event in landed(bench)] == [line]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"\0\0\0\0\x07" + ORDER, "schema registry"),
        (b"\0\0\0\0\x07\x02\x06abc", "schema registry"),
        (b"\0\0\0\0\xff\x9a", "schema registry"),
        (b"\x03\x00" + b"a" * 16 + ORDER, "schema registry"),
        (b"\n\x05hello\x10\x01", "schema registry"),
        (b"\x08A", "schema registry"),
        (gzip.compress(ORDER, mtime=0), "compressed"),
        (b"\xf3\x89\x9a\xc2\n\x01a", "Kinesis Producer Library"),
    ],
)
@pytest.mark.parametrize("decode", ["auto", "json"])
def test_binary_is_never_text_nor_filtered(project, payload, cause, decode):
    bench = project(one_pipe("kafka", f"decode: {decode}", "filter: {data: {value: {n: [1]}}}"))
    send_kafka(bench, [payload], pipe="in")
    [failure] = set_aside(bench)
    assert cause in failure["reason"]
    assert base64.b64decode(failure["payload_base64"]) == payload


@pytest.mark.parametrize("label", [None, "text/plain", FORM])
def test_a_framed_record_is_quarantined_from_a_webhook_too(project, label):
    bench = project(one_pipe("http"))
    assert call(bench.rt, b"\0\0\0\0\x07" + ORDER, label).status == 202
    assert "schema registry" in reasons(bench)[0]


def test_decode_text_takes_separators_but_no_framed_record(project):
    bench = project(one_pipe("kafka", "decode: text"))
    send_kafka(bench, [b"8=FIX.4.2\x019=5", b"\0\0\0\0\x07{}"], pipe="in")
    assert [event["data"]["value"] for event in landed(bench)] == ["8=FIX.4.2\x019=5"]


@pytest.mark.parametrize("headers", [{}, CLOUDEVENT], ids=["request", "cloudevent"])
@pytest.mark.parametrize("label", ["text/plain", "application/octet-stream"])
def test_json_under_another_label_lands_masked_once_decode_opens_it(project, label, headers):
    bench = project(masking("http", "$..email"))
    assert call(bench.rt, ORDER, label, headers=headers).status == 202
    [reason] = reasons(bench)
    assert "decode: json" in reason and "python transform" in reason

    bench.redeploy(masking("http", "$..email", source="decode: json"))
    assert redrive(bench.rt, "in", Choice())["accepted"] == 1
    [event] = landed(bench)
    assert event["data"].get("body", event["data"]) == {"n": 1, "email": "[REDACTED]"}
    assert "datacontentencoding" not in event


@pytest.mark.parametrize(
    ("path", "payload", "words"),
    [
        ("$..email", {"Message": ORDER.decode()}, "$.data.value.Message is text"),
        ("$.data.value.email", {"Message": ORDER.decode()}, "$.data.value.Message is text"),
        ("$.data.value.*.email", {"Message": '{"n": 1}'}, "$.data.value.Message is text"),
        ("$.data.value.email", "{'email': 'a@b.c'}", "$.data.value is text"),
        ("$.data.value.email", [[{"email": EMAIL}]], "is an array"),
        ("$.data.value.to[*].email", {"to": {"email": EMAIL}}, "$.data.value.to is one object"),
        ("$.data.value[?@.vip].email", ['{"vip": 1, "email": "a"}'], "$.data.value[0] is text"),
    ],
)
def test_a_mask_says_where_it_cannot_look(project, path, payload, words):
    bench = project(masking("kafka", path))
    send_kafka(bench, [payload], pipe="in")
    assert words in reasons(bench)[0]


def test_a_filter_does_not_drop_json_that_it_cannot_look_into(project):
    bench = project(one_pipe("http", pipe="filter: {data: {body: {n: [1]}}}"))
    for body in (ORDER, b"[INFO] started"):
        call(bench.rt, body, "text/plain")
    assert ["set decode: json" in reason for reason in reasons(bench)] == [True]
    assert counts(bench) == {"received": 2, "filtered": 1, "quarantined": 1}


def test_a_mask_that_misses_the_payload_quarantines(project):
    hooked = project(masking("http", "$.data.email"))
    call(hooked.rt, ORDER)
    mapped = project(masking("kafka", "$.data.value.email", before="{map: {to: $.data.value}}, "))
    send_kafka(mapped, [ORDER], pipe="in")
    assert [reason.split(": ")[1][:30] for reason in reasons(hooked) + reasons(mapped)] == [
        "the payload is at $.data.body,",
        "the payload is at $.data, wher",
    ]


@pytest.mark.parametrize("before", ["", "{map: {to: $.data.body}}, "])
def test_so_does_one_that_leaves_out_data(project, before):
    bench = project(masking("http", "$.email", before=before))
    call(bench.rt, ORDER)
    call(bench.rt, b'{"n": 2}')
    assert ["the payload is at" in reason for reason in reasons(bench)] == [True]


@pytest.mark.parametrize(
    "paths",
    [
        ["after.email"],
        ["before.email", "after.email"],
        ["after.email", 'before["email","phone"]'],
        ["after.email", "key.*"],
    ],
)
def test_a_changes_column_is_masked_once_in_every_image(project, paths):
    text = masking("binlog", *(f"$.data.{path}" for path in paths))
    bench = project(text.replace("redact", "sha256"))
    row = {"email": EMAIL}
    change = {"operation": "update", "table": "t", "position": 1, "key": row, "before": row}
    consumer.handle(bench.rt, "in", {"changes": [change | {"after": row}]})
    [event] = landed(bench)
    hashed = {"email": hashlib.sha256(EMAIL.encode()).hexdigest()}
    assert [event["data"][image] for image in ("key", "before", "after")] == [hashed] * 3


def test_a_mask_of_a_whole_image_spares_the_others(project):
    bench = project(masking("binlog", "$.data.before.*"))
    change = {"operation": "update", "table": "t", "position": 1, "before": {"n": 1}}
    consumer.handle(bench.rt, "in", {"changes": [change | {"after": {"n": 2}}]})
    [event] = landed(bench)
    assert (event["data"]["before"], event["data"]["after"]) == ({"n": "[REDACTED]"}, {"n": 2})


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("$.data.value.email", {"file": base64.b64encode(gzip.compress(b"x", mtime=0)).decode()}),
        ("$.data.value.email", {"error": "KeyError 'email': missing"}),
        ("$.data.value.email", {"note": "\\u " + "\\" * 300_000}),
        ("$.data.value.customer.id", {"settings": '{"id": 5}'}),
        ("$..email", {"place": "[1.5,2.5]", "tags": '["a","b"]'}),
    ],
    ids=range(5),
)
def test_an_ordinary_record_without_the_field_passes(project, path, value):
    bench = project(masking("kafka", path))
    send_kafka(bench, [value], pipe="in")
    assert [event["data"]["value"] for event in landed(bench)] == [value]


def test_a_mask_for_each_shape_takes_both(project):
    bench = project(masking("kafka", "$.data.value.email", "$.data.value[*].email"))
    send_kafka(bench, [ORDER, [{"email": EMAIL}]], pipe="in")
    hidden = {"email": "[REDACTED]"}
    assert [event["data"]["value"] for event in landed(bench)] == [{"n": 1} | hidden, [hidden]]


def test_what_does_not_hold_the_field_passes(project):
    bench = project(masking("http", "$..email", "$.data.body.buyer.card"))
    cursor = base64.b64encode(b'{"page": 123456}').decode()
    body = {"cursor": cursor, "seller": {"card": "shown"}, "email": '{"home": "a@b.c"}'}
    call(bench.rt, json.dumps(body).encode(), headers={"CF-Visitor": '{"scheme":"https"}'})
    assert [event["data"]["body"] for event in landed(bench)] == [body | {"email": "[REDACTED]"}]


def test_a_large_failure_does_not_pass_through_the_lake(any_project):
    bench = any_project(masking("http", "$.data.body.email"))
    call(bench.rt, ORDER + b" " * 10_000, "text/plain")
    assert list(bench.rt.objects.bucket().list("")) == []
    [failure] = set_aside(bench)
    assert EMAIL in failure["payload"]
    assert list(bench.rt.objects.state.list("inbox/")) == []


def as_json(value, **options):
    return json.dumps(value, **options).encode()


def as_form_file(body):
    head = b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.json"\r\n\r\n'
    return head + body + b"\r\n--b--\r\n"


def text(body):
    return body.decode(errors="replace")


WRAPPERS = [
    lambda body: body,
    lambda body: b"[" + body + b"]",
    lambda body: b'{"n":0}\n' + body + b"\n" + body,
    lambda body: b"\xef\xbb\xbf \n" + body,
    lambda body: b"2026-01-01T00:00:00Z\tINFO\t" + body,
    lambda body: as_json(text(body)),
    lambda body: as_json({"Type": "Notification", "Message": text(body)}),
    lambda body: b"payload=" + quote(body).encode(),
    lambda body: b"\0\0\0\0\x07" + body,
    lambda body: text(body).encode("utf-16"),
    base64.b64encode,
    base64.encodebytes,
    lambda body: gzip.compress(body, mtime=0),
]
LABELS = [
    None,
    "application/json",
    "text/plain",
    "application/x-ndjson",
    "application/octet-stream",
    "application/xml",
    "text/plain; charset=ISO-8859-1",
    FORM,
    "multipart/form-data; boundary=b",
]
neighbours = st.dictionaries(
    st.sampled_from(["a", "b=c", "d&e", "数"]),
    st.sampled_from([1, float("nan"), "x\ty", "\ud83d", "=&", [], {"k": None}, "x" * 5000]),
    max_size=2,
)


@st.composite
def payloads(draw):
    order = {**draw(neighbours), "email": EMAIL, **draw(neighbours)}
    body = as_json(order, indent=draw(st.sampled_from([None, 1])))
    body = draw(
        st.sampled_from([body, body.replace(b"\\t", b"\t"), body.replace(b"e", b"\\u0065")])
    )
    if draw(st.booleans()):
        body = body[: draw(st.integers(1, len(body)))]
    body = draw(st.sampled_from(WRAPPERS))(body)
    return body[: -draw(st.integers(1, 6))] or body if draw(st.booleans()) else body


def holds_email(data):
    """Also as base64 in any alignment, and as UTF-16."""
    part = EMAIL.encode()[:8]
    forms = [part, *(base64.b64encode(b"..."[:n] + part)[4 if n else 0 : -4] for n in range(3))]
    return any(form in data for form in forms) or b"H4sI" in data or b"a\\u0000d\\u0000" in data


@pytest.mark.parametrize("whole", [False, True], ids=["by name", "at any depth"])
@pytest.mark.parametrize(
    ("kind", "field", "decode"),
    [
        ("http", "body", "auto"),
        ("kafka", "value", "auto"),
        ("sqs", "messageBody", "text"),
        ("kinesis", "value", "binary"),
    ],
)
def test_a_masked_value_is_in_no_byte_that_the_lake_ever_holds(project, kind, field, decode, whole):
    path = "$..email" if whole else f"$.data.{field}.email"
    bench = project(masking(kind, path, source=f"decode: {decode}"))
    source = bench.rt.project.pipe("in").source
    lake, sent = bench.rt.objects.bucket(), []

    def look_at_the_lake(name, proceed, arguments):
        result = proceed()
        if name in ("objects.put", "objects.create") and lake.head(arguments[0]):
            leaks = list(filter(holds_email, lake.get(arguments[0]).splitlines()))
            assert leaks == []
        return result

    bench.host.base = intercepted(bench.host.base, look_at_the_lake)

    @settings(max_examples=300 if kind == "http" else 60)
    @given(payloads(), st.sampled_from(LABELS), st.sampled_from([{}, CLOUDEVENT]))
    def take(body, label, headers):
        sent.append(body)
        if kind == "http":
            # Only a path at any depth leads into a form's files.
            is_file = label and "multipart" in label and whole
            call(bench.rt, as_form_file(body) if is_file else body, label, headers=headers)
        else:
            [event] = module_of(source).events(source, [Payload(body, "m", 0, len(sent), 1)])
            consumer.handle(bench.rt, "in", event)

    take()
    stored = [json.dumps(event, default=str).encode() for event in landed(bench)]
    assert [line for line in stored if holds_email(line)] == []
    assert counts(bench)["quarantined"] > len(sent) / 4
    assert counts(bench)["received"] + counts(bench).get("rejected", 0) == len(sent)
    if decode == "auto":
        assert any(b"[REDACTED]" in line for line in stored)
