"""Runs code in a child process, which is kept for the next attempt.

A process can be timed out, cannot take its worker down, and has a standard output of its own.
Keeping it makes a node cost a message, not an interpreter's start. It needs no shared memory,
which Lambda lacks.

Python can change its process in ways that cannot be undone, so a process that has run one
workflow's Python runs nothing else. The other kinds share processes, which run only our code.
"""

import atexit
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from tidegate.errors import TidegateError, UnavailableError
from tidegate.events import exact_json
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.nodes.child.channel import Channel
from tidegate.workflows.nodes.commands import with_commands
from tidegate.workflows.nodes.contract import OUTPUT_MAX_BYTES, NodeError
from tidegate.workflows.nodes.log import Log
from tidegate.workflows.nodes.processes import kill_family, resident_bytes
from tidegate.workflows.nodes.supervision import Supervisor

Answers = Mapping[str, Callable[[str], bytes]]
# A project's folder and a workflow, or None for a process that runs only our code.
Owner = tuple[str, str] | None

_IDLE_MAX = 32
# Deployed, idle processes take their memory from the node that runs.
_IDLE_SHARE_OF_MEMORY = 1 / 6
_LOCAL_IDLE_MAX_BYTES = 1024 * 1024 * 1024
# Deep enough to hold an event, and shallow enough to be wrapped when it is stored.
_OUTPUT_DEPTH_MAX = (exact_json.PAYLOAD_DEPTH_MAX + exact_json.DEPTH_MAX) // 2
_READ_BYTES = 1024 * 1024
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from tidegate.workflows.nodes.child.main import serve; "
    "channel, lifeline = map(int, sys.argv[1:3]); del sys.argv[1:]; serve(channel, lifeline)"
)

_idle: list["_Child"] = []  # the last to be used is last
_idle_lock = threading.Lock()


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
        "environment": with_commands(supervisor.environment(), supervisor.rt.project.runtime.env),
    }
    owner = (task["root"], supervisor.attempt.workflow) if supervisor.attempt.node.python else None
    child = _take_child(supervisor.rt, owner)
    ending: dict[str, Any] = {}
    try:
        ending, output = child.perform(supervisor, task, answers or {})
    finally:
        if ending.get("reusable"):
            child.make_idle(supervisor.log)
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


def _take_child(rt: Runtime, owner: Owner) -> "_Child":
    deployed_bytes = rt.project.runtime.memory_bytes * _IDLE_SHARE_OF_MEMORY
    room_bytes = _LOCAL_IDLE_MAX_BYTES if rt.is_local else deployed_bytes
    root = str(rt.root.absolute())
    with _idle_lock:
        for useless in [each for each in _idle if not each.can_serve(root)]:
            _idle.remove(useless)
            useless.end(Log())
        child = next((each for each in reversed(_idle) if each.owner == owner), None)
        if child:
            _idle.remove(child)
        while len(_idle) >= _IDLE_MAX or sum(each.size_bytes for each in _idle) > room_bytes:
            _idle.pop(0).end(Log())
    try:
        return child or _Child(owner, with_commands(os.environ, rt.project.runtime.env))
    except OSError as error:
        raise NodeError(f"no process could be started for the code ({error}); rerun it") from error


@atexit.register
def _end_idle_children() -> None:
    while _idle:
        _idle.pop().end(Log())


class _Child:
    def __init__(self, owner: Owner, environment: dict[str, str]) -> None:
        self.owner = owner
        self.size_bytes = 0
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
                env=environment,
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

    def can_serve(self, root: str) -> bool:
        return (self.owner is None or self.owner[0] == root) and self.is_alive()

    def make_idle(self, log: Log) -> None:
        self.copy_log(log)
        self.size_bytes = resident_bytes(self._process.pid)
        with _idle_lock:
            _idle.append(self)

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
        """Copies what has been printed: one read empties a pipe. False once it is closed."""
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
