"""EventBridge: a rule that sends to the pipe's failure queue."""

from tidegate.backends.aws.resources import pascal
from tidegate.project.source_types.aws import EventBridgeAddress, EventBridgeSource
from tidegate_ops.deploy.connectors import Deployment
from tidegate_ops.deploy.existence import Kind
from tidegate_ops.deploy.template import arns
from tidegate_ops.deploy.template.consumers import Consumer, failure_queue_id
from tidegate_ops.deploy.template.document import arn_of, ref
from tidegate_ops.deploy.template.policy import allow, for_service

_BUS = Kind("event bus", "events", "describe_event_bus", "Name")


def of_source(source: EventBridgeSource) -> Deployment:
    return Deployment(add_consumer=_add_event_rule, resources={_BUS: source.bus})


def of_destination(address: EventBridgeAddress) -> Deployment:
    bus = arns.named("events", "event-bus/", address.bus)
    grants = allow("events", "PutEvents DescribeEventBus", bus)
    return Deployment(grants=grants, resources={_BUS: address.bus})


def _add_event_rule(consumer: Consumer, source: EventBridgeSource) -> None:
    stack, pipe, _ = consumer
    consumer.add_for_pushes()
    name, failures = f"{pascal(pipe)}EventRule", failure_queue_id(pipe)
    types = {"detail-type": source.types} if source.types else {}
    # In a queue the event is text. Handed to the function, its decimals would arrive as floats.
    target = {"Id": "Consumer", "Arn": arn_of(failures)}
    properties = {
        "EventBusName": source.bus,
        "EventPattern": {"source": [source.source], **types},
        "Targets": [target],
    }
    stack.template.add(name, "AWS::Events::Rule", properties)
    from_rule = {"ArnEquals": {"aws:SourceArn": arn_of(name)}}
    sends = for_service("events", "sqs:SendMessage", Resource=arn_of(failures), Condition=from_rule)
    queue_policy = {"Queues": [ref(failures)], "PolicyDocument": sends}
    stack.template.add(f"{failures}Policy", "AWS::SQS::QueuePolicy", queue_policy)
