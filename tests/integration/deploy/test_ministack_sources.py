"""The sources that ministack can drive, with secrets, forwards and a probe, within the roles."""

import hmac
import json
import time
import urllib.request
from types import SimpleNamespace

import pytest

from tests.runtime.slack import as_shown, stand_in
from tests.support.bundles import TIDEGATE
from tests.support.emulators import ministack
from tests.support.processes import eventually, run
from tidegate.backends.aws.resources import Resources
from tidegate.connectors.prober import watermark
from tidegate.handlers.bootstrap import runtime_on
from tidegate_ops.project_file import load_project

PROJECT = """
name: sources
alerts: {{sns: "{topic}", webhook: {{secret: SLACK_URL}}}}
runtime: {{env: {{TOKEN: {{secret: TOKEN}}, MODE: "on"}}}}
pipes:
  hook:
    source: {{type: http, signature: {{scheme: hmac-sha256, secret: {{secret: HOOK_KEY}}}}}}
    transform: [{{python: "jobs:stamp"}}]
    to: &out [{{forward: {{type: sqs, queue: out}}, format: raw}}]
  stream: {{source: {{type: kinesis, stream: clicks, start: earliest}}, to: *out}}
  table: {{source: {{type: cdc, dynamodb: "{table_stream}", start: earliest}}, to: *out}}
  bus: {{source: {{type: eventbridge, source: shop}}, to: *out}}
  logs: {{source: {{type: logs, log_group: /app}}, to: *out}}
  iot: {{source: {{type: mqtt, topic: "sensors/+"}}, to: *out}}
  queue: {{source: {{type: sqs}}, to: [{{sink: timed}}]}}
sinks:
  timed: {{path: "{{yyyy}}{{MM}}{{dd}}{{HH}}/", time: $.time}}
workflows:
  broken: {{nodes: {{only: {{shell: 'echo "$MODE"; exit 3'}}}}}}
"""
JOBS = """
import os

def stamp(event):
    return event | {"data": f"{os.environ['MODE']} {len(os.environ['TOKEN'])}"}
"""


def create_surroundings(aws, slack):
    for name, value in {"TOKEN": "hunter2", "HOOK_KEY": "key", "SLACK_URL": slack.url}.items():
        aws("secretsmanager").create_secret(Name=f"sources/dev/{name}", SecretString=value)
    aws("kinesis").create_stream(StreamName="clicks", ShardCount=1)
    aws("logs").create_log_group(logGroupName="/app")
    aws("logs").create_log_stream(logGroupName="/app", logStreamName="one")
    table = aws("dynamodb").create_table(
        TableName="customers",
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
    )
    return {
        "table_stream": table["TableDescription"]["LatestStreamArn"],
        "topic": aws("sns").create_topic(Name="alerts")["TopicArn"],
    }


@pytest.fixture(scope="module")
def stack(scratch):
    with ministack(scratch) as emulator, stand_in() as slack:
        clients, root = emulator.clients(), scratch / "sources"
        out = clients.general("sqs").create_queue(QueueName="out")["QueueUrl"]
        root.mkdir()
        surroundings = create_surroundings(clients.general, slack.start())
        (root / "tidegate.yaml").write_text(PROJECT.format(**surroundings))
        (root / "jobs.py").write_text(JOBS)

        def cli(*arguments, check=True):
            command = [TIDEGATE, "-C", root, *arguments, "--stack", "dev", "--json"]
            return json.loads(run(command, env=emulator.environment(), check=check).stdout)

        def forwarded():
            def look():
                return clients.general("sqs").receive_message(QueueUrl=out).get("Messages")

            [message] = eventually(look, "forwarded message", timeout_s=120)
            clients.general("sqs").delete_message(
                QueueUrl=out, ReceiptHandle=message["ReceiptHandle"]
            )
            return json.loads(message["Body"])

        outputs = cli("deploy")["outputs"]
        yield SimpleNamespace(
            root=root,
            emulator=emulator,
            aws=clients.general,
            cli=cli,
            slack=slack,
            outputs=outputs,
            forwarded=forwarded,
        )


