"""Imports a project's modules from their source, and knows which have been edited since.

Python matches bytecode to its source by size and by the second, so it can miss a quick edit.
"""

import os
import sys
from importlib import machinery
from pathlib import Path
from types import CodeType

import tidegate
import tidegate_ops
from tidegate.runtime.usercode import forget_modules

Fingerprint = tuple[int, ...] | None

_NOT_THE_PROJECTS = [
    Path(folder).resolve()
    for folder in (sys.prefix, sys.base_prefix, *tidegate.__path__, *tidegate_ops.__path__)
]

_root: Path | None = None
_fingerprints: dict[Path, Fingerprint] = {}  # of each module's file, as it was read


def fingerprint_of(path: Path) -> Fingerprint:
    """It differs after any edit, also one that keeps the file's size and its time."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def use_code(root: Path) -> None:
    """From now on, import the modules under `root` from their source, and no other project's."""
    global _root
    if root == _root:
        return
    if _own_modules():
        forget_code()
    _root = root
    _fingerprints.clear()
    if _finder_for not in sys.path_hooks:
        sys.path_hooks.insert(0, _finder_for)
    for entry in list(sys.path_importer_cache):
        if _is_the_projects(entry):
            del sys.path_importer_cache[entry]


def edited_modules() -> dict[Path, Fingerprint]:
    pairs = ((path, was, fingerprint_of(path)) for path, was in list(_fingerprints.items()))
    return {path: now for path, was, now in pairs if now != was}


def forget_code() -> None:
    """The project's modules are read afresh at their next import."""
    _fingerprints.clear()
    forget_modules(_own_modules())


class _SourceLoader(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        _fingerprints[Path(self.path)] = fingerprint_of(Path(self.path))
        return self.source_to_code(self.get_data(self.path), self.path)


def _finder_for(entry: str) -> machinery.FileFinder:
    if not (_is_the_projects(entry) and Path(entry).is_dir()):
        raise ImportError("the next hook takes this entry")
    return machinery.FileFinder(
        entry,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_SourceLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def _is_the_projects(entry: str) -> bool:
    """A project's folder may hold Python itself, Tidegate, or libraries that pip put there."""
    folder = Path(os.path.normpath(Path(entry).absolute()))
    if _root is None or not folder.is_relative_to(_root):
        return False
    below_root = (each for each in (folder, *folder.parents) if _root in each.parents)
    is_library = any(any(each.glob("*.dist-info")) for each in below_root)
    return not is_library and not any(
        folder.is_relative_to(each) for each in _NOT_THE_PROJECTS if _root in each.parents
    )


def _own_modules() -> list[str]:
    return [
        name
        for name, module in list(sys.modules.items())
        if isinstance(getattr(module, "__dict__", {}).get("__loader__"), _SourceLoader)
    ]
