"""The alerts function on moto: its place in the template, and the stack's alarms."""

import json

import pytest

from tests.runtime.slack import TOKEN, as_shown, stand_in
from tests.support.faults import intercepted
from tests.support.templated import allowed
from tidegate.handlers import alerts
from tidegate_ops.deploy.template.stack import FUNCTION
from tidegate_ops.deploy.template.synthesis import synthesize

SHOP = """
    name: shop
    alerts: %s
    runtime: {vpc: {subnets: [subnet-0a1b2c3d], security_groups: [sg-0a1b2c3d]}}
    pipes: {q: {source: {type: sqs}, to: [{workflow: load}]}}
    workflows: {load: {nodes: {fetch: {virtual: true}}}}
"""
BOTH = SHOP % "{webhook: {secret: SLACK}, email: ops@example.com}"
ALARM = {
    "AlarmName": "tidegate-shop-test-SilentTickAlarm-1A2B",
    "AlarmDescription": "The tick has been silent",
    "NewStateValue": "ALARM",
    "NewStateReason": "Threshold Crossed: no datapoints were received",
    "StateChangeTime": "2026-01-01T03:04:05.678+0000",
}


@pytest.fixture
def slack():
    with stand_in() as server:
        yield server.start()


def test_an_alarm_is_posted_with_no_table_and_stays_queued_until_then(project, slack):
    rt = intercepted(project(BOTH, secrets={"SLACK": slack.url}).rt, lambda *_: pytest.fail())
    body = json.dumps({"Type": "Notification", "Subject": "ALARM", "Message": json.dumps(ALARM)})
    event = {"Records": [{"messageId": "m", "body": body}]}
    slack.replies = [(503, "", {})]
    assert alerts.handle(rt, event) == {"batchItemFailures": [{"itemIdentifier": "m"}]}
    assert alerts.handle(rt, event) == {"batchItemFailures": []}
    assert slack.kinds == ["alarm"]
    assert as_shown(slack.messages[0]).startswith(
        "[shop/local] The tick has been silent\n"
        f"The alarm {ALARM['AlarmName']} fired at 2026-01-01T03:04:05Z."
    )


def test_one_function_outside_the_vpc_reads_the_secret_and_any_may_wake_it(project):
    template = synthesize(project(BOTH).rt.project, "test")
    functions = template.of_type(FUNCTION)
    roles = {name: allowed(template, name) for name in functions}
    assert [name for name in roles if "SLACK" in repr(roles[name])] == ["AlertsFunction"]
    assert all(("sqs:SendMessage*", "${AlertsQueue.Arn}") in each for each in roles.values())
    assert "VpcConfig" not in functions["AlertsFunction"]


def test_alarms_have_a_topic_of_their_own_and_none_repeats_an_alert_or_loops(project):
    template = synthesize(project(BOTH).rt.project, "test")
    topics = {
        name: [topic.argument for topic in alarm["AlarmActions"]]
        for name, alarm in template.of_type("AWS::CloudWatch::Alarm").items()
    }
    assert topics.pop("FailingSourcesAlarm") == ["AlertsTopic"]
    assert topics.pop("AlertsFunctionErrorsAlarm") == ["AlertsTopic"]
    assert set(map(tuple, topics.values())) == {("AlertsTopic", "AlarmsTopic")}


def test_a_template_holds_no_url_and_with_no_webhook_nothing_is_added(project):
    def text(setting):
        return synthesize(project(SHOP % setting).rt.project, "test").text("")

    literal = text(f"{{webhook: 'https://hooks.example.com/{TOKEN}'}}")
    assert [word in literal for word in (TOKEN, "AlertsTopic", "AlertsQueue")] == [0, 0, 1]
    plain = text("{email: ops@example.com}")
    assert not any(word in plain for word in ("AlertsQueue", "AlertsFunction", "AlarmsTopic"))
