"""Alerts reach a webhook once, whatever fails on the way, and its address stays secret."""

from contextlib import suppress
from dataclasses import replace

import pytest

from tests.runtime.slack import TOKEN, is_to_post
from tests.support.checking import findings, write
from tests.support.faults import Crash, crashing, intercepted
from tests.support.flows import numbered, send_unordered, stats
from tidegate.backends.ports import QUEUES, Task
from tidegate.errors import UnavailableError
from tidegate.handlers.dispatch import dispatch
from tidegate.journal.stops import block
from tidegate.operations import deployed, repairs, runs
from tidegate.runtime.alert_poster import read_backlog
from tidegate.runtime.alerts import alert
from tidegate.runtime.tasks import as_message
from tidegate_ops.testing import Client

BARE = "name: shop\nalerts: {webhook: {secret: SLACK}}\n"
FAILING = BARE + "workflows: {load: {nodes: {fetch: {shell: exit 3}}}}\n"
IDLE = BARE + "workflows: {load: {nodes: {fetch: {virtual: true}}}}\n"
BLOCKING = """
pipes:
  p:
    source: {type: sqs}
    retry: backoff
    tolerance: prohibited
    to: [{function: "jobs:refuse"}]
"""
JOBS = {"jobs.py": "def refuse(events):\n    raise ValueError('no')\n"}


@pytest.mark.parametrize("is_crash", [True, False], ids=["crash", "outage"])
def test_a_fault_at_any_write_neither_loses_nor_repeats_an_alert(project, slack, is_crash):
    """A killed run has the outbox of a failed one, and starts no process."""
    slack.start()
    for number in range(1, 100):
        bench = project(IDLE, secrets={"SLACK": slack.url})
        run = runs.start_run(bench.rt, "load")["id"]
        faulty, made = crashing(bench.rt, number) if is_crash else refusing(bench.rt, number)
        with suppress(Crash, UnavailableError):
            repairs.kill_run(faulty, run)
            dispatch(faulty, {"m": as_message(Task("run", run), 1).body})
        bench.advance("20m")
        is_killed = runs.show_run(bench.rt, run)["status"] == "failed"
        assert slack.subjects == [f"Run {run} failed"] * is_killed
        slack.messages.clear()
        if len(made) < number:
            assert number > 3
            break


def refusing(rt, number):
    """Its write of that number, from 1, is not made. Also returns the writes tried."""
    tried = []

    def around(name, proceed, arguments):
        if name == "table.write":
            tried.append(name)
            if len(tried) == number:
                raise UnavailableError("the table is down")
        return proceed()

    return intercepted(rt, around), tried


def test_a_run_that_fails_again_in_the_same_instant_is_told_again(project, slack):
    bench = project(FAILING, secrets={"SLACK": slack.start().url})
    run = runs.start_run(bench.rt, "load")["id"]
    bench.advance("0s")
    assert bench.cli("rerun", run).code == 0
    bench.advance("0s")
    assert slack.subjects == [f"Run {run} failed"] * 2


def test_run_posts_a_failure_that_lies_ahead_of_the_local_clock(project, slack, monkeypatch):
    monkeypatch.setenv("SLACK", slack.start().url)
    printed = project(FAILING.replace("exit 3", "exit 3, delay: 1h")).cli("run", "load")
    assert (printed.code, slack.kinds) == (1, ["run_failed"])


def test_an_hourly_alert_of_an_outbox_outlasts_an_outage(project, slack):
    text = IDLE + "pipes: {p: {source: {type: sqs}, to: [{workflow: load}]}}"
    bench = project(
        text.replace("virtual: true", "virtual: true, delay: 1h"),
        secrets={"SLACK": slack.start().url},
    )
    send_unordered(bench, numbered(0, 1))
    bench.advance("2m")
    [run] = runs.list_runs(bench.rt, "load")
    refused = []

    def refuse_once(name, proceed, arguments):
        if name == "table.write" and "alert#" in arguments[0].key.partition and not refused:
            refused.append(name)
            raise UnavailableError("the table is down")
        return proceed()

    bench.host.base = intercepted(bench.host.base, refuse_once)
    repairs.kill_run(bench.rt, run["id"])
    bench.advance("2m")
    assert (len(refused), slack.subjects) == (1, ["An event run of load failed"])


