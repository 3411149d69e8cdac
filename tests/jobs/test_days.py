"""A day's revenue is that day's orders, to the cent, however long the day is."""

from datetime import date, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tests.support.flows import KAFKA, send_kafka
from tidegate.operations.runs import list_runs, show_run
from tidegate.times import HOUR_MS, MINUTE_MS, iso, parse_time

PROJECT = f"""
name: shop
timezone: ZONE
pipes:
  p: {{source: {KAFKA}, to: [{{sink: lake}}]}}
sinks:
  lake:
    path: "orders/{{yyyy}}/{{MM}}/{{dd}}/{{HH}}/"
    time: $.data.value.at
    content: $.data.value
    columns: {{amount: "decimal(18,2)"}}
    compression: gzip
workflows:
  revenue:
    schedule: "0 4 * * *"
    start: MORROW
    after: [{{sink: lake, match: previous_day}}]
    nodes:
      total: {{sql: "select count(*) as orders, sum(amount) as revenue from lake"}}
"""


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("America/New_York", date(2026, 3, 8), 23),
        ("America/New_York", date(2026, 6, 1), 24),
        ("America/New_York", date(2026, 11, 1), 25),
        ("Asia/Kolkata", date(2026, 11, 1), 24),
    ],
)
def test_a_day_sums_to_the_cent(project, zone, day, hours):
    start_ms = parse_time(str(day), ZoneInfo(zone))
    text = PROJECT.replace("ZONE", zone).replace("MORROW", str(day + timedelta(days=1)))
    bench = project(text, now=iso(start_ms - HOUR_MS))
    # An order each quarter of an hour, from an hour before the day to an hour after it.
    amounts = {n: Decimal(900_719_925_474 + n) + Decimal("0.07") for n in range(-4, 4 * hours + 4)}
    payloads = [
        f'{{"at": "{iso(start_ms + n * 15 * MINUTE_MS)}", "amount": {amount}}}'.encode()
        for n, amount in amounts.items()
    ]
    send_kafka(bench, payloads)
    bench.advance("32h")
    [run] = list_runs(bench.rt, "revenue")
    [row] = show_run(bench.rt, run["id"])["nodes"]["total"]["output"]
    expected = sum(amounts[n] for n in range(4 * hours))
    assert (row["orders"], repr(row["revenue"])) == (4 * hours, str(expected))
