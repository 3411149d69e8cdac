"""Once the sink has a replay's rows: brings the archive, the failures and the counts in line."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from tidegate.backends import blobs
from tidegate.backends.ports import Delete, Task, Write
from tidegate.journal import failures, inbox
from tidegate.journal.archive import parts
from tidegate.journal.archive.history import ITEM_ROOM, History
from tidegate.journal.failures import Group
from tidegate.journal.prepared import Failure
from tidegate.lake.iceberg.lines import is_for_table, step_of
from tidegate.repair.replay.plan import ReplayPlan
from tidegate.repair.replay.rounds import Edits, Staging
from tidegate.repair.turns import Turn
from tidegate.runtime.tasks import enqueue
from tidegate.sinks.state import Steps, Writer
from tidegate.sinks.watermark import calendar_of

# What is left of a failure, given the counts to change if that is nothing.
_Change = Callable[[Failure, Counter[str]], Failure | None]


class Settling:
    def __init__(self, turn: Turn, plan: ReplayPlan, staging: Staging) -> None:
        self._turn, self._rt, self._plan, self._staging = turn, turn.rt, plan, staging
        self._writer: Writer = turn.hold(plan.sink)

    def steps(self) -> Steps:
        plan, pipes = self._plan, list(self._plan.cursors)
        rounds = [each for each in self._staging.tally.rounds if each.has_edits]
        while plan.done < len(pipes) + len(rounds):
            yield
            self._turn.show("settling the failures", plan.done, len(pipes) + len(rounds))
            if plan.done < len(pipes):
                pipe, edits = pipes[plan.done], Edits("")
                yield from self._change_failures(
                    pipe, lambda group: group.has_lines, self._unless_old_line
                )
            else:
                edits = self._staging.edits(rounds[plan.done - len(pipes)])
                yield from self._settle(edits)
            plan.done, plan.after = plan.done + 1, ""
            kept = [failures.keep(self._rt, edits.pipe, edits.failures)] if edits.failures else []
            self._commit(edits.pipe, edits.counts, kept)

    def _settle(self, edits: Edits) -> Steps:
        """All of this may be repeated."""
        for last_seq, histories in edits.histories.items():
            yield
            self._amend_part(edits.pipe, last_seq, histories)
        if not edits.intake_ms:
            return
        target, (first_ms, last_ms) = self._writer.target, edits.intake_ms
        landed = {(each.batch, each.order): each.others for each in edits.landed}
        renewed = set(edits.renewed)

        def change(failure: Failure, counts: Counter[str]) -> Failure | None:
            if failure.kind == "invalid" and failure.target == target and failure.batch:
                row = (int(failure.order) - int(failure.batch)) // ITEM_ROOM
                return None if (failure.batch, row) in renewed else failure
            others = landed.get((failure.batch, failure.order))
            if failure.kind != "quarantined" or others is None:
                return failure
            if set(others) - set(failure.landed):
                return replace(
                    failure, landed=tuple(sorted({*failure.landed, target})), deduped=True
                )
            counts.update(quarantined=-1, accepted=1)
            return None

        def may_have_any(group: Group) -> bool:
            own = group.received_ms
            return own is not None and own[0] <= last_ms and first_ms <= own[1]

        yield from self._change_failures(edits.pipe, may_have_any, change)

    def _amend_part(self, pipe: str, last_seq: int, changed: Mapping[int, History]) -> None:
        rt = self._rt
        state, found = parts.read_state(rt, pipe), next(parts.parts(rt, pipe, last_seq - 1), None)
        if found and found.value.last_seq == last_seq:
            old = parts.read_histories(rt, found.value)
            new = [changed.get(index, each) for index, each in enumerate(old)]
            # An overtaken worker stops here, or else finds that the part has changed.
            self._turn.check()
            if new != old:
                blob = parts.stow_histories(rt, pipe, new)
                parts.amend(rt, state, found, replace(found.value, histories=blob))

    def _unless_old_line(self, failure: Failure, counts: Counter[str]) -> Failure | None:
        """The writer refused it after the archive had noted it as sent. It has been judged anew."""
        if not failure.placement or failure.target != self._writer.target:
            return failure
        period, calendar = failure.placement.period, calendar_of(self._rt, self._plan.sink)
        if calendar and is_for_table(failure.content):
            period = calendar.period_at(step_of(failure.content))
        if period not in self._staging.tally.before:
            return failure
        counts[f"invalid {failure.target}"] -= 1
        return None

    def _change_failures(
        self, pipe: str, may_have_any: Callable[[Group], bool], change: _Change
    ) -> Steps:
        rt, plan = self._rt, self._plan
        for group in failures.groups(rt, pipe, plan.after or None):
            if not may_have_any(group.value):
                continue
            yield
            old, counts = failures.read(rt, group.value), Counter[str]()
            kept = list(filter(None, (change(each, counts) for each in old)))
            plan.after = group.key.sort
            if kept != old:
                gone = Delete(group.key, group.version)
                self._commit(pipe, counts, [failures.keep(rt, pipe, kept, group) if kept else gone])
                # A crash just before this leaves a stray blob, for the sweep.
                blobs.discard(rt.objects.state, [group.value.blob])

    def _commit(self, pipe: str, counts: Mapping[str, int], writes: Sequence[Write]) -> None:
        """The sink's count of what it has delivered moves with the pipe's, so `stats` balances."""
        rt, target, delivered = self._rt, self._writer.target, self._writer.state.delivered
        if counts:
            more = counts.get(f"routed {target}", 0) - counts.get(f"invalid {target}", 0)
            delivered[pipe] = delivered.get(pipe, 0) + more
            writes = [*writes, inbox.post_counts(rt, pipe, counts)]
        self._turn.commit(*writes)
        if counts:
            enqueue(rt, Task("inbox", pipe))
