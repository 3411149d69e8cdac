"""Notices edits to the project's files, to those that they name, and to the code beside them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tidegate_ops.file_patterns import included_files
from tidegate_ops.local.code import Fingerprint, edited_modules, fingerprint_of
from tidegate_ops.project_file import PROJECT_FILE, named_files

_CODE_SUFFIXES = (".py", ".sql", ".sh")
# Each snapshot lists every folder this deep, so it must stop short of environments and data. Deeper
# files are watched once they are named or imported.
_FOLDERS_DEEP_MAX = 2


class _Snapshot(NamedTuple):
    files: dict[Path, Fingerprint]
    modules: dict[Path, Fingerprint]  # those that are imported, and have been edited since


class Watcher:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._accept()

    def _accept(self) -> None:
        self._named, self._patterns = named_files(self._root)
        self._accepted = self._seen = self._snapshot()

    def has_changed(self) -> bool:
        """True once for each edit, when two snapshots agree: a file may be half written."""
        before, self._seen = self._seen, self._snapshot()
        is_new = self._seen.files != self._accepted.files or self._are_new(self._seen.modules)
        if has_changed := is_new and self._seen == before:
            self._accept()
        return has_changed

    def has_changed_a_module(self) -> bool:
        """As `has_changed`, but at once, and only for the modules that are imported."""
        if has_changed := self._are_new(edited_modules()):
            self._accept()
        return has_changed

    def _are_new(self, modules: dict[Path, Fingerprint]) -> bool:
        return not modules.items() <= self._accepted.modules.items()

    def _snapshot(self) -> _Snapshot:
        root = self._root
        own = (root / name for name in (PROJECT_FILE, *included_files(root, self._patterns)))
        paths = {*own, *self._named, *_code_files(root, _FOLDERS_DEEP_MAX)}
        return _Snapshot({path: fingerprint_of(path) for path in paths}, edited_modules())


def _code_files(folder: Path, folders_deep: int) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.name.endswith(_CODE_SUFFIXES):
                yield Path(entry)
            elif folders_deep and entry.is_dir():
                yield from _code_files(Path(entry), folders_deep - 1)
