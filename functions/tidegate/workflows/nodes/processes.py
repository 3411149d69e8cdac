"""Finds and ends what a child process has started. Without /proc, as on macOS, none is found."""

import os
import signal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SWEEPS_MAX = 100


class Process(NamedTuple):
    pid: int
    name: str
    state: bytes  # R while it computes, D while it waits for a disk, and Z once it has ended
    parent: int
    group: int
    session: int
    ignored_signals: int  # a bit for each

    def ignores(self, number: int) -> bool:
        return bool(self.ignored_signals >> (number - 1) & 1)


def read_process(pid: int) -> Process | None:
    try:
        head, _, tail = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
        state, *numbers = tail.split()
        parent, group, session = map(int, numbers[:3])
        name = os.fsdecode(head.partition(b"(")[2])
        return Process(pid, name, state, parent, group, session, int(numbers[29]))
    except (OSError, ValueError):
        return None


def resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGESIZE")
    except OSError:
        return 0


def kill_family(leader: int) -> None:
    """`leader` leads a session and is a subreaper. It is killed last, so that none escapes."""
    killed: set[int] = set()
    for _ in range(_SWEEPS_MAX):
        if not (members := {each.pid for each in family(leader)} - killed):
            break
        kill_together(members)
        killed |= members
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def kill_together(pids: Iterable[int]) -> None:
    """All are stopped first, so that none prints or goes on when it sees another end."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in sorted(pids):
            with suppress(OSError):
                os.kill(pid, number)


def family(leader: int) -> list[Process]:
    """The other processes in the leader's session, with their descendants and the leader's."""
    pids = (int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    every = [each for each in map(read_process, pids) if each]
    members = with_descendants([each for each in every if each.session == leader], every)
    return [each for each in members if each.pid != leader]


def with_descendants(roots: Sequence[Process], among: Sequence[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for each in among:
        children.setdefault(each.parent, []).append(each)
    found, unvisited = set(roots), list(roots)
    while unvisited:
        more = children.pop(unvisited.pop().pid, [])
        found.update(more)
        unvisited += more
    return list(found)
