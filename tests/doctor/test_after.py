"""The checks of a deployed stack: our own stores are moto's, and Lambda is a small fake."""

import io
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from threading import Event

import msgspec
import pytest
from botocore.exceptions import ClientError

from tests.support.doctor import answer_with, results, target_of
from tests.support.flows import unordered_records
from tests.support.templated import Templated, stack_outputs
from tidegate.backends.ports import QUEUES
from tidegate.connectors.attempts import noting_failure
from tidegate.errors import UnavailableError
from tidegate.events.batches import RecordBatch
from tidegate.intake.commit import take_in
from tidegate.journal import log, watchlist
from tidegate.operations.pipes import set_enabled
from tidegate.runtime import self_test
from tidegate.runtime.alerts import alert
from tidegate.runtime.self_test import PROBE
from tidegate_ops.deploy.stacks import Described, Found
from tidegate_ops.deploy.template.stack import FUNCTION
from tidegate_ops.doctor import deployed
from tidegate_ops.doctor.probe import check_probe, request_for
from tidegate_ops.doctor.target import Deployed

MQ = "arn:aws:mq:us-east-1:123456789012:broker:main:b-1"
SHOP = f"""
    name: shop
    alerts: {{email: ops@example.com, webhook: {{secret: SLACK_URL}}}}
    pipes:
      q: {{source: {{type: sqs}}, to: &out [{{sink: s}}]}}
      mq: {{source: {{type: rabbitmq, broker: "{MQ}", queue: q, auth: {{secret: L}}}}, to: *out}}
      hook: {{source: {{type: http}}, to: *out}}
      bus: {{source: {{type: eventbridge, source: shop}}, to: *out}}
      polled: {{source: {{type: mqtt, topic: t, url: b}}, to: *out}}
    sinks:
      s: {{path: "{{yyyy}}{{MM}}{{dd}}/", time: $.time}}
"""
MAPPED = ["QConsumer", "MqConsumer", "DeliveryFunction", "SinkFunction", "StepFunction"]


def functions_of(template):
    return [name for name, each in template.resources.items() if each["Type"] == FUNCTION]


class Stack:
    """`look()` gives it as one run of the doctor sees it."""

    def __init__(self, bench):
        self.bench, self.target, self.invoked = bench, target_of(bench), []
        self.topic = self.target.client("sns").create_topic(Name="alerts")["TopicArn"]
        self.target.client("events").put_rule(Name="tick", ScheduleExpression="rate(1 minute)")
        self.mappings = {
            name: {
                "UUID": name,
                "State": "Enabled",
                "FunctionArn": f"arn:aws:lambda:us-east-1:123456789012:function:{name}",
                "EventSourceArn": f"arn:aws:sqs:us-east-1:123456789012:{name}-queue",
            }
            for name in MAPPED
        }
        listed = [
            *(("Lambda::Function", name, name) for name in functions_of(self.target.template)),
            *(("Lambda::EventSourceMapping", f"{name}Any1a2b", name.zfill(36)) for name in MAPPED),
            ("Events::Rule", "TickFunctionEachMinute", "tick"),
            ("CloudWatch::Alarm", "OutagesAlarm", "outages"),
        ]
        summaries = [
            {"ResourceType": f"AWS::{kind}", "LogicalResourceId": name, "PhysicalResourceId": real}
            | {"ResourceStatus": "CREATE_COMPLETE"}
            for kind, name, real in listed
        ]
        formation = self.target.clients.general("cloudformation")
        answer_with(
            formation, "ListStackResources", lambda _: {"StackResourceSummaries": summaries}
        )
        lambdas = self.target.client("lambda")
        by_uuid = {name.zfill(36): mapping for name, mapping in self.mappings.items()}
        answer_with(lambdas, "GetEventSourceMapping", lambda asked: by_uuid[asked["UUID"]])
        invoker = self.target.clients.general("lambda", retry=False)
        self.reply = self.answer
        answer_with(invoker, "Invoke", self._invoke)
        self.changed_ms = bench.rt.now_ms()

    def look(self):
        outputs = stack_outputs(self.bench.resources) | {"LogGroup": "g", "AlertsTopic": self.topic}
        described = Described("id", "name", "CREATE_COMPLETE", self.changed_ms, outputs, True)
        return Deployed(self.target, described, Found("name", outputs, self.bench.rt))

    def answer(self, event):
        request = msgspec.convert(event[PROBE], self_test.Request)
        return {PROBE: self_test.answer(self.bench.rt, request)}

    def _invoke(self, asked):
        self.invoked.append(asked["FunctionName"])
        body = self.reply(json.loads(asked["Payload"]))
        failed = {"FunctionError": "Unhandled"} if "errorMessage" in body else {}
        return {"Payload": io.BytesIO(msgspec.json.encode(body)), **failed}


