import base64
import gzip
import json

import pytest

from tests.intake.registries.samples import avro_writer, record
from tests.intake.registries.server import RegistryServer
from tests.support.api import Api, call
from tests.support.faults import once
from tests.support.flows import KAFKA, numbered, send_kafka, send_unordered
from tidegate.api.pages import page_of
from tidegate.connectors.lambda_events import wrap
from tidegate.handlers import http
from tidegate.journal.archive import parts
from tidegate.operations.failures import Choice, redrive
from tidegate.operations.traces import trace

STEPS = """
from pathlib import Path

def is_mended():
    return Path(__file__).with_name("mended").exists()

def check(event):
    assert is_mended() or "bad" not in event["data"]["value"], "it is bad"
    return event

def twice(event):
    return [event, event]

def take(events):
    assert is_mended() or "poison" not in str(events), "it is poison"
"""
CHECK = "transform: [{python: 'steps:check'}]"
HOUR = "out/20260101/00/"


def shop(*lines, source=KAFKA, to="{sink: s}", sink='path: "out/{yyyy}{MM}{dd}/{HH}/"', keep="30d"):
    settings = [f"source: {source}", f"to: [{to}]", *lines, *([f"archive: {keep}"] if keep else [])]
    return f"""
    name: shop
    pipes: {{p: {{{", ".join(settings)}}}}}
    sinks: {{s: {{content: $.data.value, {sink}}}}}
    workflows: {{w: {{nodes: {{a: {{virtual: true}}}}}}}}
    """


def opening(settings):
    return f"{KAFKA[:-1]}, {settings}}}"


@pytest.fixture
def make(project):
    return lambda *lines, **parts: project(shop(*lines, **parts), files={"steps.py": STEPS})


def found(bench, text="", rt=None):
    return [each for _, each in trace(rt or bench.rt, "p", text, Choice()) if each]


def ids(bench, text=""):
    return [each["id"] for each in found(bench, text)]


def fates(bench, text=""):
    """Of the one record that holds the text."""
    [only] = found(bench, text)
    return [only["outcome"], *((each["status"], each["where"]) for each in only["targets"])]


def test_a_stored_a_filtered_a_quarantined_and_two_repeated_records(make):
    bench = make(CHECK, "dedupe: {key: $.data.value.n}", "filter: {data: {value: {n: [1, 3]}}}")
    send_kafka(bench, [{"n": 1}, {"n": 2}, {"n": 3, "bad": 1}, {"n": 1, "again": 1}])
    send_kafka(bench, [{"n": 1}])
    bench.advance("10m")
    printed = bench.cli("trace", "p", "--json")
    *others, stored = printed.json
    assert stored == {
        "id": "t-0-0",
        "received": "2026-01-01T00:00:00Z",
        "outcome": "accepted",
        "reason": None,
        "payload": '{"n":1}',
        "targets": [{"target": "sink:s", "status": "delivered", "where": HOUR}],
    }
    assert [(each["id"], each["outcome"], each["targets"]) for each in others] == [
        ("t-0-0", "duplicate", []),
        ("t-0-3", "duplicate", []),
        ("t-0-2", "quarantined", []),
        ("t-0-1", "filtered", []),
    ]
    words = ("position", "dedupe key", "it is bad", "the filter")
    assert all(word in each["reason"] for word, each in zip(words, others, strict=True))
    assert f"sink:s: delivered, {HOUR}" in bench.cli("trace", "p", "t-0-0").out


def test_a_record_is_pending_until_its_own_object_is_published(make):
    bench = make(sink='path: "out/{yyyy}{MM}{dd}/{HH}/", roll: {window: 5m}')
    send_unordered(bench, [{"n": "first"}])
    for wait in ("0s", "1s", "4m"):  # in the inbox, and then in the journal
        assert fates(bench, "first") == ["accepted", ("pending", HOUR)]
        bench.advance(wait)
    bench.advance("2m")
    send_unordered(bench, [{"n": "second"}])
    bench.advance("1m")
    assert (fates(bench, "first")[1][0], fates(bench, "second")[1][0]) == ("delivered", "pending")


