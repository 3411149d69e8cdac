"""The files that commands read."""

import sys
from pathlib import Path
from typing import BinaryIO

from tidegate.errors import UsageError


def open_input(file: str) -> BinaryIO:
    """`-` is standard input."""
    if file == "-":
        if sys.stdin is None:
            raise UsageError("standard input is closed; name a file")
        return sys.stdin.buffer
    try:
        return Path(file).open("rb")
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}; check its path") from None