@pytest.fixture
def stack(aws_project):
    return Stack(aws_project(SHOP))


def problems(check, stack):
    found, skipped = results(check, stack.look())
    assert skipped == []
    return [each.problem for each in found]


def test_a_mapping_s_state_and_last_error(stack):
    stack.mappings["SinkFunction"]["LastProcessingResult"] = "No records processed"
    assert problems(deployed.check_mappings, stack) == []
    stack.mappings["MqConsumer"]["LastProcessingResult"] = "PROBLEM: SASL authentication failed."
    [found], _ = results(deployed.check_mappings, stack.look())
    assert found.problem.endswith("pipe mq last reported: PROBLEM: SASL authentication failed.")
    assert "login" in found.fix


def test_what_a_stopped_pipe_does_on_purpose_is_no_finding(stack):
    stack.mappings["MqConsumer"]["State"] = "Disabled"
    stack.mappings["QConsumer"]["LastProcessingResult"] = "PROBLEM: Function call failed"
    assert len(problems(deployed.check_mappings, stack)) == 2
    set_enabled(stack.bench.rt, "q", False)
    log.amend_head(stack.bench.rt, "mq", lambda head: setattr(head, "blocked", "a reason"))
    assert problems(deployed.check_mappings, stack) == []
    assert problems(deployed.check_pipes, stack) == ["pipe mq is blocked: a reason"]
    stack.mappings["QConsumer"]["State"] = "Disabled"
    assert len(problems(deployed.check_mappings, stack)) == 1


def test_a_failing_source_is_named_with_its_fix(stack):
    rt = replace(stack.bench.rt, live=True)
    with pytest.raises(UnavailableError), noting_failure(rt, "q"):
        raise UnavailableError("the secret KEY is missing; create it")
    [found], _ = results(deployed.check_pipes, stack.look())
    cause = "pipe q cannot read its source: intake failed: the secret KEY is missing"
    assert (found.problem, found.fix) == (cause, "create it")


def test_stranded_data_is_named_with_the_ways_to_free_it(stack):
    bench = stack.bench
    before = bench.rt.project
    take_in(bench.rt, "q", RecordBatch.of(unordered_records([b'{"n": NaN}'], "m")))
    bench.advance("1s")
    assert problems(deployed.check_stranded, stack) == []
    bench.redeploy(SHOP.replace(" q: {source", " r: {source"))
    watchlist.reconcile(bench.rt, before)
    [found], _ = results(deployed.check_stranded, stack.look())
    assert found.problem == "pipe:q holds 1 failed records, and nothing moves it"
    assert "--discard pipe:q" in found.fix


def test_a_silent_tick(stack):
    clock = stack.bench.clock
    assert "first tick" in results(deployed.check_tick, stack.look())[1][0]
    clock.move_to(clock.now_ms() + 360_000)
    assert "no tick has ended yet" in problems(deployed.check_tick, stack)[0]
    self_test.note_tick(stack.bench.rt)
    assert problems(deployed.check_tick, stack) == []
    clock.move_to(clock.now_ms() + 360_000)
    assert "no tick has ended since 2026-01-01T00:06" in problems(deployed.check_tick, stack)[0]


def test_only_the_stack_s_own_alarms_count(stack):
    client = stack.target.client("cloudwatch")
    for name in ("outages", "theirs"):
        client.put_metric_alarm(
            AlarmName=name,
            AlarmDescription="work is put off",
            EvaluationPeriods=1,
            ComparisonOperator="GreaterThanThreshold",
        )
    client.set_alarm_state(AlarmName="theirs", StateValue="ALARM", StateReason="test")
    assert problems(deployed.check_alarms, stack) == []
    client.set_alarm_state(AlarmName="outages", StateValue="ALARM", StateReason="test")
    assert problems(deployed.check_alarms, stack) == ["OutagesAlarm is firing: work is put off"]


