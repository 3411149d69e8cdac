"""Reads the records that a sink has yet to publish, for an erase that must not flush them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from tidegate.backends import snapshots
from tidegate.backends.blobs import WORK_PREFIX
from tidegate.backends.ports import MissingObjectError
from tidegate.journal import log
from tidegate.lake.formats import staging_codec
from tidegate.lake.jsonl import each_line
from tidegate.project.sinks import Sink
from tidegate.repair.erase.columns import in_batches
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.events import Given
from tidegate.sinks import catalog, state
from tidegate.sinks.state import Backlog, Block, OpenFile, Steps


def count(erasure: Erasure) -> Steps:
    """The writer works on, so a record that it moves just now may be missed."""
    plan = erasure.plan
    erasure.turn.show("searching the pending records")
    for cursor, sized in _pending(erasure):
        yield
        rows, keys = 0, set[str]()
        with suppress(MissingObjectError):
            for batch in in_batches(sized, lambda each: each[1]):
                given = [each for each, _ in batch]
                found = [
                    g for g, verdict in zip(given, erasure.judge(given), strict=True) if verdict
                ]
                rows += len(found)
                puts = (each.keys[0] for each in found if len(each.keys) > len(each.removed))
                keys.update(map(erasure.hash_of, puts))
        erasure.add_keys(keys := keys - erasure.erased_among(keys))
        plan.counts.rows += len(keys) if erasure.is_keyed else rows
        plan.after = cursor


def _pending(erasure: Erasure) -> Iterator[tuple[str, Iterator[tuple[Given, int]]]]:
    """Each file or entry with its cursor, and then what its lines give, with their sizes."""
    rt, sink, after = erasure.rt, erasure.plan.sink, erasure.plan.after
    reader, lake = erasure.reader(""), rt.objects.bucket()

    def given(file: OpenFile | Block) -> Iterator[tuple[Given, int]]:
        settings = snapshots.recall(rt.objects, file.settings, Sink)
        if isinstance(file, Block):
            data = iter([file.data])
        else:
            data = (lake.get(f"{WORK_PREFIX}sinks/{sink}/{each.name}") for each in file.chunks)
        read = partial(reader.of_line, directory=file.directory, is_for_table=bool(settings.table))
        for line in () if file.invalid else each_line(staging_codec(settings).decompress(data)):
            yield read(line), len(line)

    def of_entry(entry: log.Entry) -> Iterator[tuple[Given, int]]:
        for block in log.read_segment(rt, entry, erasure.target, list[Block]):
            yield from given(block)

    for number, files in enumerate((state.PENDING_FILES, state.OPEN_FILES)):
        for each in files.query(rt, sink):
            if (cursor := f"{number} {each.key.sort}") > after:
                yield cursor, given(each.value)
    for pipe in erasure.pipes:
        backlog = catalog.writer_state(rt, sink).backlogs.get(pipe, Backlog())
        newest_seq = log.read_head(rt, pipe).value.seq
        for seq, entry in log.entries(rt, pipe, backlog.appended_seq, newest_seq):
            if erasure.target in entry.segments and (cursor := f"2 {pipe} {seq:016d}") > after:
                yield cursor, of_entry(entry)
