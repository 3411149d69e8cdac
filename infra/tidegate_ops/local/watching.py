"""Notices edits to the project file and to the Python modules beside it."""

from contextlib import suppress
from pathlib import Path

from tidegate_ops.project_file import PROJECT_FILE


class Watcher:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._taken = self._seen = self._look()

    def has_changed(self) -> bool:
        """True once for each edit, when two looks agree: a file may be half written."""
        before, self._seen = self._seen, self._look()
        if self._seen != before or self._seen == self._taken:
            return False
        self._taken = self._seen
        return True

    def _look(self) -> dict[Path, tuple[int, int]]:
        marks = {}
        for path in (self._root / PROJECT_FILE, *self._root.glob("*.py")):
            with suppress(OSError):
                status = path.stat()
                marks[path] = (status.st_mtime_ns, status.st_size)
        return marks
