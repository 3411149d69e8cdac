"""Webhooks."""

from tidegate.connectors.connector import Connector
from tidegate.events.layouts import Layout
from tidegate.project.source_types.http import HttpSource


def connector(source: HttpSource) -> Connector:
    scheme = source.signature.scheme if source.signature else None
    return Connector(
        layout=Layout("body", "httpMethod path", headers=("headers", "queryString")),
        arrives_by="webhook",
        batch_max=1,
        # These senders post their own bodies, never a CloudEvent.
        takes_cloudevents=scheme not in ("github", "stripe"),
        read_again="http.source:read_again",
    )
