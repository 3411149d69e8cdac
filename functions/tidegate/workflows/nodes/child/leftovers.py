"""The processes that outlive a node's code: filters are waited for, and background jobs are not.

A filter, such as the `tee` of `exec > >(tee log)`, still holds some of what the code printed. It
ends by itself when the last writer of its input has gone, and that may be a background job.
"""

import ctypes
import os
import select
import signal
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from tidegate.workflows.nodes.processes import Process, family, kill_together, with_descendants

# How long a filter may sleep without printing, once it has taken all its input.
_PATIENCE_S = 5
_LOOK_AGAIN_S = 0.005
_PR_SET_CHILD_SUBREAPER = 36


@cache
def become_subreaper() -> bool:
    """Makes orphans our children, so that even a daemon can be found. False if that is refused."""
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(
        _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0
    )


def finish_script(script: Process, copy_output: Callable[[float], bool]) -> None:
    """`copy_output` waits that many seconds at most, and says whether anything was printed."""
    gives_up_s = time.monotonic() + _PATIENCE_S
    while alive := _alive():
        roots = _roots(alive)
        jobs = [each for each in roots if not _may_be_filter(each, script)]
        kill_together([each.pid for each in with_descendants(jobs, alive)])
        sure = [each for each in roots if each not in jobs and not _has_job_mark(each)]
        has_printed = copy_output(_LOOK_AGAIN_S)
        is_late = time.monotonic() >= gives_up_s
        if sure and (has_printed or (is_late and _has_work(with_descendants(sure, alive)))):
            gives_up_s = time.monotonic() + _PATIENCE_S
        elif is_late:
            names = ", ".join(sorted({each.name for each in alive}))
            print(f"[ended {names}, still running {_PATIENCE_S}s after the script]")
            return
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def finish_function() -> None:
    """Lets the filters whose input is closed write the end of the log."""
    gives_up_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < gives_up_s and any(
        _input_events(each) & select.POLLHUP and not _has_job_mark(each)
        for each in _roots(_alive())
    ):
        time.sleep(_LOOK_AGAIN_S)


def _alive() -> list[Process]:
    if become_subreaper():
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []  # the usual case, which saves reading all of /proc
    return [each for each in family(os.getpid()) if each.state != b"Z"]


def _roots(alive: list[Process]) -> list[Process]:
    pids = {each.pid for each in alive}
    return [each for each in alive if each.parent not in pids]


def _has_job_mark(process: Process) -> bool:
    """Bash makes what it starts with `&` ignore these two signals."""
    return process.ignores(signal.SIGINT) and process.ignores(signal.SIGQUIT)


def _may_be_filter(process: Process, script: Process) -> bool:
    if process.group != script.group:
        return False
    descriptors = Path(f"/proc/{process.pid}/fd")
    try:
        # A fork of bash that has only just begun has yet to move its pipe to standard input.
        is_fork = process.name == script.name and any(map(_reads_pipe, descriptors.iterdir()))
        source = str((descriptors / "0").readlink())
    except OSError:
        return not _has_job_mark(process)  # it has closed its input, and may have more to write
    if _has_job_mark(process) and not script.ignores(signal.SIGINT):
        # A job, unless it reads a named pipe, as in `tee log < fifo & exec > fifo`.
        return source.startswith("/") and _reads_pipe(descriptors / "0")
    # Some programs, such as Node, drop the mark. As jobs they still have nothing to read.
    return is_fork or source != os.devnull


def _reads_pipe(descriptor: Path) -> bool:
    try:
        return descriptor.is_fifo() and not descriptor.lstat().st_mode & stat.S_IWUSR
    except OSError:
        return False


def _has_work(processes: list[Process]) -> bool:
    return any(each.state in b"RD" or _input_events(each) & select.POLLIN for each in processes)


def _input_events(process: Process) -> int:
    """What `poll` says of its standard input, if that is a pipe."""
    source = Path(f"/proc/{process.pid}/fd/0")
    if _reads_pipe(source):
        flags = os.O_RDONLY | os.O_NONBLOCK
        with suppress(OSError), os.fdopen(os.open(source, flags), "rb") as pipe:
            watched = select.poll()
            watched.register(pipe, select.POLLIN)
            return sum(events for _, events in watched.poll(0))
    return 0