def test_a_subscription_must_be_confirmed(stack):
    listed = [{"SubscriptionArn": "PendingConfirmation"}]
    sns = stack.target.client("sns")
    answer_with(sns, "ListSubscriptionsByTopic", lambda _: {"Subscriptions": listed})
    [found], _ = results(deployed.check_alerts, stack.look())
    assert "--notification-endpoint ops@example.com" in found.fix
    listed.append({"SubscriptionArn": f"{stack.topic}:1"})
    assert problems(deployed.check_alerts, stack) == []


def test_a_webhook_that_takes_no_alert_is_named_with_its_fix(stack):
    stack.bench.services.secrets["SLACK_URL"] = "not an address"
    alert(stack.bench.rt, "run_failed", "Run r failed", "why")
    stack.bench.advance("0s")
    [found, _], _ = results(deployed.check_alerts, stack.look())
    assert "since 2026-01-01T00:00:00Z (1 waiting, 0 given up): the secret" in found.problem
    assert found.fix == "give only the address, as https://HOST/PATH"


def test_lag_is_the_newest_reading(stack):
    for queue, ages_s in {"QConsumer": (0, 1800), "SinkFunction": (1800, 5)}.items():
        points = [
            {
                "MetricName": "ApproximateAgeOfOldestMessage",
                "Dimensions": [{"Name": "QueueName", "Value": f"{queue}-queue"}],
                "Timestamp": datetime(2026, 1, 1, tzinfo=UTC) - timedelta(minutes=ago),
                "Value": age_s,
            }
            for ago, age_s in zip((5, 2), ages_s, strict=True)
        ]
        stack.target.client("cloudwatch").put_metric_data(Namespace="AWS/SQS", MetricData=points)
    [problem] = problems(deployed.check_lag, stack)
    assert problem.startswith("pipe q is 30 minutes behind")


@pytest.mark.parametrize("text", [SHOP, SHOP.replace("polled:", "#")], ids=["polled", "probed"])
def test_the_probe_asks_nothing_that_a_role_does_not_allow(aws_project, text):
    templated = Templated(aws_project(text))
    for function in functions_of(templated.template):
        request = request_for(templated.bench.rt.project, function, "id", QUEUES)
        templated._running = function
        assert self_test.answer(templated.bench.rt, request) == self_test.Answer()
        assert templated._denied == [], function


def test_a_queue_that_is_not_worked_is_found_within_a_bound(stack):
    stack.mappings["StepFunction"]["State"] = "Disabled"
    assert problems(check_probe, stack) == [
        f"a message to the {queue} queue was not worked on in 60 s"
        for queue in ("delivery", "sink")
    ]
    rt = stack.bench.rt
    assert [*rt.objects.state.list(""), *rt.objects.bucket().list("")] == []
    table = stack.bench.clients.store("dynamodb")
    assert table.scan(TableName=stack.bench.resources.table)["Items"] == []
    stack.target.pause = lambda _: stack.bench.advance("0s")
    assert problems(check_probe, stack) == []


def test_an_earlier_release_is_asked_nothing_that_would_fail(stack):
    stack.reply = lambda event: {"batchItemFailures": list(event["Records"])}
    [problem] = problems(check_probe, stack)
    assert "earlier release" in problem
    assert sorted(stack.invoked) == sorted(f"{queue.title()}Function" for queue in QUEUES)
    stack.changed_ms = 0
    found, [skipped] = results(deployed.check_tick, stack.look())
    assert (found, "does not record" in skipped) == ([], True)


def test_a_function_that_cannot_start_or_may_not_be_invoked(stack):
    stack.reply = lambda _: {"errorMessage": "No module named 'x'"}
    found, [_] = results(check_probe, stack.look())
    assert "StepFunction cannot run: No module named 'x'" in [each.problem for each in found]

    def deny(_):
        raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "Invoke")

    stack.reply = deny
    found, skipped = results(check_probe, stack.look())
    assert (found, len(skipped)) == ([], 7)


def test_a_store_that_never_answers_is_named_before_the_function_is_killed(project):
    released = Event()

    class Unreachable:
        def write(self, *_):
            released.wait(60)
            raise TimeoutError

    rt = replace(project("name: shop").rt, table=Unreachable()).lasting(2010)
    answer = self_test.answer(rt, self_test.Request("id", "HttpFunction", [], False, None))
    released.set()
    assert answer == self_test.Answer("write to the table", "the call timed out")
