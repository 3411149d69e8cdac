import json

import pytest

from tests.connectors.http.webhooks import call
from tests.connectors.support import counts, landed, one_pipe, set_aside
from tests.support.flows import kafka_event
from tidegate.events.credentials import is_credential
from tidegate.handlers import consumer
from tidegate.operations.failures import Choice, redrive

KEY = "k-93hf0s"
HIDDEN = "[REDACTED]"
BY_KEY = f"{{data: {{headers: {{x-api-key: [{KEY}]}}}}}}"
BROKEN = "transform: [{split: {path: $.data.body.absent}}]"


def post(bench, body=b'{"n": 1}', **headers):
    headers = {"X-Api-Key": KEY} | headers
    assert call(bench.rt, body, headers=headers, query={"token": [KEY, KEY + "2"]}).status == 202


def stored_bytes(bench):
    files = (bench.root / ".tidegate").rglob("*")
    return b"".join(path.read_bytes() for path in files if path.is_file())


@pytest.mark.parametrize(
    "name",
    (
        *("X-Api-Key", "apiKey", "X-Gitlab-Token", "Private-Token", "access_token", "X-Auth"),
        *("X-Amz-Security-Token", "Ocp-Apim-Subscription-Key", "client_secret", "password"),
        *("X-Forwarded-Authorization", "Cf-Access-Jwt-Assertion", "hub.verify_token"),
    ),
)
def test_names_that_are_credentials(name):
    assert is_credential(name)


@pytest.mark.parametrize(
    "name",
    (
        *("Idempotency-Key", "page_token", "nextPageToken", "continuation-token", "sort_key"),
        *("author", "keyword", "tokens_used", "X-Hub-Signature-256", "partitionkey", "code"),
    ),
)
def test_names_that_are_not(name):
    assert not is_credential(name, in_query=True)


def test_stages_read_a_credential_and_no_store_holds_it(project):
    text = one_pipe("http", pipe=f"filter: {BY_KEY}")
    bench = project(text.replace("{sink: lake}", f"{{sink: lake, when: {BY_KEY}}}"))
    post(bench, **{"Idempotency-Key": "i-1", "Referer": "https://a.test/?p=2&api_key=other&q=1"})
    [event] = landed(bench)
    assert event["data"]["headers"] == {
        "content-type": "application/json",
        "x-api-key": HIDDEN,
        "idempotency-key": "i-1",
        "referer": f"https://a.test/?p=2&api_key={HIDDEN}&q=1",
    }
    assert event["data"]["queryString"] == {"token": [HIDDEN, HIDDEN]}
    assert KEY.encode() not in stored_bytes(bench)


STEPS = """
import copy

def moved(event):
    data = event["data"]
    event["data"] = {"h": data["headers"], "all": str(data), "size": len(data["headers"]["x-api-key"])}
    return event

def raising(event):
    raise ValueError("unknown key " + event["data"]["headers"]["x-api-key"])

def labelling(event):
    event = copy.deepcopy(event)
    event["data"]["who"] = {"k-1": "acme"}.get(event["data"]["headers"].get("x-api-key"), "none")
    return event

def blind(event):
    event["data"]["seen"] = event["data"]["headers"]["content-type"]
    return copy.deepcopy(event)

def checking(event):
    return event if event["data"]["headers"]["x-api-key"].startswith("k-") else None
"""  # noqa: E501


@pytest.mark.parametrize(
    ("pipe", "change"),
    [
        ("transform: [{python: 'steps:moved'}]", ("", "")),
        ("transform: [{python: 'steps:raising'}]", ("", "")),
        ("transform: [{map: {to: {all: '{$.data}', copy: [$.data.queryString]}}}]", ("", "")),
        ("", ("path: events/", "path: events/, time: $.data.body.absent")),
        ("", ("{sink: lake}", "{function: 'steps:raising'}")),
        ("dedupe: {key: $.data.headers.x-api-key}", ("", "")),
    ],
    ids=["moved", "quarantined", "mapped", "invalid", "pushed", "dedupe"],
)
def test_no_way_through_a_pipe_stores_a_credential(project, pipe, change):
    bench = project(one_pipe("http", pipe=pipe).replace(*change), files={"steps.py": STEPS})
    post(bench)
    assert KEY.encode() not in stored_bytes(bench)
    bench.advance("3m")
    assert counts(bench)["received"] == 1
    assert KEY.encode() not in stored_bytes(bench)


