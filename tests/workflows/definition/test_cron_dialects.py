import re
from datetime import UTC

import pytest

from tests.support.bench import at
from tidegate.times import iso
from tidegate.workflows.definition.cron import Schedule
from tidegate.workflows.definition.cron_dialects import refuse_other_dialects


def first_days(text):
    """Of June 2026, which starts on a Monday."""
    schedule, time_ms, days = Schedule(text, UTC), at("2026-06-01"), []
    while (time_ms := schedule.after(time_ms)) < at("2026-07-01"):
        assert iso(time_ms).endswith("T09:00:00Z")
        days.append(int(iso(time_ms)[8:10]))
    return days[:4]


@pytest.mark.parametrize(
    ("text", "advised", "days"),
    [
        ("0 0 9 ? * 2", "0 0 9 ? * MON", [1, 8, 15, 22]),
        ("0 0 9 ? * 02", "0 0 9 ? * MON", [1, 8, 15, 22]),
        ("0 0 9 ? * 2-6", "0 0 9 ? * MON-FRI", [1, 2, 3, 4]),
        ("0 0 9 ? * 1,7", "0 0 9 ? * SUN,SAT", [6, 7, 13, 14]),
        ("0 0 9 ? * mon,4", "0 0 9 ? * MON,WED", [1, 3, 8, 10]),
        ("0 0 9 ? * MON-3", "0 0 9 ? * MON-TUE", [1, 2, 8, 9]),
        ("0 0 9 ? * 6-2", "0 0 9 ? * FRI,SAT,SUN,MON", [1, 5, 6, 7]),
        ("0 0 9 ? * 2/2", "0 0 9 ? * MON,WED,FRI", [1, 3, 5, 8]),
        ("0 0 9 ? * 2-6/3", "0 0 9 ? * MON,THU", [1, 4, 8, 11]),
        ("0 0 9 ? * 6L", "0 0 9 ? * FRIL", [26]),
        ("0 0 9 ? * 6#3", "0 0 9 ? * FRI#3", [19]),
        ("0 0 9 ? * 0,6", "0 0 9 ? * SUN,SAT", [6, 7, 13, 14]),
        ("0 0 9 ? * 2 *", "0 0 9 ? * MON", [1, 8, 15, 22]),
        ("0 0 9 15 * ? 2026-2030", "0 0 9 15 * ?", [15]),
        ("cron(0 9 ? * 2 *)", "0 9 ? * MON", [1, 8, 15, 22]),
        ("0 9 ? * 2-6 *", "0 9 ? * MON-FRI", [1, 2, 3, 4]),
        ("0 9 * * ? *", "0 9 * * ?", [1, 2, 3, 4]),
    ],
)
def test_the_line_that_is_advised_fires_on_the_days_that_were_meant(text, advised, days):
    with pytest.raises(ValueError, match=f"; .*{re.escape(repr(advised))}"):
        refuse_other_dialects(text)
    refuse_other_dialects(advised)
    assert first_days(advised) == days


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("0 9 * * 2", [2, 9, 16, 23]),
        ("0 0 9 * * 2", [2, 9, 16, 23]),
        ("0 0 9 ? * L", [6, 13, 20, 27]),
        ("0 0 9 ? * */2", [2, 4, 6, 7]),
        ("0 0 9 2 * ?", [2]),
    ],
)
def test_a_line_with_one_meaning_is_accepted(text, days):
    refuse_other_dialects(text)
    assert first_days(text) == days


def test_a_day_that_no_dialect_has_is_not_advised():
    with pytest.raises(ValueError, match=r"as in 'MON-FRI'$"):
        refuse_other_dialects("0 0 9 ? * 8")


def test_a_stored_schedule_keeps_its_days():
    assert first_days("0 0 9 ? * 2") == [2, 9, 16, 23]
