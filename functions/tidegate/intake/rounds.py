"""One round of the drainer: which of the inbox's items it takes, and their commit as one entry."""

from collections.abc import Iterable

from tidegate.backends.ports import Check, ConflictError, MissingObjectError
from tidegate.backends.stored import Stored
from tidegate.intake import entries
from tidegate.intake.dedupe.claims import Verdict
from tidegate.intake.dedupe.staged import Staged
from tidegate.journal import inbox, log
from tidegate.journal.inbox import Drained, InboxItem
from tidegate.runtime.invocation import Runtime

ROUND_MAX_ITEMS = 1000
ROUND_MAX_BYTES = 8 * 1024 * 1024
_ROUND_MAX_PARTITION_BYTES = 64 * 1024


def one_round(items: Iterable[Stored[InboxItem]]) -> tuple[list[Stored[InboxItem]], bool]:
    """Its items, and whether it is full, so that more may be waiting."""
    taken: list[Stored[InboxItem]] = []
    size_bytes = partition_bytes = 0
    for item in items:
        taken.append(item)
        size_bytes += item.value.size_bytes
        partition_bytes += item.value.partition_bytes
        is_large = size_bytes >= ROUND_MAX_BYTES or partition_bytes >= _ROUND_MAX_PARTITION_BYTES
        if is_large or len(taken) >= ROUND_MAX_ITEMS:
            return taken, True
    return taken, False


def commit(
    rt: Runtime, pipe: str, drained: Stored[Drained], items: list[Stored[InboxItem]]
) -> Stored[Drained]:
    """A crash just after the commit leaves the items, named as drained, and still due."""
    staged, verdict = _open(rt, drained, items), None
    if staged.candidates.digests:
        verdict = Verdict(rt, pipe, staged.candidates, drained.value)
        staged.drop(verdict.repeats)
    claims = verdict.stage() if verdict else []
    named = inbox.naming(rt, drained.value, items, has_keys=bool(verdict))
    packed, packed_seq = None, 0
    for _ in range(log.RACES_MAX):
        head = log.read_head(rt, pipe)
        if packed is None or packed.min_ingest_ms != head.value.min_ingest_ms:
            packed = entries.pack(rt, pipe, staged.batches, head.value.min_ingest_ms)
            packed_seq = head.value.seq
        try:
            version = entries.commit(rt, pipe, head, packed, inbox.swap(drained, named), *claims)
        except ConflictError:
            # A race lost to intake or a seal costs only the commit. One lost to another drainer,
            # or to a change of the key files, costs the round.
            is_overtaken = inbox.read_drained(rt, pipe).version != drained.version
            if is_overtaken or (verdict and claims and not verdict.is_current()):
                entries.take_back(rt, pipe, packed, packed_seq)
                if verdict:
                    verdict.take_back()
                raise
        else:
            if verdict:
                verdict.finish()
            return Stored(drained.key, named, version)
    raise log.too_busy(pipe)


def _open(rt: Runtime, drained: Stored[Drained], items: list[Stored[InboxItem]]) -> Staged:
    try:
        return Staged((item, inbox.open_item(rt, item.value)) for item in items)
    except MissingObjectError:
        rt.table.write(Check(drained.key, drained.version))
        raise
