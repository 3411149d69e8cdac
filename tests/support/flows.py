"""Puts records into a project's pipes, and reads what comes out, with readers that are not ours."""

import base64
import gzip
import io
import json

import zstandard

from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.handlers import consumer
from tidegate.intake.commit import take_in
from tidegate.operations.pipes import pipe_stats

KAFKA = '{type: kafka, brokers: ["b1.example.com:9092"], topic: t}'
COUNTS = ("routed", "delivered", "invalid", "dead_lettered", "discarded", "pending")


def as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value, separators=(",", ":")).encode()


def kafka_event(values, *, offset=0, partition=0, timestamp=1, topic="t"):
    records = [
        {
            "topic": topic,
            "partition": partition,
            "offset": offset + index,
            "timestamp": timestamp,
            "headers": [],
            "value": base64.b64encode(as_bytes(value)).decode(),
        }
        for index, value in enumerate(values)
    ]
    return {"eventSource": "SelfManagedKafka", "records": {f"{topic}-{partition}": records}}


def send_kafka(bench, values, *, pipe="p", rt=None, **where):
    rt = rt or bench.rt
    where.setdefault("topic", rt.project.pipe(pipe).source.topic)
    return consumer.handle(rt, pipe, kafka_event(values, **where))


def unordered_records(values, name):
    return [
        Record(f"{name}-{index}", "q", None, {"value": None}, "value", as_bytes(value))
        for index, value in enumerate(values)
    ]


def send_unordered(bench, values, *, pipe="p"):
    """As a queue or a webhook would, with each value at `$.data.value`."""
    records = unordered_records(values, bench.rt.unique_name())
    return take_in(bench.rt, pipe, RecordBatch.of(records))


def numbered(start, stop, **fields):
    return [{"n": n, **fields} for n in range(start, stop)]


def keys(bench, prefix="out/"):
    return [info.key for info in bench.rt.objects.bucket().list(prefix)]


def content(bench, key):
    data = bench.rt.objects.bucket().get(key)
    if key.endswith((".zst", ".zstd")):
        reader = zstandard.ZstdDecompressor().stream_reader
        return reader(io.BytesIO(data), read_across_frames=True).read()
    return gzip.decompress(data) if key.endswith(".gz") else data


def rows(bench, prefix="out/"):
    """In the order of the objects' names."""
    return [
        json.loads(line) for key in keys(bench, prefix) for line in content(bench, key).splitlines()
    ]


def numbers(bench, prefix="out/"):
    return [row["n"] for row in rows(bench, prefix)]


def manifest(bench, start, sink="s"):
    """The period's manifest, or None."""
    key = f"_manifests/{sink}/{start}.json"
    return json.loads(content(bench, key)) if keys(bench, key) else None


def stats(bench, pipe="p"):
    return pipe_stats(bench.rt, pipe)


def target_counts(bench, index=0, pipe="p"):
    """The counts of one target that are not zero."""
    target = stats(bench, pipe)["targets"][index]
    return {name: target[name] for name in COUNTS if target[name]}
