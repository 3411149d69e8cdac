"""Removes the copies that records leave on their way: in work files, journals and strays."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from tidegate.backends import blobs, stored
from tidegate.backends.blobs import STRAY_AFTER_MS, Blob
from tidegate.backends.ports import ConflictError, MissingObjectError, ObjectInfo, Task
from tidegate.delivery import collector
from tidegate.journal import failures, inbox, log
from tidegate.journal.failures import Group
from tidegate.journal.log import Entry
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.unpublished.failures import Judge
from tidegate.repair.turns import NotYetError
from tidegate.sinks import state
from tidegate.sinks.state import Steps


def delete_work_files(erasure: Erasure) -> Steps:
    """While the writer is held, none is about to be named."""
    yield
    writer, lake = erasure.turn.hold(erasure.plan.sink), erasure.rt.objects.bucket()
    listed = [each.key for each in lake.list(writer.chunk_prefix)]
    kinds = (state.OPEN_FILES, state.PENDING_FILES)
    files = (each.value for kind in kinds for each in kind.query(erasure.rt, writer.sink))
    named = {writer.chunk_prefix + chunk.name for file in files for chunk in file.chunks}
    writer.commit()
    lake.delete([key for key in listed if key not in named])


def blank_journals(erasure: Erasure) -> Steps:
    """An entry that another target still needs also has the sink's lines, and the archive's.

    Nobody reads those again. They are zeroed in place, so the other ranges stay where they are.
    """
    rt, plan = erasure.rt, erasure.plan
    erasure.turn.show("clearing the journals")
    for pipe, after in erasure.pipes_left():
        yield
        collector.collect(rt, Task("journal", pipe))
        for seq, entry in log.entries(rt, pipe, int(after or 0), plan.held_seqs.get(pipe, 0)):
            yield
            _blank(erasure, pipe, seq, entry)
            plan.after = f"{pipe} {seq}"


def _blank(erasure: Erasure, pipe: str, seq: int, entry: Entry) -> None:
    rt, key = erasure.rt, entry.blob.key
    if not (ranges := list(filter(None, (entry.segments.get(erasure.target), entry.archive)))):
        return

    def blanked(data: bytes) -> bytes:
        for each in ranges:
            data = data[: each.start] + bytes(each.length) + data[each.start + each.length :]
        return data

    # Each of these fails only if the entry has been collected, or blanked, meanwhile.
    with suppress(ConflictError, MissingObjectError):
        if not key and (found := stored.load(rt.table, log.entry_key(pipe, seq), Entry)):
            blob = Blob(inline=blanked(entry.blob.inline))
            rt.table.write(stored.swap(found, replace(entry, blob=blob)))
        elif key and (info := (bucket := log.bucket_of(rt, key)).head(key)):
            bucket.replace(key, blanked(bucket.get(key)), info.etag)


def delete_strays(erasure: Erasure) -> Steps:
    """Those that crashes have left. A young one may be about to be named, so it must stay."""
    plan = erasure.plan
    for pipe, after in erasure.pipes_left():
        if after:
            continue
        yield
        young_ms = [*_of_journal(erasure, pipe), *_of_failures(erasure, pipe)]
        erasure.leave("strays", pipe, len(young_ms), max(young_ms, default=0) + STRAY_AFTER_MS)
        plan.after = f"{pipe} done"


def _of_journal(erasure: Erasure, pipe: str) -> list[int]:
    rt = erasure.rt
    listed = [
        *rt.objects.bucket().list(log.blob_prefix(pipe)),
        *rt.objects.state.list(log.private_prefix(pipe)),
    ]
    try:
        named = {
            each.key for each in collector.blobs_in_use(rt, pipe, log.read_head(rt, pipe).value)
        }
    except ConflictError:
        raise NotYetError from None
    gone = {*blobs.strays(listed, named, rt.now_ms()), *inbox.read_drained(rt, pipe).value.blobs}
    if not erasure.only_reads:
        log.delete_blobs(rt, gone)
    return [each.modified_ms for each in _earlier(erasure, listed, named | gone)]


def _of_failures(erasure: Erasure, pipe: str) -> list[int]:
    rt = erasure.rt
    listed = list(rt.objects.state.list(f"failed/{pipe}/"))
    named = {each.value.blob.key for each in failures.groups(rt, pipe)}
    gone = blobs.strays(listed, named, rt.now_ms())
    if not erasure.only_reads:
        rt.objects.state.delete(gone)
    times_ms = []
    for each in _earlier(erasure, listed, named.union(gone)):
        judged = Judge(erasure, pipe).judged(failures.read(rt, Group(0, Blob(each.key))))
        times_ms += [each.modified_ms] if judged.erased or judged.unjudged else []
    return times_ms


def _earlier(erasure: Erasure, listed: Iterable[ObjectInfo], known: set[str]) -> list[ObjectInfo]:
    until_ms = erasure.plan.held_ms or erasure.turn.report.started_ms
    return [each for each in listed if each.key not in known and each.modified_ms <= until_ms]
