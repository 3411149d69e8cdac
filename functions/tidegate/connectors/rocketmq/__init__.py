"""RocketMQ 5."""

from tidegate.connectors.connector import Client, Connector, fields_below
from tidegate.events.layouts import Layout
from tidegate.project.source_types.brokers import RocketMqAddress, RocketMqSource


def connector(settings: RocketMqSource | RocketMqAddress) -> Connector:
    system = fields_below("systemProperties", "messageId tag messageGroup bornTimestamp")
    return Connector(
        layout=Layout("body", f"topic {system}", "systemProperties.keys", ("userProperties",)),
        arrives_by="poller",
        reader="rocketmq.reader:RocketMqReader",
        producer="rocketmq.producer:send",
        client=Client("rocketmq", "rocketmq"),
    )
