"""Works on the embedded queues in the background, as Lambda's mappings would."""

import threading
import time
from collections.abc import Callable, Sequence

from tidegate.backends.ports import QUEUES, Message, Task
from tidegate.errors import UnavailableError
from tidegate.handlers.dispatch import dispatch
from tidegate.observability import logger
from tidegate.runtime.tasks import open_envelope
from tidegate.times import SECOND_MS
from tidegate_ops.local.clock import working_on
from tidegate_ops.local.host import Host
from tidegate_ops.local.pool import Pool

# Each queue has its own threads, so a long step or poll holds up no delivery or sink.
_THREADS_MAX = {"delivery": 8, "sink": 4, "step": 16, "poller": 256, "repair": 1, "alerts": 1}
# On the other queues one task may run for minutes, while its next copy has other work.
_ONE_AT_A_TIME = ("delivery", "sink", "alerts")

_IDLE_S = 0.05
_TAKE_MESSAGES = 1000
# The tick comes every second here, which is too often to repeat work that fails.
_BACKOFF_MS = 5 * SECOND_MS


class Workers:
    def __init__(self, host: Host, before_work: Callable[[Task], None]) -> None:
        self._host = host
        self._before_work = before_work
        self._pools = {
            queue: Pool(
                self._work, threads_max=_THREADS_MAX[queue], one_at_a_time=queue in _ONE_AT_A_TIME
            )
            for queue in QUEUES
        }
        self._retry_at_ms: dict[Task, int] = {}
        self._stopping = threading.Event()
        self._pump = threading.Thread(target=self._hand_out, daemon=True)

    def start(self) -> None:
        self._pump.start()

    def send(self, queue: str, messages: Sequence[Message]) -> None:
        """The queue port. An undelayed message skips the disk, which saves a webhook a sync."""
        for message in messages:
            if not message.delay_ms:
                self._offer(queue, message.body)
        if delayed := [message for message in messages if message.delay_ms]:
            self._host.store.queue.send(queue, delayed)

    def stop(self, grace_s: float) -> bool:
        """Whether all the running tasks ended within `grace_s`."""
        until = time.monotonic() + grace_s
        self._stopping.set()
        for pool in self._pools.values():
            pool.close()
        self._pump.join(grace_s)
        return all(pool.wait(max(0, until - time.monotonic())) for pool in self._pools.values())

    def _hand_out(self) -> None:
        """Passes on the stored messages: the delayed ones, and those of other commands."""
        while not self._stopping.wait(_IDLE_S):
            try:
                for queue, body in self._host.store.queue.take(QUEUES, _TAKE_MESSAGES):
                    self._offer(queue, body)
            except (UnavailableError, ValueError) as error:
                logger.warning("The queues cannot be read", reason=str(error))
                self._stopping.wait(_BACKOFF_MS / SECOND_MS)

    def _offer(self, queue: str, body: str) -> None:
        self._pools[queue].offer(open_envelope(body).task, body)

    def _work(self, task: Task, body: str) -> None:
        clock = self._host.clock
        if self._retry_at_ms.get(task, 0) > clock.now_ms():
            return
        self._retry_at_ms.pop(task, None)
        self._before_work(task)
        with working_on(clock, to_move=False):
            if dispatch(self._host.rt, {"message": body}):
                self._retry_at_ms[task] = clock.now_ms() + _BACKOFF_MS
