"""Logs of nodes that take real time, and the commands for runs with `--stack`, on moto."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event

import pytest

from tests.cli.test_log_follower import STARTED, follow
from tests.support.api import Api, call
from tests.support.bench import run_cli
from tests.support.faults import Crash, intercepted, raising
from tests.support.runs import Desk
from tests.support.templated import publish_outputs
from tidegate.backends.clocks import WallClock
from tidegate.errors import UnavailableError
from tidegate.operations import repairs
from tidegate.operations.logs import node_logs
from tidegate.times import iso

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


def test_the_commands_on_a_stack(aws_project):
    """They go by the wall clock, on which a log of long ago would have expired."""
    workflow = "w: {params: {code: '0'}, nodes: {a: {shell: 'echo hi; exit ${code}'}}}"
    d = Desk(aws_project, workflow, now=(now := iso(WallClock().now_ms())))
    publish_outputs(d.bench)
    good, bad = d.run(), d.run(params={"code": "3"})
    cli = partial(run_cli, "-C", d.root, "--stack", "test")
    assert cli("logs", good, "a", "-f") == (0, f"--- Attempt 1: succeeded, started {now}\nhi\n", "")
    printed = cli("logs", bad, "a", "--follow", "--json")
    assert (printed.code, printed.json["status"], printed.json["log"]) == (1, "failed", "hi\n")
    [found] = cli("runs", "w", "--status", "failed", "--from", now, "--to", now, "--json").json
    assert (found["id"], found["took_ms"]) == (bad, 0)
    assert cli("runs", "w", "--to", "2020-01-01").out == "w has no such runs\n"
