"""The local clock that `--now` sets and `advance` moves, kept between commands."""

from dataclasses import dataclass
from pathlib import Path

from tidegate.backends.clocks import ManualClock
from tidegate.errors import UsageError

_FILE = "clock"


@dataclass
class SavedClock(ManualClock):
    """Saved as it moves, so that an interrupted `advance` goes on from where it was."""

    folder: Path

    def move_to(self, time_ms: int) -> None:
        super().move_to(time_ms)
        self.save()

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{_FILE}.new"
        draft.write_text(str(self.time_ms))
        draft.replace(self.folder / _FILE)


def saved_clock(folder: Path) -> SavedClock | None:
    path = folder / _FILE
    try:
        return SavedClock(int(path.read_text()), folder)
    except FileNotFoundError:
        return None
    except ValueError:
        raise UsageError(f"{path} does not hold a time; set it again with --now") from None


def set_clock(folder: Path, time_ms: int) -> SavedClock:
    clock = SavedClock(time_ms, folder)
    clock.save()
    return clock


def return_to_wall_clock(folder: Path) -> None:
    (folder / _FILE).unlink(missing_ok=True)
