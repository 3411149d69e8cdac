"""Gives `multiprocessing` its semaphores on Lambda, which has no /dev/shm to keep them in.

Each Python that a deployed node starts runs this first. dbt, for one, cannot start without them.
A semaphore here is a named pipe, and its value is the number of bytes in that.
"""

import _multiprocessing
import errno
import fcntl
import os
import select
import sys
import termios
import time
from _thread import get_ident

_RECURSIVE_MUTEX = 0
_FOLDER = os.environ.get("TMPDIR") or "/tmp"


class SemLock:
    """As `_multiprocessing.SemLock`."""

    SEM_VALUE_MAX = 32_767  # as on macOS, and well within what a pipe holds
    handle = -1
    name: str | None

    def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
        if not 0 <= value <= self.SEM_VALUE_MAX:
            raise OSError(errno.EINVAL, f"a semaphore holds at most {self.SEM_VALUE_MAX}")
        os.mkfifo(_path(name), 0o600)
        self._open(kind, maxvalue, name)
        os.write(self.handle, bytes(value))
        if unlink:
            sem_unlink(name)
            self.name = None

    @classmethod
    def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str) -> "SemLock":
        """In a process that was spawned, not forked."""
        rebuilt = cls.__new__(cls)
        rebuilt._open(kind, maxvalue, name)
        return rebuilt

    def _open(self, kind: int, maxvalue: int, name: str) -> None:
        self.kind, self.maxvalue, self.name = kind, maxvalue, name
        self._held, self._holder = 0, 0
        self._close = os.close  # the module may be gone by the time of `__del__`
        self.handle = os.open(_path(name), os.O_RDWR | os.O_NONBLOCK)

    def __del__(self) -> None:
        if self.handle >= 0:
            self._close(self.handle)

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        if self.kind == _RECURSIVE_MUTEX and self._is_mine():
            self._held += 1
            return True
        ends_s = None if timeout is None else time.monotonic() + timeout
        while not self._take():
            left_ms = None if ends_s is None else (ends_s - time.monotonic()) * 1000
            if not block or (left_ms is not None and left_ms <= 0):
                return False
            watched = select.poll()
            watched.register(self.handle, select.POLLIN)
            watched.poll(left_ms)
        self._holder = get_ident()
        self._held += 1
        return True

    def _take(self) -> bool:
        try:
            return bool(os.read(self.handle, 1))
        except BlockingIOError:
            return False

    def release(self) -> None:
        if self.kind == _RECURSIVE_MUTEX and not self._is_mine():
            raise AssertionError("the lock is not held by this thread")
        if self._get_value() >= self.maxvalue:
            raise ValueError("the lock or semaphore was released more often than it was acquired")
        self._held -= 1
        if self.kind != _RECURSIVE_MUTEX or not self._held:
            os.write(self.handle, b"\0")

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        self.release()

    def _count(self) -> int:
        return self._held

    def _is_mine(self) -> bool:
        return self._held > 0 and self._holder == get_ident()

    def _get_value(self) -> int:
        return int.from_bytes(fcntl.ioctl(self.handle, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _is_zero(self) -> bool:
        return not self._get_value()

    def _after_fork(self) -> None:
        self._held = 0


def sem_unlink(name: str) -> None:
    os.unlink(_path(name))  # noqa: PTH108 (pathlib would slow every start)


def _path(name: str) -> str:
    return f"{_FOLDER}/semaphore-{name.lstrip('/')}"


vars(_multiprocessing).update(SemLock=SemLock, sem_unlink=sem_unlink)
