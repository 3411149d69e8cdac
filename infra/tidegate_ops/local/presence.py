"""Lets other commands know that a project's work is being done. A lock ends with its process."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tidegate.backends.embedded.folder import locked, make_private

_DEV = "dev.lock"
_COMMAND = "command.lock"


def dev_running(folder: Path) -> AbstractContextManager[None]:
    return _holding(folder, _DEV)


def command_running(folder: Path) -> AbstractContextManager[None]:
    """For any other command that may run nodes, such as `run`, `advance` or `console`."""
    return _holding(folder, _COMMAND)


def is_dev_running(folder: Path) -> bool:
    return _is_held(folder, _DEV)


def is_anything_running(folder: Path) -> bool:
    return _is_held(folder, _DEV) or _is_held(folder, _COMMAND)


@contextmanager
def _holding(folder: Path, name: str) -> Iterator[None]:
    make_private(folder)
    with (folder / name).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


def _is_held(folder: Path, name: str) -> bool:
    try:
        # Commands check one at a time, or one would mistake another's check for a holder.
        with locked(folder), (folder / name).open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
