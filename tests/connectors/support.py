"""A project of one pipe, `in`, whose whole events land in one sink."""

import base64
import json
import tomllib
from decimal import Decimal
from pathlib import Path

from tidegate.connectors.producer import Outgoing
from tidegate.operations.failures import Choice, failures
from tidegate.operations.pipes import pipe_stats

ARN = "arn:aws:{}:us-east-1:123456789012:{}".format
LATIN = "; charset=ISO-8859-1"
CITY = {"city": "Köln"}
LATIN_JSON = b'{"city": "K\xf6ln"}'


def samples(role):
    """By name, the `sources` or the `destinations` in every connector's `samples.toml`.

    Each has `settings`, in YAML. A source also has what its event must look like: the `fields` of
    its `data`, its `attributes`, and the field with the `payload` if the layout names none.
    """
    files = sorted(Path(__file__).parent.glob("*/samples.toml"))
    tables = (tomllib.loads(file.read_text("utf-8")).get(role, {}) for file in files)
    return {name: sample for table in tables for name, sample in table.items()}


SOURCES = {name: sample["settings"] for name, sample in samples("sources").items()}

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


def b64(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def messages(*bodies, group=""):
    return [Outgoing(f"e{number}", body, group) for number, body in enumerate(bodies)]


def received(aws, url):
    asked = {"QueueUrl": url, "MaxNumberOfMessages": 10, "MessageSystemAttributeNames": ["All"]}
    return aws["sqs"].receive_message(**asked).get("Messages", [])
