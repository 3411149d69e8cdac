import base64

import pytest

from tests.support.faults import counted, intercepted, once, raising
from tests.support.flows import (
    KAFKA,
    content,
    kafka_event,
    keys,
    numbered,
    numbers,
    rows,
    send_kafka,
    send_unordered,
    stats,
    target_counts,
)
from tidegate.errors import UnavailableError, UsageError
from tidegate.handlers import consumer
from tidegate.journal.stops import PipeStoppedError
from tidegate.operations import pipes


def lake(pipe="", source=KAFKA, sink="content: $.data.value"):
    return f"""
    name: shop
    pipes:
      p:
        source: {source}
        to: [{{sink: s}}]
        {pipe}
    sinks:
      s: {{path: "out/", roll: {{window: 1m}}, {sink}}}
    """


def test_a_frozen_writer_adds_nothing_when_it_wakes(any_project):
    bench = any_project(lake())
    published = {}

    def overtake():
        send_kafka(bench, numbered(100, 200), offset=100)
        bench.advance("2m")
        published.update({key: content(bench, key) for key in keys(bench)})

    send_kafka(
        bench, numbered(100, 150), offset=100, rt=once(bench.rt, "table.write", before=overtake)
    )
    bench.advance("2m")
    assert numbers(bench) == list(range(100, 200))
    assert {key: content(bench, key) for key in keys(bench)} == published
    assert stats(bench)["duplicate"] == 50


def test_a_commit_that_reports_a_timeout_is_not_repeated_by_recut_batches(any_project):
    bench = any_project(lake())
    with pytest.raises(UnavailableError):
        rt = once(bench.rt, "table.write", after=raising(UnavailableError("timed out")))
        send_kafka(bench, numbered(0, 100), rt=rt)
    send_kafka(bench, numbered(0, 60))
    send_kafka(bench, numbered(60, 140), offset=60)
    bench.advance("2m")
    assert numbers(bench) == list(range(140))


def test_losing_a_race_to_another_partition_repeats_only_the_commit(project):
    bench = project(lake())
    rt, calls = counted(bench.rt)
    send_kafka(bench, numbered(0, 1), partition=2, rt=rt)
    calls.clear()
    rt = once(rt, "table.write", before=lambda: send_kafka(bench, numbered(1, 2), partition=1))
    send_kafka(bench, numbered(2, 2000), rt=rt)
    bench.advance("2m")
    assert (calls["table.write"], calls["objects.put"]) == (2, 1)
    assert numbers(bench) == list(range(2000))


def test_a_recreated_topic_blocks_until_a_new_epoch(project):
    bench = project(lake(sink="content: $"))
    send_kafka(bench, numbered(0, 50), timestamp=1000)
    with pytest.raises(PipeStoppedError, match="resume p --new-epoch"):
        send_kafka(bench, numbered(50, 60), timestamp=2000)
    assert (stats(bench)["state"], stats(bench)["duplicate"]) == ("blocked", 0)
    assert [subject for subject, _ in bench.services.alerts] == ["Pipe p is blocked"]
    refused = bench.cli("resume", "p")
    assert refused.code == 1 and "--new-epoch" in refused.err

    assert bench.cli("resume", "p", "--new-epoch").code == 0
    send_kafka(bench, numbered(50, 60), timestamp=2000)
    bench.advance("2m")
    assert [row["data"]["value"]["n"] for row in rows(bench)] == list(range(60))
    assert len({row["id"] for row in rows(bench)}) == 60


def test_another_topics_offsets_are_never_taken_for_duplicates(project):
    bench = project(lake())
    send_kafka(bench, numbered(0, 5))
    bench.redeploy(lake(source=KAFKA.replace("topic: t", "topic: other")))
    with pytest.raises(PipeStoppedError, match="positions in t, but its source is now other"):
        send_kafka(bench, numbered(5, 10), topic="other")
    pipes.resume(bench.rt, "p", new_epoch=True)
    send_kafka(bench, numbered(5, 10), topic="other")
    bench.advance("2m")
    assert numbers(bench) == list(range(10))


