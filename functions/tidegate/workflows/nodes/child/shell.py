"""Runs a `shell` node's script, and finds the last line that it prints."""

import os
import select
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.workflows.nodes.child.channel import Channel

_READ_BYTES = 1024 * 1024
_EXIT_CHECK_S = 0.05


def run(_: Channel, task: dict[str, Any]) -> bytes:
    last_line = _LastLine(task["output_max_bytes"])
    with subprocess.Popen(["bash", task["script"]], stdout=subprocess.PIPE) as bash:
        for data in _printed(bash):
            sys.stdout.buffer.write(data)
            last_line.add(data)
    if (status := bash.returncode) != 0:
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        raise TidegateError(f"the script {how}")
    return exact_json.dumps(last_line.text())


def _printed(bash: "subprocess.Popen[bytes]") -> Iterator[bytes]:
    """Until bash ends, though something that it left in the background may hold the pipe."""
    assert bash.stdout
    ended = False
    while not ended:
        ended = bash.poll() is not None
        if select.select([bash.stdout], [], [], 0 if ended else _EXIT_CHECK_S)[0]:
            if not (data := os.read(bash.stdout.fileno(), _READ_BYTES)):
                return
            yield data


class _LastLine:
    """The last line that is not empty. One that is over the limit is kept just over it."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._line = bytearray()
        self._complete = False

    def add(self, data: bytes) -> None:
        if content := data.rstrip(b"\r\n"):
            _, line_break, rest = content.rpartition(b"\n")
            if line_break or self._complete:
                self._line.clear()
            if len(self._line) <= self._max_bytes:
                self._line += rest
            self._complete = False
        self._complete |= b"\n" in data[len(content) :]

    def text(self) -> str | None:
        return self._line.decode(errors="replace") if self._line else None
