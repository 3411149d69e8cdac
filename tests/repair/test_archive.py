"""What the archive keeps, and how it is packed and expires."""

import json
from itertools import count
from random import Random

import pytest

from tests.connectors.support import FLAKY, FLAKY_FILES, SOURCES, landed_lines, one_pipe
from tests.connectors.test_every_connector import deliver, events
from tests.support.faults import Crash, counted, crashing, intercepted
from tests.support.flows import KAFKA, kafka_event, numbered, send_kafka
from tidegate.backends.ports import Task
from tidegate.connectors.lambda_events import records_of, wrap
from tidegate.delivery.collector import collect
from tidegate.handlers import consumer, http
from tidegate.intake.arrivals import Arrival
from tidegate.intake.pipeline import Pipeline
from tidegate.journal.archive import packer, parts, records
from tidegate.operations.failures import Choice, redrive
from tidegate.operations.traces import trace

STEPS = {
    "steps.py": "def check(event):\n    assert event['data']['value']['n'] % 100\n    return event"
}
CHECK = "transform: [{python: 'steps:check'}]"


def shop(more="", source=KAFKA, archive="archive: 30d"):
    return f"""
    name: shop
    pipes:
      p:
        source: {source}
        to: [{{sink: s}}]
        {archive}
        {more}
    sinks:
      s: {{path: "out/{{yyyy}}{{MM}}{{dd}}/"}}
    """


def bulky(start, stop):
    """Too large to ride in an item of the table."""
    return [{"n": n, "pad": Random(n).randbytes(40).hex()} for n in range(start, stop)]


def archived(bench, pipe="p"):
    """Each batch's history and records."""
    list(packer.pack_all(bench.rt, pipe))
    return [
        (history, records.unpack(packed))
        for part in parts.parts(bench.rt, pipe)
        for history, packed in zip(
            parts.read_histories(bench.rt, part.value),
            parts.read_records(bench.rt, part.value),
            strict=True,
        )
    ]


def payloads(bench, pipe="p"):
    return [record.payload for _, batch in archived(bench, pipe) for record in batch]


def state_keys(bench):
    keys = (each.key for each in bench.rt.objects.state.list(""))
    return [key for key in keys if not key.startswith("settings/")]


@pytest.mark.parametrize("kind", SOURCES)
def test_every_sources_records_give_the_same_lines_again(project, kind):
    bench = project(one_pipe(kind, pipe="archive: 1d"))
    bodies = [b'{"n": 1.10, "z": -0, "big": 123456789012345678901234567890}', '{"é": 1}'.encode()]
    assert all(deliver(bench.rt, event) for event in events(bench, *bodies))
    lines, again = landed_lines(bench), []
    for history, batch in archived(bench, "in"):
        arrival = Arrival(history.time_ms, int(history.batch))
        for outputs in Pipeline(bench.rt, "in").run(batch, 0, arrival).outputs.values():
            again += outputs.bodies
    assert (len(lines), again) == (2, lines)
    found = [each for _, each in trace(bench.rt, "in", "é", Choice()) if each]
    assert [each["id"] for each in found] == [json.loads(lines[1])["id"]]


def test_unusual_records_come_back_as_they_went_in(project):
    bench, event = project(shop()), kafka_event([b"\xff\x00", b"", b"K\xf6ln", b"{}", b"{}", b"1"])
    _, _, latin, tombstone, keyed, broken = event["records"]["t-0"]
    latin["headers"] = [{"content-type": list(b"text/plain; charset=latin-1")}]
    tombstone["value"], keyed["key"], broken["value"] = None, "/w==", "not base64"
    consumer.handle(bench.rt, "p", event)
    [(_, batch)] = archived(bench)
    assert list(batch) == list(records_of(bench.rt, "p", event))


def test_credentials_are_redacted(project):
    kafka, event = project(shop()), kafka_event([{"n": 1}])
    event["records"]["t-0"][0]["headers"] = [{"x-api-key": list(b"hunter2-secret")}]
    for _ in ("first", "redelivered"):
        consumer.handle(kafka.rt, "p", event)
    webhook = project(shop(source="{type: http}"))
    [request] = wrap(webhook.rt, "p", [b"{}"])
    request["headers"]["x-api-key"] = "hunter2-secret"
    request.pop("multiValueHeaders", None)
    http.handle(webhook.rt, request)
    webhook.advance("1s")
    kept = [record.data for bench in (kafka, webhook) for _, b in archived(bench) for record in b]
    assert [each["headers"]["x-api-key"] for each in kept] == ["[REDACTED]"] * 3
    assert "hunter2" not in str(kept)


