"""Changes to a database's rows: from DMS over Kinesis, DynamoDB Streams or MySQL's binlog."""

from dataclasses import replace

from tidegate.connectors.connector import Client, Connector
from tidegate.connectors.kinesis import STREAM
from tidegate.events.layouts import Layout
from tidegate.project.source_types.cdc import CdcSource

_LAYOUT = Layout("", "operation database table position sourceTimestamp", "key before after")


def connector(source: CdcSource) -> Connector:
    if source.dms:
        return replace(STREAM, layout=_LAYOUT, has_row_images=True)
    if source.dynamodb:
        return Connector(
            layout=_LAYOUT, arrives_by="mapping", takes_partial_response=True, has_row_images=True
        )
    return Connector(
        layout=_LAYOUT,
        arrives_by="poller",
        has_positions=True,
        has_row_images=True,
        reader="cdc.reader:BinlogReader",
        client=Client("mysql", "pymysql"),
    )
