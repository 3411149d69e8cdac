"""MQTT brokers and AWS IoT."""

from tidegate.connectors.connector import Client, Connector, fields_below
from tidegate.events.layouts import Layout
from tidegate.project.sources import MqttSource


def connector(source: MqttSource) -> Connector:
    return Connector(
        layout=Layout("body", "topic" + fields_below("props", "clientId timestamp qos retain")),
        arrives_by="poller" if source.url else "push",
        batch_max=1,
        why_no_ids="MQTT has no message id",
        reader="mqtt.reader:MqttReader" if source.url else None,
        client=Client("mqtt", "paho") if source.url else None,
    )
