"""`logs --follow`. Where the follower would pause, the test does the next thing."""

import io
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from threading import Event

import pytest

from tests.support.api import Api, call
from tests.support.bench import Printed
from tests.support.faults import Crash, intercepted, once, raising
from tests.support.runs import Desk
from tidegate.errors import TidegateError, UnavailableError
from tidegate.operations import repairs
from tidegate.operations.logs import node_logs
from tidegate_ops.cli.log_follower import follow_log
from tidegate_ops.cli.session import Session
from tidegate_ops.local.host import STORE_FOLDER
from tidegate_ops.local.presence import command_running

STARTED = "started 2026-01-01T00:00:00Z"
# It prints through a buffer, ends no line, and stops halfway through a secret until it is let go.
HELD = f"""
    w:
      nodes:
        a:
          timeout: 1m
          shell: |
            #!{sys.executable}
            import os
            print("key", os.environ["KEY"][:5], end="")
            open("gate").read()
            print(os.environ["KEY"][5:])
"""


@pytest.fixture
def desk(project):
    return partial(Desk, project)


def follow(d, run, node, *steps, as_json=False, rt=None):
    """Follows as on a stack. It must end after just these steps."""
    pending = list(steps)
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        is_good = follow_log(
            Session(rt or d.rt, None, as_json), run, node, lambda: pending.pop(0)()
        )
    assert not pending
    return Printed(int(not is_good), out.getvalue(), err.getvalue())


@contextmanager
def held(make, monkeypatch, after_flush=lambda: None):
    """Runs `HELD` in a thread. Gives the run, once its log is flushed, and the thread's future."""
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    top = "runtime: {env: {KEY: {secret: KEY}}}"
    d, flushed = Desk(make, HELD, top=top, secrets={"KEY": "s3cr3t-v4lue"}), Event()
    os.mkfifo(d.root / "gate")

    def around(name, proceed, arguments):
        result = proceed()
        is_flush = name == "table.write" and arguments[0].key.sort.startswith("log#")
        if is_flush and not flushed.is_set():
            flushed.set()
            after_flush()
        return result

    d.host.base = intercepted(d.host.base, around)
    run = d.start()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(d.settle)
        assert flushed.wait(60)
        yield d, run, working


def test_a_running_node_is_read_and_outlasts_an_outage(any_project, monkeypatch):
    with held(any_project, monkeypatch, raising(UnavailableError("down"))) as (d, run, working):
        api, route = Api(d.bench), f"/api/runs/{run}/nodes/a/logs"
        assert api.get(route)["items"][0]["log"] == "key "
        first = api.get(f"{route}/follow")
        assert (first["attempt"]["log"], first["ended"]) == ("key ", False)
        assert api.get(f"{route}/follow?cursor={first['cursor']}")["attempt"]["log"] == ""
        printed = follow(d, run, "a", lambda: ((d.root / "gate").write_text(""), working.result()))
    lines = f"--- Attempt 1: running, {STARTED}\nkey ***\n--- Attempt 1: succeeded\n"
    assert printed == (0, lines, "")
    last = api.get(f"{route}/follow?cursor={first['cursor']}")
    assert (last["attempt"]["log"], last["ended"]) == ("***\n", True)
    assert call(d.rt, "GET", f"{route}/follow?cursor=x").status == 400


def test_a_killed_node_is_followed_until_its_worker_has_stopped(project, monkeypatch):
    killed = Event()
    with held(project, monkeypatch, lambda: killed.wait(60)) as (d, run, working):
        repairs.kill_run(d.rt, run)
        printed = follow(d, run, "a", lambda: (killed.set(), working.result()))
    assert printed.code == 1
    assert printed.out.endswith("\n--- Attempt 1: failed\n--- killed\n")


def test_the_log_outlives_its_worker(project, monkeypatch):
    with held(project, monkeypatch, raising(Crash())) as (d, run, working), pytest.raises(Crash):
        working.result()
    (d.root / "gate").unlink()
    d.write({"gate": ""})
    d.advance("5m")
    attempts = node_logs(d.rt, run, "a")["attempts"]
    found = [(each["status"], each["log"]) for each in attempts]
    assert found == [("failed", "key "), ("succeeded", "key ***\n")]


