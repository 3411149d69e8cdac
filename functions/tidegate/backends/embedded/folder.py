"""The store's folder, which holds unmasked records and which several processes use at once."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidegate.observability import logger


def make_private(folder: Path) -> None:
    """Make the folder if it is missing, and close it to everyone but its owner."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    restrict(folder, 0o700)


def restrict(path: Path, mode: int) -> None:
    if stat.S_IMODE(path.stat().st_mode) != mode:
        try:
            path.chmod(mode)
        except PermissionError:
            logger.warning(f"{path} is open to other users; its owner can run chmod {mode:o} on it")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold it briefly, and do not nest it: a second lock of the folder waits for the first."""
    with opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
