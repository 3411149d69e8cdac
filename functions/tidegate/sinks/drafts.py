"""Opens, fills and closes drafts, gathering the writes for one transaction."""

import heapq
import string
from collections.abc import Sequence

from tidegate.backends import snapshots, stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES, Delete, Key, Write
from tidegate.project.sinks import Sink
from tidegate.sinks import state
from tidegate.sinks.chunks import Part, parts_to_absorb, rejoin
from tidegate.sinks.codecs import object_suffix, staging_codec
from tidegate.sinks.periods import Period
from tidegate.sinks.state import Chunk, Draft, Piece, Timer, Unsealed, Writer

_FULLEST_KEPT = 16
# One draft's step writes its item, its plan, two timers and its period's mark.
_WRITES_A_STEP = 8
_NAME_CHARACTERS = string.ascii_letters + string.digits


class DraftEditor:
    """Nothing is stored in the table until `commit`."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._rt = writer.rt
        self._writes: dict[Key, Write] = {}
        self._spent: list[str] = []
        self._marked: set[int] = set()

    @property
    def is_full(self) -> bool:
        return len(self._writes) + _WRITES_A_STEP >= TRANSACTION_MAX_WRITES

    def load(self, ids: Sequence[str]) -> dict[str, Draft]:
        if not self._writer.state.drafts:
            return {}
        items = self._rt.table.get_many([self._draft_key(each) for each in ids])
        return {key.sort: stored.decode(item.body, Draft) for key, item in items.items()}

    def open(self, draft_id: str, first: Piece) -> Draft:
        sink = self.settings(first.settings)
        draft = Draft(first.directory, first.period, first.settings, first.invalid)
        is_late = is_sealed(self._writer.state, first.period)
        if not is_late:
            due_ms = first.arrived_ms + sink.roll.window_ms
            draft.timer = self._set_timer(Timer(due_ms, draft=draft_id), draft_id)
        if first.period:
            self._mark(first.period, first.arrived_ms + sink.grace_ms if is_late else None)
        self._writer.state.drafts += 1
        return draft

    def fill(self, draft_id: str, draft: Draft, pipe: str, pieces: Sequence[Piece]) -> None:
        """Add the pieces as one chunk, which absorbs the small chunks before it."""
        sink = self.settings(draft.settings)
        lake, prefix = self._rt.objects.bucket(), state.chunk_prefix(self._writer.sink)
        parts = [Part(piece.data, piece.raw_bytes) for piece in pieces]
        for _ in range(parts_to_absorb(draft.chunks, sum(len(part.data) for part in parts))):
            absorbed = draft.chunks.pop()
            self._spent.append(prefix + absorbed.name)
            parts.insert(0, Part(lake.get(prefix + absorbed.name), absorbed.raw_bytes))
        data = rejoin(parts, staging_codec(sink))
        chunk = Chunk(self._rt.unique_name(), len(data), sum(part.raw_bytes for part in parts))
        # A crash just after this leaves a chunk that no draft names, for the sweep.
        lake.put(prefix + chunk.name, data)
        draft.chunks.append(chunk)
        draft.raw_bytes += sum(piece.raw_bytes for piece in pieces)
        draft.records[pipe] = draft.records.get(pipe, 0) + sum(piece.records for piece in pieces)
        self._add(stored.put(self._draft_key(draft_id), draft))
        fullest = self._writer.state.fullest | {draft_id: sink.roll.size_bytes - draft.raw_bytes}
        self._writer.state.fullest = dict(
            heapq.nsmallest(_FULLEST_KEPT, fullest.items(), key=lambda pair: pair[1])
        )

    def close(self, draft_id: str, draft: Draft) -> None:
        """Make the draft a plan. Key times rise strictly, so names sort in the order of closing."""
        held = self._writer.state
        held.last_key_ms = max(self._rt.now_ms(), held.last_key_ms + 1)
        letters = "".join(self._rt.random.choices(_NAME_CHARACTERS, k=8))
        suffix = self._suffix(self.settings(draft.settings))
        draft.key = f"{draft.directory}{held.last_key_ms:013d}_{letters}{suffix}"
        plan_key = Key(state.plans_of(self._writer.sink), f"{held.last_key_ms:013d}")
        self._add(stored.put(plan_key, draft))
        self._add(Delete(self._draft_key(draft_id)))
        if draft.timer:
            self._add(Delete(Key(state.timers_of(self._writer.sink), draft.timer)))
        held.fullest.pop(draft_id, None)
        held.drafts -= 1
        held.plans += 1

    def commit(self) -> None:
        # A crash just after this leaves the absorbed chunks, for the sweep.
        self._writer.commit(*self._writes.values())
        if self._spent:
            self._rt.objects.bucket().delete(self._spent)
        self._writes, self._spent = {}, []

    def settings(self, digest: str) -> Sink:
        return snapshots.recall(self._rt.objects, digest, Sink)

    def _suffix(self, staged: Sink) -> str:
        """`.zstd` was once the default. A sink that asks to keep it gets no stray `.zst` from
        records that were staged with no suffix of their own."""
        suffix, today = object_suffix(staged), self._rt.project.sinks.get(self._writer.sink)
        if staged.suffix is None and suffix == ".zst" and today and today.suffix == ".zstd":
            return ".zstd"
        return suffix

    def _mark(self, period: Period, revise_ms: int | None) -> None:
        key = Key(state.unsealed_of(self._writer.sink), state.period_sort(period))
        if period.start_ms not in self._marked and not self._rt.table.get(key):
            timer = ""
            if revise_ms is not None:
                timer = self._set_timer(Timer(revise_ms, period=period), key.sort)
            self._add(stored.put(key, Unsealed(period, timer)))
        self._marked.add(period.start_ms)

    def _set_timer(self, timer: Timer, name: str) -> str:
        key = Key(state.timers_of(self._writer.sink), f"{timer.at_ms:013d}#{name}")
        self._add(stored.put(key, timer))
        return key.sort

    def _draft_key(self, draft_id: str) -> Key:
        return Key(state.drafts_of(self._writer.sink), draft_id)

    def _add(self, write: Write) -> None:
        self._writes[write.key] = write


def is_sealed(held: state.WriterState, period: Period | None) -> bool:
    until_ms = held.sealed_until_ms
    return period is not None and until_ms is not None and period.end_ms <= until_ms
