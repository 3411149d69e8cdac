"""Reads and saves the project's files, and never overwrites a change made elsewhere."""

import hashlib
import os
import shutil
import tempfile
import threading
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


def save_file(root: Path, name: str, text: str, version: str) -> str:
    """Replace the file if it is still at `version`. Returns the new version."""
    data = text.encode()
    _require_size(name, data)
    with _saving:
        if open_file(root, name).version != version:
            raise TidegateError(
                f"{name} has changed since it was opened, so nothing was saved; "
                "discard this edit, and make it again"
            )
        try:
            _replace(_inside(root, name), data)
        except OSError as error:
            raise TidegateError(
                f"{name} cannot be written ({error.strerror}); check its folder's permissions"
            ) from None
    return _version(data)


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


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as folder:
        temporary = Path(folder, path.name)
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        # A crash leaves the old file or the new one, whole, and perhaps this hidden folder.
        temporary.replace(path)


def _require_size(name: str, data: bytes) -> None:
    if len(data) > FILE_BYTES_MAX:
        raise UsageError(f"{name} is over the limit of {FILE_BYTES_MAX >> 20}MB; split it")


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
