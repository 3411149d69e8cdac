import json

import pytest

from tests.connectors.http.webhooks import call
from tests.connectors.support import FLAKY, FLAKY_FILES, counts, landed, one_pipe
from tests.support.outside import shared

STRUCTURED = "application/cloudevents+json; charset=utf-8"
BATCH = "application/cloudevents-batch+json"
MINIMAL = {"specversion": "1.0", "id": "e1", "source": "/shop", "type": "placed"}
BINARY = {f"Ce-{name}": value for name, value in MINIMAL.items()}


def post(bench, value):
    return call(bench.rt, json.dumps(value).encode(), BATCH if type(value) is list else STRUCTURED)


def conformance(name):
    cases = json.loads(shared(f"data/cloudevents/{name}.json").read_text())["tests"]
    return {case["id"]: case["event"] if "event" in case else case["batch"] for case in cases}


@pytest.mark.parametrize("name", ["valid-events", "valid-batches"])
def test_valid_conformance_cases_keep_their_attributes(project, name):
    bench, sent = project(one_pipe("http")), []
    for case, value in conformance(name).items():
        events = value if type(value) is list else [value]
        ids = [event["id"] for event in events]
        answer = post(bench, value)
        assert answer[:2] == (202, {"ids": ids} if events is value else {"id": ids[0]}), case
        sent += events
        bench.advance("1s")
    for stored, event in zip(landed(bench), sent, strict=True):
        assert all(stored[name] == value for name, value in event.items() if value is not None)


@pytest.mark.parametrize("name", ["invalid-events", "invalid-batches"])
def test_invalid_conformance_cases_are_refused_whole(project, name):
    bench, cases = project(one_pipe("http")), conformance(name)
    assert {case for case, value in cases.items() if post(bench, value).status != 400} == set()
    assert counts(bench) == {"rejected": len(cases)}


def test_binary_mode(project):
    bench = project(one_pipe("http"))
    headers = BINARY | {"ce-time": "2025-12-31T23:59:60Z", "ce-city": "S%C3%A3o%20Paulo"}
    assert call(bench.rt, b'{"n": 1}', headers=headers).json == {"id": "e1"}
    assert landed(bench) == [
        MINIMAL
        | {
            "subject": "/hooks/in",
            "time": "2025-12-31T23:59:60Z",
            "datacontenttype": "application/json",
            "city": "São Paulo",
            "data": {"n": 1},
        }
    ]


@pytest.mark.parametrize("name", BINARY)
def test_binary_mode_needs_every_required_attribute(project, name):
    headers = {key: value for key, value in BINARY.items() if key != name}
    answer = call(project(one_pipe("http")).rt, headers=headers)
    assert answer[:2] == (400, {"error": f"the CloudEvent has no {name[3:]}"})


def test_binary_data_is_the_same_in_both_modes(project):
    bench = project(one_pipe("http"))
    call(bench.rt, b"\xff", "image/png", headers=BINARY)
    post(bench, MINIMAL | {"datacontenttype": "image/png", "data_base64": "/w=="})
    first, second = landed(bench)
    assert first == second
    assert (first["data"], first["datacontentencoding"]) == ("/w==", "base64")


def test_a_batch_is_all_or_nothing(project):
    bench = project(one_pipe("http", pipe=FLAKY), files=FLAKY_FILES)
    answer = post(bench, [MINIMAL, MINIMAL | {"data_base64": "?"}])
    assert answer.json["error"].startswith("item 1 of the batch")
    assert post(bench, [MINIMAL, MINIMAL | {"data": "later"}]).status == 503
    assert counts(bench) == {"rejected": 2}
