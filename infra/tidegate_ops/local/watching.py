"""Notices edits to the project file and to the code beside it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tidegate_ops.project_file import PROJECT_FILE

_CODE_SUFFIXES = (".py", ".sql", ".sh")
# Each look lists every folder this deep, so it must stop short of environments and data.
_FOLDERS_DEEP_MAX = 2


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
        for path in (self._root / PROJECT_FILE, *_code_files(self._root, _FOLDERS_DEEP_MAX)):
            with suppress(OSError):
                status = path.stat()
                marks[path] = (status.st_mtime_ns, status.st_size)
        return marks


def _code_files(folder: Path, folders_deep: int) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.name.endswith(_CODE_SUFFIXES):
                yield Path(entry)
            elif folders_deep and entry.is_dir():
                yield from _code_files(Path(entry), folders_deep - 1)
