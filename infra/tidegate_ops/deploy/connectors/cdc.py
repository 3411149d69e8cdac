"""Changes to rows: a mapping on DMS's or DynamoDB's stream, or a poller on the binlog."""

from tidegate.errors import UsageError
from tidegate.project.source_types.cdc import CdcSource
from tidegate_ops.deploy.connectors import Deployment, kinesis
from tidegate_ops.deploy.existence import Kind
from tidegate_ops.deploy.template import mappings
from tidegate_ops.deploy.template.consumers import Consumer
from tidegate_ops.deploy.template.policy import allow

_TABLE_STREAM = Kind("table stream", "dynamodbstreams", "describe_stream", "StreamArn")


def of_source(source: CdcSource) -> Deployment:
    if source.dms:
        return kinesis.of_source(source)
    if stream := source.dynamodb:
        return Deployment(
            add_consumer=_add_table_mapping, resources={_TABLE_STREAM: stream}, stream=stream
        )
    return Deployment(is_broker=True)


def _add_table_mapping(consumer: Consumer, source: CdcSource) -> None:
    stream = source.dynamodb or ""
    if not stream.startswith("arn:") or "/stream/" not in stream:
        raise UsageError(
            f"pipe {consumer.pipe}: a mapping needs the ARN of the table's stream; "
            "give the LatestStreamArn that `aws dynamodb describe-table` prints"
        )
    consumer.function.grants += allow("dynamodb", mappings.READ_STREAM, stream)
    consumer.function.grants += allow("dynamodb", "ListStreams", "*")
    mappings.add_for_stream(consumer, stream, source.start)
