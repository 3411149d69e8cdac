"""Ends a child process together with everything that it started."""

import os
import signal
from contextlib import suppress
from pathlib import Path

_SWEEPS_MAX = 100


def kill_family(leader: int) -> None:
    """`leader` leads a session and adopts orphans. It goes last, so that none slips away."""
    killed = {leader}
    for _ in range(_SWEEPS_MAX):
        if not (members := _family(leader) - killed):
            break
        for member in members:
            with suppress(OSError):
                os.kill(member, signal.SIGKILL)
        killed |= members
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _family(leader: int) -> set[int]:
    """Its session, and their descendants. Without /proc, as on macOS, none are found."""
    members = {leader}
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent, _, session, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(parent), []).append(int(folder.name))
            if int(session) == leader:
                members.add(int(folder.name))
    unvisited = list(members)
    while unvisited:
        found = children.pop(unvisited.pop(), [])
        members.update(found)
        unvisited += found
    return members
