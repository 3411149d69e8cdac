import pytest

from tests.support.faults import Crash, raising
from tidegate.errors import NotFoundError, TidegateError, UsageError
from tidegate.operations import repairs

CHAIN = """
    w:
      nodes:
        a: {work: a}
        b: {work: b, after: [a]}
        c: {work: c, after: [b]}
"""


def ran_after(d, repair):
    d.work.calls.clear()
    d.work.failing.clear()
    repair()
    d.settle()
    return d.work.names


@pytest.mark.parametrize(
    ("options", "again"),
    [
        ({}, ["a", "b", "c"]),
        ({"node": "b"}, ["b"]),
        ({"node": "b", "downstream": True}, ["b", "c"]),
    ],
)
def test_rerun_of_a_run_that_succeeded(desk, options, again):
    d = desk(CHAIN)
    run = d.run()
    assert ran_after(d, lambda: repairs.rerun(d.rt, run, **options)) == again
    assert d.status(run) == "succeeded"
    assert d.nodes(run, "attempts") == {name: 1 + (name in again) for name in "abc"}


def test_rerunning_a_failed_node_lets_what_never_ran_go_on(any_desk):
    d = any_desk(CHAIN)
    d.work.failing.add("b")
    run = d.run()
    assert ran_after(d, lambda: repairs.rerun(d.rt, run, node="b")) == ["b", "c"]
    assert d.status(run) == "succeeded"


@pytest.mark.parametrize(
    ("setting", "fails", "again"),
    [
        ("on_failure", False, ["a", "c"]),
        ("on_failure", True, ["a", "b", "c"]),
        ("never", False, ["a", "c"]),
        ("never", True, ["a"]),
    ],
)
def test_a_nodes_rerun_setting(desk, setting, fails, again):
    d = desk(CHAIN.replace("work: b", f"work: b, rerun: {setting}"))
    d.work.failing |= {"b"} if fails else set()
    run = d.run()
    assert ran_after(d, lambda: repairs.rerun(d.rt, run)) == again
    if "b" not in again:
        with pytest.raises(TidegateError, match=f"rerun: {setting}"):
            repairs.rerun(d.rt, run, node="b")


def test_a_node_that_is_kept_still_orders_the_nodes_around_it(desk):
    d = desk(
        CHAIN.replace("work: a", "work: a, retry: {times: 1, interval: 1m}").replace(
            "work: b", "work: b, rerun: never"
        )
    )
    run = d.run()
    d.work.failing.add("a")
    repairs.rerun(d.rt, run)
    d.settle()
    assert d.nodes(run) == {"a": "waiting_time", "b": "succeeded", "c": "not_run"}


def test_a_rerun_decides_skips_and_merges_afresh(desk):
    d = desk(
        """
        w:
          nodes:
            look: {work: look}
            pick: {after: [look], branch: [{when: {nodes: {look: [go]}}, then: [act]}]}
            act: {work: act}
            m: {merge: {act: [succeeded]}}
        """
    )
    run = d.run()
    assert (d.nodes(run)["act"], d.status(run)) == ("skipped", "failed")
    d.work.does["look"] = lambda _: "go"
    repairs.rerun(d.rt, run, node="look", downstream=True)
    d.settle()
    assert set(d.nodes(run).values()) == {"succeeded"}


DEPENDANTS = """
    up: {schedule: "0 0 * * *", nodes: {a: {work: a}, b: {work: b}}}
    down:
      schedule: "0 0 * * *"
      nodes:
        on_a: {work: on_a, after: [{workflow: up, node: a}]}
        on_b: {work: on_b, after: [{workflow: up, node: b}]}
        last: {work: last, after: [on_a]}
    careful:
      {schedule: "0 0 * * *", after: [{workflow: up}], nodes: {c: {work: c, rerun: never}}}
"""


@pytest.mark.parametrize(("downstream", "again"), [(False, ["a"]), (True, ["a", "on_a", "last"])])
def test_downstream_reaches_the_nodes_of_other_workflows_that_used_it(desk, downstream, again):
    d = desk(DEPENDANTS)
    d.advance("1h")
    run = "up@20260101T000000Z"
    assert ran_after(d, lambda: repairs.rerun(d.rt, run, node="a", downstream=downstream)) == again
    assert d.runs("careful", "stale") == [downstream]


def test_a_dependant_that_was_only_waiting_runs_once_after_a_rerun_downstream(desk):
    d = desk(DEPENDANTS)
    d.work.failing.add("a")
    d.advance("1h")
    run = "up@20260101T000000Z"
    names = ran_after(d, lambda: repairs.rerun(d.rt, run, node="a", downstream=True))
    assert sorted(names) == ["a", "c", "last", "on_a"]


