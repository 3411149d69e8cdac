"""Changes to a database's rows: from DMS over Kinesis, DynamoDB Streams or MySQL's binlog."""

from dataclasses import replace

from tidegate.connectors.connector import Client, Connector
from tidegate.connectors.kinesis import STREAM
from tidegate.events.layouts import CHANGE
from tidegate.project.source_types.cdc import CdcSource


def connector(source: CdcSource) -> Connector:
    if source.dms:
        # Sequence numbers rise only within a shard, and a row's load and changes may lie in two.
        return replace(STREAM, layout=CHANGE._replace(change_order="sourceTimestamp"))
    if source.dynamodb:
        return Connector(layout=CHANGE, arrives_by="mapping", takes_partial_response=True)
    return Connector(
        layout=CHANGE,
        arrives_by="poller",
        has_positions=True,
        reader="cdc.reader:BinlogReader",
        client=Client("mysql", "pymysql"),
    )