def test_a_pipe_is_not_blocked_until_its_alert_is_stored(project, slack):
    bench = project(BARE + BLOCKING, files=JOBS, secrets={"SLACK": slack.start().url})
    with pytest.raises(UnavailableError):
        block(refusing(bench.rt, 1)[0], "p", 0, "the topic was recreated")
    with pytest.raises(Crash):
        block(crashing(bench.rt, 1)[0], "p", 0, "the topic was recreated")
    block(bench.rt, "p", 0, "the topic was recreated")
    bench.advance("0s")
    assert (stats(bench)["state"], slack.kinds) == ("blocked", ["pipe_blocked"])


def test_only_the_poster_calls_the_server(project, slack):
    text = FAILING + BLOCKING
    bench = project(text, files=JOBS, secrets={"SLACK": slack.start().url})
    run = runs.start_run(bench.rt, "load")["id"]
    while bench.host.work_once([queue for queue in QUEUES if queue != "alerts"]):
        pass
    assert (runs.show_run(bench.rt, run)["status"], slack.calls) == ("failed", 0)
    bench.host.work_once(["alerts"])
    assert slack.kinds == ["run_failed"]


def test_locally_only_a_loopback_url_or_a_secret_that_is_set_is_posted_to(project, slack):
    for webhook, is_posted in [
        ("https://hooks.example.com/a", False),
        ("{secret: UNSET}", False),
        (slack.start().url, True),
    ]:
        bench = project(f"name: shop\nalerts:\n  webhook: {webhook}")
        alert(bench.rt, "run_failed", "Run r failed", "why")
        assert (len(bench.services.alerts), is_to_post(bench)) == (1, is_posted)
    bench.advance("0s")
    assert slack.calls == 1


def test_a_retry_names_the_secret_that_its_command_lacks(project, slack):
    bench = project(BARE, secrets={"SLACK": slack.url})
    alert(bench.rt, "run_failed", "Run r failed", "why")
    bench.services.secrets.clear()
    bench.advance("0s")
    assert read_backlog(bench.rt).error == "the secret SLACK is not set"


def test_a_user_s_test_posts_only_to_a_secret_that_it_gives(tmp_path, slack, monkeypatch):
    monkeypatch.setenv("SLACK", slack.start().url)
    for secrets, calls in [({}, 0), ({"SLACK": slack.url}, 1)]:
        with Client(write(tmp_path, FAILING), secrets=secrets) as client:
            client.run("load")
            assert (len(client.alerts), slack.calls) == (1, calls)


def test_a_stack_does_not_store_a_url_that_the_file_holds(project):
    url = f"https://hooks.example.com/{TOKEN}"
    bench = project(f"name: shop\nvars: {{hook: '{url}'}}\nalerts: {{webhook: '${{var.hook}}'}}")
    deployed.reconcile(replace(bench.rt, stack="prod"))
    assert TOKEN.encode() not in bench.rt.objects.state.get("settings/deployed")
    kept = deployed.read_project(bench.rt.objects)
    assert (kept.digest, bool(kept.webhook)) == (bench.rt.project.digest, True)


@pytest.mark.parametrize(
    ("alerts", "says"),
    [
        ("{webhook: 'https://h.example/%s'}", "warning: whoever can read this file"),
        ("{webhook: 'http://h.example/%s'}", "warning: the webhook's URL is sent unencrypted"),
        ("{webhook: 'hooks.slack.com/%s'}", "as https://HOST/PATH"),
        ("{webhook: 'https://h.example:%s/'}", "as https://HOST/PATH"),
        ("{webhook: 'https://h.example/a %s'}", "as https://HOST/PATH"),
        ("{webhook: 'https://a:%s@h.example/'}", "a login in the URL"),
        ("{webhook: ['https://h.example/%s']}", "cannot be a list"),
        ("{webhook: {url: 'https://h.example/%s'}}", "{secret: NAME}"),
        ("{webhook: {secret: 'https://h.example/%s'}}", "never the value"),
        ("{sns: 'https://h.example/%s'}", "put it in alerts.webhook"),
        ("{slack: 'https://h.example/%s'}", "webhook"),
        ("{webhook:https://h.example/%s}", "put a space after the colon"),
        ("'https://h.example/%s'", "cannot be a single value"),
    ],
)
def test_check_names_the_line_and_never_the_address(tmp_path, alerts, says):
    found = findings(tmp_path, f"name: shop\nalerts: {alerts % TOKEN}\n")
    assert any(each.startswith("2: ") and says in each for each in found), found
    assert TOKEN not in repr(found)
