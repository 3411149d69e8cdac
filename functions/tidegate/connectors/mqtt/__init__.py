"""MQTT brokers and AWS IoT."""

from tidegate.connectors.connector import Client, Connector, fields_below
from tidegate.events.layouts import Layout
from tidegate.project.source_types.brokers import MqttSource

PROPS = "clientId timestamp qos retain"


def connector(source: MqttSource) -> Connector:
    return Connector(
        layout=Layout("body", "topic" + fields_below("props", PROPS)),
        arrives_by="poller" if source.url else "push",
        batch_max=1,
        why_no_ids="MQTT has no message id",
        reader="mqtt.reader:MqttReader" if source.url else None,
        client=Client("mqtt", "paho") if source.url else None,
    )
