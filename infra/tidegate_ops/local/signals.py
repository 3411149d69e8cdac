"""Turns Ctrl-C and SIGTERM into a request to stop, or into an interruption."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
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


@contextmanager
def interruptible(cancel: Callable[[], None]) -> Iterator[None]:
    """Ends the block with `KeyboardInterrupt` on Ctrl-C, on SIGTERM or if the terminal closes.

    Python runs no handler while the main thread is in native code, so a thread calls `cancel`.
    """
    others = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL]
    stop, (reader, writer) = Stop(), os.pipe()

    def watch() -> None:
        while number := os.read(reader, 1):
            if number[0] in (signal.SIGINT, *others):
                stop.requested = True
                cancel()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    os.set_blocking(writer, False)
    earlier_fd = signal.set_wakeup_fd(writer)
    for number in others:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in others:
            signal.signal(number, signal.SIG_DFL)
        signal.set_wakeup_fd(earlier_fd)
        os.close(writer)
        watcher.join()
        os.close(reader)
        if stop.requested:
            raise KeyboardInterrupt  # in place of whichever error the cancelled code raised
