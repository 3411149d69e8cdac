"""The child's loop: take a task, do it, say how it went. All that it prints is the task's log."""

import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from tidegate.errors import TidegateError
from tidegate.workflows.nodes.child.channel import Channel
from tidegate.workflows.nodes.child.leftovers import become_subreaper
from tidegate.workflows.nodes.processes import kill_family

_OWN_THREADS = 2


def serve(channel_fd: int, lifeline_fd: int) -> None:
    os.set_inheritable(channel_fd, False)
    os.set_inheritable(lifeline_fd, False)
    become_subreaper()
    # A worker that was started with `&` ignores these, and so would all that the code starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, args=(lifeline_fd,), daemon=True).start()
    channel = Channel(channel_fd)
    own_pid = os.getpid()
    with suppress(EOFError, ConnectionError):
        while True:
            task, _ = channel.receive()
            ending, output = _perform(channel, task)
            if os.getpid() != own_pid:
                os._exit(0)  # a fork of the user's came back here
            channel.send(ending | {"reusable": _is_clean()}, output)
    kill_family(own_pid)


def _perform(channel: Channel, task: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
    streams = sys.stdout, sys.stderr
    try:
        os.chdir(task["root"])
        if os.environ != task["environment"]:
            os.environ.clear()
            os.environ.update(task["environment"])
            time.tzset()
        return {}, resolve_name(task["function"])(channel, task)
    except Exception as error:
        if not isinstance(error, TidegateError | OSError):
            traceback.print_exc()
        return {"error": str(error).encode(errors="replace").decode()}, b""
    finally:
        sys.stdout, sys.stderr = streams


def _is_clean() -> bool:
    """Whether the task left nothing behind that could run on into the next one."""
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        streams_open = not (sys.stdout.closed or sys.stderr.closed)
        return streams_open and threading.active_count() <= _OWN_THREADS
    return False


def _end_with_parent(lifeline_fd: int) -> None:
    os.read(lifeline_fd, 1)
    kill_family(os.getpid())
