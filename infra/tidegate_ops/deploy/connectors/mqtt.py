"""MQTT: a rule on AWS IoT Core. Any other broker is polled."""

from tidegate.backends.aws.resources import pascal
from tidegate.errors import UsageError
from tidegate.project.source_types.brokers import MqttSource
from tidegate_ops.deploy.connectors import Deployment
from tidegate_ops.deploy.template.consumers import Consumer
from tidegate_ops.deploy.template.document import arn_of

_IOT_FIELDS = (
    "topic() AS topic, encode(*, 'base64') AS payload, "
    "timestamp() AS timestamp, clientid() AS clientId"
)


def of_source(source: MqttSource) -> Deployment:
    return Deployment(is_broker=True) if source.url else Deployment(add_consumer=_add_topic_rule)


def _add_topic_rule(consumer: Consumer, source: MqttSource) -> None:
    stack, pipe, function = consumer
    consumer.add_for_pushes()
    if "'" in source.topic:
        raise UsageError(f"pipe {pipe}: an IoT rule cannot name a topic with ' in it; use + there")
    rule = {
        "AwsIotSqlVersion": "2016-03-23",
        "Sql": f"SELECT {_IOT_FIELDS} FROM '{source.topic}'",
        "Actions": [{"Lambda": {"FunctionArn": arn_of(function.name)}}],
    }
    name = f"{pascal(pipe)}TopicRule"
    stack.template.add(name, "AWS::IoT::TopicRule", {"TopicRulePayload": rule})
    consumer.let_invoke("iot", arn_of(name))