RETRIED = r"""
    w:
      nodes:
        first: {virtual: true, delay: 1m}
        a:
          shell: 'printf "one\r\n\033[2Jtwo"; test -e ok || { touch ok; false; }'
          after: [first]
          retry: {times: 1, interval: 5m}
"""


def test_it_waits_for_the_start_and_goes_on_through_retries_and_an_outage(desk):
    d = desk(RETRIED)
    run, rt = d.run(), once(d.rt, "table.query", before=raising(UnavailableError("down")))
    printed = follow(d, run, "a", *(partial(d.advance, t) for t in ("1m", "1m", "5m")), rt=rt)
    assert printed.code == 0
    assert printed.out.splitlines() == [
        "--- Attempt 1: failed, started 2026-01-01T00:01:00Z",
        *("one", r"\x1b[2Jtwo", "--- the script exited with status 1"),
        "--- Attempt 2: succeeded, started 2026-01-01T00:06:00Z",
        *("one", r"\x1b[2Jtwo"),
    ]
    assert printed.err.splitlines() == [
        "Node a has not started",
        "  node first starts at 2026-01-01T00:01:00Z",
        "Trying again: down",
    ]
    lines = d.cli("logs", run, "a", "--follow", "--json").out.splitlines()
    attempts = d.cli("logs", run, "a", "--json").json["attempts"]
    assert list(map(json.loads, lines)) == [{"run": run, "node": "a", **each} for each in attempts]


def test_the_nodes_of_loops_and_subflows_are_followed_under_their_labels(desk):
    d = desk(
        """
        w:
          nodes:
            each:
              foreach:
                items: [x, y]
                parallel: 2
                nodes:
                  a: {shell: 'printf "start\\n${loop.item}"'}
                  call: {subflow: shared, after: [a]}
        shared: {referenceable: true, nodes: {b: {shell: echo deep, delay: 1m}}}
        """
    )
    printed = follow(d, d.run(), "each", partial(d.advance, "1m"))
    assert printed.out.splitlines() == [
        f"--- Attempt 1: running, {STARTED}",
        *("  [0] a: start", "  [0] a: x", "  [1] a: start", "  [1] a: y"),
        *("  [0] call b: deep", "  [1] call b: deep"),
        "--- Attempt 1: succeeded",
    ]


def test_a_node_that_waits_elsewhere_is_followed_to_its_end(desk):
    d = desk("w: {nodes: {a: {wait_for: {object: done}}}}")
    wait = partial(d.advance, "1m")
    printed = follow(d, d.run(), "a", wait, lambda: (d.put_object("done"), wait()))
    assert (printed.code, printed.out.count("Waiting for ")) == (0, 1)


@pytest.mark.parametrize(
    ("node", "code", "said"),
    [("bad", 1, ""), ("behind", 1, "node bad failed"), ("off", 0, "was skipped")],
)
def test_it_ends_when_the_node_cannot_go_on_though_the_run_does(desk, node, code, said):
    d = desk(
        """
        w:
          params: {x: "0"}
          nodes:
            bad: {work: bad}
            behind: {virtual: true, after: [bad]}
            pick: {branch: [{when: {params: {x: ["1"]}}, then: ["off"]}]}
            "off": {virtual: true}
            slow: {virtual: true, delay: 1h}
        """
    )
    d.work.failing.add("bad")
    printed = d.cli("logs", d.run(), node, "-f")
    assert (printed.code, said in printed.err) == (code, True)


def test_locally_it_waits_only_while_something_may_run_the_node(desk):
    d = desk("w: {nodes: {a: {virtual: true, delay: 1h}}}")
    run, session = d.run(), Session(d.rt, d.host)
    with pytest.raises(TidegateError, match="nothing here is running it"):
        follow_log(session, run, "a", lambda: None)
    with command_running(d.root / STORE_FOLDER):
        assert follow_log(session, run, "a", partial(d.advance, "10m"))
