"""Run these with `pytest`. Each test has a store of its own, and a simulated clock."""

from pathlib import Path

import pytest

from tidegate_ops.testing import Client


@pytest.fixture
def warehouse():
    with Client(Path(__file__).parent, now="2026-10-31 22:00") as client:
        yield client


def test_the_rollup_waits_for_the_last_hour_and_closes_the_month(warehouse):
    rollup = "rollup@20261101T043000Z"
    assert "load@20261101T040000Z" in warehouse.why(rollup)

    warehouse.advance("2026-11-01 00:30")

    assert [run["status"] for run in warehouse.runs("load")] == ["succeeded"] * 3
    nodes = warehouse.show(rollup)["nodes"]
    assert nodes["close_month"]["output"] == "Closed the month that ends on 2026-10-31"
    assert nodes["carry_forward"]["status"] == "skipped"
    assert nodes["tell_finance"]["output"] == {"post": "2026-10-31: 3706 sales"}


def test_one_hour_loads_every_store(warehouse):
    run = warehouse.run("load", at="2026-03-01 00:00")

    assert run["params"] == {"hour": "2026-02-28 23"}
    assert len(run["nodes"]["each_store"]["output"]) == 3


def test_a_backfill_of_thirty_days_closes_one_month(warehouse):
    runs = warehouse.backfill("rollup", "2026-09-01", "2026-09-30")

    assert [run["status"] for run in runs] == ["succeeded"] * 30
    closings = [warehouse.show(run["id"])["nodes"]["close_month"]["status"] for run in runs]
    assert closings == ["succeeded"] + ["skipped"] * 29
    assert warehouse.alerts == []
