"""Sources that deliver again whatever was not acknowledged, cut into other batches."""

import json

from tests.support.flows import kafka_event
from tidegate.handlers import consumer
from tidegate.times import MINUTE_MS, iso

PARTITIONS = 2


class Orders:
    """Makes the records: most on time, some late, a few large, filtered or invalid."""

    def __init__(self, random, clock):
        self._random, self._clock = random, clock
        self.made = []

    def make(self, origin):
        random = self._random
        age_ms = random.choice([0, 0, 0, 0, 10, 70]) * MINUTE_MS
        order = {
            "n": len(self.made),
            "origin": origin,
            "kind": random.choices(["plain", "urgent", "test"], [5, 4, 1])[0],
            "at": iso(self._clock.now_ms() - age_ms),
        }
        if random.random() < 0.95:
            order["shop"] = random.choice("ab")
        self.made.append(order)
        if order["kind"] == "plain" and random.random() < 0.05:
            return order | {"pad": "x" * 600_000}
        return order | {"pad": random.randbytes(random.choice([0, 0, 5000])).hex()}


class Topic:
    def __init__(self, pipe, orders, random):
        self._pipe, self._orders, self._random = pipe, orders, random
        self._logs = [[] for _ in range(PARTITIONS)]
        self._committed = [0] * PARTITIONS

    @property
    def is_drained(self):
        return self._committed == [len(log) for log in self._logs]

    def produce(self):
        partition = self._random.randrange(PARTITIONS)
        self._logs[partition].append(self._orders.make(f"{self._pipe}-{partition}"))

    def delivery(self):
        """One invocation. Several may hold a partition at once, as after a rebalance."""
        batches, ends = {}, {}
        for partition, log in enumerate(self._logs):
            start = max(0, self._committed[partition] - self._random.choice([0, 0, 2]))
            values = log[start : start + self._random.randint(0, 5)]
            if values:
                batches |= kafka_event(values, offset=start, partition=partition)["records"]
                ends[partition] = start + len(values)

        def invoke(rt):
            consumer.handle(rt, self._pipe, {"records": batches})
            for partition, end in ends.items():
                self._committed[partition] = max(self._committed[partition], end)

        return invoke


class MessageQueue:
    """Each delivery of a message is marked, so that a repeat by us differs from one by it."""

    def __init__(self, pipe, orders, random):
        self._pipe, self._orders, self._random = pipe, orders, random
        self._waiting = {}
        self._deliveries = 0

    @property
    def is_drained(self):
        return not self._waiting

    def produce(self):
        order = self._orders.make(self._pipe)
        self._waiting[order["n"]] = order

    def delivery(self):
        self._deliveries += 1
        amount = min(len(self._waiting), self._random.randint(1, 3))
        chosen = self._random.sample(list(self._waiting.values()), amount)
        messages = [
            {
                "eventSource": "aws:sqs",
                "eventSourceARN": "arn:aws:sqs:us-east-1:123456789012:orders",
                "messageId": str(order["n"]),
                "body": json.dumps(order | {"delivery": self._deliveries}),
                "attributes": {},
            }
            for order in chosen
        ]

        def invoke(rt):
            if (
                messages
                and not consumer.handle(rt, self._pipe, {"Records": messages})["batchItemFailures"]
            ):
                for order in chosen:
                    self._waiting.pop(order["n"], None)

        return invoke
