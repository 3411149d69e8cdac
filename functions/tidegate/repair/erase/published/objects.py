"""Finds the matching rows in a sink's objects, and writes those objects again without them."""

import heapq
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidegate.backends.ports import Write
from tidegate.lake import parquet, parquet_files
from tidegate.lake.formats import FORMATS
from tidegate.lake.paths import parse_template
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import declare
from tidegate.lake.schema.fields import Schema, pack
from tidegate.lake.schema.inference import join_schemas
from tidegate.repair.erase.columns import unpacked
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.published.copies import copy_of
from tidegate.repair.rights import require_deletable
from tidegate.sinks import catalog, repairs, rewrites, schemas, state
from tidegate.sinks.rewrites import Swap, Written
from tidegate.sinks.state import Published, Steps
from tidegate.workflows.nodes.keys import partitions_of

_PAGE_OBJECTS = 20_000
# A cursor that starts with it has passed every object, and marks their periods.
_MARKING = "~"


def infer(erasure: Erasure) -> Steps:
    """Types the named columns as a view does, over the objects that it has not seen."""
    rt, plan, named = erasure.rt, erasure.plan, erasure.named
    item, stored = schemas.item_of(rt, plan.sink), schemas.load(rt, plan.sink)
    known = named.schema(
        stored if stored and plan.table else declare(stored or Schema(), erasure.sink.columns)
    )
    inference = Inference(
        join_schemas(known, unpacked(plan.published)) if plan.published else known
    )
    inference.schema = replace(inference.schema, rest=known.rest)
    listed = state.OBJECTS.query(rt, plan.sink)
    inference.seeds = schemas.seeds_of(rt, (each.value.seeds for each in listed))
    is_whole = stored and item and not (item.adopted_since or item.behind or item.refused)
    _note_directories(erasure, parse_template(erasure.sink.path).layout)
    plan.published = pack(inference.schema)
    for cursor, published in _objects(erasure, plan.inferred_until, "reading the columns"):
        yield
        _note_directories(erasure, published.key)
        plan.buckets.add(published.bucket or "")
        if not FORMATS[published.format].has_columns:
            with copy_of(erasure, published) as copy:
                for lines in copy.lines():
                    inference.take(copy.parsed(lines))
        elif not is_whole:
            with copy_of(erasure, published) as copy:
                own = copy.layout()
                with copy.reading():
                    joined = parquet_files.with_fields_of(
                        inference.schema, erasure.database, copy.path, own
                    )
                inference.schema = named.schema(joined)
        else:
            plan.inferred_until = cursor
            continue
        plan.published, plan.inferred_until = pack(inference.schema), cursor
        erasure.turn.commit()


def survey(erasure: Erasure) -> Steps:
    """Counts the matching rows, and notes each object that has any."""
    plan = erasure.plan
    for cursor, published in _objects(erasure, plan.surveyed_until, "searching the objects"):
        if cursor > plan.inferred_until:
            break
        yield
        with copy_of(erasure, published) as copy:
            rows = copy.kept().count(0)
        if rows:
            erasure.rt.objects.state.put(erasure.work_prefix("objects") + cursor, b"")
        plan.counts.rows += rows
        plan.counts.objects += bool(rows)
        plan.surveyed_until = cursor
        erasure.turn.commit()


def rewrite(erasure: Erasure) -> Steps:
    plan, writer = erasure.plan, erasure.turn.hold(erasure.plan.sink)
    if not plan.after and (ids := set(map(_id_of, _found(erasure)))):
        listed = state.OBJECTS.query(erasure.rt, plan.sink)
        require_deletable(erasure.rt, (each.value for each in listed if each.key.sort in ids))
        plan.after = "begun"
        rewrites.begin(writer, erasure.turn.report.id, b"")
    if writer.state.rewrite:
        yield from rewrites.carry_out(writer, writer.state.rewrite, _Rewrite(erasure))


def changed_periods(erasure: Erasure) -> set[str]:
    return {_id_of(each).partition("#")[0] for each in _found(erasure)}


class _Rewrite:
    def __init__(self, erasure: Erasure) -> None:
        self._erasure, self._writer = erasure, erasure.turn.hold(erasure.plan.sink)

    def swaps(self, after: str) -> Iterator[tuple[str, Swap | None]]:
        turn, found = self._erasure.turn, _found(self._erasure)
        for done, cursor in enumerate(found):
            if cursor > after:
                turn.show("rewriting the objects", done, len(found))
                yield cursor, self._swap(cursor)
        turn.state.is_final = True
        # Now, while the catalog still has the keys of the objects that leave it.
        for cursor in (each for each in found if _MARKING + each > after):
            sealed = state.SEALED.get(turn.rt, self._writer.sink, _id_of(cursor).partition("#")[0])
            if sealed:
                keys = [self._published(cursor).key]
                turn.commit(repairs.mark(self._writer, sealed.value.period, keys, {}))
            yield _MARKING + cursor, None

    def on_switch(self) -> Sequence[Write]:
        return []

    def _published(self, cursor: str) -> Published:
        if not (found := state.OBJECTS.get(self._writer.rt, self._writer.sink, _id_of(cursor))):
            self._writer.check()
        assert found
        return found.value

    def _swap(self, cursor: str) -> Swap:
        published = self._published(cursor)
        with copy_of(self._erasure, published) as copy:
            if not (rows := (kept := copy.kept()).count(1)):
                return Swap([], {_id_of(cursor): published})
            path = copy.written(kept)
            work_file = rewrites.write_work_file(self._writer, parquet.content_of(path))
            smaller = replace(published, records=rows, size_bytes=path.stat().st_size)
        return Swap([Written(_id_of(cursor), smaller, work_file, copy.etag)])


def _objects(erasure: Erasure, after: str, step: str) -> Iterator[tuple[str, Published]]:
    """In the order of publishing, each with its cursor."""
    rt, sink = erasure.rt, erasure.plan.sink
    # The catalog is read in another order, so one that is published meanwhile could be passed over.
    end = state.file_number(f"{catalog.writer_state(rt, sink).last_key_ms + 1:013d}")
    for oldest in state.PENDING_FILES.query(rt, sink, limit=1):
        end = min(end, state.file_number(oldest.key.sort))
    while True:
        done, total = 0, 0

        def left(after: str = after) -> Iterator[tuple[str, Published]]:
            nonlocal done, total
            for each in state.OBJECTS.query(rt, sink):
                number = state.file_number(each.key.sort)
                cursor, total = f"{number:019d}-{each.key.sort}", total + 1
                done += cursor <= after
                if cursor > after and number < end:
                    yield cursor, each.value

        page = heapq.nsmallest(_PAGE_OBJECTS, left())
        for count, (after, published) in enumerate(page, done):
            erasure.turn.show(step, count, total)
            yield after, published
        if len(page) < _PAGE_OBJECTS:
            return


def _id_of(cursor: str) -> str:
    return cursor.partition("-")[2]


def _found(erasure: Erasure) -> list[str]:
    prefix = erasure.work_prefix("objects")
    return [each.key.removeprefix(prefix) for each in erasure.rt.objects.state.list(prefix)]


def _note_directories(erasure: Erasure, key: str) -> None:
    known = erasure.plan.directories
    for name in partitions_of(key):
        if name.lower() in erasure.named.names and name.lower() not in map(str.lower, known):
            known.append(name)
