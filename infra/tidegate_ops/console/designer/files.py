"""Reads and saves the project's files, and never overwrites a change made elsewhere."""

import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tidegate.errors import TidegateError, UsageError
from tidegate.loader.tree import BOM, FILE_BYTES_MAX, LINE_BREAK
from tidegate_ops.console.designer.lines import newline_of

_saving = threading.Lock()


class Opened(NamedTuple):
    text: str  # with its byte order mark and its own line endings
    version: str  # empty if there is no such file yet


def open_file(root: Path, name: str) -> Opened:
    try:
        with _inside(root, name).open("rb") as file:
            data = file.read(FILE_BYTES_MAX + 1)
        _require_size(name, data)
        return Opened(data.decode(), _version(data))
    except FileNotFoundError:
        return Opened("", "")
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"{name} cannot be read ({error.strerror}); check it") from None


def version_of(root: Path, name: str) -> str:
    """Empty for a file that cannot be opened, which the check reports."""
    try:
        return open_file(root, name).version
    except UsageError:
        return ""


def save_files(root: Path, texts: Mapping[str, str], versions: Mapping[str, str]) -> dict[str, str]:
    """Replace the files if each is still at its version. Returns the new versions."""
    contents = {name: text.encode() for name, text in texts.items()}
    with _saving, ExitStack() as folders:
        for name, data in contents.items():
            _require_size(name, data)
            if open_file(root, name).version != versions.get(name):
                raise TidegateError(
                    f"{name} has changed since it was opened, so nothing was saved; "
                    "discard this edit, and make it again"
                )
        # All are written before any takes its place, so a full disk leaves every file as it was.
        written = {}
        try:
            for name, data in contents.items():
                written[name] = _write_beside(_inside(root, name), data, folders)
            for name, temporary in written.items():
                # A crash leaves each file old or new, and whole, and perhaps a hidden folder.
                temporary.replace(_inside(root, name))
        except OSError as error:
            raise TidegateError(
                f"{name} cannot be written ({error.strerror}); check its folder's permissions"
            ) from None
    return {name: _version(data) for name, data in contents.items()}


def as_typed(text: str) -> str:
    """As a browser's text box holds it."""
    return LINE_BREAK.sub("\n", text.removeprefix(BOM))


def as_saved(typed: str, earlier: str) -> str:
    """With the byte order mark and the line endings that the file had."""
    return (BOM if earlier.startswith(BOM) else "") + typed.replace("\n", newline_of(earlier))


def _inside(root: Path, name: str) -> Path:
    """Links are followed, so that a save changes the file and not the link."""
    parts = Path(os.path.normpath(name)).parts
    if "\0" in name or not parts or parts[0] == os.sep or any(p.startswith(".") for p in parts):
        raise UsageError(f"{name!r} is hidden, or outside the project's folder; edit it elsewhere")
    return root.joinpath(*parts).resolve()


def _write_beside(path: Path, data: bytes, folders: ExitStack) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = folders.enter_context(tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent))
    temporary = Path(folder, path.name)
    with temporary.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, temporary)
    return temporary


def _require_size(name: str, data: bytes) -> None:
    if len(data) > FILE_BYTES_MAX:
        raise UsageError(f"{name} is over the limit of {FILE_BYTES_MAX >> 20}MB; split it")


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
