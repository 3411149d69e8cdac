"""A log group's past. moto has no paging tokens that expire, so the service is played here."""

from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

from tests.support.bench import at
from tests.support.flows import numbers, stats
from tests.support.moto_bench import quick_clients
from tidegate.backends.clocks import WallClock
from tidegate.connectors.logs.reader import LogsReader
from tidegate.connectors.poller_state import read_poller
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS, iso

PROJECT = """
    name: shop
    pipes:
      p:
        source: {type: logs, log_group: /app, start: START}
        to: [{sink: s}]
    sinks:
      s: {path: out/, content: $.data.message}
"""
SUBSCRIBED_MS = at("2026-01-01T00:00Z")


class Logs:
    """Event n is ingested n minutes after 23:52. Pages hold three, and every other is empty."""

    def __init__(self):
        self.filters = [{"filterName": "tidegate-shop-prod-p", "creationTime": SUBSCRIBED_MS}]
        self.tokens_have_expired = False

    def describe_subscription_filters(self, logGroupName, filterNamePrefix):
        return {"subscriptionFilters": self.filters}

    def filter_log_events(self, logGroupName, startTime, endTime, nextToken="0"):
        if nextToken != "0" and self.tokens_have_expired:
            self.tokens_have_expired = False
            raise ClientError({"Error": {"Code": "InvalidParameterException"}}, "FilterLogEvents")
        events = [
            each for each in map(event, range(12)) if startTime <= each["timestamp"] <= endTime
        ]
        number, is_empty = divmod(int(nextToken), 2)
        page = {"events": [] if is_empty else events[3 * number : 3 * number + 3]}
        return page | ({"nextToken": str(int(nextToken) + 1)} if events[3 * number + 3 :] else {})


def event(number):
    time_ms = SUBSCRIBED_MS + (number - 8) * MINUTE_MS
    return {
        "eventId": str(number),
        "logStreamName": "one",
        "timestamp": time_ms,
        "ingestionTime": time_ms,
        "message": f'{{"n": {number}}}',
    }


@pytest.fixture
def deployed(project):
    def make(start="earliest"):
        bench = project(PROJECT.replace("START", start), live=True)
        bench.host.base = replace(bench.host.base, stack="prod")
        bench.services.clients["logs"] = Logs()
        return bench

    return make


def test_the_past_is_read_once_up_to_a_minute_after_the_subscription_began(deployed):
    bench = deployed("2025-12-31T23:54Z")
    bench.advance("1m")
    assert stats(bench)["received"] == 0
    bench.advance("10m")
    assert numbers(bench) == [2, 3, 4, 5, 6, 7, 8, 9]
    assert read_poller(bench.rt, "p").due is None
    bench.redeploy(PROJECT.replace("START", "2025-12-31T23:54Z").replace("out/", "elsewhere/"))
    bench.advance("10m")
    assert stats(bench)["received"] == 8


def test_it_waits_for_the_subscription(deployed):
    bench = deployed()
    logs = bench.services.clients["logs"]
    ours = logs.filters.pop()
    bench.advance("3m")
    assert "has no subscription" in read_poller(bench.rt, "p").value.problem
    logs.filters.append(ours)
    bench.advance("1m")
    assert stats(bench)["received"] == 10


@pytest.mark.parametrize("tokens_expire", [False, True])
def test_a_reader_goes_on_from_any_bookmark_with_no_gap_or_repeat(deployed, tokens_expire):
    bench = deployed()
    bookmark, ids = b"", []
    for _ in range(11):
        bench.services.clients["logs"].tokens_have_expired = tokens_expire
        reader = LogsReader(bench.rt, "p", bench.rt.project.pipe("p").source, bookmark)
        reader.open()
        ids += next(([found.id] for _ in range(5) if (found := reader.read(0))), [])
        bookmark = reader.progress().bookmark
    assert ids == [str(number) for number in range(10)]
    assert reader.is_exhausted()


def test_a_laptop_reads_what_moto_holds(project, moto_account):
    now_ms = WallClock().now_ms()
    bench = project(PROJECT.replace("START", "earliest"), now=iso(now_ms + DAY_MS), live=True)
    logs = bench.services.clients["logs"] = quick_clients().session.create_client(
        "logs", "us-east-1"
    )
    logs.create_log_group(logGroupName="/app")
    logs.create_log_stream(logGroupName="/app", logStreamName="one")
    events = [{"timestamp": now_ms - HOUR_MS + n, "message": f'{{"n": {n}}}'} for n in range(3)]
    logs.put_log_events(logGroupName="/app", logStreamName="one", logEvents=events)
    bench.advance("10m")
    assert numbers(bench) == [0, 1, 2]
