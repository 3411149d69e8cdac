"""Each pipe's consumer, and the queue, rule or subscription that invokes it."""

from typing import Any

from tidegate.backends.aws.resources import consumer_output, pascal, source_queue_output
from tidegate.connectors.connector import connector_of
from tidegate.connectors.sqs import FIFO_BATCH_MAX
from tidegate.errors import UsageError
from tidegate.project.sources import (
    EventBridgeSource,
    LogsSource,
    MqttSource,
    SqsSource,
    group_of,
)
from tidegate_ops.deploy import usage
from tidegate_ops.deploy.template import grants, policy
from tidegate_ops.deploy.template.alarms import add_backlog_alarm
from tidegate_ops.deploy.template.document import Row, Text, arn_of, ref
from tidegate_ops.deploy.template.mappings import Facts, add_mapping, window_s
from tidegate_ops.deploy.template.policy import document
from tidegate_ops.deploy.template.stack import Function, Stack
from tidegate_ops.deploy.template.stores import (
    QUEUE_RETENTION_MAX_S,
    RETAINED,
    add_queue,
    visibility_s,
)
from tidegate_ops.deploy.template.workers import queue_event

_TIMEOUT_S = 120
# Lambda refuses a queue whose visibility timeout is below the function's; SQS's default is this.
_EXISTING_QUEUE_TIMEOUT_S = 30
_SQS_BATCH_WITHOUT_WINDOW_MAX = 10

_IOT_FIELDS = (
    "topic() AS topic, encode(*, 'base64') AS payload, "
    "timestamp() AS timestamp, clientid() AS clientId"
)


def consumer_id(pipe: str) -> str:
    return f"{pascal(pipe)}Consumer"


def failure_queue_id(pipe: str) -> str:
    return f"{pascal(pipe)}FailureQueue"


def add_consumer(stack: Stack, name: str, facts: Facts) -> None:
    pipe = stack.project.pipes[name]
    source = pipe.source
    if connector_of(source).arrives_by in ("webhook", "poller"):
        return
    function = Function(
        consumer_id(name),
        "consumer",
        f"Takes in pipe {name}, from its {source.type} source.",
        _TIMEOUT_S,
        grants=[*stack.intake([pipe]), *policy.OWN_STACK],
        variables={"TIDEGATE_PIPE": name},
        runs_user_code=usage.has_python_step(pipe),
        # A forward may lead back here within one chain of tasks.
        on_a_cycle=bool(usage.destinations(stack.project)),
    )
    if isinstance(source, SqsSource):
        _add_queue_source(stack, name, source, function)
    elif isinstance(source, LogsSource | MqttSource | EventBridgeSource):
        _add_push_source(stack, name, source, function)
    else:
        add_mapping(stack, name, source, function, facts)


def _add_queue_source(stack: Stack, pipe: str, source: SqsSource, function: Function) -> None:
    batch, wait_s = source.batch.count, window_s(source)
    if source.fifo:
        batch, wait_s = min(batch, FIFO_BATCH_MAX), 0
    elif batch > _SQS_BATCH_WITHOUT_WINDOW_MAX:
        wait_s = max(wait_s, 1)
    queue = grants.source_queue(pipe, source)
    function.events["Messages"] = queue_event(queue, batch, wait_s)
    function.grants += policy.receives(queue)
    if source.queue:
        function.timeout_s = _EXISTING_QUEUE_TIMEOUT_S
    stack.add_function(function)
    stack.template.output(consumer_output(pipe), ref(function.name))
    if not source.queue:
        name = grants.source_queue_id(pipe)
        _add_holding_queue(stack, name, wait_s, f"Send the messages of pipe {pipe} here.")
        stack.template.output(source_queue_output(pipe), ref(name), f"Queue of pipe {pipe}")


def _add_holding_queue(stack: Stack, name: str, wait_s: int, why: str) -> None:
    settings = {
        "VisibilityTimeout": visibility_s(_TIMEOUT_S, wait_s),
        "MessageRetentionPeriod": QUEUE_RETENTION_MAX_S,
    }
    why += (
        " It has no dead-letter queue on purpose: a disabled or blocked pipe refuses every receive,"
        " and its messages must wait here. Bad records are quarantined by the pipe."
    )
    add_queue(stack, name, settings, why, **RETAINED)
    add_backlog_alarm(stack, name)


