"""Replays failures. Each leaves the store in the transaction that posts it, so only once."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from tidegate.backends import blobs, stored
from tidegate.backends.ports import Check, ConflictError, Delete, Expect, Task, Write
from tidegate.backends.stored import Stored
from tidegate.errors import TidegateError
from tidegate.intake.redrive.replays import Replay, Replayer, Result
from tidegate.journal import failures, inbox
from tidegate.journal.failures import Group
from tidegate.journal.prepared import Failure
from tidegate.runtime import repair_lock
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue


@dataclass
class Report:
    redriven: Counter[str] = field(default_factory=Counter)  # by kind
    results: Counter[Result] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)  # of all that were not accepted
    remaining: int = 0
    is_complete: bool = True

    def add(self, failure: Failure, replay: Replay) -> None:
        for result, reason in replay.items or [(replay.result, replay.reason)]:
            self.results[result] += 1
            self.reasons.update([reason] if reason else [])
        self.remaining += replay.items_kept
        if replay.batches:
            self.redriven[failure.kind] += 1
        else:
            self.remaining += 1


def redrive(
    rt: Runtime,
    pipe: str,
    is_chosen: Callable[[Failure], bool],
    *,
    dry_run: bool,
    drop_filtered: bool,
) -> Report:
    if not dry_run:
        _require_no_repair(rt)
    replayer = Replayer(rt, pipe, drop_filtered)
    report = Report()
    # Listed first: what fails again is stored as new, and must not be replayed in turn.
    waiting = deque((group, 0) for group in failures.groups(rt, pipe))
    while waiting and rt.remaining_ms() > 0:
        group, start = waiting.popleft()
        failed = failures.read(rt, group.value)
        part = replayer.replay_part(failed[start:], is_chosen)
        end = start + len(part)
        replays = [*[None] * start, *part, *[None] * (len(failed) - end)]
        if not (dry_run or _commit(rt, pipe, group, failed, replays)):
            continue
        for failure, replay in zip(failed, replays, strict=True):
            if replay:
                report.add(failure, replay)
        if end < len(failed) and (rest := stored.load(rt.table, group.key, Group)):
            waiting.appendleft((rest, max(0, rest.value.count - (len(failed) - end))))
    report.is_complete = not waiting
    return report


def _commit(
    rt: Runtime,
    pipe: str,
    group: Stored[Group],
    failed: list[Failure],
    replays: list[Replay | None],
) -> bool:
    """What is kept gets today's reason. False if another redrive has taken the group."""
    batches = [prepared for replay in replays if replay for prepared in replay.batches]
    kept = [
        replace(failure, reason=replay.reason) if replay else failure
        for failure, replay in zip(failed, replays, strict=True)
        if not (replay and replay.batches)
    ]
    if kept == failed:
        return True
    writes: list[Write] = [
        failures.keep(rt, pipe, kept, over=group) if kept else Delete(group.key, group.version)
    ]
    if batches:
        writes.append(inbox.post(rt, pipe, inbox.enclose(rt, pipe, batches)))
    try:
        # A crash just after this leaves the inbox item due, and the group's old blob as a stray.
        rt.table.write(*writes, Check(repair_lock.KEY, Expect.ABSENT))
    except ConflictError:
        _require_no_repair(rt)
        return False
    enqueue(rt, Task("inbox", pipe))
    blobs.discard(rt.objects.state, [group.value.blob])
    return True


def _require_no_repair(rt: Runtime) -> None:
    if repair_lock.is_held(rt):
        raise TidegateError(
            "a replay or an erase is under way, and may be working on these failures; "
            "run `redrive` again once `tidegate repairs` shows that it has ended"
        )
