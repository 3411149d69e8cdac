"""Turns Ctrl-C and SIGTERM into a request to stop."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_S = 0.05


class Stop:
    # A plain flag: a signal's handler must take no lock, as setting an Event would.
    requested = False

    def wait(self, timeout_s: float = float("inf")) -> bool:
        """Whether a stop was asked for within that time."""
        until = time.monotonic() + timeout_s
        while not self.requested and time.monotonic() < until:
            time.sleep(_POLL_S)
        return self.requested


@contextmanager
def stop_signals() -> Iterator[Stop]:
    stop = Stop()

    def request(*_: object) -> None:
        stop.requested = True

    earlier = {number: signal.signal(number, request) for number in _SIGNALS}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