@pytest.mark.parametrize("unusual", [{}, {"value": None}])
@pytest.mark.parametrize("own", [0, 3])
def test_a_batch_with_records_of_another_topic_is_refused_whole(project, own, unusual):
    bench = project(lake())
    event = kafka_event(numbered(50, 55), offset=100, partition=1, topic="old")
    event["records"]["old-1"][0] |= unusual
    if own:
        event["records"] |= kafka_event(numbered(90, 90 + own))["records"]
    with pytest.raises(UsageError, match="records of topic 'old' and the pipe reads t; delete"):
        consumer.handle(bench.rt, "p", event)
    send_kafka(bench, numbered(0, 5), partition=1)
    bench.advance("2m")
    assert numbers(bench) == list(range(5))


def test_a_new_epoch_is_refused_on_a_healthy_pipe(project):
    refused = project(lake()).cli("resume", "p", "--new-epoch")
    assert refused.code == 1 and "twice" in refused.err


def test_gaps_and_repeats_within_one_batch(project):
    bench = project(lake())
    event = kafka_event(numbered(0, 4))
    for record, offset in zip(event["records"]["t-0"], [3, 9, 9, 70], strict=True):
        record["offset"] = offset
    consumer.handle(bench.rt, "p", event)
    bench.advance("2m")
    assert numbers(bench) == [0, 1, 3]


def test_bad_records_never_stop_their_neighbours(project):
    source = KAFKA.replace("}", ", decode: json}")
    bench = project(lake(source=source, sink="content: $.data.value, time: $.data.value.at"))
    good = numbered(0, 97, at="2026-01-01T00:00:00Z")
    send_kafka(bench, [*good[:50], {"n": -1}, b'{"n": ', b'{"n": "\xff"}', *good[50:]])
    bench.advance("2m")
    assert numbers(bench) == list(range(97))
    [invalid] = rows(bench, "invalidRuleData/s/")
    assert invalid["reason"] == "time: nothing is at $.data.value.at"
    assert invalid["event"]["data"]["value"] == {"n": -1}
    assert target_counts(bench) == {"routed": 98, "delivered": 97, "invalid": 1}
    kept = bench.cli("failures", "p", "--kind", "quarantined", "--json").json
    assert [(each["position"], base64.b64decode(each["payload_base64"])) for each in kept] == [
        ("51", b'{"n": '),
        ("52", b'{"n": "\xff"}'),
    ]
    assert [subject for subject, _ in bench.services.alerts] == ["Pipe p has quarantined records"]


def test_an_outage_of_the_object_store_sets_nothing_aside(project):
    bench = project(lake())

    def down(name, proceed, arguments):
        return raising(UnavailableError("S3 is down"))() if "objects" in name else proceed()

    with pytest.raises(UnavailableError):
        send_kafka(bench, numbered(0, 1000), rt=intercepted(bench.rt, down))
    assert stats(bench)["received"] == 0


@pytest.mark.parametrize(
    ("decode", "payload", "line"),
    [
        ("auto", b'{"a": 9007199254740993,\n "b": 1.10}', b'{"a":9007199254740993,"b":1.10}'),
        ("auto", b"123456789012345678901234567890", b"123456789012345678901234567890"),
        ("auto", b'[1e5, -0, 0.00000010, "a b"]', b'[1e5,-0,0.00000010,"a b"]'),
        ("auto", b'\xef\xbb\xbf{"a":1}\r\n', b'{"a":1}'),
        ("auto", b"not {json", b'"not {json"'),
        ("auto", b"", b'""'),
        ("text", b'{"a":1}', b'"{\\"a\\":1}"'),
        ("binary", b"\xff\x00", b'"/wA="'),
    ],
)
def test_decoding(project, decode, payload, line):
    bench = project(lake(source=KAFKA.replace("}", f", decode: {decode}}}")))
    send_kafka(bench, [payload])
    bench.advance("2m")
    assert content(bench, *keys(bench)) == line + b"\n"


@pytest.mark.parametrize("depth", [129, 1_000_000])
def test_a_payload_that_is_nested_too_deeply_is_quarantined(project, depth):
    bench = project(lake())
    send_kafka(bench, [b"[" * depth + b"]" * depth, b"[" * 128 + b"]" * 128])
    [kept] = bench.cli("failures", "p", "--json").json
    assert "more than 128 levels" in kept["reason"]
    assert stats(bench)["accepted"] == 1


