"""The poller, with a broker that exists only here and a clock that its waits move."""

import logging
from collections import deque
from dataclasses import replace

import pytest

from tests.support.bench import at
from tests.support.faults import Crash, intercepted
from tests.support.flows import stats
from tidegate.backends.ports import Wake
from tidegate.errors import UnavailableError
from tidegate.events.record import Record
from tidegate.operations.pipes import set_enabled
from tidegate.sources import poller, probing
from tidegate.sources.polled import Progress, read_poller
from tidegate.sources.readers.base import Ends, Reader
from tidegate.times import DAY_MS, MINUTE_MS, SECOND_MS

PROJECT = """
    name: shop
    pipes:
      p:
        source: {type: rabbitmq, url: "127.0.0.1:1", queue: q, batch: {count: 10, interval: 2s}}
        transform: [{python: "jobs:step"}]
        to: [{sink: s}]
    sinks:
      s: {path: "out/{yyyy}{MM}{dd}/", time: $.time}
"""
JOBS = """
    import tidegate

    tries = []

    def step(event):
        if event["data"]["body"] == "shy":
            tries.append(1)
            if len(tries) <= 3:
                raise tidegate.Retry("not yet")
        return event
"""


class Broker(Reader):
    """One queue, and its reader. `at` holds what happens a number of seconds from the start."""

    def __init__(self, bench):
        self.bench = bench
        self.began_ms = bench.clock.now_ms()
        self.ready, self.unacknowledged = deque(), []
        self.acknowledged = []  # (seconds from the start, records, how many were durable)
        self.opened_at_s, self.pauses_s, self.bookmarks = [], [], []
        self.at = {}
        self.error = None
        self.is_open = False

    @property
    def elapsed_s(self):
        return (self.bench.clock.now_ms() - self.began_ms) / SECOND_MS

    def publish(self, *bodies):
        self.ready += (Record("id", "q", None, {"body": None}, "body", body) for body in bodies)

    def pass_time(self, seconds):
        self.bench.clock.time_ms += round(seconds * SECOND_MS)
        for due_s in [due_s for due_s in self.at if due_s <= self.elapsed_s]:
            self.at.pop(due_s)()

    def poll(self, seconds=40, rt=None):
        def make_reader(rt, pipe, source, bookmark):
            self.bookmarks.append(bookmark)
            return self

        def sleep(pause_s):
            self.pauses_s.append(pause_s)
            self.pass_time(pause_s)

        rt = (rt or self.bench.rt).lasting(seconds * SECOND_MS)
        poller.poll(rt, Wake("poll", "p"), make_reader=make_reader, sleep=sleep)

    def open(self):
        self.opened_at_s.append(self.elapsed_s)
        if self.error:
            raise self.error
        self.is_open = True

    def read(self, wait_s):
        if not self.ready:
            return self.pass_time(wait_s)
        self.unacknowledged.append(self.ready.popleft())
        return self.unacknowledged[-1]

    def acknowledge(self, records):
        self.acknowledged.append((self.elapsed_s, len(records), stats(self.bench)["received"]))
        for record in records:
            self.unacknowledged.remove(record)

    def progress(self):
        assert not self.unacknowledged
        return Progress(0 if self.ready else self.bench.clock.now_ms(), b"mark")

    def close(self):
        self.ready.extendleft(reversed(self.unacknowledged))
        self.unacknowledged, self.is_open = [], False


@pytest.fixture
def broker(project):
    bench = project(PROJECT, files={"jobs.py": JOBS}, live=True)
    poller.adopt(bench.rt)
    return Broker(bench)


def due_s(broker):
    due = read_poller(broker.bench.rt, "p").due
    return due and (due.at_ms - broker.began_ms) / SECOND_MS


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]


def test_a_batch_closes_by_count_or_interval_and_is_acknowledged_once_durable(broker):
    broker.publish(*[b"1"] * 23)
    broker.at[1] = lambda: broker.publish(b"1", b"1")
    broker.poll()
    assert broker.acknowledged == [(0, 10, 10), (0, 10, 20), (2, 5, 25)]


def test_a_batch_closes_at_six_megabytes(broker):
    broker.publish(*[b"x" * 2**20] * 7)
    broker.poll()
    assert [records for _, records, _ in broker.acknowledged] == [6, 1]


def test_batches_shrink_when_intake_is_slow(broker):
    def around(name, proceed, _):
        if name == "table.write":
            broker.pass_time(2.5 * len(broker.unacknowledged))
        return proceed()

    broker.publish(*[b"1"] * 18)
    broker.poll(seconds=200, rt=intercepted(broker.bench.rt, around))
    assert [records for _, records, _ in broker.acknowledged] == [10, 4, 4]


def test_a_broker_that_may_be_waiting_for_us_is_not_kept_waiting(broker):
    broker.window = 3
    broker.publish(b"1", b"2", b"3")
    broker.poll()
    assert broker.acknowledged == [(0.25, 3, 3)]


def test_a_shift_ends_a_minute_early_and_hands_over_its_bookmark(broker):
    broker.poll(seconds=180)
    assert (broker.elapsed_s, due_s(broker), broker.is_open) == (120, 120, False)
    broker.poll()
    assert broker.bookmarks == [b"", b"mark"]


def test_nothing_is_acknowledged_while_the_store_is_down(broker):
    def around(name, call, *_):
        if broker.unacknowledged and name == "table.write":
            raise UnavailableError("the table is down")
        return call()

    broker.publish(b"1")
    broker.poll(rt=intercepted(broker.bench.rt, around))
    assert (broker.acknowledged, len(broker.ready), due_s(broker)) == ([], 1, 3)


