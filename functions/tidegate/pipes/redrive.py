"""Replays failures. Each leaves the store in the transaction that posts it, so only once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from tidegate.backends import blobs
from tidegate.backends.ports import ConflictError, Delete, Wake
from tidegate.backends.stored import Stored
from tidegate.errors import Retry
from tidegate.events.record import Record
from tidegate.pipes import failures, inbox
from tidegate.pipes.failures import Group
from tidegate.pipes.parcels import Failure, Item, Parcel
from tidegate.pipes.routing import Output
from tidegate.pipes.stages import Outcome, Stages, file_outcome, file_output
from tidegate.runtime import Runtime
from tidegate.work import wake


@dataclass
class Report:
    redriven: Counter[str] = field(default_factory=Counter)  # by kind
    remaining: Counter[str] = field(default_factory=Counter)  # by the reason that it still fails
    is_complete: bool = True


def redrive(
    rt: Runtime, pipe: str, is_chosen: Callable[[Failure], bool], *, dry_run: bool
) -> Report:
    replayer = _Replayer(rt, pipe)
    report = Report()
    # Listed first: what fails again is stored as new, and must not be replayed in turn.
    for group in list(failures.groups(rt, pipe)):
        if rt.remaining_ms() <= 0:
            report.is_complete = False
            break
        parcels: list[Parcel] = []
        kept: list[Failure] = []
        kinds: list[str] = []
        for failure in failures.read(rt, group.value):
            result = replayer.replay(failure) if is_chosen(failure) else None
            if isinstance(result, list):
                parcels += result
                kinds.append(failure.kind)
            else:
                kept.append(msgspec.structs.replace(failure, reason=result or failure.reason))
                report.remaining.update([result] if result else [])
        if dry_run or (parcels and _commit(rt, pipe, group, parcels, kept)):
            report.redriven.update(kinds)
    return report


def _commit(
    rt: Runtime, pipe: str, group: Stored[Group], parcels: list[Parcel], kept: list[Failure]
) -> bool:
    rest = failures.keep(rt, pipe, kept, over=group) if kept else Delete(group.key, group.version)
    try:
        # A crash just after this leaves the letter due, and the group's old blob as a stray.
        rt.table.write(inbox.post(rt, pipe, inbox.enclose(rt, pipe, parcels)), rest)
    except ConflictError:
        return False  # Another redrive has taken the group.
    wake(rt, Wake("inbox", pipe))
    blobs.discard(rt.objects.state, [group.value.blob])
    return True


class _Replayer:
    def __init__(self, rt: Runtime, pipe: str) -> None:
        self._rt = rt
        self._stages = Stages(rt, pipe)
        self._targets = {target.name for target in rt.project.pipe(pipe).to}
        # The invalid events of one split record come in a row.
        self._run = lru_cache(maxsize=1)(self._run_stages)

    def _run_stages(
        self, frozen: bytes, time_ms: int
    ) -> tuple[Record, Outcome, dict[str, list[Output]]]:
        record = failures.thaw(frozen)
        outcome = self._stages.run(record, 0, time_ms, again=True)
        return record, outcome, outcome.by_target()

    def replay(self, failure: Failure) -> list[Parcel] | str:
        """The parcels that undo the failure's count and carry it on, or why it still fails."""
        if failure.target and failure.target not in self._targets:
            return f"the pipe no longer has the target {failure.target}"
        parcel = Parcel(self._rt.now_ms())
        if failure.kind == "dead":
            parcel.add(f"revived {failure.target}")
            item = Item(failure.id, parcel.arrived_ms, failure.content)
            parcel.items[failure.target] = {failure.lane: [item]}
            return [parcel]
        try:
            record, outcome, by_target = self._run(failure.content, failure.time_ms)
        except Retry as error:
            return f"the transform asks for a retry: {error}"
        if outcome.fate == "quarantined":
            return outcome.reason
        if failure.kind == "invalid":
            return _replay_invalid(failure, by_target.get(failure.target, []), parcel)
        undo = Parcel(parcel.arrived_ms, {"quarantined": -1})
        if outcome.dedupe_key and not failure.deduped:
            parcel = self._stages.keyed_parcel(outcome, parcel.arrived_ms)
        file_outcome(parcel, outcome, record, 0, failure.time_ms)
        return [undo, parcel]


def _replay_invalid(failure: Failure, outputs: list[Output], parcel: Parcel) -> list[Parcel] | str:
    """Only the one event, and only to the one sink: the rest of the record has been delivered."""
    if len(outputs) == failure.siblings and outputs[failure.index].event_id == failure.id:
        outputs = [outputs[failure.index]]
    elif failure.siblings > 1:
        outputs = [each for each in outputs if f"{each.event_id}#".startswith(f"{failure.id}#")]
    if not outputs:
        return f"the pipe no longer sends this event to {failure.target}"
    for output in outputs:
        if output.invalid:
            return output.invalid
        file_output(parcel, output, None)
    parcel.add(f"invalid {failure.target}", -1)
    parcel.add(f"routed {failure.target}", -1)
    return [parcel]