def test_a_hash_or_a_renamed_copy_is_the_users_choice_and_the_body_is_untouched(project):
    steps = "{map: {path: $.data.who, to: $.data.queryString.token}}, "
    steps += "{mask: {path: $.data.headers.x-api-key, with: sha256}}"
    bench = project(one_pipe("http", pipe=f"transform: [{steps}]"))
    body = {"token": "ETH", "note": "1 token"}
    call(bench.rt, json.dumps(body).encode(), headers={"X-Api-Key": KEY}, query={"token": ["1"]})
    [data] = [event["data"] for event in landed(bench)]
    assert (data["who"], len(data["headers"]["x-api-key"]), data["body"]) == ("1", 64, body)


@pytest.mark.parametrize("pipe", ["", "transform: [{map: {to: {body: $.data.body}}}]"])
def test_a_payload_that_has_the_same_name_and_value_is_left_alone(project, pipe):
    bench = project(one_pipe("http", pipe=pipe))
    body = {"issue": {"key": "PROJ-1234"}, "text": "The keyboard bug PROJ-1234 is fixed"}
    call(bench.rt, json.dumps(body).encode(), query={"key": ["PROJ-1234"]})
    assert [event["data"]["body"] for event in landed(bench)] == [body]


def test_a_url_within_a_url_and_a_cloudevents_extension_are_redacted(project):
    bench = project(one_pipe("http", pipe=BROKEN))
    post(bench, Referer=f"https://a.test/?next=/x?token={KEY}&u=%2Fx%3Ftoken%3D{KEY}")
    event = {"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "authtoken": KEY}
    call(bench.rt, json.dumps(event | {"data": {}}).encode(), "application/cloudevents+json")
    assert len(set_aside(bench)) == 2
    assert KEY.encode() not in stored_bytes(bench)


@pytest.mark.parametrize("times", [1, 2])
def test_a_brokers_headers_are_redacted_too(project, times):
    bench = project(one_pipe("kafka"))
    event = kafka_event([{"n": 1}], topic="orders")
    headers = [{"Authorization": list(f"{KEY}-{n}".encode())} for n in range(times)]
    event["records"]["orders-0"][0]["headers"] = [*headers, {"key": list(b"7")}]
    consumer.handle(bench.rt, "in", event)
    assert landed(bench)[0]["data"]["headers"] == {"Authorization": HIDDEN, "key": "7"}
    assert KEY.encode() not in stored_bytes(bench)


@pytest.mark.parametrize(
    ("pipe", "target"),
    [
        (f"filter: {BY_KEY}", "{sink: lake}"),
        ("", f"{{sink: lake, when: {BY_KEY}}}, {{function: 'steps:moved', when: otherwise}}"),
        ("filter: {data.headers.x-api-key: [{anything-but: revoked}]}", "{sink: lake}"),
        ("transform: [{python: 'steps:checking'}]", "{sink: lake}"),
        ("transform: [{python: 'steps:labelling'}]", "{sink: lake}"),
        ("transform: [{mask: {path: $.data.headers.x-api-key, with: sha256}}]", "{sink: lake}"),
    ],
    ids=["filter", "when", "passes", "drops", "computes", "hash"],
)
def test_a_redrive_keeps_and_explains_what_needs_a_redacted_field(project, pipe, target):
    bench = project(one_pipe("http", pipe=BROKEN), files={"steps.py": STEPS})
    post(bench)
    bench.advance("1s")
    bench.redeploy(one_pipe("http", pipe=pipe).replace("{sink: lake}", target))
    assert redrive(bench.rt, "in", Choice(), drop_filtered=True)["remaining"] == 1
    [failure] = set_aside(bench)
    assert "x-api-key" in failure["reason"] and HIDDEN in failure["reason"]

    blind = "filter: {data.headers.x-api-key: [{exists: true}]}\n            "
    bench.redeploy(one_pipe("http", pipe=blind + "transform: [{python: 'steps:blind'}]"))
    assert redrive(bench.rt, "in", Choice())["accepted"] == 1
    assert [event["data"]["body"] for event in landed(bench)] == [{"n": 1}]
