"""RabbitMQ, self-managed or Amazon MQ."""

from tidegate.connectors.connector import Client, Connector, Metric, fields_below
from tidegate.events.layouts import Layout
from tidegate.project.source_types.brokers import RabbitMqSource

# The properties that an event has as the broker gave them.
PROPS = (
    "contentType contentEncoding deliveryMode priority correlationId replyTo expiration "
    "messageId type userId appId clusterId"
)
_LAYOUT = Layout(
    "body",
    fields_below("envelope", "queue vhost exchange routingKey redeliver")
    + fields_below("props", f"{PROPS} timestamp"),
    headers=("props.headers", "props.headerList"),
    header_list="props.headerList",
)


def connector(source: RabbitMqSource) -> Connector:
    if not source.broker:
        return Connector(
            layout=_LAYOUT,
            arrives_by="poller",
            reader="rabbitmq.reader:RabbitMqReader",
            client=Client("rabbitmq", "pika"),
        )
    broker = source.broker.split(":")[-2]
    queue = {"Broker": broker, "VirtualHost": source.vhost, "Queue": source.queue}
    return Connector(
        layout=_LAYOUT,
        arrives_by="mapping",
        counts_deliveries=True,
        probe="rabbitmq.probe:AmazonMqProbe",
        backlog=Metric("AWS/AmazonMQ", "MessageCount", queue),
    )