def test_set_success_runs_no_code_and_gives_no_output(any_desk):
    d = any_desk(CHAIN)
    d.work.failing.add("b")
    run = d.run()
    assert ran_after(d, lambda: repairs.set_success(d.rt, run, "b")) == ["c"]
    assert (d.status(run), d.nodes(run, "output")["b"]) == ("succeeded", None)


def test_the_result_of_a_killed_attempt_does_not_count(any_desk):
    d = any_desk(CHAIN.replace("work: b", "work: b, retry: {times: 3}"))
    d.work.does["b"] = lambda event: repairs.kill(d.rt, event["run_id"])
    run = d.run()
    assert (d.status(run), d.nodes(run, "error")["b"]) == ("failed", "killed")
    assert d.nodes(run) == {"a": "succeeded", "b": "failed", "c": "not_run"}
    assert d.work.names == ["a", "b"]


def test_only_the_current_attempt_counts_when_a_rerun_overtakes_a_worker(desk):
    d = desk(CHAIN)

    def overtaken(event):
        if event["attempt"] == 1:
            repairs.kill(d.rt, event["run_id"])
            repairs.rerun(d.rt, event["run_id"], node="b")
            d.settle()
        return event["attempt"]

    d.work.does["b"] = overtaken
    run = d.run()
    assert d.nodes(run, "output")["b"] == 2
    assert d.work.names == ["a", "b", "b", "c"]


class StepFunctions:
    def __init__(self):
        self.on_start = lambda: None
        self.status = "RUNNING"
        self.names = []
        self.stopped = []

    def start_execution(self, name, **_):
        self.names.append(name)
        self.on_start()
        return {"executionArn": "execution"}

    def describe_execution(self, **_):
        return {"status": self.status, "output": "5"}

    def stop_execution(self, executionArn, **_):
        self.stopped.append(executionArn)


@pytest.fixture
def job(desk):
    arn = "arn:aws:states:us-east-1:123456789012:stateMachine:m"
    d = desk(f'w: {{nodes: {{j: {{job: {{stepfunctions: {{arn: "{arn}"}}}}, timeout: 1h}}}}}}')
    d.service = d.services.clients["stepfunctions"] = StepFunctions()
    return d


def test_a_job_is_polled_until_it_ends(job):
    run = job.run()
    job.advance("20m")
    assert job.status(run) == "running"
    job.service.status = "SUCCEEDED"
    job.advance("1m")
    assert job.nodes(run, "output")["j"]["output"] == 5


def test_a_job_is_stopped_at_its_timeout(job):
    run = job.run()
    job.advance("1h")
    assert (job.status(run), job.service.stopped) == ("failed", ["execution"])


def test_a_job_whose_worker_died_is_found_again_under_the_same_name(job):
    run = job.start()
    job.service.on_start = raising(Crash())
    with pytest.raises(Crash):
        job.settle()
    job.service.on_start = lambda: None
    job.advance("20m")
    assert (len(job.service.names), len(set(job.service.names))) == (2, 1)
    assert job.nodes(run, "attempts") == {"j": 1}


def test_kill_stops_a_job(job):
    repairs.kill(job.rt, job.run())
    job.settle()
    assert job.service.stopped == ["execution"]


def test_kill_stops_a_job_that_was_just_being_started(job):
    run = job.start()
    job.service.on_start = lambda: (repairs.kill(job.rt, run), job.settle())
    job.settle()
    assert job.service.stopped == ["execution"]


def test_repairs_that_make_no_sense_say_why(desk):
    d = desk('w: {schedule: "0 0 * * *", nodes: {a: {wait_for: {object: go}}}}')
    d.settle()
    run = "w@20260101T000000Z"
    with pytest.raises(TidegateError, match="is running; wait for it, or kill"):
        repairs.rerun(d.rt, run)
    with pytest.raises(TidegateError, match="has started"):
        repairs.set_frozen(d.rt, run, True, node="a")
    with pytest.raises(NotFoundError, match="no node named 'b'; use one of a"):
        repairs.set_success(d.rt, run, "b")
    with pytest.raises(TidegateError, match="not yet due"):
        repairs.kill(d.rt, "w@20260102T000000Z")
    with pytest.raises(NotFoundError, match="there is no run"):
        repairs.kill(d.rt, "w@20260102T000100Z")
    with pytest.raises(UsageError, match="not a run's id"):
        repairs.kill(d.rt, "../w")
    repairs.set_success(d.rt, run, "a")
    d.settle()
    with pytest.raises(TidegateError, match="already succeeded"):
        repairs.kill(d.rt, run)
