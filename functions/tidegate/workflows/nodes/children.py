"""Runs code in a child process, which is kept for the next attempt.

A process can be timed out, cannot take its worker down, and has a standard output of its own.
Keeping it makes a node cost a message, not an interpreter's start. It needs no shared memory,
which Lambda lacks.
"""

import atexit
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from tidegate.errors import TidegateError, UnavailableError
from tidegate.events import exact_json
from tidegate.workflows.nodes.child.channel import Channel
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES, NodeError
from tidegate.workflows.nodes.log import Log
from tidegate.workflows.nodes.processes import kill_family
from tidegate.workflows.nodes.supervision import Supervisor

Answers = Mapping[str, Callable[[str], bytes]]

_IDLE_MAX = 4
# Deep enough to hold an event, and shallow enough to be wrapped when it is stored.
_OUTPUT_DEPTH_MAX = (exact_json.PAYLOAD_DEPTH_MAX + exact_json.DEPTH_MAX) // 2
_READ_BYTES = 1024 * 1024
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from tidegate.workflows.nodes.child.main import serve; "
    "channel, lifeline = map(int, sys.argv[1:3]); del sys.argv[1:]; serve(channel, lifeline)"
)

_idle: list["_Child"] = []


class ChildDiedError(NodeError):
    def __init__(self, status: int) -> None:
        self.out_of_memory = status == -signal.SIGKILL
        how = f"signal {-status}" if status < 0 else f"exit status {status}"
        fix = "if it ran out of memory, raise `runtime.memory`" if status < 0 else "return instead"
        super().__init__(f"the code ended its own process, with {how}; {fix}")


def run_in_child(
    supervisor: Supervisor, function: str, task: dict[str, Any], answers: Answers | None = None
) -> Any:
    """The output of `child/<module>.py`'s `function`, given as `module:function`."""
    task = task | {
        "function": f"tidegate.workflows.nodes.child.{function}",
        "root": str(supervisor.rt.root.absolute()),
        "environment": supervisor.environment(),
    }
    child = _take_child()
    ending: dict[str, Any] = {}
    try:
        ending, output = child.perform(supervisor, task, answers or {})
    finally:
        if ending.get("reusable") and len(_idle) < _IDLE_MAX:
            child.copy_log(supervisor.log)
            _idle.append(child)
        else:
            child.end(supervisor.log)
    if "error" in ending:
        raise NodeError(ending["error"])
    if len(output) > OUTPUT_MAX_BYTES:
        raise NodeError(
            f"the output is over {OUTPUT_MAX_BYTES >> 20}MB; store the data, and output its path"
        )
    try:
        return exact_json.loads(output, _OUTPUT_DEPTH_MAX)
    except ValueError as error:
        raise NodeError(f"the output cannot be stored ({error}); output less") from None


def _take_child() -> "_Child":
    with suppress(IndexError):
        while not (child := _idle.pop()).is_alive():
            child.end(Log())
        return child
    try:
        return _Child()
    except OSError as error:
        raise NodeError(f"no process could be started for the code ({error}); rerun it") from error


@atexit.register
def _end_idle_children() -> None:
    while _idle:
        _idle.pop().end(Log())


class _Child:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        # Nothing is written to the lifeline: the child ends when it closes, however we die.
        lifeline, self._lifeline = os.pipe()
        self._log, log = os.pipe()
        passed = (theirs.detach(), lifeline)
        self._channel = Channel(ours.detach())
        os.set_blocking(self._log, False)
        folders = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-X", "utf8", "-c", _BOOT, *map(str, passed), *folders],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=passed,
                start_new_session=True,
            )
        finally:
            for descriptor in (*passed, log):
                os.close(descriptor)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def perform(
        self, supervisor: Supervisor, task: dict[str, Any], answers: Answers
    ) -> tuple[dict[str, Any], bytes]:
        try:
            self._channel.send(task)
            while True:
                head, body = self._await_message(supervisor)
                if "question" not in head:
                    return head, body
                self._answer(answers[head["question"]], head["about"])
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=1)
            raise ChildDiedError(self._process.returncode or 0) from None

    def copy_log(self, log: Log) -> bool:
        """Take what has been printed: one read empties a pipe. False once it is closed."""
        try:
            data = os.read(self._log, _READ_BYTES)
        except BlockingIOError:
            return True
        log.write(data)
        return bool(data)

    def end(self, log: Log) -> None:
        kill_family(self._process.pid)
        self._process.wait()
        self.copy_log(log)
        self._channel.connection.close()
        os.close(self._log)
        os.close(self._lifeline)

    def _await_message(self, supervisor: Supervisor) -> tuple[dict[str, Any], bytes]:
        channel = self._channel.connection.fileno()
        watched = select.poll()
        watched.register(channel, select.POLLIN)
        watched.register(self._log, select.POLLIN)
        while True:
            ready = dict(watched.poll(supervisor.check() * 1000))
            if self._log in ready and not self.copy_log(supervisor.log):
                watched.unregister(self._log)
            if channel in ready:
                return self._channel.receive()
            if not ready and not self.is_alive():
                raise EOFError  # a fork of it holds the channel open

    def _answer(self, answer: Callable[[str], bytes], about: str) -> None:
        try:
            body = answer(about)
        except UnavailableError:
            raise
        except TidegateError as error:
            self._channel.send({"error": str(error)})
        else:
            self._channel.send({}, body)
