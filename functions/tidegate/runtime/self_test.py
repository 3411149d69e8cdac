"""A function's part in `tidegate doctor`'s probe, and the time of the last tick.

The doctor invokes each function, which tries its stores with its own role and replies with what
failed. It also leaves an item and sends a task for each of its queues. The queue's worker deletes
that item, so a task that comes after the doctor has gone leaves nothing behind.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import msgspec

from tidegate.backends import stored
from tidegate.backends.blobs import WORK_PREFIX
from tidegate.backends.ports import Bucket, Delete, Key, Task
from tidegate.errors import TidegateError, UnavailableError
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import as_message
from tidegate.times import HOUR_MS, SECOND_MS

# The key of the request in a function's event, and of the answer in its reply.
PROBE = "tidegate_probe"

_LAST_TICK = Key("tick")
_WAIT_MAX_MS = 20 * SECOND_MS
_REPLY_MS = 2 * SECOND_MS


class Request(msgspec.Struct, frozen=True):
    id: str
    function: str
    queues: list[str]
    uses_lake: bool
    state_prefix: str | None

    @property
    def lake_key(self) -> str:
        return f"{WORK_PREFIX}.doctor/{self.id}/{self.function}"

    @property
    def state_key(self) -> str:
        """No pipe or workflow has a name that starts with a dot."""
        return f"{self.state_prefix}.doctor/{self.id}/{self.function}"


class Answer(msgspec.Struct, frozen=True):
    """The first step that failed, if one did."""

    step: str = ""
    error: str = ""


def partition_of(probe_id: str) -> str:
    """Its items' sort keys are `QUEUE FUNCTION`."""
    return f"doctor#{probe_id}"


def answer(rt: Runtime, request: Request) -> Answer:
    # Imported here: every cold start loads this module, and few answer a probe.
    from concurrent.futures import ThreadPoolExecutor

    # In a VPC with no route, the SDK's retries would outlast the invocation and lose the answer.
    until_ms = rt.now_ms() + min(_WAIT_MAX_MS, rt.remaining_ms() - _REPLY_MS)
    pool = ThreadPoolExecutor(1)
    try:
        for step, attempt in _steps(rt, request):
            try:
                pool.submit(attempt).result(max(0, until_ms - rt.now_ms()) / SECOND_MS)
            except TimeoutError:
                return Answer(step, "the call timed out")
            except TidegateError as error:
                return Answer(step, str(error))
    finally:
        pool.shutdown(wait=False)
    return Answer()


def _steps(rt: Runtime, request: Request) -> Iterator[tuple[str, Callable[[], object]]]:
    yield "write to the table", partial(_try_table, rt, request)
    if request.uses_lake:
        lake = rt.objects.bucket()
        yield "write to the lake bucket", partial(_try_bucket, lake, request.lake_key)
        yield "delete from the lake bucket", partial(lake.delete, [request.lake_key])
    if request.state_prefix:
        yield "write to the state bucket", partial(_try_bucket, rt.objects.state, request.state_key)
    for queue in request.queues:
        yield f"send to the {queue} queue", partial(_try_queue, rt, request, queue)


def _leave_item(rt: Runtime, key: Key) -> None:
    rt.table.write(stored.put(key, None, expires_ms=rt.now_ms() + HOUR_MS))


def _try_table(rt: Runtime, request: Request) -> None:
    key = Key(partition_of(request.id), f"- {request.function}")
    _leave_item(rt, key)
    rt.table.get(key)
    rt.table.write(Delete(key))


def _try_bucket(bucket: Bucket, key: str) -> None:
    bucket.put(key, b"probe")
    bucket.get(key)


def _try_queue(rt: Runtime, request: Request, queue: str) -> None:
    key = Key(partition_of(request.id), f"{queue} {request.function}")
    _leave_item(rt, key)
    rt.queue.send(queue, [as_message(Task("doctor", request.id, key.sort), hops=1)])


def receive(rt: Runtime, task: Task) -> None:
    # The doctor reports the item that stays. Raising would count as an outage, and come again.
    with suppress(UnavailableError):
        rt.table.write(Delete(Key(partition_of(task.name), task.detail)))


def note_tick(rt: Runtime) -> None:
    rt.table.write(stored.put(_LAST_TICK, rt.now_ms()))


def last_tick_ms(rt: Runtime) -> int:
    """0 if none has ended yet."""
    return stored.load_or(rt.table, _LAST_TICK, 0).value
