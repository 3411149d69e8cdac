import gzip
import re
from random import Random

import pytest

from tests.support.faults import Crash, counted, once, raising
from tests.support.flows import (
    KAFKA,
    content,
    keys,
    numbered,
    numbers,
    rows,
    send_kafka,
    target_counts,
)
from tidegate.backends.ports import ConflictError, Task
from tidegate.sinks import writer

MB = 1024 * 1024


def lake(settings="", path="out/"):
    return f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}]}}
    sinks:
      s: {{path: "{path}", content: $.data.value, {settings}}}
    """


def test_the_window_fires_with_no_further_traffic_and_a_replay_adds_nothing(any_project):
    bench = any_project(lake("compression: gzip, roll: {window: 1m}"))
    send_kafka(bench, numbered(0, 3))
    bench.advance("59s")
    assert keys(bench) == []
    bench.advance("1s")
    [key] = keys(bench)
    assert re.fullmatch(r"out/1767225660000_[A-Za-z0-9]{8}\.gz", key)
    send_kafka(bench, numbered(0, 3))
    bench.advance("5m")
    assert content(bench, *keys(bench)) == b'{"n":0}\n{"n":1}\n{"n":2}\n'
    assert keys(bench, ".tmp/") == []


def test_each_directory_has_its_own_window(project):
    bench = project(lake(path="out/{$.data.value.to}"))
    for offset, to in enumerate("aba"):
        send_kafka(bench, [{"n": offset, "to": to}], offset=offset)
        bench.advance("2m")
    assert (numbers(bench, "out/a/"), numbers(bench, "out/b/")) == ([0, 2], [])
    bench.advance("1m")
    assert numbers(bench, "out/b/") == [1]


def test_10_mb_in_2000_deliveries_within_an_hour_is_one_object(project):
    bench = project(lake("compression: gzip, roll: {size: 128MB, window: 60m}"))
    for offset in range(2000):
        send_kafka(bench, [{"n": offset, "pad": "x" * 5230}], offset=offset)
        if offset % 20 == 0:
            bench.advance("35s")
    bench.advance("1h")
    assert len(keys(bench)) == 1
    assert numbers(bench) == list(range(2000))


def test_the_size_rolls_before_the_window(any_project):
    bench = any_project(lake("compression: zstd, roll: {size: 1MB, window: 1440m}"))
    for offset in range(0, 3600, 900):
        send_kafka(bench, numbered(offset, offset + 900, pad="x" * 1000), offset=offset)
        bench.advance("0s")
    sizes = [len(content(bench, key)) for key in keys(bench)]
    assert len(sizes) == 3 and all(MB <= size <= 1.3 * MB for size in sizes)
    bench.advance_to("2026-01-02T00:00Z")
    assert numbers(bench) == list(range(3600))
    assert len({key[:17] for key in keys(bench)}) == 4


def test_more_directories_than_one_transaction_holds(project):
    bench = project(lake(path="out/{$.data.value.n}/"))
    send_kafka(bench, numbered(0, 120))
    send_kafka(bench, numbered(0, 120), offset=120)
    bench.advance("5m")
    assert len(keys(bench)) == 120
    assert sorted(numbers(bench)) == sorted([*range(120)] * 2)


def test_tiny_blocks_are_recompressed_and_kept_in_few_chunks(project):
    """Another directory's windows make the writer append to the slow one again and again."""
    bench = project(
        lake("compression: gzip, roll: {size: 1MB, window: 60m}", "out/{$.data.value.to}")
    )
    random = Random(1)
    for n in range(0, 600, 2):
        filler = [{"to": "fast", "pad": "x" * 200_000}] if n % 10 == 0 else [{"to": "fast"}]
        send_kafka(bench, [{"n": n, "to": "slow", "id": random.random()}, *filler], offset=n)
        bench.advance("1s")
        assert len(keys(bench, ".tmp/sinks/")) <= 6
    bench.advance("1h")
    [key] = keys(bench, "out/slow/")
    assert len(bench.rt.objects.bucket().get(key)) < 1.3 * len(gzip.compress(content(bench, key)))


def test_staged_data_keeps_the_settings_it_began_with(project):
    bench = project(lake("compression: gzip"))
    send_kafka(bench, numbered(0, 2))
    bench.redeploy(lake("compression: zstd"))
    send_kafka(bench, numbered(2, 4), offset=2)
    bench.advance("5m")
    assert [key.rpartition(".")[2] for key in keys(bench)] == ["gz", "zst"]
    assert numbers(bench) == [0, 1, 2, 3]


def test_staged_zstd_follows_a_sink_that_asks_for_the_longer_suffix(project):
    bench = project(lake("compression: zstd"))
    send_kafka(bench, numbered(0, 2))
    bench.redeploy(lake("compression: zstd, suffix: .zstd"))
    send_kafka(bench, numbered(2, 4), offset=2)
    bench.advance("5m")
    assert {key.rpartition(".")[2] for key in keys(bench)} == {"zstd"}
    assert numbers(bench) == [0, 1, 2, 3]


def test_a_removed_sink_still_publishes_what_it_was_given(project):
    bench = project(lake())
    send_kafka(bench, numbered(0, 2))
    bench.redeploy("name: shop")
    bench.advance("10m")
    assert numbers(bench) == [0, 1]


