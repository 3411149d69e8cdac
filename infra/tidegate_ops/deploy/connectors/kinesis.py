"""Kinesis: a mapping on the stream. DMS's changes come the same way."""

from tidegate.project.source_types.aws import KinesisSource
from tidegate.project.source_types.cdc import CdcSource
from tidegate_ops.deploy.connectors import Deployment
from tidegate_ops.deploy.existence import Kind
from tidegate_ops.deploy.template import arns, mappings
from tidegate_ops.deploy.template.consumers import Consumer
from tidegate_ops.deploy.template.policy import allow

_STREAM = Kind("stream", "kinesis", "describe_stream_summary", "StreamName", takes_short_name=True)


def of_source(source: KinesisSource | CdcSource) -> Deployment:
    stream = arns.named("kinesis", "stream/", source.stream)

    def add_mapping(consumer: Consumer, _: object) -> None:
        actions = f"{mappings.READ_STREAM} DescribeStreamSummary ListShards"
        consumer.function.grants += allow("kinesis", actions, stream)
        consumer.function.grants += allow("kinesis", "ListStreams", "*")
        mappings.add_for_stream(consumer, stream, source.start)

    return Deployment(
        add_consumer=add_mapping,
        probe_grants=lambda *_: allow("kinesis", "ListShards GetShardIterator GetRecords", stream),
        resources={_STREAM: source.stream},
        stream=stream,
    )
