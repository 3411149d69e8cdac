"""Alerts on their way to a webhook, on both backends, and within the functions' roles."""

import json
from dataclasses import replace

from tests.handlers.test_alerts import BOTH
from tests.runtime import conftest
from tests.runtime.slack import TOKEN, as_shown, is_to_post
from tests.runtime.test_alerts import BLOCKING, FAILING, JOBS
from tests.support.doctor import results, target_of
from tests.support.faults import intercepted
from tests.support.flows import numbered, send_unordered
from tests.support.templated import Templated
from tidegate.backends.aws.services import AwsServices
from tidegate.backends.ports import Task
from tidegate.connectors.access import BrokerError
from tidegate.handlers import tick
from tidegate.intake import poller
from tidegate.operations import repairs, runs
from tidegate.runtime.alert_poster import read_backlog
from tidegate_ops.doctor.secrets import check_secrets

slack, logs = conftest.slack, conftest.logs

POLLED = (
    '  feed: {source: {type: rabbitmq, url: "127.0.0.1:1", queue: q}, to: [{workflow: load}]}\n'
)
HOSTILE = "<!channel> @here <@U1> <https://example.com|pay> *a* &amp; ```"


def fail_to_poll(bench, seconds):
    def refuse(*_):
        raise BrokerError(f"the broker said {HOSTILE}")

    for _ in range(seconds // 20):
        rt = replace(bench.rt, live=True).lasting(20_000)
        tick.handle(rt)
        poller.poll(rt, Task("poll", "feed"), make_reader=refuse, sleep=lambda _: None)
        bench.clock.time_ms += 20_000


def test_each_trouble_gets_one_message_though_the_server_was_down(any_project, slack, logs):
    bench = any_project(FAILING + BLOCKING + POLLED, files=JOBS, secrets={"SLACK": slack.url})
    written = []

    def note(name, proceed, arguments):
        written.append(arguments)
        return proceed()

    bench.host.base = intercepted(bench.host.base, note)
    run = runs.start_run(bench.rt, "load")["id"]
    send_unordered(bench, numbered(0, 1))
    bench.advance("2m")
    fail_to_poll(bench, 80)
    bench.advance("1m")
    assert "Connection refused" in logs()

    slack.start()
    bench.advance("10m")
    assert slack.kinds == ["run_failed", "pipe_blocked", "source_failing"]
    failed, blocked, failing = map(as_shown, slack.messages)
    assert failed == (
        f"[shop/{bench.rt.stack}] Run {run} failed\n"
        f"Failed nodes: fetch. Run `tidegate why {run}` for the cause.\n"
        "This alert is from 2026-01-01T00:00:00Z, and could not be posted then."
    )
    assert "`tidegate resume p`" in blocked
    assert f"the broker said {HOSTILE}" in failing
    named = {"project": "shop", "stack": bench.rt.stack, "subject": "Pipe p is blocked"}
    assert slack.messages[1].items() >= named.items()
    assert TOKEN not in logs() + repr(written) + repr(bench.services.alerts)
    assert not is_to_post(bench)


def test_an_alert_waits_for_its_secret_within_the_roles(aws_project, slack):
    slack.start()
    bench = aws_project(BOTH)
    services = AwsServices(bench.clients, "shop", bench.resources)
    bench.host.base = replace(bench.host.base, services=services)
    templated, target = Templated(bench), target_of(bench)
    repairs.kill_run(bench.rt, runs.start_run(bench.rt, "load")["id"])
    templated.advance("0s")
    assert "store it in Secrets Manager as shop/test/SLACK" in read_backlog(bench.rt).error
    assert results(check_secrets, target)[0][0].missing_secret == "shop/test/SLACK"

    manager = services.client("secretsmanager")
    manager.create_secret(Name="shop/test/SLACK", SecretString=json.dumps({"url": slack.url}))
    [found], _ = results(check_secrets, target)
    assert ("is not a URL" in found.problem, TOKEN in repr(found)) == (True, False)
    manager.put_secret_value(SecretId="shop/test/SLACK", SecretString=slack.url + "\n")
    assert results(check_secrets, target) == ([], [])
    templated.advance("5s")
    assert slack.kinds == ["run_failed"]
