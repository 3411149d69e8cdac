"""Replaces a sink's published objects with new ones, whatever the reason.

The plan is stored first. A job then writes each new object as a work file, which no reader sees,
and may still abandon the plan. Then the objects are switched, and only then is anything deleted.
Each step is bounded and ends in a fenced commit, so any writer can go on from it. Nothing is
published meanwhile.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import Delete, Write
from tidegate.backends.stored import Stored
from tidegate.errors import UnavailableError
from tidegate.observability import logger
from tidegate.project.values import MB
from tidegate.sinks import catalog, manifests, state
from tidegate.sinks.catalog import Upload
from tidegate.sinks.state import Published, Rewrite, Steps, Writer

# Most swaps are two writes of the transaction that records them as done.
_WRITES_A_COMMIT = 80
_BYTES_A_COMMIT = 512 * MB


class Written(msgspec.Struct, frozen=True):
    """A new object, in a work file."""

    id: str  # in the catalog
    published: Published
    work_file: str
    # Of the object that it overwrites, if it takes one's key. Its own bytes must be unique, so
    # that an overtaken writer can never find this etag there again.
    etag: str = ""


class Swap(msgspec.Struct, frozen=True):
    """Objects that enter the catalog, and others that leave it in the same transaction."""

    added: list[Written]
    removed: dict[str, Published] = {}  # by id


class Abandon(NamedTuple):
    """Ends a rewrite with no object changed."""

    writes: Sequence[Write]


class Job(Protocol):
    def swaps(self, after: str) -> Iterator[tuple[str, Swap | Abandon | None]]:
        """Does one bounded step for each item. Its text is the `after` that goes on past it."""

    def on_switch(self) -> Sequence[Write]:
        """What to commit once every object is written, and the rewrite can no longer be undone."""


SWAPS = state.Collection("swap", Swap)


def begin(writer: Writer, job: str, plan: bytes, *writes: Write) -> None:
    writer.state.rewrite = Rewrite(job, plan)
    writer.sweep_later()
    writer.commit(*writes)


def write_work_file(writer: Writer, content: Iterable[bytes]) -> str:
    """A crash just after this leaves a file that no swap names, for the sweep."""
    name = writer.rt.unique_name()
    writer.rt.objects.bucket().create(writer.chunk_prefix + name, content)
    return name


def carry_out(writer: Writer, rewrite: Rewrite, job: Job) -> Steps:
    if rewrite.phase == "writing":
        yield from _write(writer, rewrite, job)
    yield from _conclude(writer, rewrite)


def abandon(writer: Writer, job: str) -> Steps:
    """Ends that job's rewrite, if there is one. It must not have begun to switch."""
    if (rewrite := writer.state.rewrite) and rewrite.job == job:
        assert rewrite.phase != "switching"
        rewrite.phase = "abandoned"
        yield from _conclude(writer, rewrite)


def _conclude(writer: Writer, rewrite: Rewrite) -> Steps:
    while True:
        yield
        for period in rewrite.amended:
            manifests.amend(writer.rt, writer.sink, period)
        rewrite.amended = []
        # A crash just after a commit below leaves these to the next writer.
        for each in rewrite.to_delete:
            writer.rt.objects.bucket(each.bucket).delete([each.key])
        rewrite.to_delete = []
        if not (swaps := _next_swaps(writer)):
            break
        with catalog.uploading(writer.rt, writer.sink, writer.state) as uploads:
            is_switching = rewrite.phase == "switching"
            writes = _switch(writer, rewrite, swaps, uploads) if is_switching else []
            # A crash just after this leaves the work files, for the sweep.
            writer.commit(*writes, *(Delete(swap.key) for swap in swaps))
        work_files = [each.work_file for swap in swaps for each in swap.value.added]
        writer.rt.objects.bucket().delete([writer.chunk_prefix + name for name in work_files])
    writer.state.rewrite = None
    writer.commit()


def _write(writer: Writer, rewrite: Rewrite, job: Job) -> Steps:
    yield
    for after, result in job.swaps(rewrite.after):
        rewrite.after = after
        if isinstance(result, Abandon):
            rewrite.phase = "abandoned"
            writer.commit(*result.writes)
            return
        if result:
            writer.commit(stored.put(SWAPS.key(writer.sink, after), result))
        yield
    rewrite.phase = "switching"
    writer.commit(*job.on_switch())


def _next_swaps(writer: Writer) -> list[Stored[Swap]]:
    swaps, writes, size_bytes = list[Stored[Swap]](), 0, 0
    for swap in SWAPS.query(writer.rt, writer.sink, limit=_WRITES_A_COMMIT // 2):
        writes += 1 + len(swap.value.added) + len(swap.value.removed)
        if swaps and (writes > _WRITES_A_COMMIT or size_bytes >= _BYTES_A_COMMIT):
            break
        size_bytes += sum(each.published.size_bytes for each in swap.value.added)
        swaps.append(swap)
    return swaps


def _switch(
    writer: Writer, rewrite: Rewrite, swaps: list[Stored[Swap]], uploads: list[Upload]
) -> list[Write]:
    """Puts the new objects in place. Returns the writes that record it."""
    # An overtaken writer may have read the swaps of a later plan, which can still be abandoned.
    writer.commit()
    writes: list[Write] = []
    ids = []
    for swap in swaps:
        for each in swap.value.added:
            uploads.append(Upload(swap.key, each.id, each.published.bucket, each.published.key))
            writes.append(stored.put(state.OBJECTS.key(writer.sink, each.id), _place(writer, each)))
            ids.append(each.id)
        writes += [Delete(state.OBJECTS.key(writer.sink, each)) for each in swap.value.removed]
        ids += swap.value.removed
    rewrite.to_delete = [each for swap in swaps for each in swap.value.removed.values()]
    rewrite.amended = sorted({each.partition("#")[0] for each in ids} - {state.period_sort(None)})
    return writes


def _place(writer: Writer, written: Written) -> Published:
    published = written.published
    bucket = writer.rt.objects.bucket(published.bucket)
    content = writer.rt.objects.bucket().stream(writer.chunk_prefix + written.work_file)
    # A crash just after this leaves the swap; the retry finds another etag, or the key taken.
    if written.etag:
        is_placed = bucket.replace(published.key, content, written.etag)
    else:
        is_placed = bucket.create(published.key, content)
    if is_placed:
        logger.info("Rewrote an object", id=written.id, size_bytes=published.size_bytes)
    elif info := bucket.head(published.key):
        if info.etag == written.etag:
            # S3 also refuses an upload that raced another, and the other may have failed.
            raise UnavailableError(f"{published.key} was not replaced")
        return replace(published, size_bytes=info.size_bytes)
    return published