def _add_push_source(
    stack: Stack, pipe: str, source: LogsSource | MqttSource | EventBridgeSource, function: Function
) -> None:
    """These invoke asynchronously, and Lambda would drop an event after two retries."""
    failures = failure_queue_id(pipe)
    function.handler = "pushed"
    function.invoked_async = {
        "DestinationConfig": {"OnFailure": Row(Type="SQS", Destination=arn_of(failures))}
    }
    function.events["Failures"] = queue_event(arn_of(failures), _SQS_BATCH_WITHOUT_WINDOW_MAX)
    function.grants += policy.allow("sqs", "SendMessage", arn_of(failures))
    function.grants += policy.receives(arn_of(failures))
    stack.add_function(function)
    why = f"What pipe {pipe} could not take when it was pushed. The consumer takes it from here."
    _add_holding_queue(stack, failures, 0, why)
    stack.template.output(failures, ref(failures))
    if isinstance(source, LogsSource):
        _add_subscription(stack, pipe, source)
    elif isinstance(source, MqttSource):
        _add_topic_rule(stack, pipe, source)
    else:
        _add_event_rule(stack, pipe, source)


def _add_subscription(stack: Stack, pipe: str, source: LogsSource) -> None:
    permission = _let_invoke(stack, pipe, "logs", grants.log_group(source))
    properties = {
        # The poller finds it by this name, and reads the past up to its creation.
        "FilterName": group_of(stack.project.name, stack.name, pipe, source),
        "LogGroupName": source.log_group,
        "FilterPattern": "",
        "DestinationArn": arn_of(consumer_id(pipe)),
    }
    name = f"{pascal(pipe)}Subscription"
    stack.template.add(name, "AWS::Logs::SubscriptionFilter", properties, DependsOn=permission)


def _add_topic_rule(stack: Stack, pipe: str, source: MqttSource) -> None:
    if "'" in source.topic:
        raise UsageError(f"pipe {pipe}: an IoT rule cannot name a topic with ' in it; use + there")
    rule = {
        "AwsIotSqlVersion": "2016-03-23",
        "Sql": f"SELECT {_IOT_FIELDS} FROM '{source.topic}'",
        "Actions": [{"Lambda": {"FunctionArn": arn_of(consumer_id(pipe))}}],
    }
    name = f"{pascal(pipe)}TopicRule"
    stack.template.add(name, "AWS::IoT::TopicRule", {"TopicRulePayload": rule})
    _let_invoke(stack, pipe, "iot", arn_of(name))


def _add_event_rule(stack: Stack, pipe: str, source: EventBridgeSource) -> None:
    name, failures = f"{pascal(pipe)}EventRule", failure_queue_id(pipe)
    types: dict[str, Any] = {"detail-type": source.types} if source.types else {}
    # In a queue the event is text. Handed to the function, its decimals would arrive as floats.
    target = {"Id": "Consumer", "Arn": arn_of(failures)}
    properties = {
        "EventBusName": source.bus,
        "EventPattern": {"source": [source.source], **types},
        "Targets": [target],
    }
    stack.template.add(name, "AWS::Events::Rule", properties)
    from_rule = {
        "Effect": "Allow",
        "Principal": Row(Service="events.amazonaws.com"),
        "Action": "sqs:SendMessage",
        "Resource": arn_of(failures),
        "Condition": {"ArnEquals": {"aws:SourceArn": arn_of(name)}},
    }
    queue_policy = {"Queues": [ref(failures)], "PolicyDocument": document([from_rule])}
    stack.template.add(f"{failures}Policy", "AWS::SQS::QueuePolicy", queue_policy)


def _let_invoke(stack: Stack, pipe: str, service: str, caller: Text) -> str:
    name = f"{consumer_id(pipe)}Permission"
    properties = {
        "Action": "lambda:InvokeFunction",
        "FunctionName": ref(consumer_id(pipe)),
        "Principal": f"{service}.amazonaws.com",
        "SourceArn": caller,
    }
    stack.template.add(name, "AWS::Lambda::Permission", properties)
    return name
