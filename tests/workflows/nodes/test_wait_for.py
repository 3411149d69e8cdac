from tidegate.workflows.nodes import executors
from tidegate.workflows.nodes.contract import Succeeded


def test_it_waits_until_the_object_is_there(bench, attempt):
    node = attempt({"wait_for": {"object": "s3://drop/${v}/done"}}, params={"v": "../y"})
    waiting = executors.start(bench.rt, node)
    assert waiting.check_at_ms == bench.rt.now_ms() + 60_000
    bench.rt.objects.bucket("drop").put("..%2Fy/done", b"ok")
    found = Succeeded({"path": "s3://drop/..%2Fy/done", "bytes": 2})
    assert executors.poll(bench.rt, node, waiting.token) == found


def test_it_gives_up_at_its_timeout(bench, attempt):
    deadline_ms = bench.rt.now_ms() + 30_000
    node = attempt({"wait_for": {"object": "done"}, "timeout": "30s"}, deadline_ms=deadline_ms)
    waiting = executors.start(bench.rt, node)
    assert waiting.check_at_ms == deadline_ms
    bench.clock.move_to(deadline_ms)
    assert executors.poll(bench.rt, node, waiting.token).error.startswith("timed out after 30s")
