"""Replays failures. Each leaves the store in the transaction that posts it, so only once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tidegate.backends import blobs
from tidegate.backends.ports import ConflictError, Delete, Task, Write
from tidegate.backends.stored import Stored
from tidegate.connectors.http import source as http
from tidegate.errors import Retry
from tidegate.events.record import Record
from tidegate.intake.pipeline import Outcome, Stages, file_outcome, file_output, keyed_batch
from tidegate.intake.redacted import Watcher, why_unfit
from tidegate.intake.routes import Output
from tidegate.journal import failures, inbox
from tidegate.journal.failures import Group
from tidegate.journal.prepared import Failure, Item, PreparedBatch
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import enqueue

Result = Literal["accepted", "filtered", "invalid", "failing"]


class Replay(NamedTuple):
    """What today's pipe makes of one failure."""

    result: Result
    reason: str = ""
    # They undo the failure's count and carry it on. With none, it is kept.
    batches: Sequence[PreparedBatch] = ()


@dataclass
class Report:
    redriven: Counter[str] = field(default_factory=Counter)  # by kind
    results: Counter[Result] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)  # of all that were not accepted
    remaining: int = 0
    is_complete: bool = True

    def add(self, failure: Failure, replay: Replay) -> None:
        self.results[replay.result] += 1
        self.reasons.update([replay.reason] if replay.reason else [])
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
    replayer = _Replayer(rt, pipe, drop_filtered)
    report = Report()
    # Listed first: what fails again is stored as new, and must not be replayed in turn.
    for group in list(failures.groups(rt, pipe)):
        if rt.remaining_ms() <= 0:
            report.is_complete = False
            break
        failed = failures.read(rt, group.value)
        replays = [replayer.replay(each) if is_chosen(each) else None for each in failed]
        if dry_run or _commit(rt, pipe, group, failed, replays):
            for failure, replay in zip(failed, replays, strict=True):
                if replay:
                    report.add(failure, replay)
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
        # A crash just after this leaves the item due, and the group's old blob as a stray.
        rt.table.write(*writes)
    except ConflictError:
        return False
    enqueue(rt, Task("inbox", pipe))
    blobs.discard(rt.objects.state, [group.value.blob])
    return True


class _Replayer:
    def __init__(self, rt: Runtime, pipe: str, drop_filtered: bool) -> None:
        self._rt = rt
        self._pipe = rt.project.pipe(pipe)
        self._drop_filtered = drop_filtered
        self._watcher = Watcher()
        self._stages = Stages(rt, pipe, self._watcher.watched)
        self._targets = {target.name for target in self._pipe.to}
        # The invalid events of one split record come in a row.
        self._run = lru_cache(maxsize=1)(self._run_stages)

    def _run_stages(
        self, frozen: bytes, time_ms: int
    ) -> tuple[Record, Outcome, dict[str, list[Output]]]:
        record, source = failures.thaw(frozen), self._pipe.source
        if source.type == "http":
            record = http.read_again(source, record)
        self._watcher.read.clear()
        outcome = self._stages.run(record, 0, time_ms, again=True)
        return record, outcome, outcome.by_target()

    def replay(self, failure: Failure) -> Replay:
        if failure.target and failure.target not in self._targets:
            return Replay("failing", f"the pipe no longer has the target {failure.target}")
        prepared = PreparedBatch(self._rt.now_ms())
        if failure.kind == "dead":
            prepared.add(f"revived {failure.target}")
            item = Item(failure.id, prepared.arrived_ms, failure.content)
            prepared.items[failure.target] = {failure.partition: [item]}
            return Replay("accepted", batches=[prepared])
        try:
            record, outcome, by_target = self._run(failure.content, failure.time_ms)
        except Retry as error:
            return Replay("failing", f"the transform asks for a retry: {error}")
        redacted = outcome.credentials.redacted_names if outcome.credentials else set()
        is_dropped = outcome.fate == "filtered"
        unfit = why_unfit(self._pipe, failure, redacted, self._watcher.read, is_dropped=is_dropped)
        if unfit or outcome.fate == "quarantined":
            return Replay("failing", unfit or outcome.reason)
        if failure.kind == "invalid":
            return self._replay_invalid(failure, by_target.get(failure.target, []), prepared)
        undo = PreparedBatch(prepared.arrived_ms, {"quarantined": -1})
        if outcome.dedupe_key and failure.needs_dedupe:
            prepared = keyed_batch(outcome.dedupe_key, prepared.arrived_ms)
        file_outcome(prepared, outcome, record, 0, failure.time_ms)
        if not outcome.outputs:
            return self._filtered(outcome.reason or "no target's `when` matches it", undo, prepared)
        reason = next((output.invalid for output in outcome.outputs if output.invalid), "")
        return Replay("invalid" if reason else "accepted", reason, [undo, prepared])

    def _replay_invalid(
        self, failure: Failure, outputs: list[Output], prepared: PreparedBatch
    ) -> Replay:
        """Only the one event, and only to the one sink: the rest has been delivered."""
        if len(outputs) == failure.siblings and outputs[failure.index].event_id == failure.id:
            outputs = [outputs[failure.index]]
        elif failure.siblings > 1:
            outputs = [each for each in outputs if f"{each.event_id}#".startswith(f"{failure.id}#")]
        prepared.add(f"invalid {failure.target}", -1)
        prepared.add(f"routed {failure.target}", -1)
        if not outputs:
            return self._filtered(f"the pipe does not send it to {failure.target}", prepared)
        for output in outputs:
            if output.invalid:
                return Replay("failing", output.invalid)
            file_output(prepared, output, None)
        return Replay("accepted", batches=[prepared])

    def _filtered(self, reason: str, *batches: PreparedBatch) -> Replay:
        """The store holds the only copy, and a mistake in the mend looks just like this."""
        return Replay("filtered", reason, batches if self._drop_filtered else ())
