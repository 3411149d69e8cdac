"""Works on the embedded queues in the background, as Lambda's mappings would."""

import threading
import time

from tidegate.backends.ports import Wake
from tidegate.dispatch import dispatch
from tidegate.errors import UnavailableError
from tidegate.observability import logger
from tidegate.times import SECOND_MS
from tidegate.work import QUEUES, open_envelope
from tidegate_ops.local.host import Host
from tidegate_ops.local.pool import Pool

# Each queue has its own threads, so a long step or poll holds up no delivery or sink.
_THREADS_MAX = {"delivery": 8, "sink": 4, "step": 16, "poller": 256}
# On the other queues one wake may be in hand for minutes, while its next copy has other work.
_ONE_AT_A_TIME = ("delivery", "sink")

_IDLE_S = 0.02
_TAKE_MESSAGES = 1000
# The tick comes every second here, which is too often to repeat work that fails.
_REST_MS = 5 * SECOND_MS


class Workers:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._pools = {
            queue: Pool(
                self._work, threads_max=_THREADS_MAX[queue], one_at_a_time=queue in _ONE_AT_A_TIME
            )
            for queue in QUEUES
        }
        self._resting_until_ms: dict[Wake, int] = {}
        self._stopping = threading.Event()
        self._worked = threading.Event()
        self._pump = threading.Thread(target=self._hand_out, daemon=True)

    def start(self) -> None:
        self._pump.start()

    def stop(self, grace_s: float) -> bool:
        """Whether all the work in hand ended within the grace."""
        until = time.monotonic() + grace_s
        self._stopping.set()
        for pool in self._pools.values():
            pool.close()
        self._pump.join(grace_s)
        return all(pool.wait(max(0, until - time.monotonic())) for pool in self._pools.values())

    def _hand_out(self) -> None:
        while not self._stopping.is_set():
            self._worked.clear()
            try:
                for queue, body in self._host.store.queue.take(QUEUES, _TAKE_MESSAGES):
                    self._pools[queue].offer(open_envelope(body).wake, body)
            except (UnavailableError, ValueError) as error:
                logger.warning("The queues cannot be read", reason=str(error))
                self._stopping.wait(_REST_MS / SECOND_MS)
            # Work that has just ended has often sent the next message.
            self._worked.wait(_IDLE_S)

    def _work(self, wake: Wake, body: str) -> None:
        rt = self._host.rt
        if self._resting_until_ms.get(wake, 0) > rt.now_ms():
            return
        self._resting_until_ms.pop(wake, None)
        if dispatch(rt, {"message": body}):
            self._resting_until_ms[wake] = rt.now_ms() + _REST_MS
        self._worked.set()