@pytest.mark.parametrize("more", ["", "dedupe: {key: $.data.value.n}"])
def test_nothing_unmasked_is_ever_put_in_the_lake(project, more):
    mask = "transform: [{mask: {path: $.data.value.pad, with: sha256}}]"
    bench, put = project(shop(f"{mask}\n        {more}")), []
    lake = bench.root / ".tidegate/buckets/data"

    def watch(name, proceed, arguments):
        result = proceed()
        if name in ("objects.put", "objects.create"):
            put.extend(path.read_bytes() for path in lake.rglob("*") if path.is_file())
        return result

    bench.host.base = intercepted(bench.host.base, watch)
    send_kafka(bench, bulky(0, 300))
    bench.advance("30m")
    [part] = parts.parts(bench.rt, "p")
    [packed], secret = parts.read_records(bench.rt, part.value), bulky(0, 1)[0]["pad"].encode()
    assert put and secret in payloads(bench)[0]
    assert not any(packed in data or secret in data for data in put)


def test_it_is_off_by_default(project):
    bench = project(shop(archive=""))
    send_kafka(bench, bulky(0, 300))
    assert state_keys(bench) == []
    bench.advance("30m")
    assert (archived(bench), state_keys(bench)) == ([], [])


@pytest.mark.parametrize("afterwards", ["archive: 3h", ""])
def test_it_expires_even_once_the_setting_is_gone(project, afterwards):
    bench = project(shop(archive="archive: 3h"))
    for start in (0, 300):
        send_kafka(bench, bulky(start, start + 300), offset=start)
        bench.advance("80m")
    bench.redeploy(shop(archive=afterwards))
    assert len(payloads(bench)) == 600
    bench.advance("1h")
    assert [json.loads(each)["n"] for each in payloads(bench)] == list(range(300, 600))
    bench.advance("2h")
    assert (payloads(bench), state_keys(bench)) == ([], [])


@pytest.mark.parametrize("kind", ["kafka", "sqs"])
def test_records_that_are_put_off_are_archived_once(project, kind):
    bench = project(one_pipe(kind, pipe=f"archive: 1d\n            {FLAKY}"), files=FLAKY_FILES)
    bodies = [b'"first"', b'"later"', b'"last"']
    [event] = events(bench, *bodies)
    assert not deliver(bench.rt, event)
    bench.write({"go": ""})
    if kind == "sqs":
        event["Records"] = event["Records"][1:2]
    assert deliver(bench.rt, event)
    bench.advance("1s")
    pairs = (zip(history.items, batch, strict=True) for history, batch in archived(bench, "in"))
    taken = [record.payload for each in pairs for item, record in each if item.kind == "accepted"]
    assert sorted(taken) == sorted(bodies)


@pytest.mark.parametrize("size", [1, 30, 60, 500])
def test_intake_makes_no_more_calls_with_it(project, size):
    def calls(**settings):
        bench = project(shop(**settings))
        send_kafka(bench, numbered(0, 1))
        rt, made = counted(bench.rt)
        send_kafka(bench, bulky(0, size), offset=1, rt=rt)
        return made.total()

    assert calls() <= calls(archive="")


def test_a_crash_after_any_write_of_packing_loses_and_repeats_nothing(project):
    for number in count(1):
        bench = project(shop(CHECK), files=STEPS)
        send_kafka(bench, bulky(0, 150))
        bench.advance("2m")
        bench.redeploy(shop())
        redrive(bench.rt, "p", Choice())
        send_kafka(bench, bulky(150, 300), offset=150)
        bench.advance("10m")
        bench.clock.time_ms += 10 * 60_000
        rt, made = crashing(bench.rt, number)
        try:
            collect(rt, Task("journal", "p"))
        except Crash:
            bench.advance("25h")
        else:
            break
        kept = archived(bench)
        assert [json.loads(each)["n"] for each in payloads(bench)] == list(range(300))
        items = [item for history, _ in kept for item in history.items]
        assert {(item.kind, *(sent.events for sent in item.sent)) for item in items} == {
            ("accepted", 1)
        }
        named = {
            b.key for p in parts.parts(bench.rt, "p") for b in (p.value.histories, p.value.records)
        }
        assert set(state_keys(bench)) == named - {""}
    assert made.count("table.write") >= 2 and "objects.put" in made and "objects.delete" in made
