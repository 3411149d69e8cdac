"""Drops repeats of a key. A record claims its key only once it is durable, in the inbox:
a claim made before that would drop the redelivery of a record that a crash had lost."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES, Expect, Key, Put
from tidegate.journal.prepared import PreparedBatch
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS

# A claim outlives its window by this, for records that waited out an outage in the inbox.
_KEPT_LONGER_MS = 7 * DAY_MS


class Candidate(NamedTuple):
    inbox_id: str  # the same each time that the record is drained
    time_ms: int
    prepared: PreparedBatch


class Claim(msgspec.Struct, frozen=True, array_like=True):
    inbox_id: str
    time_ms: int


def is_repeat(candidate: Candidate, claim: Claim | None) -> bool:
    if claim is None or claim.inbox_id == candidate.inbox_id:
        return False
    return abs(candidate.time_ms - claim.time_ms) < candidate.prepared.dedupe_window_ms


def drop_repeats(rt: Runtime, pipe: str, candidates: Sequence[Candidate]) -> list[PreparedBatch]:
    """The prepared batches, with each repeat reduced to its count."""
    keys = [Key(f"seen#{pipe}#{candidate.prepared.dedupe_key}") for candidate in candidates]
    wanted = {
        key: None for key, each in zip(keys, candidates, strict=True) if each.prepared.dedupe_key
    }
    items = rt.table.get_many(list(wanted)) if wanted else {}
    claims = {key: stored.decode(item.body, Claim) for key, item in items.items()}
    writes: dict[Key, Put] = {}
    batches: list[PreparedBatch] = []
    for key, candidate in zip(keys, candidates, strict=True):
        prepared, claim = candidate.prepared, claims.get(key)
        if is_repeat(candidate, claim):
            prepared = PreparedBatch(prepared.arrived_ms, {"duplicate": 1})
        elif prepared.dedupe_key and (claim is None or claim.time_ms < candidate.time_ms):
            claims[key] = Claim(candidate.inbox_id, candidate.time_ms)
            expect = items[key].version if key in items else Expect.ABSENT
            expires_ms = rt.now_ms() + prepared.dedupe_window_ms + _KEPT_LONGER_MS
            writes[key] = stored.put(key, claims[key], expect, expires_ms=expires_ms)
        batches.append(prepared)
    puts = list(writes.values())
    for start in range(0, len(puts), TRANSACTION_MAX_WRITES):
        # A crash just after this leaves claims that the same records will find to be their own.
        rt.table.write(*puts[start : start + TRANSACTION_MAX_WRITES])
    return batches
