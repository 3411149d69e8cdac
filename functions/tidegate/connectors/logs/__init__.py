"""CloudWatch Logs."""

from tidegate.connectors.connector import Connector
from tidegate.events.layouts import Layout
from tidegate.project.source_types.aws import LogsSource


def connector(source: LogsSource) -> Connector:
    return Connector(
        layout=Layout("message", "logGroup logStream timestamp"),
        arrives_by="push",
        reader=None if source.start == "latest" else "logs.reader:LogsReader",
    )
