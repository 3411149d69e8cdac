"""`logs --follow`. Where the follower would pause, the test does the next thing."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

import pytest

from tests.support.bench import Printed
from tests.support.faults import once, raising
from tests.support.runs import Desk
from tidegate.errors import TidegateError, UnavailableError
from tidegate.operations import repairs
from tidegate_ops.cli.log_follower import follow_log
from tidegate_ops.cli.session import Session
from tidegate_ops.local.host import STORE_FOLDER
from tidegate_ops.local.presence import command_running

STARTED = "started 2026-01-01T00:00:00Z"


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


@pytest.mark.parametrize("name", ["up", "w"])
def test_it_ends_at_a_disabled_workflow(desk, name):
    d = desk(
        """
        up: {schedule: "@hourly", nodes: {a: {virtual: true}}}
        w: {schedule: "@hourly", after: [{workflow: up}], nodes: {a: {virtual: true}}}
        """,
        now="2026-01-01T00:58Z",
    )
    d.advance("1m")
    d.cli("disable", name)
    d.advance("2m")
    printed = follow(d, "w@20260101T010000Z", "a")
    assert (printed.code, f"run `tidegate enable {name}`" in printed.err) == (1, True)


def test_it_ends_at_a_frozen_subflow_and_goes_on_once_that_is_unfrozen(desk):
    d = desk(
        """
        w: {nodes: {a: {subflow: outer}}}
        outer: {referenceable: true, nodes: {b: {subflow: inner}}}
        inner: {referenceable: true, nodes: {c: {virtual: true, delay: 2m}}}
        """
    )
    repairs.set_frozen(d.rt, "inner", True)
    printed = follow(d, run := d.run(), "a")
    assert (printed.code, "run `tidegate unfreeze inner`" in printed.err) == (1, True)
    repairs.set_frozen(d.rt, "inner", False)
    d.advance("1m")
    assert follow(d, run, "a", partial(d.advance, "2m")).code == 0


def test_locally_it_waits_only_while_something_may_run_the_node(desk):
    d = desk("w: {nodes: {a: {virtual: true, delay: 1h}}}")
    run, session = d.run(), Session(d.rt, d.host)
    with pytest.raises(TidegateError, match="nothing here is running it"):
        follow_log(session, run, "a", lambda: None)
    with command_running(d.root / STORE_FOLDER):
        assert follow_log(session, run, "a", partial(d.advance, "10m"))
