"""Lets other commands know that `dev` is doing a project's work. The lock ends with its process."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidegate.backends.embedded.folder import locked, make_private

_FILE = "dev.lock"


@contextmanager
def dev_running(folder: Path) -> Iterator[None]:
    make_private(folder)
    with (folder / _FILE).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


def is_dev_running(folder: Path) -> bool:
    try:
        # Commands check one at a time, or one would mistake another's lock for that of `dev`.
        with locked(folder), (folder / _FILE).open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
