"""A project of one pipe, `in`, whose whole events land in one sink."""

import json
from decimal import Decimal

from tidegate.operations.failures import Choice, failures
from tidegate.operations.pipes import pipe_stats

ARN = "arn:aws:{}:us-east-1:123456789012:{}".format
TABLE_STREAM = ARN("dynamodb", "table/orders/stream/2026-01-01T00:00:00.000")

SOURCES = {
    "http": "{type: http}",
    "sqs": "{type: sqs}",
    "fifo": f"{{type: sqs, queue: '{ARN('sqs', 'orders.fifo')}'}}",
    "kafka": "{type: kafka, brokers: ['b1.example.com:9092'], topic: orders}",
    "rabbitmq": "{type: rabbitmq, url: 'amqp://mq.example.com', queue: orders}",
    "rocketmq": "{type: rocketmq, endpoint: 'mq.example.com:8081', topic: orders}",
    "mqtt": "{type: mqtt, topic: 'orders/+'}",
    "logs": "{type: logs, log_group: /shop/orders}",
    "kinesis": f"{{type: kinesis, stream: '{ARN('kinesis', 'stream/orders')}'}}",
    "dms": f"{{type: cdc, dms: '{ARN('kinesis', 'stream/orders')}'}}",
    "dynamodb": f"{{type: cdc, dynamodb: '{TABLE_STREAM}'}}",
    "binlog": "{type: cdc, mysql: {url: 'mysql://db.example.com'}}",
    "eventbridge": "{type: eventbridge, source: shop.orders, types: [Placed]}",
}

# A transform that asks for a retry of any event holding "later", until the file `go` exists.
FLAKY = "transform: [{python: 'steps:flaky'}]"
FLAKY_FILES = {
    "steps.py": """
        from pathlib import Path

        from tidegate.errors import Retry

        def flaky(event):
            if "later" in str(event["data"]) and not Path(__file__).with_name("go").exists():
                raise Retry("not yet")
            return event
    """
}


def one_pipe(kind, settings="", pipe=""):
    source = SOURCES[kind][:-1] + (f", {settings}}}" if settings else "}")
    return f"""
        name: shop
        pipes:
          in:
            source: {source}
            to: [{{sink: lake}}]
            {pipe}
        sinks:
          lake: {{path: events/, roll: {{window: 1m}}}}
    """


def published_lines(root):
    objects = sorted((root / ".tidegate/buckets/data/events").glob("*"))
    return [line for path in objects for line in path.read_bytes().splitlines()]


def landed_lines(bench):
    bench.advance("3m")
    return published_lines(bench.root)


def landed(bench):
    """The events in the sink. A decimal keeps its digits."""
    return [json.loads(line, parse_float=Decimal) for line in landed_lines(bench)]


def counts(bench):
    """The pipe's counts that are not zero."""
    stats = pipe_stats(bench.rt, "in")
    return {name: count for name, count in stats.items() if type(count) is int and count}


def set_aside(bench):
    bench.advance("1s")
    return [failure for _, failure in failures(bench.rt, "in", Choice())]
