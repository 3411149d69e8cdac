from collections import Counter
from zoneinfo import ZoneInfo

import pytest

from tests.support.bench import at
from tests.support.faults import once
from tests.support.flows import (
    KAFKA,
    content,
    keys,
    manifest,
    numbered,
    numbers,
    send_kafka,
    send_unordered,
)
from tidegate.lake.periods import Period, periods_between
from tidegate.sinks import catalog

BY_EVENT = "time: $.data.value.at"
TEN = "20260101T100000Z"


def lake(settings="", path="out/{yyyy}{MM}{dd}/{HH}/", source=KAFKA):
    return f"""
    name: shop
    pipes:
      p: {{source: {source}, to: [{{sink: s}}]}}
    sinks:
      s: {{path: "{path}", content: $.data.value, roll: {{window: 1440m}}, {settings}}}
    """


def at_ten(make, *arguments, **options):
    bench = make(lake(*arguments, **options), now="2026-01-01T10:00Z")
    bench.advance("30m")
    return bench


def test_a_period_seals_after_its_grace_and_closes_its_open_files(any_project):
    bench = at_ten(any_project)
    send_kafka(bench, numbered(0, 3))
    bench.advance_to("2026-01-01T11:01:59Z")
    assert (manifest(bench, TEN), keys(bench)) == (None, [])
    bench.advance("1s")
    [key] = keys(bench)
    assert manifest(bench, TEN) == {
        "revision": 1,
        "records": 3,
        "objects": [{"key": key, "records": 3, "bytes": len(content(bench, key))}],
    }


def test_a_silent_hour_seals_empty(project):
    bench = at_ten(project, BY_EVENT)
    bench.advance("1h")
    assert manifest(bench, TEN) == {"revision": 1, "records": 0, "objects": []}
    assert keys(bench, "_manifests/") == [f"_manifests/s/{TEN}.json"]


def test_late_records_are_the_next_revision_one_grace_after_the_first(any_project):
    bench = at_ten(any_project, BY_EVENT)
    send_kafka(bench, numbered(0, 1, at="2026-01-01T10:10:00Z"))
    bench.advance("1h")
    for offset in (1, 2):
        send_kafka(bench, numbered(offset, offset + 1, at="2026-01-01T10:20:00Z"), offset=offset)
        bench.advance("59s")
    assert (manifest(bench, TEN)["revision"], numbers(bench)) == (1, [0])
    bench.advance("2s")
    revised = manifest(bench, TEN)
    assert (revised["revision"], [each["records"] for each in revised["objects"]]) == (2, [1, 2])
    assert len(catalog.period_objects(bench.rt, "s", {at("2026-01-01T10:00Z"): 1})) == 1


def test_a_record_dated_tomorrow_seals_nothing(project):
    bench = at_ten(project, BY_EVENT)
    send_kafka(bench, numbered(0, 1, at="2026-01-02T10:00:00Z"))
    bench.advance("10m")
    assert keys(bench, "_manifests/") == []


def test_periods_before_the_sink_began_have_a_manifest_only_if_they_have_records(project):
    bench = project(lake(BY_EVENT), now="2026-01-01T10:30Z")
    send_kafka(bench, numbered(0, 1, at="1970-01-01T00:00:00Z"))
    bench.advance("0s")
    assert keys(bench, "_manifests/") == ["_manifests/s/19700101T000000Z.json"]
    hours = [Period(start, start + 3_600_000) for start in (0, 3_600_000, at("2026-01-01T10:00Z"))]
    assert catalog.sealed_revisions(bench.rt, "s", hours) == {0: 1, 3_600_000: 0}


def test_a_writer_frozen_across_a_seal_is_stamped_into_the_next_period(project):
    bench = at_ten(project)
    frozen = once(bench.rt, "table.write", before=lambda: bench.advance_to("2026-01-01T11:10Z"))
    send_kafka(bench, numbered(0, 1), rt=frozen)
    bench.advance("1h")
    assert numbers(bench, "out/20260101/11/") == [0]
    assert manifest(bench, TEN)["revision"] == 1


def test_a_seal_waits_for_the_inbox(project):
    bench = at_ten(project)
    send_unordered(bench, numbered(0, 1))
    bench.host.store.queue.take(["delivery"], 10)
    bench.clock.move_to(at("2026-01-01T11:02Z"))
    bench.advance("10m")
    assert [manifest(bench, TEN)[name] for name in ("revision", "records")] == [1, 1]


def test_the_repeated_hour_is_two_periods_in_one_directory(project):
    bench = project(lake(f"{BY_EVENT}, timezone: America/New_York"), now="2026-11-01T05:00Z")
    send_kafka(bench, [{"n": n, "at": f"2026-11-01T01:30:00-0{n}:00"} for n in (4, 5)])
    bench.advance("3h")
    assert numbers(bench, "out/20261101/01/") == [4, 5]
    assert [manifest(bench, f"20261101T0{n}0000Z")["records"] for n in (5, 6)] == [1, 1]


def test_a_path_with_no_day_has_no_periods(project):
    bench = at_ten(project, path="out/{yyyy}/{HH}/")
    send_kafka(bench, numbered(0, 1))
    bench.advance("2d")
    assert (numbers(bench), keys(bench, "_manifests/")) == ([0], [])


@pytest.mark.parametrize(
    ("zone", "day", "minutes"),
    [
        ("America/New_York", "2026-03-08T12:00Z", {60: 23}),
        ("America/New_York", "2026-11-01T12:00Z", {60: 25}),
        ("Asia/Kathmandu", "2026-11-01T12:00Z", {60: 24}),
        ("Australia/Lord_Howe", "2026-10-04T02:00Z", {60: 23, 30: 1}),
    ],
)
def test_the_hours_of_a_day_tile_it(project, zone, day, minutes):
    hourly = project(lake()).rt.project.sink("s")
    daily = hourly.model_copy(update={"path": "{dd}/"})
    [whole] = periods_between(daily, ZoneInfo(zone), at(day), at(day) + 1)
    hours = periods_between(hourly, ZoneInfo(zone), *whole)
    assert Counter((end - start) // 60_000 for start, end in hours) == minutes
    assert [whole.start_ms, *(end for _, end in hours)] == [*(s for s, _ in hours), whole.end_ms]


def test_a_sink_whose_periods_have_changed_seals_nothing_and_says_why(project):
    bench = project(lake())
    bench.advance("2h")
    bench.redeploy(lake(path="out/{yyyy}{MM}{dd}/"))
    send_kafka(bench, numbered(0, 1))
    bench.advance("25h")
    day = Period(at("2026-01-01"), at("2026-01-02"))
    assert (numbers(bench), catalog.sealed_revisions(bench.rt, "s", [day])) == ([0], {})
    [reason] = catalog.why_unsealed(bench.rt, "s", day)
    assert "has sealed hours in UTC, so it cannot seal days in UTC" in reason
    assert bench.services.alerts[0] == ("Sink s cannot seal", reason)
