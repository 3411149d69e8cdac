"""Reads the pipes' archives, a round at a time."""

from collections.abc import Iterator

from tidegate.journal.archive import packer, parts
from tidegate.journal.archive.history import History
from tidegate.journal.archive.parts import Part
from tidegate.lake.formats import format_of
from tidegate.repair.replay.decisions import is_within
from tidegate.repair.replay.fitting import Trial
from tidegate.repair.replay.plan import Cursor, ReplayPlan
from tidegate.repair.replay.rounds import Edits, OpenRound, Staging
from tidegate.repair.replay.stages import Stages
from tidegate.repair.turns import Turn
from tidegate.sinks.state import Steps
from tidegate.sinks.watermark import calendar_of
from tidegate.times import MINUTE_MS

_ROUND_MAX_MS = MINUTE_MS


class Reader:
    """It reads up to the plan's `held_seqs`, or else all that has been committed."""

    def __init__(self, turn: Turn, plan: ReplayPlan, staging: Staging) -> None:
        self._turn, self._rt, self._plan, self._staging = turn, turn.rt, plan, staging
        self._sink, self._calendar = (
            turn.rt.project.sink(plan.sink),
            calendar_of(turn.rt, plan.sink),
        )
        has_columns = format_of(self._sink).has_columns
        self._trial = Trial(turn.rt, plan.sink, staging.tally.schema) if has_columns else None
        self._records: tuple[Part, list[bytes]] | None = None

    def steps(self) -> Steps:
        rt, cursors = self._rt, self._plan.cursors
        self._staging.tally.schema = self._trial.packed if self._trial else b""
        for pipe in cursors:
            yield from packer.pack_all(rt, pipe)
        total = sum(each.value.items for pipe in cursors for each in parts.parts(rt, pipe))
        for pipe, cursor in cursors.items():
            yield from self._read(pipe, cursor, total)

    def _read(self, pipe: str, cursor: Cursor, total: int) -> Steps:
        tally = self._staging.tally
        stages = Stages(self._rt, self._plan, pipe, tally, self._trial)
        batches, is_done = self._batches(pipe, cursor.after_seq, cursor.batch), False
        while not is_done:
            yield
            into, until_ms = OpenRound(Edits(pipe)), self._rt.now_ms() + _ROUND_MAX_MS
            for part, index, history, following in batches:
                if self._may_matter(history):
                    new = stages.replay(history, self._records_of(part)[index], into)
                    if new is not history:
                        into.edits.histories.setdefault(part.last_seq, {})[index] = new
                into.items += len(history.indexes)
                cursor.after_seq, cursor.batch = following
                if into.is_full or self._rt.now_ms() >= until_ms:
                    break
            else:
                is_done = True
            if not into.items:
                return
            self._staging.close(into, self._sink)
            tally.schema = self._trial.packed if self._trial else b""
            self._turn.show("reading the archive", tally.items, max(total, tally.items))
            self._staging.commit()

    def _batches(
        self, pipe: str, after_seq: int, first: int
    ) -> Iterator[tuple[Part, int, History, tuple[int, int]]]:
        """Each with its part, its index there, and the cursor that goes on past it."""
        last_seq = self._plan.held_seqs.get(pipe)
        # Listed first, since the pipe may gain parts as fast as they are read.
        listed = [each.value.last_seq for each in parts.parts(self._rt, pipe, after_seq)]
        for _ in listed:
            part = next(parts.parts(self._rt, pipe, after_seq, limit=1)).value
            histories = parts.read_histories(self._rt, part)
            for index, history in enumerate(histories[first:], first):
                if last_seq is not None and history.seq > last_seq:
                    return
                is_last = index + 1 == len(histories)
                yield (
                    part,
                    index,
                    history,
                    (part.last_seq, 0) if is_last else (after_seq, index + 1),
                )
            after_seq, first = part.last_seq, 0

    def _may_matter(self, history: History) -> bool:
        """By event time, only the stages can tell a record's period."""
        if all(each.kind == "duplicate" for each in history.outcomes):
            return False
        if not self._calendar or self._calendar.by_event_time:
            return True
        name = self._plan.sink
        period = self._calendar.period_at(max(history.time_ms, history.min_ingest_ms.get(name, 0)))
        sent = (one for each in history.outcomes for one in each.sent)
        has_moved = any(
            each.target == f"sink:{name}" and not each.invalid and each.period != period
            for each in sent
        )
        return has_moved or is_within(self._plan.span, period)

    def _records_of(self, part: Part) -> list[bytes]:
        if self._records is None or self._records[0] != part:
            self._records = part, parts.read_records(self._rt, part)
        return self._records[1]
