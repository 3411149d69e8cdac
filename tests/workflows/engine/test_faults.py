"""Workers that die, stall or race, and messages that are lost."""

from contextlib import suppress
from itertools import count

import pytest

from tests.support.faults import WRITES, Crash, intercepted, once, raising
from tidegate.backends.ports import QUEUES
from tidegate.errors import UnavailableError
from tidegate.operations import backfills, runs, workflows
from tidegate.operations.logs import node_logs
from tidegate.times import MINUTE_MS


def advance_through_crashes(d, until):
    for _ in range(20):
        with suppress(Crash):
            d.advance_to(until)


@pytest.mark.parametrize(
    ("settings", "attempts"), [("", 3), ("retry: {times: 1}", 4), ("rerun: never", 1)]
)
def test_input_that_kills_its_worker_ends_as_a_failure(desk, settings, attempts):
    d = desk(f"w: {{nodes: {{a: {{work: a, {settings}}}}}}}")
    d.work.does["a"] = lambda event: raising(Crash())()
    run = d.start()
    advance_through_crashes(d, "2026-01-01T02:00Z")
    node = d.show(run)["nodes"]["a"]
    assert (d.status(run), node["attempts"]) == ("failed", attempts)
    assert node["error"] == "its worker died or ran out of time"
    assert {each["status"] for each in node_logs(d.rt, run, "a")["attempts"]} == {"failed"}


def test_a_worker_that_overruns_its_lease_is_overtaken(any_desk):
    d = any_desk("w: {nodes: {a: {work: a, timeout: 1m}, b: {work: b, after: [a]}}}")

    def stall(event):
        if event["attempt"] == 1:
            d.advance("5m")
        return event["attempt"]

    d.work.does["a"] = stall
    run = d.run()
    assert (d.nodes(run, "output")["a"], d.work.names) == (2, ["a", "a", "b"])


def test_a_worker_that_lacks_the_time_for_a_node_passes_it_on(desk):
    d = desk("w: {nodes: {a: {work: a}, b: {work: b, after: [a]}}}")
    d.work.does["a"] = lambda event: d.clock.move_to(d.clock.now_ms() + 5 * MINUTE_MS)
    d.start()
    d.host.work_once()
    assert d.work.names == ["a"]
    d.host.work_once()
    assert d.work.names == ["a", "b"]


def test_siblings_that_end_together_release_their_child_once(any_desk):
    d = any_desk("w: {nodes: {a: {work: a}, b: {work: b}, c: {work: c, after: [a, b]}}}")
    d.work.does["a"] = lambda event: d.host.work_once()
    run = d.run()
    assert (d.status(run), d.work.names) == ("succeeded", ["a", "b", "c"])


EVERYTHING = """
    up:
      schedule: "0 0 * * *"
      max_active: 1
      nodes:
        a: {work: a}
        loop: {foreach: {items: [1, 2], nodes: {b: {work: b}}}}
        call: {subflow: child, after: [a, loop]}
    child: {referenceable: true, nodes: {c: {work: c}}}
    down: {schedule: "0 0 * * *", after: [{workflow: up}], nodes: {d: {work: d}}}
"""


def start_everything(d):
    backfills.start_backfill(d.rt, d.request("up", "2025-12-31", "2025-12-31", downstream=True))


def assert_all_ended(d):
    assert d.runs("up") == d.runs("down") == d.runs("child") == ["succeeded"] * 2
    for down in d.work.of("d"):
        before = d.work.calls[: d.work.calls.index(down)]
        assert any(
            c.name == "c" and c.event["scheduled_time"] == down.event["scheduled_time"]
            for c in before
        )
    assert not any(workflows.unfinished_runs(d.rt, name) for name in d.rt.project.workflows)


def test_the_tick_repairs_the_loss_of_every_message_that_a_step_sends(desk):
    d = desk(EVERYTHING)
    start_everything(d)
    d.host.store.queue.take(QUEUES, 100)
    sends = count()
    d.host.base = intercepted(
        d.host.base,
        lambda name, proceed, _: None if name == "queue.send" and next(sends) % 2 else proceed(),
    )
    d.advance("1h")
    assert_all_ended(d)
    assert d.work.counts == {"a": 2, "b": 4, "c": 2, "d": 2}


@pytest.mark.parametrize("error", [Crash(), UnavailableError("timed out")])
@pytest.mark.parametrize("first", range(12))
def test_all_work_ends_after_faults_that_follow_writes(desk, error, first):
    """Over the cases, a fault follows the writes at every position."""
    d = desk(EVERYTHING)
    start_everything(d)
    writes = count()

    def around(name, proceed, arguments):
        result = proceed()
        if name.partition(".")[2] in WRITES and next(writes) % 12 == first:
            raise error
        return result

    healthy, d.host.base = d.host.base, intercepted(d.host.base, around)
    for _ in range(12):
        with suppress(Crash, UnavailableError):
            d.advance_to("2026-01-01T06:00Z")
    d.host.base = healthy
    d.advance_to("2026-01-01T12:00Z")
    assert_all_ended(d)


YEARLY = 'w: {schedule: "0 0 1 6 *", nodes: {a: {work: a}}}'


def start_keyed_run(d, rt):
    return runs.start_run(rt, "w", idempotency_key="k")["id"]


def start_keyed_backfill(d, rt):
    request = d.request("w", "2025-06-01", "2025-06-01")
    return backfills.start_backfill(rt, request, idempotency_key="k")["id"]


@pytest.mark.parametrize("start", [start_keyed_run, start_keyed_backfill])
def test_callers_that_race_with_one_key_start_one_thing(any_desk, start):
    d = any_desk(YEARLY)
    winners = []
    overtaken = once(d.rt, "table.write", before=lambda: winners.append(start(d, d.rt)))
    assert [start(d, overtaken)] == winners
    d.advance("5m")
    assert d.runs("w") == ["succeeded"]


@pytest.mark.parametrize("start", [start_keyed_run, start_keyed_backfill])
def test_a_caller_that_got_no_answer_repeats_its_key(desk, start):
    d = desk(YEARLY)
    with pytest.raises(Crash):
        start(d, once(d.rt, "queue.send", before=raising(Crash())))
    start(d, d.rt)
    d.advance("5m")
    assert d.runs("w") == ["succeeded"]
