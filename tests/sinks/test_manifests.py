"""A manifest is written before its period counts as sealed, and only moves forward."""

import pytest

from tests.support.bench import at
from tests.support.faults import Crash, intercepted
from tests.support.flows import KAFKA, keys, manifest, send_kafka
from tidegate.backends.ports import Task
from tidegate.errors import UnavailableError
from tidegate.lake.periods import Period
from tidegate.sinks import catalog, manifests, writer
from tidegate.sinks.state import Published

TEN = Period(at("2026-01-01T10:00Z"), at("2026-01-01T11:00Z"))
PROJECT = f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}]}}
    sinks:
      s: {{path: "out/{{dd}}/{{HH}}/{{$.data.value.to}}/", roll: {{window: 1440m}}}}
"""


@pytest.mark.parametrize("error", [Crash, UnavailableError])
def test_a_write_that_fails_is_repeated_and_nothing_is_sealed_until_then(project, error):
    bench = project(PROJECT, now="2026-01-01T10:00Z")
    bench.advance("30m")
    send_kafka(bench, [{"to": "a"}, {"to": "b"}, {}])
    bench.clock.move_to(at("2026-01-01T11:02Z"))

    def fail_after_the_manifest(name, proceed, arguments):
        result = proceed()
        if name == "objects.create" and arguments[0].startswith("_manifests/"):
            raise error("failed")
        return result

    with pytest.raises(error):
        writer.write(intercepted(bench.rt, fail_after_the_manifest), Task("sink", "s"))
    first = manifest(bench, "20260101T100000Z")
    assert catalog.sealed_revisions(bench.rt, "s", [TEN]) == {}
    bench.clock.move_to(at("2026-01-01T11:30Z"))
    writer.write(bench.rt, Task("sink", "s"))
    assert catalog.sealed_revisions(bench.rt, "s", [TEN]) == {TEN.start_ms: 1}
    assert manifest(bench, "20260101T100000Z") == first
    assert sorted(each["key"] for each in first["objects"]) == keys(bench)
    assert first["records"] == 2


def test_a_manifest_is_not_changed_by_a_repeated_or_an_older_call(any_project):
    bench = any_project(PROJECT)
    files = [Published(None, f"out/{n}", n, 10 * n, "jsonl", "none", n) for n in (1, 2)]
    for revision in (1, 2, 2, 1):
        manifests.commit(bench.rt, "s", TEN, revision, manifests.of_objects(files[:revision]))
    assert manifest(bench, "20260101T100000Z") == {
        "revision": 2,
        "records": 3,
        "objects": [{"key": f"out/{n}", "records": n, "bytes": 10 * n} for n in (1, 2)],
    }
