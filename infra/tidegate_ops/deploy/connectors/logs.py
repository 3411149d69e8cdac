"""CloudWatch Logs: a subscription, and a poller for the past."""

from tidegate.backends.aws.resources import pascal
from tidegate.project.source_types.aws import LogsSource
from tidegate_ops.deploy.connectors import Deployment
from tidegate_ops.deploy.existence import Kind
from tidegate_ops.deploy.template import arns
from tidegate_ops.deploy.template.consumers import Consumer
from tidegate_ops.deploy.template.document import Text, arn_of
from tidegate_ops.deploy.template.policy import allow

_LOG_GROUP = Kind("log group", "logs", "describe_subscription_filters", "logGroupName")


def of_source(source: LogsSource) -> Deployment:
    return Deployment(
        add_consumer=_add_subscription,
        grants=allow("logs", "DescribeSubscriptionFilters FilterLogEvents", _arn(source)),
        resources={_LOG_GROUP: source.log_group},
    )


def _add_subscription(consumer: Consumer, source: LogsSource) -> None:
    stack, pipe, function = consumer
    consumer.add_for_pushes()
    permission = consumer.let_invoke("logs", _arn(source))
    properties = {
        # The poller finds it by this name, and reads the past up to its creation.
        "FilterName": stack.group_of(pipe),
        "LogGroupName": source.log_group,
        "FilterPattern": "",
        "DestinationArn": arn_of(function.name),
    }
    name = f"{pascal(pipe)}Subscription"
    stack.template.add(name, "AWS::Logs::SubscriptionFilter", properties, DependsOn=permission)


def _arn(source: LogsSource) -> Text:
    return arns.arn("logs", f"log-group:{source.log_group}:*")
