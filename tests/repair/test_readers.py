"""A reader that a replay or an erase overtakes gives one whole answer."""

import json
import re

import pytest

from tests.support.bench import at
from tests.support.faults import intercepted
from tests.support.flows import KAFKA, send_kafka
from tidegate.backends.ports import MissingObjectError, Task
from tidegate.operations import query, rewrites, runs
from tidegate.repair import worker
from tidegate.repair.jobs import TASK
from tidegate.workflows.dependencies.late_runs import on_sealed
from tidegate.workflows.nodes import lake
from tidegate.workflows.nodes.locations import Location, Selection

DIRECTORY = 'path: "out/{yyyy}{MM}{dd}/{$.data.value.to}/"'
TABLE = "table: t, period: day"
SUM = "select sum(n)::int as n from s"
STEPS = """
def tenfold(event):
    event["data"]["value"]["n"] *= 10
    return event

def total(ctx):
    return [{"n": sum(row["n"] for row in ctx.read("s"))}]
"""


def shop(sink, transform="[]"):
    return f"""
    name: shop
    pipes:
      p: {{source: {KAFKA}, archive: 30d, to: [{{sink: s}}], transform: {transform}}}
    sinks:
      s: {{{sink}, content: $.data.value}}
    workflows:
      sql: {{after: [{{sink: s, match: previous_day}}], nodes: {{a: {{sql: "{SUM}"}}}}}}
      python: {{after: [{{sink: s, match: previous_day}}], nodes: {{a: {{python: "steps:total"}}}}}}
      view: {{nodes: {{a: {{python: "steps:total", read: {{s: {{sink: s, periods: all}}}}}}}}}}
    """


def filled(project, sink):
    """Its rows add up to 70, and would to 7 by today's pipe."""
    bench = project(shop(sink, "[{python: 'steps:tenfold'}]"), files={"steps.py": STEPS})
    send_kafka(bench, [{"n": 1, "to": "a"}, {"n": 2, "to": "b"}, {"n": 4, "to": "c"}])
    bench.advance("25h")
    bench.redeploy(shop(sink))
    return bench


def replay(rt):
    return rewrites.start_replay(rt, "s", at("2026-01-01"), at("2026-01-01"))


def erase(rt):
    return rewrites.start_erase(rt, "s", "\"to\" <> 'b'")


def overtaken(bench, start, reads):
    """The whole job is done just before the reader's fetch of that number."""
    plain, fetched = bench.rt, []

    def around(name, proceed, arguments):
        if name.startswith("objects.") and re.fullmatch(r"out/2.*|.*\.parquet", str(arguments[0])):
            fetched.append(name)
            if len(fetched) == reads:
                job = start(plain)
                # An erase ends only once the workflows have heard of it.
                worker.work(plain, TASK)
                on_sealed(plain, Task("sealed", "s"))
                worker.work(plain, TASK)
                assert rewrites.status(plain, job["id"])["status"] == "succeeded"
        return proceed()

    return intercepted(bench.host.base, around)


@pytest.mark.parametrize(
    ("reader", "sink", "start", "reads", "total"),
    [
        ("query", DIRECTORY, erase, 2, 20),
        ("sql", DIRECTORY, replay, 2, 7),
        ("sql", TABLE, erase, 1, 20),
        ("python", DIRECTORY, replay, 2, 7),
        ("python", TABLE, erase, 1, 20),
        ("view", DIRECTORY, replay, 2, 7),
    ],
)
def test_it_lists_and_fetches_again(project, reader, sink, start, reads, total):
    bench = filled(project, sink)
    base = overtaken(bench, start, reads)
    if reader == "query":
        with query.run(base.lasting(), SUM, note=lambda text: None) as result:
            assert list(map(json.loads, result.rows)) == [{"n": total}]
        return
    run = runs.start_run(bench.rt, reader, at_ms=at("2026-01-02"))["id"]
    bench.host.base = base
    while bench.host.work_once(["step"]):
        pass
    node = runs.show_run(bench.rt, run)["nodes"]["a"]
    assert (node["status"], node["attempts"], node["output"]) == ("succeeded", 1, [{"n": total}])


def test_an_object_that_is_lost_is_still_an_error(project):
    bench = filled(project, DIRECTORY)
    bench.rt.objects.bucket().delete([lake.all_objects(bench.rt, "s")[0].key])
    with pytest.raises(MissingObjectError), query.run(bench.rt, SUM, note=print):
        pass


def test_a_path_has_the_old_objects_or_the_new_at_each_step_of_a_replay(project):
    bench = filled(project, DIRECTORY)
    bucket, totals, most = bench.rt.objects.bucket(), [], []

    def look(name, proceed, arguments):
        result = proceed()
        objects, _ = lake.selected_objects(bench.rt, Selection(Location(None, "out/")))
        totals.append(sum(json.loads(bucket.get(each.key))["n"] for each in objects))
        most.append(len(list(bucket.list("out/"))))
        return result

    replay(bench.rt)
    worker.work(intercepted(bench.rt, look), TASK)
    assert (set(totals), totals == sorted(totals, reverse=True), max(most)) == ({70, 7}, True, 6)
