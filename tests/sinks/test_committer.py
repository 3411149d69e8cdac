"""The writer keeps its side of the committer's contract, and manifests keep theirs."""

import pytest

from tests.support.bench import at
from tests.support.faults import Crash
from tests.support.flows import KAFKA, keys, manifest, send_kafka
from tidegate.backends.ports import Task
from tidegate.errors import UnavailableError
from tidegate.lake.periods import Period
from tidegate.sinks import catalog, writer
from tidegate.sinks.manifests import Manifests
from tidegate.sinks.state import Published

TEN = Period(at("2026-01-01T10:00Z"), at("2026-01-01T11:00Z"))
PROJECT = f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, to: [{{sink: s}}]}}
    sinks:
      s: {{path: "out/{{dd}}/{{HH}}/{{$.data.value.to}}/", roll: {{window: 1440m}}}}
"""


class Recorder:
    """A committer that fails once, just after it has noted the call of that name."""

    def __init__(self, failing=None, error=None):
        self.calls, self._failures = [], {failing: error}

    def commit_files(self, files):
        self._note("files", dict(files))

    def commit_period(self, period, revision, files):
        self._note("period", period, revision, list(files))

    def _note(self, name, *arguments):
        self.calls.append((name, *arguments))
        if error := self._failures.pop(name, None):
            raise error


@pytest.fixture
def bench(project):
    """Two valid records and an invalid one, in an hour that is due to be sealed."""
    bench = project(PROJECT, now="2026-01-01T10:00Z")
    bench.advance("30m")
    send_kafka(bench, [{"to": "a"}, {"to": "b"}, {}])
    bench.clock.move_to(at("2026-01-01T11:02Z"))
    return bench


def write(bench, committer):
    writer.write(bench.rt, Task("sink", "s"), lambda rt, sink: committer)


def test_a_committer_is_told_of_valid_files_and_then_of_their_period(bench):
    recorder = Recorder()
    write(bench, recorder)
    bench.clock.move_to(at("2026-01-02T10:31Z"))
    write(bench, recorder)
    [files] = [call[1] for call in recorder.calls if call[0] == "files"]
    assert sorted(file.key for file in files.values()) == keys(bench)
    assert (len(files), len(keys(bench, "invalidRuleData/"))) == (2, 1)
    assert recorder.calls[1] == ("period", TEN, 1, [files[number] for number in sorted(files)])
    assert keys(bench, "_manifests/") == []


@pytest.mark.parametrize("error", [Crash, UnavailableError])
@pytest.mark.parametrize("name", ["files", "period"])
def test_a_call_that_fails_is_repeated_and_nothing_is_sealed_until_then(bench, name, error):
    recorder = Recorder(name, error("failed"))
    with pytest.raises(error):
        write(bench, recorder)
    assert catalog.sealed_revisions(bench.rt, "s", [TEN]) == {}
    bench.clock.move_to(at("2026-01-01T11:30Z"))
    write(bench, recorder)
    first, second = (call for call in recorder.calls if call[0] == name)
    assert first == second
    assert catalog.sealed_revisions(bench.rt, "s", [TEN]) == {TEN.start_ms: 1}


def test_a_manifest_is_not_changed_by_a_repeated_or_an_older_call(any_project):
    bench = any_project(PROJECT)
    files = [Published(None, f"out/{n}", n, 10 * n, "jsonl", "none", n) for n in (1, 2)]
    for revision in (1, 2, 2, 1):
        Manifests(bench.rt, "s").commit_period(TEN, revision, files[:revision])
    assert manifest(bench, "20260101T100000Z") == {
        "revision": 2,
        "records": 3,
        "objects": [{"key": f"out/{n}", "records": n, "bytes": 10 * n} for n in (1, 2)],
    }
