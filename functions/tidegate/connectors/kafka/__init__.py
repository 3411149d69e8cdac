"""Kafka, self-managed or MSK."""

from tidegate.connectors.connector import Client, Connector, Metric
from tidegate.events.layouts import Layout
from tidegate.project.source_types.brokers import KafkaAddress


def connector(settings: KafkaAddress) -> Connector:
    return Connector(
        layout=Layout(
            "value",
            "topic partition offset timestamp key keyEncoding",
            headers=("headers", "headerList"),
            header_list="headerList",
            has_tombstones=True,
        ),
        arrives_by="mapping",
        has_positions=True,
        has_partitions=True,
        has_keys=True,
        reader="kafka.reader:KafkaReader",
        probe="kafka.probe:KafkaProbe",
        producer="kafka.producer:send",
        client=Client("kafka", "confluent_kafka"),
        backlog=Metric("AWS/Lambda", "OffsetLag"),
    )
