"""Amazon EventBridge."""

from tidegate.connectors.connector import Connector
from tidegate.events.layouts import Layout
from tidegate.project.source_types.aws import EventBridgeAddress, EventBridgeSource


def connector(settings: EventBridgeSource | EventBridgeAddress) -> Connector:
    return Connector(
        layout=Layout(),  # its `data` is wholly the sender's
        arrives_by="push",
        batch_max=1,
        producer="eventbridge.producer:send",
    )
