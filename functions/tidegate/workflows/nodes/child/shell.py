"""Runs a `shell` node's script, and finds the last line that it prints."""

import os
import select
import subprocess
import sys
import time
from typing import Any

from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.workflows.nodes.child.channel import Channel
from tidegate.workflows.nodes.child.leftovers import finish_script
from tidegate.workflows.nodes.processes import read_process

_READ_BYTES = 1024 * 1024
_EXIT_CHECK_S = 0.01
# Where what the script left cannot be seen, how long the rest of its output is waited for.
_BLIND_WAIT_S = 1


def run(_: Channel, task: dict[str, Any]) -> bytes:
    command = task["command"]
    try:
        script = subprocess.Popen(command, stdout=subprocess.PIPE)
    except OSError as error:
        raise TidegateError(
            f"{command[0]} cannot be started ({error.strerror}); "
            "install it, or change the script's #! line"
        ) from None
    with script:
        assert script.stdout
        output = _Output(script.stdout.fileno(), task["output_max_bytes"])
        _read_to_end(script, output)
    if (status := script.returncode) != 0:
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        raise TidegateError(f"the script {how}")
    return exact_json.dumps(output.last_line.decode(errors="replace") or None)


def _read_to_end(script: "subprocess.Popen[bytes]", output: "_Output") -> None:
    """Reads until the script ends, since a background job may keep its pipe open."""
    if sys.platform == "linux":
        # The script is left unreaped, so that /proc still shows which signals it ignored.
        ending = os.WEXITED | os.WNOWAIT
        while not os.waitid(os.P_PID, script.pid, ending | (os.WNOHANG if output.is_open else 0)):
            output.copy(_EXIT_CHECK_S)
        ended = read_process(script.pid)
        script.wait()
        if ended:
            finish_script(ended, output.copy)
        output.copy(0)  # one read empties a pipe
    else:
        while output.is_open and script.poll() is None:
            output.copy(_EXIT_CHECK_S)
        gives_up_s = time.monotonic() + _BLIND_WAIT_S
        while output.is_open and time.monotonic() < gives_up_s:
            output.copy(_EXIT_CHECK_S)


class _Output:
    """The script's standard output, on its way to the log."""

    def __init__(self, descriptor: int, max_bytes: int) -> None:
        self._descriptor, self._max_bytes = descriptor, max_bytes
        self.is_open = True
        # The last line that is not empty. One that is over the limit is kept just over it.
        self.last_line = bytearray()
        self._line_has_ended = False

    def copy(self, wait_s: float) -> bool:
        """Copies what has been printed. Returns whether there was anything."""
        if not select.select([self._descriptor] if self.is_open else [], [], [], wait_s)[0]:
            return False
        data = os.read(self._descriptor, _READ_BYTES)
        sys.stdout.buffer.write(data)
        self._keep_last_line(data)
        self.is_open = bool(data)
        return self.is_open

    def _keep_last_line(self, data: bytes) -> None:
        if content := data.rstrip(b"\r\n"):
            _, line_break, rest = content.rpartition(b"\n")
            if line_break or self._line_has_ended:
                self.last_line.clear()
            if len(self.last_line) <= self._max_bytes:
                self.last_line += rest
            self._line_has_ended = False
        self._line_has_ended |= b"\n" in data[len(content) :]
