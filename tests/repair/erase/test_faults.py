"""An erase under crashes, outages and workers that wake up after another has finished.

`ERASE_FAULTS=all` puts a fault of each kind at every call in turn, which takes half an hour.
"""

import os
from contextlib import suppress
from itertools import product
from random import Random

import pytest

from tests.repair.erase.scenes import ANN, IS_ANN, counts, ended, people, selected, text, traces
from tests.support.faults import WRITES, Crash, intercepted
from tests.support.flows import manifest, send_kafka, target_counts
from tidegate.backends.ports import ConflictError
from tidegate.errors import TidegateError, UnavailableError
from tidegate.operations import rewrites
from tidegate.repair import jobs, worker
from tidegate.times import MINUTE_MS

_COMMON = "content: $.data.value, columns: {n: bigint}"
# Each with what an erase of it counts.
SCENES = {
    "objects": ('path: "out/{yyyy}{MM}{dd}{HH}/{$.data.value.email}"', (3, 3, 4, 1)),
    "parquet": ('path: "out/{yyyy}{MM}{dd}{HH}", format: parquet', (3, 3, 4, 1)),
    "table": ("table: t, period: hour, key: n", (3, 3, 4, 1)),
}
_WORK_PLACES = ("buckets/data/.tmp/", "buckets/data/_tables/", "state/archive/")
_CASES = [("parquet", "frozen", [100])]
if os.environ.get("ERASE_FAULTS") == "all":
    _CASES = list(product(SCENES, ["crash", "outage", "late", "frozen"], [range(1, 1000)]))


def begun(project, sink):
    bench = project(text(f"{sink}, {_COMMON}", "archive: 1d"), now="2026-01-01T00:59Z")
    padding = {"pad": Random(1).randbytes(5000).hex()}
    invalid = [{"n": "?", "email": each} | padding for each in (ANN, "c")]
    send_kafka(bench, [*people("a", ANN, ANN), *invalid])
    bench.advance("4m")
    send_kafka(bench, people(ANN, "b", start=5), offset=5)
    return bench, rewrites.start_erase(bench.rt, "s", IS_ANN)


def require_erased(bench, started, expected):
    result = ended(bench, started)["result"]
    assert (counts(result), traces(bench)) == (expected, [])
    assert [row["n"] for row in selected(bench)] == [0, 6]
    sealed = manifest(bench, "20260101T000000Z")
    assert (sealed["revision"], sealed["records"]) == (2, 1)
    assert target_counts(bench) == {"routed": 7, "delivered": 5, "invalid": 2}


def pass_the_lease(bench):
    bench.clock.move_to(bench.clock.now_ms() + 16 * MINUTE_MS)


def work_with(bench, fault, number):
    """Returns whether the worker came as far as its call of that number."""
    calls = []

    def around(name, proceed, arguments):
        if fault in ("crash", "outage") and name.partition(".")[2] not in WRITES:
            return proceed()
        calls.append(name)
        if len(calls) != number:
            return proceed()
        if fault == "late":
            bench.clock.move_to(bench.clock.now_ms() + 11 * MINUTE_MS)
            return proceed()
        if fault == "frozen":
            pass_the_lease(bench)
            ended(bench, rewrites.newest(bench.rt, 1)[0])
            return proceed()
        proceed()
        raise Crash if fault == "crash" else UnavailableError("no answer")

    with suppress(Crash, TidegateError):
        worker.work(intercepted(bench.rt, around), jobs.TASK)
    pass_the_lease(bench)
    return len(calls) >= number


@pytest.mark.parametrize("scene", ["objects", "table"])
def test_it_goes_on_after_crash_upon_crash_and_counts_each_row_once(project, scene):
    sink, expected = SCENES[scene]
    bench, started = begun(project, sink)
    random = Random(scene)
    while work_with(bench, random.choice(["crash", "outage"]), random.randint(10, 24)):
        pass
    require_erased(bench, started, expected)


def test_a_worker_that_wakes_does_not_put_back_an_object_that_has_gone(project):
    bench = project(text())
    send_kafka(bench, people(ANN))
    started = rewrites.start_erase(bench.rt, "s", IS_ANN)

    def around(name, proceed, arguments):
        if name != "objects.create":
            return proceed()
        key, content = arguments[0], list(arguments[1])
        pass_the_lease(bench)
        assert ended(bench, started)["result"]["rows"] == 1
        return bench.rt.objects.bucket().create(key, content)

    with pytest.raises(ConflictError):
        worker.work(intercepted(bench.rt, around), jobs.TASK)
    assert traces(bench) == []


@pytest.mark.parametrize(("scene", "fault", "numbers"), _CASES)
def test_a_fault_at_one_call(project, scene, fault, numbers):
    sink, expected = SCENES[scene]
    for number in numbers:
        print(f"at call {number}")
        bench, started = begun(project, sink)
        is_reached = work_with(bench, fault, number)
        if is_reached and fault == "frozen" and (left := traces(bench)):
            # What a worker wrote on waking, and could not commit, is for the sweeps.
            assert all(each.startswith(_WORK_PLACES) for each in left)
            bench.advance("15d" if scene == "table" else "2d")
        require_erased(bench, started, expected)
        bench.close()
        if not is_reached:
            break
