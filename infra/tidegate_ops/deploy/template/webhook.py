"""What `alerts.webhook` adds: a function, its queue, and a topic that brings it the alarms."""

from tidegate.project.values import MB
from tidegate.runtime.alert_poster import TRIED_FOR_MS
from tidegate.times import SECOND_MS
from tidegate_ops.deploy.template import policy
from tidegate_ops.deploy.template.document import Row, arn_of, ref
from tidegate_ops.deploy.template.stack import Function, Stack
from tidegate_ops.deploy.template.stores import add_queue, queue_event, visibility_s

ALARMS_TOPIC = "AlarmsTopic"
ALERTS_FUNCTION = "AlertsFunction"

_QUEUE = policy.queue_id("alerts")
_TIMEOUT_S = 60
# Leaves room for an alarm while tasks wait for a table that does not answer.
_CONCURRENCY = 10


def add_webhook(stack: Stack) -> None:
    if stack.project.webhook is None:
        return
    queue, topic = arn_of(_QUEUE), ref(ALARMS_TOPIC)
    messages = queue_event(queue, batch=1)
    messages["Properties"]["ScalingConfig"] = Row(MaximumConcurrency=_CONCURRENCY)
    function = Function(
        "alerts",
        "Posts alerts and alarms to the webhook. It is in no VPC, and only it reads that secret.",
        name=ALERTS_FUNCTION,
        grants=[*policy.receives(queue), *stack.secrets(stack.project.webhook)],
        timeout_s=_TIMEOUT_S,
        memory_bytes=512 * MB,
        events={"Wakes": messages},
        on_a_cycle=True,
    )
    stack.add_function(function)
    settings = {
        "VisibilityTimeout": visibility_s(_TIMEOUT_S),
        "MessageRetentionPeriod": TRIED_FOR_MS // SECOND_MS,
    }
    add_queue(stack, _QUEUE, settings, "It has no dead-letter queue: an alarm waits here.")
    why = "It carries only alarms, so the webhook gets no alert twice."
    subscription = {"Protocol": "sqs", "Endpoint": queue}
    stack.template.add(ALARMS_TOPIC, "AWS::SNS::Topic", {"Subscription": [subscription]}, why)
    only_ours = {"ArnEquals": {"aws:SourceArn": topic}}
    document = policy.for_service("sns", "sqs:SendMessage", Resource=queue, Condition=only_ours)
    properties = {"Queues": [ref(_QUEUE)], "PolicyDocument": document}
    stack.template.add(f"{_QUEUE}Policy", "AWS::SQS::QueuePolicy", properties)