def test_a_record_in_an_open_file_is_pending_and_its_published_neighbour_is_not(make):
    bench = make(sink='path: "out/{$.data.value.to}/", roll: {window: 5m}')
    send_kafka(bench, [{"to": "a", "n": "early"}])
    bench.advance("6m")
    send_kafka(bench, [{"to": "b"}], offset=1)
    bench.advance("3m")
    send_kafka(bench, [{"to": "a", "n": "open"}], offset=2)
    bench.advance("3m")
    assert [each["targets"][0]["status"] for each in found(bench)] == [
        "pending",
        "delivered",
        "delivered",
    ]


def test_a_table_and_a_run_are_named(make):
    bench = make(to="{sink: s}, {workflow: w}", sink="table: orders")
    send_kafka(bench, numbered(0, 2))
    assert fates(bench, "t-0-1") == ["accepted", ("pending", "orders"), ("pending", None)]
    bench.advance("20m")
    _, table, (status, run) = fates(bench, "t-0-1")
    assert (table, status) == (("delivered", "orders"), "delivered")
    assert [each["id"] for each in bench.cli("show", run, "--json").json["input"]] == ["t-0-1"]


@pytest.mark.parametrize("keep", ["30d", None])
def test_a_record_that_fails_for_two_targets_is_one_record(make, keep):
    bench = make(
        "retry: backoff",
        to="{sink: s}, {function: 'steps:take'}",
        sink='path: "out/{$.data.value.to}/"',
        keep=keep,
    )
    send_kafka(bench, [{"n": "poison"}])
    bench.advance("5m")
    invalid, dead = ("invalid", "invalidRuleData/s/"), ("dead_lettered", None)
    assert fates(bench, "poison") == ["accepted", invalid, dead]
    [only] = found(bench)
    assert (only["payload"], only["received"]) == ('{"n":"poison"}', "2026-01-01T00:00:00Z")
    assert "nothing is at $.data.value.to" in only["reason"] and "it is poison" in only["reason"]


def test_a_push_from_its_retries_to_its_dead_letter_and_its_redrive(make):
    bench = make("retry: backoff", to="{function: 'steps:take'}")
    send_kafka(bench, [{"n": "fine"}, {"n": "poison"}, {"n": "behind"}])

    def statuses():
        return [each["targets"][0]["status"] for each in found(bench)][::-1]

    bench.advance("1s")
    assert statuses() == ["delivered", "pending", "pending"]
    bench.advance("5m")
    assert statuses() == ["delivered", "dead_lettered", "delivered"]
    redrive(bench.rt, "p", Choice())
    assert fates(bench, "poison") == ["accepted", ("pending", None)]
    bench.advance("5m")
    assert fates(bench, "poison") == ["accepted", ("dead_lettered", None)]
    bench.write({"mended": ""})
    redrive(bench.rt, "p", Choice())
    bench.advance("1s")
    assert fates(bench, "poison") == ["accepted", ("delivered", None)]


def test_a_discarded_event_is_not_called_delivered(make):
    bench = make("retry: backoff", "dead_letter: none", to="{function: 'steps:take'}")
    send_kafka(bench, [{"n": "poison"}])
    bench.advance("5m")
    assert fates(bench) == ["accepted", ("discarded", None)]


def test_each_event_of_a_split_record_names_its_run(make):
    bench = make("transform: [{python: 'steps:twice'}]", to="{workflow: w}")
    send_kafka(bench, [{"n": 1}])
    bench.advance("1s")
    runs = [each["id"] for each in bench.cli("runs", "w", "--json").json]
    assert (len(runs), fates(bench)[1:]) == (2, [("delivered", run) for run in runs])