def test_a_killed_poller_keeps_others_out_only_until_its_lease_ends(broker):
    def kill():
        raise Crash

    broker.at[1] = kill
    broker.publish(b"1")
    with pytest.raises(Crash):
        broker.poll(seconds=900)
    broker.poll()
    assert (broker.opened_at_s, due_s(broker)) == ([0], 60)
    broker.pass_time(59)
    broker.poll()
    assert broker.acknowledged == [(62, 1, 1)]


def test_a_poller_that_was_overtaken_ends_and_leaves_its_successor_alone(broker):
    successor = Broker(broker.bench)
    successor.error = Crash()

    def freeze():
        broker.pass_time(70)
        with pytest.raises(Crash):
            successor.poll(seconds=900)

    broker.at[1] = freeze
    broker.poll(seconds=900)
    assert (broker.elapsed_s, due_s(broker)) == (71, 131)


def test_an_unreachable_broker_is_one_warning_and_ever_longer_pauses(broker, caplog):
    for port in range(8):
        broker.error = ConnectionRefusedError(f"nothing at port {port}")
        broker.poll()
        broker.poll()
        broker.pass_time(due_s(broker) - broker.elapsed_s)
    assert broker.opened_at_s == [0, 1, 3, 7, 15, 31, 61, 91]
    assert warnings(caplog) == [
        "Pipe p cannot read its source, and will keep trying: rabbitmq: nothing at port 0"
    ]
    broker.error = None
    broker.poll()
    assert read_poller(broker.bench.rt, "p").value.failures == 0


def test_a_record_that_is_put_off_stays_unacknowledged_and_holds_up_no_other(broker):
    broker.publish(b"a", b"shy", b"b")
    broker.at[3] = lambda: broker.publish(b"c")
    broker.poll()
    assert [(records, durable) for _, records, durable in broker.acknowledged] == [
        (2, 2),
        (1, 3),
        (1, 4),
    ]
    assert broker.pauses_s == [1]


def test_a_disabled_pipe_lets_go_of_its_broker_until_it_is_enabled(broker):
    broker.at[1] = lambda: set_enabled(broker.bench.rt, "p", False)
    broker.at[2] = lambda: broker.publish(b"1")
    broker.poll()
    broker.pass_time(5)
    broker.poll()
    assert (broker.opened_at_s, broker.acknowledged) == ([0], [])
    set_enabled(broker.bench.rt, "p", True)
    broker.pass_time(5)
    broker.poll()
    assert stats(broker.bench)["received"] == 1


def redeploying(broker, text):
    def redeploy():
        broker.bench.redeploy(text)
        poller.adopt(broker.bench.rt)

    return redeploy


def test_a_changed_project_ends_the_shift_and_old_code_takes_no_other(broker):
    old = broker.bench.rt
    broker.at[1] = redeploying(broker, PROJECT.replace("count: 10", "count: 3"))
    broker.poll(seconds=900)
    broker.poll(rt=old)
    assert (broker.elapsed_s, broker.opened_at_s) == (5, [0])
    broker.publish(*[b"1"] * 3)
    broker.poll()
    assert broker.acknowledged == [(5, 3, 3)]


def test_another_queue_has_not_caught_up_because_the_last_one_had(broker):
    broker.at[1] = redeploying(broker, PROJECT.replace("queue: q", "queue: other"))
    broker.poll()
    assert read_poller(broker.bench.rt, "p").value.progress.caught_up_ms == 0


def test_a_removed_pipe_ends_the_shift_and_leaves_nothing_due(broker):
    broker.at[1] = redeploying(broker, "name: shop")
    broker.poll(seconds=900)
    assert (broker.elapsed_s, due_s(broker)) == (5, None)


def test_nothing_is_polled_or_due_unless_the_runtime_is_live(broker):
    offline = replace(broker.bench.rt, live=False)
    poller.adopt(offline)
    broker.poll(rt=offline)
    assert (broker.opened_at_s, due_s(broker)) == ([], None)
    poller.adopt(broker.bench.rt)
    assert due_s(broker) == 0


def test_an_example_broker_is_named_once_and_neither_polled_nor_probed(project, caplog):
    text = PROJECT.replace("127.0.0.1:1", "mq.example.com")
    bench = project(text, files={"jobs.py": JOBS}, live=True)
    poller.adopt(bench.rt)
    poller.restart(bench.rt)
    assert list(bench.rt.table.due(at("2030-01-01"))) == []
    assert probing.clearance(bench.rt, "p", 0).until_ms == bench.clock.now_ms()
    (warning,) = warnings(caplog)
    assert "amqp://mq.example.com is only an example" in warning


def test_a_seal_waits_for_the_poller_and_says_why(broker):
    def cleared():
        probing.probe(broker.bench.rt, Wake("probe", "p"))
        return probing.clearance(broker.bench.rt, "p", broker.began_ms)

    broker.error = ConnectionRefusedError("refused")
    broker.poll()
    assert cleared() == (0, ["pipe p: its poller is not reading: rabbitmq: refused"])
    broker.error = None
    broker.pass_time(1)
    broker.poll()
    assert cleared() == (broker.began_ms, [])


def test_ends_clear_step_by_step_however_many_are_fixed():
    ends = Ends()
    for minute in range(1, 1441):
        ends.fix(minute * MINUTE_MS, end=minute * 10)
    reached = (5, 10, 25, 14_400)
    assert [ends.caught_up_ms(each) for each in reached] == [0, MINUTE_MS, 2 * MINUTE_MS, DAY_MS]
