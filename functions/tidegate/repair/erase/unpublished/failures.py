"""Takes the failures that give a matching row out of the store of each of the sink's pipes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.backends.ports import Delete, Task, Write
from tidegate.backends.stored import Stored
from tidegate.events import exact_json
from tidegate.events.batches import RecordBatch
from tidegate.events.errors import BAD_RECORD
from tidegate.events.paths import compile_path
from tidegate.events.patterns import compile_pattern
from tidegate.intake.arrivals import arrival_of
from tidegate.journal import failures, inbox
from tidegate.journal.failures import Group
from tidegate.journal.prepared import Failure
from tidegate.lake.iceberg.lines import content_of, is_for_table
from tidegate.repair.erase.columns import in_batches
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.events import UNREADABLE, Given
from tidegate.repair.erase.unpublished.stages import Opened, Stages
from tidegate.runtime.tasks import enqueue
from tidegate.sinks.state import Steps

# In place of a reason that may quote the item that has gone.
LEFT_OVER = "it is what an erase left of a record that failed"


class _Read(NamedTuple):
    failure: Failure
    given: list[Given]  # for each of its items
    opened: Opened | None = None

    @property
    def size_bytes(self) -> int:
        outputs = self.opened.outcomes.outputs.values() if self.opened else ()
        return len(self.failure.content) + sum(sum(map(len, each.bodies)) for each in outputs)


class Judged(NamedTuple):
    kept: list[Failure]
    erased: int
    unjudged: int
    counts: Counter[str]  # what the pipe's counts gain, as one failure has become several


def scrub(erasure: Erasure) -> Steps:
    rt, plan = erasure.rt, erasure.plan
    _delete_replaced(erasure)
    for pipe, after in erasure.pipes_left():
        judge = Judge(erasure, pipe)
        erasure.turn.show(f"searching the failures of pipe {pipe}")
        for group in failures.groups(rt, pipe, after or None):
            yield
            judged = judge.judged(failures.read(rt, group.value))
            plan.counts.failures += judged.erased
            erasure.leave("failures", pipe, judged.unjudged, group.due.at_ms if group.due else 0)
            plan.after = f"{pipe} {group.key.sort}"
            if judged.erased and not erasure.only_reads:
                _replace(erasure, pipe, group, judged)


def _replace(erasure: Erasure, pipe: str, group: Stored[Group], judged: Judged) -> None:
    rt, kept = erasure.rt, judged.kept
    writes: list[Write] = [
        failures.keep(rt, pipe, kept, over=group) if kept else Delete(group.key, group.version)
    ]
    if counts := +judged.counts:
        writes.append(inbox.post_counts(rt, pipe, counts))
    erasure.plan.replaced_blob = group.value.blob.key
    # A crash just after this leaves the old blob, which the plan names.
    erasure.turn.commit(*writes)
    _delete_replaced(erasure)
    if counts:
        enqueue(rt, Task("inbox", pipe))


def _delete_replaced(erasure: Erasure) -> None:
    if erasure.plan.replaced_blob:
        erasure.rt.objects.state.delete([erasure.plan.replaced_blob])
        erasure.plan.replaced_blob = ""


class Judge:
    def __init__(self, erasure: Erasure, pipe: str) -> None:
        self._erasure, self._reader = erasure, erasure.reader(pipe)
        settings = erasure.rt.project.pipes.get(pipe)
        self._stages = Stages(erasure, pipe) if settings else None
        self._targets = {each.name: each for each in settings.to} if settings else {}
        when = own.when if (own := self._targets.get(erasure.target)) else None
        self._is_routed = compile_pattern(when) if when not in (None, "otherwise") else None

    def judged(self, failed: Sequence[Failure]) -> Judged:
        kept, counts = list[Failure](), Counter[str]()
        erased = unjudged = 0
        for some in in_batches(map(self._read, failed), lambda each: each.size_bytes):
            verdicts = iter(self._erasure.judge([each for read in some for each in read.given]))
            for failure, given, opened in some:
                own = [next(verdicts) for _ in given]
                erased, unjudged = erased + own.count(True), unjudged + own.count(None)
                if True not in own:
                    kept.append(failure)
                elif opened and (left := list(_left_of(failure, opened, own))):
                    kept += left
                    counts.update(dict.fromkeys(_counted_as(failure), len(left) - 1))
        return Judged(kept, erased, unjudged, counts)

    def _read(self, failure: Failure) -> _Read:
        if failure.kind == "dead" or failure.placement:
            with suppress(*BAD_RECORD):
                return _Read(failure, [self._of_output(failure)])
        elif self._stages:
            batch = RecordBatch.of([failures.thaw(failure.content)])
            [opened] = self._stages.run(batch, failure.time_ms)
            is_own = failure.target == self._erasure.target
            rows = enumerate(opened.given)
            given = [each if is_own or row in opened.routed else Given() for row, each in rows]
            return _Read(failure, given, opened)
        return _Read(failure, [UNREADABLE])

    def _of_output(self, failure: Failure) -> Given:
        """All that is left of its event is what its target was to get."""
        target, content = self._targets.get(failure.target), failure.content
        if failure.placement and failure.target == self._erasure.target:
            directory, in_table = failure.placement.directory, is_for_table(content)
            return self._reader.of_line(content, directory, is_for_table=in_table)
        if failure.placement:
            if not (target and target.sink):
                return UNREADABLE
            path = compile_path(self._erasure.rt.project.sink(target.sink).content)
            event = path.holding(exact_json.loads(content_of(content)))
        elif target and target.format == "raw":
            event = {"data": exact_json.loads(content)}
        else:
            event = exact_json.loads(content)
            if self._is_routed and not self._is_routed(event):
                return Given()
        return self._reader.of_event(event, failure.time_ms)


def _left_of(failure: Failure, opened: Opened, verdicts: Sequence[object]) -> Iterator[Failure]:
    """Each of its record's other items becomes a failure of its own."""
    partition = failures.thaw(failure.content).partition
    for row in (row for row, verdict in enumerate(verdicts) if not verdict):
        record = replace(opened.kept(row), partition=partition)
        own = replace(failure, reason=LEFT_OVER, content=failures.freeze(record))
        if failure.siblings == 1:
            yield replace(own, id=record.id, order=str(arrival_of(failure).order_of(row)))
        elif f"{failure.id}#".startswith(f"{record.id}#"):
            yield own  # it is for one of the record's events, and the others have gone on


def _counted_as(failure: Failure) -> list[str]:
    if failure.kind == "quarantined":
        return ["quarantined"]
    return [f"invalid {failure.target}", f"routed {failure.target}"]
