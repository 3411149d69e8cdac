"""Calls are the bill, and do not depend on the machine. Nodes have their budget with the engine."""

from tests.support.faults import counted
from tests.support.flows import KAFKA, numbered, send_kafka, target_counts
from tidegate.connectors.lambda_events import wrap
from tidegate.handlers import http


def metered_bench(project, source):
    bench = project(f"""
    name: shop
    pipes:
      p: {{source: {source}, to: [{{sink: s}}]}}
    sinks:
      s:
        path: "out/{{yyyy}}{{MM}}{{dd}}/{{HH}}/{{$.data.partition}}/"
        roll: {{window: 60m}}
    """)
    bench.advance("5m")
    bench.host.base, calls = counted(bench.host.base)
    return bench, calls


def test_a_kafka_batch_from_intake_to_its_sealed_object(project):
    bench, calls = metered_bench(project, KAFKA)
    for batch in range(200):
        send_kafka(bench, numbered(0, 100), partition=batch % 8, offset=batch // 8 * 100)
        if batch % 5 == 4:
            bench.advance("5s")
    bench.advance("1h")
    assert target_counts(bench) == {"routed": 20_000, "delivered": 20_000}
    assert calls["objects.put"] + calls["objects.create"] <= 1.15 * 200
    assert calls["table.write"] <= 1.4 * 200
    assert calls.total() - calls["table.due"] <= 8 * 200


def test_a_small_webhook_is_one_read_one_write_and_one_task(project):
    bench, calls = metered_bench(project, "{type: http}")
    first, second = wrap(bench.rt, "p", [b"{}", b"{}"])
    http.handle(bench.rt, first)
    calls.clear()
    assert http.handle(bench.rt, second)["statusCode"] == 202
    assert calls == {"table.get": 1, "table.write": 1, "queue.send": 1}
