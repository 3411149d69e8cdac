from queue import SimpleQueue
from threading import Event

import pytest

from tidegate.backends.ports import Task
from tidegate_ops.local.pool import Pool

SLOW, QUICK = Task("sink", "slow"), Task("sink", "quick")
PATIENCE_S = 60


@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_long_work_holds_up_at_most_its_own_copies(one_at_a_time):
    started, release = SimpleQueue(), Event()

    def work(task, body):
        started.put(body)
        if task == SLOW:
            release.wait(PATIENCE_S)

    def next_started():
        return started.get(timeout=PATIENCE_S)

    pool = Pool(work, threads_max=3, one_at_a_time=one_at_a_time)
    pool.offer(SLOW, "first")
    assert next_started() == "first"
    pool.offer(SLOW, "second")
    if one_at_a_time:
        pool.offer(SLOW, "folded into the second")
    else:
        assert next_started() == "second"
    pool.offer(QUICK, "quick")
    assert next_started() == "quick"
    assert not pool.wait(0)
    release.set()
    if one_at_a_time:
        assert next_started() == "second"
    pool.close()
    pool.offer(QUICK, "too late")
    assert pool.wait(PATIENCE_S)
    assert started.empty()