def test_the_poller_may_probe_the_stack_s_own_queue(stack):
    """First, since after the first tick a new source is left alone for three minutes."""
    clients, resources = stack.emulator.clients(), Resources.from_outputs(stack.outputs)
    rt = runtime_on(clients, resources, load_project(stack.root), stack.root)
    wanted_ms = rt.now_ms()

    def is_clear():
        found = watermark(rt, "queue", wanted_ms)
        assert "failed" not in " ".join(found.holds)
        return found.until_ms >= wanted_ms

    eventually(is_clear, "the watermark", timeout_s=400, pause_s=2)


def test_a_signed_webhook_is_checked_and_transformed_with_secrets(stack):
    headers = {"X-Signature": hmac.new(b"key", b"\xff", "sha256").hexdigest()}
    url = stack.emulator.gateway(stack.outputs["HookWebhookUrl"])
    request = urllib.request.Request(url, b"\xff", headers | {"Content-Type": "image/png"})
    with urllib.request.urlopen(request, timeout=60) as reply:
        assert reply.status == 202
    assert stack.forwarded() == "on 7"


def test_kinesis(stack):
    stack.aws("kinesis").put_record(StreamName="clicks", PartitionKey="k", Data=b'{"n": 1}')
    assert stack.forwarded()["value"] == {"n": 1}


def test_a_table_s_stream(stack):
    stack.aws("dynamodb").put_item(TableName="customers", Item={"id": {"S": "ada"}})
    assert stack.forwarded()["after"] == {"id": "ada"}


def test_eventbridge(stack):
    stack.aws("events").put_events(
        Entries=[{"Source": "shop", "DetailType": "t", "Detail": '{"n": 2}'}]
    )
    assert stack.forwarded() == {"n": 2}


def test_a_log_group(stack):
    events = [{"timestamp": int(time.time() * 1000), "message": "a line"}]
    stack.aws("logs").put_log_events(logGroupName="/app", logStreamName="one", logEvents=events)
    assert stack.forwarded()["message"] == "a line"


def test_an_iot_topic(stack):
    stack.aws("iot-data").publish(topic="sensors/a", payload=b'{"n": 3}')
    assert stack.forwarded()["body"] == {"n": 3}


def test_a_failed_run_is_told_to_the_topic_and_the_webhook(stack):
    sqs = stack.aws("sqs")
    url = sqs.create_queue(QueueName="told")["QueueUrl"]
    arn = stack.outputs["AlertsTopic"].replace(":sns:", ":sqs:").replace(":alerts", ":told")
    sender = {"Service": "sns.amazonaws.com"}
    allowed = {"Effect": "Allow", "Principal": sender, "Action": "sqs:SendMessage", "Resource": arn}
    sqs.set_queue_attributes(
        QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [allowed]})}
    )
    stack.aws("sns").subscribe(TopicArn=stack.outputs["AlertsTopic"], Protocol="sqs", Endpoint=arn)
    assert stack.cli("run", "broken", check=False)["status"] == "failed"
    [message] = eventually(lambda: sqs.receive_message(QueueUrl=url).get("Messages"), "alert")
    assert "broken" in message["Body"]
    eventually(lambda: "run_failed" in stack.slack.kinds, "post")


def test_an_alarm_reaches_the_webhook(stack):
    cloudwatch, slack = stack.aws("cloudwatch"), stack.slack
    alarms = cloudwatch.describe_alarms()["MetricAlarms"]
    [alarm] = [each for each in alarms if "WorkErrorsAlarm" in each["AlarmName"]]
    cloudwatch.set_alarm_state(AlarmName=alarm["AlarmName"], StateValue="ALARM", StateReason="test")
    eventually(lambda: alarm["AlarmDescription"] in slack.subjects, "post")
    posted = slack.messages[slack.subjects.index(alarm["AlarmDescription"])]
    assert as_shown(posted).startswith("[sources/dev] Work failed with an unexpected error")
    assert slack.kinds.count("run_failed") <= 1
