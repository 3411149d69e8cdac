"""The local clock that `--now` sets and `advance` moves, kept between commands."""

import fcntl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tidegate.backends.clocks import ManualClock
from tidegate.backends.embedded.folder import locked, make_private
from tidegate.backends.ports import Clock
from tidegate.errors import UsageError
from tidegate.observability import logger

_FILE = "clock"


@dataclass
class SavedClock(ManualClock):
    """Saved as it moves, so that an interrupted `advance` goes on from where it was."""

    folder: Path

    def move_to(self, time_ms: int) -> None:
        super().move_to(time_ms)
        with locked(self.folder):
            saved = saved_clock(self.folder)
            if saved is None or saved.time_ms < self.time_ms:
                _save(self)


def saved_clock(folder: Path) -> SavedClock | None:
    path = folder / _FILE
    try:
        return SavedClock(int(path.read_text()), folder)
    except FileNotFoundError:
        return None
    except ValueError:
        raise UsageError(f"{path} does not hold a time; set it again with --now") from None


def set_clock(folder: Path, time_ms: int) -> SavedClock:
    make_private(folder)
    clock = SavedClock(time_ms, folder)
    with locked(folder):
        _save(clock)
    return clock


def return_to_wall_clock(folder: Path) -> None:
    (folder / _FILE).unlink(missing_ok=True)


def _save(clock: SavedClock) -> None:
    temporary = clock.folder / f"{_FILE}.new"
    temporary.write_text(str(clock.time_ms))
    temporary.replace(clock.folder / _FILE)


@contextmanager
def clock_lock(folder: Path, *, to_move: bool) -> Iterator[None]:
    """Many commands may work while the clock stands still, but one that moves it works alone.

    A jump would end the leases of the others' work, which would then be done twice.
    """
    make_private(folder)
    mode = fcntl.LOCK_EX if to_move else fcntl.LOCK_SH
    with (folder / f"{_FILE}.lock").open("a") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if sys.stderr.isatty():
                logger.warning("Waiting for another command that is working on the local clock")
            fcntl.flock(file, mode)
        yield


@contextmanager
def working_on(clock: Clock, *, to_move: bool) -> Iterator[None]:
    """Hold `clock_lock`, if other commands share this clock, and catch up with them."""
    if not isinstance(clock, SavedClock):
        yield
        return
    with clock_lock(clock.folder, to_move=to_move):
        if saved := saved_clock(clock.folder):
            clock.time_ms = max(clock.time_ms, saved.time_ms)
        yield