def test_a_redriven_record_as_its_revival_moves_from_the_inbox_to_its_part(make):
    bench = make(CHECK)
    send_kafka(bench, [{"bad": 1}])
    bench.advance("2m")
    bench.write({"mended": ""})
    redrive(bench.rt, "p", Choice())
    for wait in ("1s", "30m"):
        assert fates(bench) == ["accepted", ("pending", HOUR)]
        bench.advance(wait)
    assert [each.value.revived_seq for each in parts.parts(bench.rt, "p")] == [2]
    assert fates(bench) == ["accepted", ("delivered", HOUR)]


def test_a_line_that_the_writer_refused_is_invalid_and_is_one_record(make):
    bench = make(sink='path: "out/{yyyy}{MM}{dd}/{HH}/", format: parquet')
    send_kafka(bench, [{"n": list(range(10_000))}])
    bench.advance("1s")
    send_kafka(bench, [{"n": [2]}, {"n": ["odd"]}], offset=1)
    bench.advance("10m")
    assert "event" in bench.cli("failures", "p", "--json").json[0]
    assert ids(bench) == ["t-0-2", "t-0-1", "t-0-0"]
    assert fates(bench, "odd") == ["accepted", ("invalid", "invalidRuleData/s/")]
    assert fates(bench, "t-0-1") == ["accepted", ("delivered", HOUR)]


def test_a_failure_outlives_its_archived_record(make):
    bench = make(CHECK, keep="1h")
    send_kafka(bench, [{"n": 1}, {"bad": 1}])
    bench.advance("3h")
    assert [(each["id"], each["outcome"]) for each in found(bench)] == [("t-0-1", "quarantined")]


def test_packing_in_the_middle_of_a_search_hides_and_repeats_nothing(make):
    bench = make(CHECK)
    send_kafka(bench, [{"bad": bench.rt.unique_name()} for _ in range(900)])
    bench.advance("2m")
    bench.write({"mended": ""})
    redrive(bench.rt, "p", Choice())
    send_kafka(bench, [{"n": bench.rt.unique_name()} for _ in range(900)], offset=900)
    bench.advance("1s")
    seen = found(bench, rt=once(bench.rt, "objects.get", before=lambda: bench.advance("30m")))
    assert [each["id"] for each in seen] == [f"t-0-{n}" for n in range(1799, -1, -1)]
    assert {each["outcome"] for each in seen} == {"accepted"}


def test_the_items_of_an_unwrapped_record_are_records(make):
    bench = make(source=opening("unwrap: [gzip, lines]"))
    send_kafka(bench, [gzip.compress(b'{"n": "ada"}\r\n{"n": broken\r\n{"n": "bo"}')])
    bench.advance("2m")
    assert [(each["id"], each["outcome"], each["payload"]) for each in found(bench)] == [
        ("t-0-0#2", "accepted", '{"n": "bo"}'),
        ("t-0-0#1", "quarantined", '{"n": broken'),
        ("t-0-0#0", "accepted", '{"n": "ada"}'),
    ]
    assert (ids(bench, "ada"), ids(bench, "0#2")) == (["t-0-0#0"], ["t-0-0#2"])


def test_a_record_that_is_cut_otherwise_today_is_shown_whole(make):
    bench = make()
    send_kafka(bench, [b'{"n": 1}\n{"n": 2}'])
    bench.advance("1s")
    bench.redeploy(shop(source=opening("unwrap: lines")))
    assert [(each["id"], each["outcome"]) for each in found(bench)] == [("t-0-0", "quarantined")]


@pytest.mark.parametrize("settings", ["decode: auto", "unwrap: lines"])
def test_a_text_is_found_however_it_was_spelled_or_packed(make, settings):
    text = 'Zoë "😀"/a&b'
    plain = json.dumps({"n": text}, ensure_ascii=False)
    spellings = [
        plain,
        json.dumps({"n": text}),
        plain.replace("&", "\\u0026").replace("/", "\\/").replace("ë", "\\u00EB"),
        plain.replace("Z", "\\u005a"),
        json.dumps({"inner": json.dumps({"n": text})}),
    ]
    packed = gzip.compress(plain.encode())
    payloads = [*map(str.encode, spellings), packed, base64.b64encode(packed)]
    bench = make(source=opening(settings))
    send_kafka(bench, [*payloads, {"n": 'Zoe "😀"/a&b'}, b"\xff"])
    assert [each.partition("#")[0] for each in ids(bench, text)] == [
        f"t-0-{n}" for n in reversed(range(len(payloads)))
    ]
    assert ids(bench, "zoë") == []


