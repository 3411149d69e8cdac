from random import Random

import pytest

from tests.support.faults import once, raising
from tests.support.flows import numbers, send_unordered
from tidegate.backends.ports import ConflictError, Task
from tidegate.intake.drainer import drain

PROJECT = """
    name: shop
    pipes:
      p: {source: {type: sqs}, archive: 1d, transform: [{python: "jobs:keep"}], to: [{sink: s}]}
    sinks:
      s: {path: out/, content: $.data.value}
"""
CODE = "def keep(event): return event['data']['value']['n'] and event"
TASK = Task("inbox", "p")


@pytest.mark.parametrize("winner", ["another", "itself"])
def test_a_drainer_that_is_told_it_lost_leaves_exactly_the_committed_blobs(project, winner):
    bench = project(PROJECT, files={"jobs.py": CODE})
    noise = Random(1).randbytes(9000).hex()
    send_unordered(bench, [{"n": 1, "noise": noise}, {"noise": noise}])
    race = {"before": lambda: drain(bench.rt, TASK)}
    lost_answer = {"after": raising(ConflictError("it was tried twice"))}
    with pytest.raises(ConflictError):
        drain(once(bench.rt, "table.write", **(race if winner == "another" else lost_answer)), TASK)
    drain(bench.rt, TASK)
    assert [len(list(bench.rt.objects.state.list(each))) for each in ("inbox/", "failed/")] == [
        1,
        1,
    ]
    bench.advance("6m")
    assert numbers(bench) == [1]
