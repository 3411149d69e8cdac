"""Notes what a replay's decisions mean for its checks, the counts and the failures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidegate.journal.archive.history import Outcome
from tidegate.journal.prepared import Failure
from tidegate.repair.replay import decisions
from tidegate.repair.replay.alignment import Aligned
from tidegate.repair.replay.decisions import Decision, is_within
from tidegate.repair.replay.plan import ReplayPlan
from tidegate.repair.replay.rounds import Landed, OpenRound, Tally
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.catalog import writer_state
from tidegate.times import iso


class Notes:
    def __init__(self, rt: Runtime, plan: ReplayPlan, pipe: str, tally: Tally) -> None:
        self._span, self._name, self._tally = plan.span, pipe, tally
        self._target = f"sink:{plan.sink}"
        self._earlier = {f"sink:{each}" for each in writer_state(rt, plan.sink).earlier_names}

    def own(self, old: Outcome) -> Outcome:
        """The rows that it gave the table under the sink's earlier names are the sink's."""
        sent = (
            replace(s, target=self._target) if s.target in self._earlier and not s.invalid else s
            for s in old.sent
        )
        return replace(old, sent=tuple(sent))

    def add(self, part: Aligned, decided: Sequence[Decision], into: OpenRound) -> None:
        olds = part.old[part.items.start : part.items.stop]
        has_failures = False
        for (old, decision), amount in Counter(zip(olds, decided, strict=True)).items():
            self._count_rows(self.own(old), amount)
            self._tally.links |= decisions.links_of(decision.linked)
            self._tally.failing += amount * decision.is_failing
            self._tally.misfits += amount * decision.misfits
            for name, each in decisions.counts_between(old, decision.outcome, self._target).items():
                into.counts[name] += amount * each
            may_land = old.kind == "quarantined" or old.is_unkeyed
            fails = decision.is_failing or decision.misfits > 0
            has_failures |= decision.renews_failures or fails or may_land
        if has_failures:
            for item, rows, decision in zip(part.items, part.rows_by_item(), decided, strict=True):
                self._note_failures(part, item, rows, decision, into)

    def _count_rows(self, old: Outcome, items: int) -> None:
        rows = self._tally.archived
        for each in old.sent:
            if each.target.startswith("sink:"):
                self._tally.sinks.add(each.target.removeprefix("sink:"))
            if each.target == self._target and each.period and is_within(self._span, each.period):
                rows[each.period] = rows.get(each.period, 0) + each.events * items

    def _note_failures(
        self, part: Aligned, item: int, rows: Sequence[int], decision: Decision, into: OpenRound
    ) -> None:
        outcomes, history, edits, old = part.outcomes, part.history, into.edits, part.old[item]
        failing = [row for row in rows if row in outcomes.quarantined]
        if (decision.is_failing or decision.misfits) and not self._tally.example:
            first = next(each for row in rows for each in self._failures(part, row))
            self._tally.example = (
                f"record {first.id} of pipe {self._name}, taken in at "
                f"{iso(history.time_ms)}: {first.reason}"
            )
        may_land = decision.is_taken and (old.kind == "quarantined" or old.is_unkeyed)
        for row in (each for each in rows if may_land and each not in failing):
            # A whole record's failure has the order of its first item.
            wanted = part.others_of(rows if old.kind == "quarantined" else [row])
            order = str(outcomes.arrival.order_of(row))
            edits.landed.append(Landed(history.batch, order, sorted(wanted)))
        if decision.renews_failures:
            edits.renewed.append((history.batch, history.each_row[item]))
            failed = rows if decision.is_failing else [row for row in rows if row not in failing]
            edits.failures += (each for row in failed for each in self._failures(part, row))
        if may_land or decision.renews_failures:
            times_ms = [*edits.intake_ms, history.time_ms]
            edits.intake_ms = [min(times_ms), max(times_ms)]

    def _failures(self, part: Aligned, row: int) -> Iterator[Failure]:
        """Other targets have had the record, so whatever fails is invalid for this sink alone."""
        if row in part.outcomes.quarantined or any(part.outputs.of_row(row).invalid):
            first, *rest = part.outcomes.failures(row)
            for each in (first, *rest):
                yield replace(each, kind="invalid", target=self._target, content=first.content)