@pytest.mark.parametrize(
    ("content_type", "body", "payload"),
    [
        ("application/json", b'{"to": "z\\u00f6@x"}', '{"to":"zö@x"}'),
        ("application/x-www-form-urlencoded", b"to=z%C3%B6%40x", '{"to":"zö@x"}'),
        ("text/plain; charset=latin-1", b"to z\xf6@x", "to zö@x"),
        ("application/octet-stream", gzip.compress("to zö@x".encode()), "to zö@x"),
        (
            "application/cloudevents+json",
            b'{"specversion":"1.0","id":"1","source":"s","type":"t","data_base64":"esO2QHg="}',
            "zö@x",
        ),
    ],
    ids=["json", "form", "latin", "gzip", "cloudevent"],
)
def test_a_webhooks_payload_is_its_body(project, content_type, body, payload):
    bench = project(shop(source="{type: http}").replace("content: $.data.value, ", ""))
    [request] = wrap(bench.rt, "p", [body])
    request["headers"]["content-type"] = content_type
    request["multiValueHeaders"]["content-type"] = [content_type]
    assert http.handle(bench.rt, request)["statusCode"] == 202
    assert [each["payload"] for each in found(bench, "zö@x")] == [payload]
    assert ids(bench, "x-forwarded-proto") == []


def test_avro_is_searched_as_its_json(make):
    with RegistryServer() as registry:
        write = avro_writer(registry, record("Order", number="long"))
        bench = make(source=opening(f"decode: {{registry: '{registry.url}'}}"))
        send_kafka(bench, [write({"number": 471147}), write({"number": 5})])
        assert [each["payload"] for each in found(bench, "471147")] == ['{"number":471147}']


def test_the_range_the_limit_and_the_advice(make):
    bench = make()
    for hour in range(3):
        send_kafka(bench, numbered(0, 2), offset=2 * hour)
        bench.advance("1h")
    within = bench.cli("trace", "p", "--from", "2026-01-01 01:00", "--to", "2026-01-01", "--json")
    assert ([each["id"][-1] for each in within.json], within.err) == (list("5432"), "")
    few = bench.cli("trace", "p", "--limit", "1", "--to", "2026-01-01 01:00", "--json")
    assert ([each["id"] for each in few.json], "--limit" in few.err) == (["t-0-3"], True)
    assert "archive: 30d" in make(keep=None).cli("trace", "p").err
    assert bench.cli("trace", "p", "x" * 1001).code == 2


def test_the_api_pages_and_a_search_that_is_out_of_time_still_gets_on(make):
    bench = make(CHECK)
    for start in range(0, 9, 3):
        send_kafka(bench, [{"n": start}, {"bad": "x"}, {"n": "x"}], offset=start)
        bench.advance("20m")
    expected = [f"t-0-{n}" for n in (8, 7, 5, 4, 2, 1)]

    def every_page(page_after):
        pages = [page_after("")]
        while pages[-1]["next"]:
            pages.append(page_after(pages[-1]["next"]))
        return [each["id"] for page in pages for each in page["items"]]

    asked, late = {"text": "x", "limit": 4}, bench.rt.lasting(0)
    api = Api(bench)
    assert every_page(lambda at: api.post("/api/pipes/p/trace", asked | {"cursor": at})) == expected
    assert every_page(lambda at: page_of(late, trace(late, "p", "x", Choice(), at), 9)) == expected
    assert call(bench.rt, "POST", "/api/pipes/p/trace", {"cursor": "x"}).status == 400
