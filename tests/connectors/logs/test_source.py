"""A subscription's envelope."""

import gzip
import json

import pytest

from tests.connectors.support import (
    b64,
    counts,
    one_pipe,
    set_aside,
)
from tidegate.handlers.consumer import handle


def logs_event(**envelope):
    return {"awslogs": {"data": b64(gzip.compress(json.dumps(envelope).encode()))}}


def test_a_logs_envelope_is_a_line_for_each_event_and_a_control_message_is_none(project):
    bench = project(one_pipe("logs").replace("path: events/", "path: events/, compression: gzip"))
    entries = [{"id": str(n), "timestamp": n, "message": f"line {n}"} for n in range(3)]
    for kind in ("DATA_MESSAGE", "CONTROL_MESSAGE"):
        event = logs_event(messageType=kind, logGroup="g", logStream="s", logEvents=entries)
        assert handle(bench.rt, "in", event) == {"batchItemFailures": []}
    bench.advance("3m")
    [published] = (bench.root / ".tidegate/buckets/data/events").iterdir()
    lines = gzip.decompress(published.read_bytes()).splitlines()
    assert [json.loads(line)["data"]["message"] for line in lines] == ["line 0", "line 1", "line 2"]
    assert counts(bench) == {"received": 3, "accepted": 3}


@pytest.mark.parametrize(
    "packed", [b64("not gzip"), b64(gzip.compress(b"[1]")[:-4]), "?"], ids=["text", "cut", "?"]
)
def test_a_damaged_logs_envelope_is_quarantined_whole(project, packed):
    bench = project(one_pipe("logs"))
    handle(bench.rt, "in", {"awslogs": {"data": packed}})
    assert [each["payload"] for each in set_aside(bench)] == [packed]
