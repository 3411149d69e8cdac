"""The promises of the sinks as a whole: their views at any time, and the rest once healed."""

import json
from collections import Counter
from pathlib import Path

from tests.lake.readers import viewed
from tests.simulation import promises
from tests.simulation.repairs.readers import hour_of
from tests.simulation.repairs.world import PIPES
from tests.support.flows import content, keys
from tests.tables import judge
from tidegate.operations import failures, pipes
from tidegate.runtime import repair_lock
from tidegate.sinks import catalog, rewrites
from tidegate.times import HOUR_MS


def check_view(simulation, sink):
    """Not while `columns` may be too narrow for a stored row."""
    simulation.watcher.check()
    if (rows := simulation.watcher.models[sink].rows.values()) and not simulation.stages.is_strict:
        found = viewed(simulation.bench, f'select n, stages from "{sink}"')
        assert _pairs(found) == sorted((row.n, row.stages.number) for row in rows), "a wrong view"


def check_all(simulation):
    watcher, rt = simulation.watcher, simulation.host.rt
    watcher.check()
    assert not repair_lock.is_held(rt), f"a job has not ended: {watcher.job}"
    for name, model in watcher.models.items():
        model.check_whole()
        state = catalog.writer_state(rt, name)
        assert not (state.repair or state.switch or state.rewrite), f"{name} is still held"
        watcher.reached.update("the writer refuses a line" for _ in state.invalid)
        assert not rewrites.SWAPS.values(rt, name), "swaps are left"
        if not model.sink.is_table:
            _check_objects(simulation, name)
        elif model.rows:
            expected = sorted((row.n, row.stages.number) for row in model.rows.values())
            assert _pairs(judge.table_rows(simulation.bench, name)) == expected, "pyiceberg differs"
        _check_revisions(simulation, model)
        check_view(simulation, name)
    _check_counts(simulation)


def check_clean(simulation):
    simulation.watcher.check()
    promises.check_clean(simulation)
    left = [each.key for each in simulation.host.rt.objects.state.list("repairs/")]
    assert not left, f"a job has left work files: {left}"
    simulation.watcher.traces.check_gone()


def _pairs(rows):
    return sorted((row["n"], row["stages"]) for row in rows)


def _check_objects(simulation, sink):
    """So a reader of the directories, or of the manifests, has what our views have."""
    bench, reader = simulation.bench, simulation.watcher.readers[sink]
    stored = list(bench.rt.objects.bucket().list(f"out/{sink}/"))
    assert [each.key for each in stored] == sorted(reader.keys()), f"{sink} has a stray object"
    for key in keys(bench, f"_manifests/{sink}/"):
        manifest, hour = json.loads(content(bench, key)), hour_of(Path(key).stem)
        true = [
            {"key": each.key, "records": len(reader.objects[each.key]), "bytes": each.size_bytes}
            for each in stored
            if hour_of(each.key.split("/")[2]) == hour
        ]
        assert sorted(manifest["objects"], key=lambda each: each["key"]) == true, f"{key} is wrong"
        assert manifest["records"] == sum(each["records"] for each in true), f"{key} miscounts"


def _check_revisions(simulation, model):
    """A key that moves on leaves its earlier period with no new revision."""
    revisions, rows = simulation.watcher.revisions[model.sink.name], model.rows.values()
    open_hour = simulation.clock.now_ms() // HOUR_MS - 1
    for hour in {*revisions, *(row.hour for row in rows if row.hour < open_hour)}:
        _, listed = revisions.get(hour, (0, set()))
        own = {row for row in rows if row.hour == hour}
        assert own <= listed if model.is_keyed else own == listed, f"hour {hour} lacks a revision"


def _check_counts(simulation):
    """An erase changes no count, so its person's orders may still be in any of them."""
    rt, watcher, orders = simulation.host.rt, simulation.watcher, simulation.orders.made
    erased = {job.who for job in watcher.ended if not job.is_dry}
    for name, pipe in pipes.stats(rt)["pipes"].items():
        assert not list(failures.failures(rt, name, failures.Choice())), f"{name} has failures"
        own = [each for each in orders if each["pipe"] == name]
        unsure = sum(each["who"] in erased for each in own)
        assert 0 <= len(own) - pipe["accepted"] - pipe["filtered"] <= unsure, (len(own), pipe)
        assert pipe["quarantined"] >= 0 if unsure else not pipe["quarantined"], pipe
        sinks = [each for each in PIPES if name in PIPES[each]]
        for sink, target in zip(sinks, pipe["targets"], strict=True):
            model = watcher.models[sink]
            assert target["pending"] == 0 <= target["invalid"] <= unsure, target
            assert target["routed"] == target["delivered"] + target["invalid"], target
            landed = Counter(orders[row.n]["pipe"] for row in model.rows.values())[name]
            assert model.is_keyed or 0 <= target["delivered"] - landed <= unsure, (landed, target)