def test_routing_with_when_and_otherwise(project):
    bench = project(f"""
    name: shop
    pipes:
      p:
        source: {KAFKA}
        filter: {{data: {{value: {{n: [{{anything-but: 0}}]}}}}}}
        to:
          - {{sink: all}}
          - {{sink: big, when: {{data: {{value: {{n: [{{numeric: [">", 2]}}]}}}}}}}}
          - {{sink: rest, when: otherwise}}
    sinks:
      all: {{path: all/, content: $.data.value}}
      big: {{path: big/, content: $.data.value}}
      rest: {{path: rest/, content: $.data.value}}
    """)
    send_kafka(bench, numbered(0, 5))
    assert target_counts(bench) == {"routed": 4, "pending": 4}
    bench.advance("5m")
    landed = [numbers(bench, prefix) for prefix in ("all/", "big/", "rest/")]
    assert landed == [[1, 2, 3, 4], [3, 4], [1, 2]]
    assert [stats(bench)[name] for name in ("received", "filtered", "accepted")] == [5, 1, 4]


def test_the_inbox_is_counted_and_keeps_the_order_of_one_sender(any_project):
    bench = any_project(lake())
    for n in range(20):
        send_unordered(bench, [{"n": n}])
    assert target_counts(bench) == {"routed": 20, "pending": 20}
    bench.advance("2m")
    assert numbers(bench) == list(range(20))
    assert target_counts(bench) == {"routed": 20, "delivered": 20}


def test_a_disabled_pipe_takes_nothing_in_but_delivers_what_it_holds(project):
    bench = project(lake())
    send_kafka(bench, numbered(0, 1))
    assert bench.cli("disable", "p", "--json").json == {"pipe": "p", "state": "disabled"}
    with pytest.raises(PipeStoppedError, match="enable p"):
        send_kafka(bench, numbered(1, 2), offset=1)
    bench.advance("2m")
    assert numbers(bench) == [0]
    pipes.set_enabled(bench.rt, "p", True)
    send_kafka(bench, numbered(1, 2), offset=1)
    bench.advance("2m")
    assert numbers(bench) == [0, 1]


DEDUPE = "dedupe: {key: $.data.value.n, window: 1h}"


def test_dedupe_drops_repeats_within_its_window(any_project):
    bench = any_project(lake(DEDUPE))
    send_unordered(bench, [{"n": 1}, {"n": 1}, {"n": "1"}, {"other": 0}])
    bench.advance("59m")
    send_unordered(bench, [{"n": 1}, {"n": 2}])
    bench.advance("1m")
    send_unordered(bench, [{"n": 1}, {"n": 2}])
    bench.advance("2m")
    assert numbers(bench) == [1, "1", 2, 1]
    assert [stats(bench)[name] for name in ("received", "duplicate", "quarantined")] == [8, 3, 1]


def test_dedupe_goes_by_the_time_of_intake_however_late_it_is_done(project):
    bench = project(lake(DEDUPE))
    for offset in range(4):
        send_kafka(bench, [{"n": 7}], offset=offset)
        bench.clock.move_to(bench.clock.now_ms() + 40 * 60_000)
    bench.advance("2m")
    assert numbers(bench) == [7, 7]


def test_order_survives_taking_dedupe_out(project):
    bench = project(lake(DEDUPE))
    send_kafka(bench, numbered(0, 3))
    bench.redeploy(lake())
    send_kafka(bench, numbered(3, 6), offset=3)
    bench.advance("2m")
    assert numbers(bench) == list(range(6))


def test_runtime_env_reaches_a_local_transform(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "")  # so that it is put back afterwards
    text = lake("transform: [{python: 'steps:tag'}]", sink="content: $.data")
    text += "runtime: {env: {SHOP_KEY: {secret: KEY}}}"
    steps = "import os\ndef tag(event): return event | {'data': len(os.environ['SHOP_KEY'])}"
    bench = project(text, files={"steps.py": steps}, secrets={"KEY": "12345"})
    send_kafka(bench, numbered(0, 1))
    bench.advance("2m")
    assert rows(bench) == [5]
