"""Drops repeats of a key. A record claims its key only once it is durable, in the inbox:
a claim made before that would drop the redelivery of a record that a crash had lost."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES, Expect, Key, Put
from tidegate.runtime.invocation import Runtime
from tidegate.times import DAY_MS

# A claim outlives its window by this, for records that waited out an outage in the inbox.
_KEPT_LONGER_MS = 7 * DAY_MS
# These still fit in one write unit.
_HOLDERS_MAX = 16


class Candidate(NamedTuple):
    id: str  # the same each time that the record is judged
    time_ms: int
    key: str  # empty if it has none
    window_ms: int


class Claim(msgspec.Struct, frozen=True, array_like=True):
    inbox_id: str
    time_ms: int
    earlier: tuple[tuple[str, int], ...] = ()  # of the same key, if the pipe has an archive

    @property
    def holders(self) -> dict[str, int]:
        return {self.inbox_id: self.time_ms, **dict(self.earlier)}


def is_repeat(candidate: Candidate, claim: Claim | None) -> bool:
    holders = claim.holders if claim else {}
    return candidate.id not in holders and any(
        abs(candidate.time_ms - time_ms) < candidate.window_ms for time_ms in holders.values()
    )


def _joined(held: Claim | None, candidate: Candidate, most: int) -> Claim:
    """Keeps the newest `most` of the key's holders."""
    holders = {candidate.id: candidate.time_ms} | (held.holders if held else {})
    newest, *earlier = sorted(holders.items(), key=itemgetter(1))[::-1][:most]
    return Claim(*newest, tuple(earlier))


def claim(rt: Runtime, pipe: str, candidates: Sequence[Candidate]) -> list[bool]:
    """For each, whether it is a repeat. The others claim their keys."""
    repeats, puts = judge(rt, pipe, candidates)
    for start in range(0, len(puts), TRANSACTION_MAX_WRITES):
        # A crash just after this leaves claims that the same records will find to be their own.
        rt.table.write(*puts[start : start + TRANSACTION_MAX_WRITES])
    return repeats


def judge(rt: Runtime, pipe: str, candidates: Sequence[Candidate]) -> tuple[list[bool], list[Put]]:
    """As `claim`, but it returns the writes."""
    keys = [Key(f"seen#{pipe}#{candidate.key}") for candidate in candidates]
    wanted = {key: None for key, each in zip(keys, candidates, strict=True) if each.key}
    items = rt.table.get_many(list(wanted)) if wanted else {}
    claims = {key: stored.decode(item.body, Claim) for key, item in items.items()}
    settings = rt.project.pipes.get(pipe)
    # A replay judges a quarantined record by the claims of its time.
    archive_ms = (settings and settings.archive_ms) or 0
    longer_ms, most = max(_KEPT_LONGER_MS, archive_ms), _HOLDERS_MAX if archive_ms else 1
    writes: dict[Key, Put] = {}
    repeats: list[bool] = []
    for key, candidate in zip(keys, candidates, strict=True):
        held = claims.get(key)
        repeats.append(is_repeat(candidate, held))
        if candidate.key and not repeats[-1] and (new := _joined(held, candidate, most)) != held:
            claims[key] = new
            expect = items[key].version if key in items else Expect.ABSENT
            expires_ms = rt.now_ms() + candidate.window_ms + longer_ms
            writes[key] = stored.put(key, claims[key], expect, expires_ms=expires_ms)
    return repeats, list(writes.values())
