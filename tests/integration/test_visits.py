"""The recipe for web visits, from its page, against a model in plain Python."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.integration.test_manual_commands import RECIPES, blocks
from tidegate_ops.testing import Client

SILENCE = timedelta(minutes=30)
HOURS = 7


def visits_of(clicks):
    visits = []
    for visitor, time in sorted(clicks):
        if visits and visits[-1][0] == visitor and time - visits[-1][2] < SILENCE:
            visits[-1] = (*visits[-1][:2], time, visits[-1][3] + 1)
        else:
            visits.append((visitor, time, time, 1))
    return visits


def stored_visits(site):
    times = ("first_click", "last_click")
    return sorted(
        (row["visitor"], *(datetime.fromisoformat(row[each]) for each in times), row["clicks"])
        for row in site.rows("visits")
    )


@pytest.mark.parametrize(
    ("zone", "start", "sink"),
    [
        ("UTC", datetime(2026, 3, 2, 9, tzinfo=UTC), None),
        # Its clocks go back at 06:00Z.
        (
            "America/New_York",
            datetime(2026, 11, 1, 3, tzinfo=UTC),
            "table: clicks\n    period: hour",
        ),
    ],
    ids=["a directory", "a table, across a clock change"],
)
def test_visits_come_out_right_also_after_late_clicks(tmp_path, zone, start, sink):
    text = dict(blocks(RECIPES["Web visits"]))["yaml"].replace("    start: 2026-03-02 10:00\n", "")
    if sink:
        text = text.replace('path: "clicks/{yyyy}/{MM}/{dd}/{HH}/"', sink)
    (tmp_path / "tidegate.yaml").write_text(f"{text}timezone: {zone}\n")
    # On a grid of five minutes, many gaps are just 30 minutes, and many visits end on the hour.
    chance = random.Random(1)
    clicks = [
        (f"v{n}", start + timedelta(minutes=5 * (first + chance.randrange(42))))
        for n in range(60)
        for first in [chance.randrange(12 * (HOURS - 1) - 42)]
        for _ in range(10)
    ]
    chance.shuffle(clicks)
    late, on_time = clicks[:100], clicks[100:]

    def send(some):
        site.send("clicks", [{"visitor": who, "ts": time.isoformat()} for who, time in some])

    with Client(tmp_path, now=(start + timedelta(minutes=5)).isoformat()) as site:
        for hour in range(HOURS):
            send(each for each in on_time if (each[1] - start) // timedelta(hours=1) == hour)
            site.advance("1h")
        assert stored_visits(site) == visits_of(on_time)
        send(late)
        site.advance("20m")
        assert stored_visits(site) == visits_of(clicks)
    assert len(visits_of(clicks)) != len(visits_of(on_time))
    assert sum(first.hour != last.hour for _, first, last, _ in visits_of(clicks)) > 30
