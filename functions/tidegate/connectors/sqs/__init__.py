"""Amazon SQS."""

from tidegate.connectors.connector import Connector, Metric
from tidegate.events.layouts import Layout
from tidegate.project.source_types.aws import SqsAddress, SqsSource

FIFO_BATCH_MAX = 10


def connector(settings: SqsSource | SqsAddress) -> Connector:
    headers = ("attributes", "attributeList")
    return Connector(
        layout=Layout("messageBody", "messageId", headers=headers, header_list="attributeList"),
        arrives_by="mapping",
        batch_max=FIFO_BATCH_MAX if settings.fifo else None,
        has_partitions=settings.fifo,
        takes_partial_response=True,
        probe="sqs.probe:SqsProbe",
        producer="sqs.producer:send",
        backlog=Metric("AWS/SQS", "ApproximateNumberOfMessagesVisible"),
    )
