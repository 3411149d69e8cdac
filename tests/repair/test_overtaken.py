"""Workers that a repair has overtaken: what they read, and what they leave."""

from random import Random

import pytest

from tests.repair.erase.scenes import ANN, HOURLY, erase, text, traces
from tests.repair.replay.shop import Shop, order
from tests.support.faults import Crash, once, raising
from tests.support.flows import send_kafka, send_unordered
from tidegate.backends.ports import ConflictError, Task
from tidegate.delivery.collector import collect
from tidegate.intake.drainer import drain
from tidegate.operations import rewrites


def test_the_work_files_of_a_killed_replays_worker_are_swept(project):
    shop = Shop(project)
    shop.land(order(1))
    job = shop.start()

    def kill():
        rewrites.kill_repair(shop.rt, job["id"])
        assert shop.finish(job)["status"] == "refused"

    shop.work(once(shop.rt, "objects.create", before=kill))
    assert list(shop.rt.objects.state.list("repairs/"))
    shop.bench.advance("25h")
    assert not list(shop.rt.objects.state.list("repairs/"))


@pytest.mark.parametrize("dies", [False, True])
def test_the_failures_that_an_overtaken_drainer_stores_after_an_erase_go_again(project, dies):
    bench = project(text(f"{HOURLY}, time: $.data.value.at"))
    send_unordered(bench, [{"email": ANN, "pad": Random(1).randbytes(5000).hex()}])

    def overtake():
        bench.advance("10m")
        assert (erase(bench)["failures"], traces(bench)) == (1, [])

    rt = once(bench.rt, "objects.put", before=overtake)
    with pytest.raises(Crash if dies else ConflictError):
        drain(once(rt, "table.write", before=raising(Crash)) if dies else rt, Task("inbox", "p"))
    assert any(each.startswith("state/failed/") for each in traces(bench)) == dies
    bench.advance("49h")
    assert traces(bench) == []


def test_a_collector_that_finds_its_entry_cleared_by_an_erase_just_gives_way(project):
    slow = 'slow: {path: "slow/", roll: {window: 15m}}'
    bench = project(text(HOURLY, "archive: 30d", to="{sink: slow}", sinks=slow))
    send_kafka(bench, [{"email": ANN, "pad": Random(1).randbytes(5000).hex()}])
    with pytest.raises(ConflictError):
        collect(once(bench.rt, "objects.get", before=lambda: erase(bench)), Task("journal", "p"))
