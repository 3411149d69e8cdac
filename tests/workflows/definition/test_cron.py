from datetime import UTC
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.bench import at
from tidegate.times import DAY_MS, iso, to_datetime, zone_named
from tidegate.workflows.definition.cron import Schedule

NEW_YORK = zone_named("America/New_York")


def fires_at(schedule, time_ms):
    return schedule.after(time_ms - 1) == time_ms and time_ms % 1000 == 0


def between(schedule, start_ms, end_ms):
    """The times in [start, end), which must be the same walked either way."""
    forwards, time_ms = [], start_ms - 1
    while (time_ms := schedule.after(time_ms)) < end_ms:
        forwards.append(time_ms)
    backwards, time_ms = [], end_ms
    while (time_ms := schedule.before(time_ms)) >= start_ms:
        backwards.append(time_ms)
    assert forwards == backwards[::-1]
    return forwards


@pytest.mark.parametrize(
    ("text", "day", "expected"),
    [
        ("30 2 * * *", "2026-03-08", ["2026-03-08T07:00:00Z"]),
        ("15 30 2 * * ?", "2026-03-08", ["2026-03-08T07:00:00Z"]),
        ("0,30 2,3 * * *", "2026-03-08", ["2026-03-08T07:00:00Z", "2026-03-08T07:30:00Z"]),
        ("*/30 2 * * *", "2026-03-08", []),
        ("30 1 * * *", "2026-11-01", ["2026-11-01T05:30:00Z"]),
        ("0 30 1 ? * *", "2026-11-01", ["2026-11-01T05:30:00Z"]),
        ("0 12 L * ?", "2028-02-29", ["2028-02-29T17:00:00Z"]),
        ("0 12 L * ?", "2028-02-28", []),
        ("0 12 ? * 5L", "2026-01-30", ["2026-01-30T17:00:00Z"]),
        ("0 12 ? * 5L", "2026-01-23", []),
        ("0 12 1 * fri", "2026-01-23", ["2026-01-23T17:00:00Z"]),
    ],
)
def test_fires_in_new_york(text, day, expected):
    found = between(Schedule(text, NEW_YORK), at(day), at(day) + DAY_MS)
    assert [iso(each) for each in found] == expected


@pytest.mark.parametrize("text", ["0 * * * *", "0 0 * * * ?", "0 0 0/1 * * ?"])
def test_an_hourly_schedule_follows_short_and_long_days(text):
    schedule = Schedule(text, NEW_YORK)
    assert len(between(schedule, at("2026-03-08T05:00"), at("2026-03-09T04:00"))) == 23
    assert len(between(schedule, at("2026-11-01T04:00"), at("2026-11-02T05:00"))) == 25


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Australia/Lord_Howe", "2026-04-04"),
        ("Australia/Lord_Howe", "2026-10-03"),
        ("America/Santiago", "2026-09-06"),
        ("America/Santiago", "2026-04-05"),
    ],
)
def test_steps_stay_even_across_odd_changes(zone, day):
    found = between(Schedule("*/10 * * * *", zone_named(zone)), at(day), at(day) + DAY_MS)
    assert {later - earlier for earlier, later in pairwise(found)} == {600_000}


def test_a_set_time_is_not_repeated_when_asked_from_the_repeated_hour():
    schedule = Schedule("30 1 * * *", NEW_YORK)
    assert iso(schedule.after(at("2026-11-01T06:10Z"))) == "2026-11-02T06:30:00Z"
    assert iso(schedule.before(at("2026-11-01T06:10Z"))) == "2026-11-01T05:30:00Z"
    assert not fires_at(schedule, at("2026-11-01T06:30Z"))


def test_both_directions_are_strict_to_the_millisecond():
    schedule, time_ms = Schedule("*/15 * * * * *", UTC), at("2026-01-01")
    assert schedule.after(time_ms - 1) == schedule.before(time_ms + 1) == time_ms
    assert (schedule.before(time_ms), schedule.after(time_ms)) == (time_ms - 15000, time_ms + 15000)
    assert fires_at(schedule, time_ms)


def test_meaning_decides_equality():
    assert Schedule("0 2 * * 7", UTC) == Schedule("0 00 02 ? * sun", zone_named("UTC"))
    assert Schedule("0 2 * * *", UTC) != Schedule("0 2 * * *", NEW_YORK)
    assert Schedule("0 2 1 * 1", UTC) != Schedule("0 2 1 * *", UTC)
    assert Schedule("0 2 * * 1", UTC).at_most_daily
    assert not Schedule("0 2,3 * * 1", UTC).at_most_daily


@pytest.mark.parametrize("text", ["", "daily", "* * * *", "61 * * * *", "0 0 30 2 *", "? * * * *"])
def test_a_bad_schedule_is_refused_with_a_fix(text):
    with pytest.raises(ValueError, match="; "):
        Schedule(text, UTC)


@pytest.mark.parametrize(
    ("name", "cron"),
    [
        ("@hourly", "0 * * * *"),
        ("@DAILY", "0 0 * * *"),
        (" @Midnight\n", "0 0 * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        ("@annually", "0 0 1 1 *"),
    ],
)
def test_a_name_means_what_crontab_says(name, cron):
    assert Schedule(name, NEW_YORK) == Schedule(cron, NEW_YORK)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("@once", "tidegate run"),
        ("@Reboot", "tidegate run"),
        ("@every 5m", "write a step"),
        ("@dayly", "@hourly, @daily"),
        ("@daily 0 2 * *", "alone"),
    ],
)
def test_another_name_is_refused_with_what_to_do(text, fix):
    with pytest.raises(ValueError, match=f"is not a schedule; .*{fix}"):
        Schedule(text, UTC)


@pytest.mark.parametrize(
    ("field", "days"),
    [
        ("FRI-SUN", "Fri Sat Sun"),
        ("5-7", "Fri Sat Sun"),
        ("5-0", "Fri Sat Sun"),
        ("mon-sun", "Mon Tue Wed Thu Fri Sat Sun"),
        ("MON-SUN/2", "Mon Wed Fri Sun"),
        ("TUE-SUN/2", "Tue Thu Sat"),
        ("TUE,6-SUN", "Tue Sat Sun"),
        ("SUN-SUN", "Sun"),
        ("SUN-TUE", "Mon Tue Sun"),
    ],
)
def test_a_range_of_weekdays_may_end_on_sunday(field, days):
    week = between(Schedule(f"0 9 * * {field}", UTC), at("2026-06-01"), at("2026-06-08"))
    assert [f"{to_datetime(each):%a}" for each in week] == days.split()


FIELD = st.lists(st.sampled_from([*"*?L/,-#W²", "1", "5", "30", "mon"]), min_size=1, max_size=3)


@given(st.lists(st.just("*") | FIELD.map("".join), min_size=4, max_size=7).map(" ".join))
def test_any_text_is_a_schedule_or_our_own_error(text):
    try:
        schedule = Schedule(text, NEW_YORK)
    except ValueError as error:
        assert str(error).startswith(repr(text))
    else:
        assert fires_at(schedule, schedule.after(at("2026-03-08T06:59:59Z")))