def test_another_bucket_the_top_of_it_and_a_suffix(project):
    bench = project(lake("bucket: theirs, compression: zstd, suffix: .zstd", path="/"))
    send_kafka(bench, numbered(0, 1))
    bench.advance("5m")
    [found] = bench.rt.objects.bucket("theirs").list("")
    assert re.fullmatch(r"\d{13}_\w{8}\.zstd", found.key)


@pytest.mark.parametrize("call", ["objects.put", "objects.create", "table.write", "objects.delete"])
def test_a_crash_loses_and_repeats_nothing_and_its_work_files_are_swept(project, call):
    bench = project(lake())
    with pytest.raises(Crash):
        send_kafka(bench, numbered(0, 999), rt=once(bench.rt, "objects.put", after=raising(Crash)))
    send_kafka(bench, numbered(0, 999))
    bench.clock.move_to(bench.clock.now_ms() + 300_000)
    with pytest.raises(Crash):
        writer.write(once(bench.rt, call, after=raising(Crash)), Task("sink", "s"))
    bench.advance("3d")
    assert numbers(bench) == list(range(999))
    assert target_counts(bench) == {"routed": 999, "delivered": 999}
    assert keys(bench, ".tmp/") == []
    assert bench.host.next_work_ms() is None


def test_storage_calls_grow_with_batches_not_records_or_directories(project):
    bench = project(lake(path="out/{$.data.value.n}/"))
    rt, calls = counted(bench.rt)
    send_kafka(bench, numbered(0, 1), rt=rt)
    calls.clear()
    send_kafka(bench, numbered(1, 1001), offset=1, rt=rt)
    assert calls == {"table.get": 1, "objects.put": 1, "table.write": 1, "queue.send": 1}


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"at": 1}, "path: nothing is at $.data.value.to"),
        ({"to": 1.5}, "must be an integer, or a string"),
        ({"to": True}, "must be an integer, or a string"),
        ({"to": ""}, "not empty"),
        ({"to": "x" * 256, "at": "2026-01-01T00:00:00Z"}, "too long"),
        ({"to": "a", "at": 1767225600}, "set time_unit"),
        ({"to": "a", "at": "yesterday"}, "not an RFC 3339 time"),
        ({"to": "a", "at": "2026-01-01 00:00:00"}, "has no offset"),
        ({"to": "a", "at": "1970-01-01T00:00:00Z"}, "older than time_range"),
        ({"to": "a", "at": "2026-01-03T00:00:00Z"}, "later than time_range"),
    ],
)
def test_invalid_records(project, value, reason):
    settings = "time: $.data.value.at, time_range: {past: 7d, future: 1d}"
    bench = project(lake(settings, "out/{$.data.value.to}/"))
    send_kafka(bench, [value])
    bench.advance("5m")
    [line] = rows(bench, "invalidRuleData/s/")
    assert reason in line["reason"]
    assert (keys(bench), line["event"]["data"]["value"]) == ([], value)


@pytest.mark.parametrize(
    ("settings", "at", "directory"),
    [
        ("timezone: UTC+8:00", "2025-12-31T16:00:00Z", "2026/01/01/00"),
        ("timezone: Asia/Kolkata", "2026-01-01t00:29:59.999z", "2026/01/01/05"),
        ("timezone: America/New_York", "2026-01-01T08:00:00+08:00", "2025/12/31/19"),
        ("time_unit: s", 1767229199.9, "2026/01/01/00"),
        ("time_unit: ms", 1767229200000, "2026/01/01/01"),
        ("time_unit: ms", "1767229200000", "2026/01/01/01"),
    ],
)
def test_event_time_in_the_sinks_zone(project, settings, at, directory):
    bench = project(lake(f"time: $.data.value.at, {settings}", "out/{yyyy}/{MM}/{dd}/{HH}/"))
    send_kafka(bench, [{"n": 1, "at": at}])
    bench.advance("5m")
    assert numbers(bench, f"out/{directory}/") == [1]


def test_records_staged_for_a_mistyped_bucket_go_to_the_mended_one(aws_project):
    bench = aws_project(lake())
    bench.redeploy(lake("bucket: mistyped"))
    send_kafka(bench, numbered(0, 1))
    bench.advance("6m")
    assert target_counts(bench) == {"routed": 1, "pending": 1}
    bench.redeploy(lake())
    bench.advance("1m")
    assert numbers(bench) == [0]


def test_a_writer_overtaken_before_it_read_the_journal_stops(project):
    bench = project(lake())
    send_kafka(bench, numbered(0, 1))
    bench.advance("1s")
    send_kafka(bench, numbered(1, 2), offset=1)
    bench.clock.move_to(bench.clock.now_ms() + 300_000)
    with pytest.raises(ConflictError):
        overtaken = once(bench.rt, "table.get", after=lambda: bench.advance("1m"))
        writer.write(overtaken, Task("sink", "s"))
    assert numbers(bench) == [0, 1]


def test_a_number_and_its_text_are_one_directory_in_order(project):
    bench = project(lake(path="out/{yyyy}{MM}{dd}/{$.data.value.to}/"))
    send_kafka(bench, [{"n": n, "to": to} for n, to in enumerate([7, "7", 7])])
    bench.advance("5m")
    assert numbers(bench) == [0, 1, 2]
