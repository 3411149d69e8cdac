"""Finds the matching rows in a sink's objects, and writes those objects again without them."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, islice
from pathlib import Path

from msgspec.structs import replace

from tidegate.backends.ports import Write
from tidegate.errors import UnavailableError
from tidegate.events import exact_json
from tidegate.lake import layouts, parquet, parquet_files
from tidegate.lake.codecs import CODECS
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import exhausted
from tidegate.lake.formats import FORMATS
from tidegate.lake.iceberg.scans import POSITION
from tidegate.lake.jsonl import BATCH_RECORDS, each_line
from tidegate.lake.layouts import Layout
from tidegate.lake.paths import parse_template
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import declare
from tidegate.lake.schema.fields import Schema, columns_of, pack, with_members
from tidegate.lake.schema.inference import Record, as_record, join_schemas
from tidegate.lake.schema.values import ColumnMisfitError
from tidegate.lake.views.scans import read_as
from tidegate.repair.erase.columns import in_batches, unpacked
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.events import in_directory
from tidegate.repair.rights import require_deletable
from tidegate.repair.turns import RefusalError
from tidegate.sinks import catalog, repairs, rewrites, schemas, state
from tidegate.sinks.rewrites import Swap, Written
from tidegate.sinks.state import Published, Steps
from tidegate.sinks.unreadable import UnreadableError, reading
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
            with _copy(erasure, published) as copy:
                for lines in copy.lines():
                    inference.take(copy.parsed(lines))
        elif not is_whole:
            with _copy(erasure, published) as copy:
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
        with _copy(erasure, published) as copy:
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
        with _copy(self._erasure, published) as copy:
            if not (rows := (kept := copy.kept()).count(1)):
                return Swap([], {_id_of(cursor): published})
            path = copy.written(kept)
            work_file = rewrites.write_work_file(self._writer, parquet.content_of(path))
            smaller = replace(published, records=rows, size_bytes=path.stat().st_size)
        return Swap([Written(_id_of(cursor), smaller, work_file, copy.etag)])


class _Copy:
    """An object, on the disk."""

    def __init__(self, erasure: Erasure, published: Published, place: str, folder: Path) -> None:
        self._erasure, self._published, self._place = erasure, published, place
        self._database, self._matcher = erasure.database, erasure.matcher
        self.path, bucket = folder / "old", erasure.rt.objects.bucket(published.bucket)
        with self.reading():
            if not (info := bucket.head(published.key)):
                raise UnreadableError("it is gone")
            bucket.download(published.key, self.path)
        self.etag = info.etag

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            with reading():
                yield
        except UnavailableError:
            raise
        except Exception as error:  # each codec has errors of its own
            if exhausted(error):
                raise
            is_ours = isinstance(error, UnreadableError | ColumnMisfitError)
            why = str(error) if is_ours else "it is damaged; put it back as it was"
            raise RefusalError(f"{self._place} cannot be read: {why}") from None

    def lines(self) -> Iterator[list[bytes]]:
        with self.reading(), self.path.open("rb") as file:
            lines = each_line(CODECS[self._published.compression].read(file))
            yield from in_batches(filter(bytes.strip, lines), len)

    def parsed(self, lines: Sequence[bytes]) -> list[Record]:
        with self.reading():
            return self._erasure.named.records([as_record(exact_json.loads(e)) for e in lines])

    def layout(self) -> Layout:
        with self.reading():
            return layouts.layout_of_object(self._database, self.path)

    def kept(self) -> bytearray:
        """For each row, whether it stays."""
        schema = self._erasure.schema
        added = in_directory(self._published.key, self._erasure.directories)
        if not FORMATS[self._published.format].has_columns:
            return self._kept_of(map(self.parsed, self.lines()), schema, added)
        layout = self.layout()
        own = layout._replace(schema=self._erasure.named.schema(layout.schema))
        if any(layouts.differences(own, schema)) or layout.schema.rest:
            named = map(self._erasure.named.records, self._records(layout, schema))
            return self._kept_of(named, schema, added)
        held = {key: each for key, each in schema.root.parts.items() if key not in added}
        columns = columns_of(replace(schema, root=with_members(schema.root, held)), blanks=True)
        picked = [
            f"{'NULL' if value is None else quote_text(value)}::VARCHAR AS {quote_name(name)}"
            for name, value in added.items()
        ]
        picked += ["*", f"row_number() OVER () - 1 AS {POSITION}"]
        with self.reading():
            [(rows,)] = self._database.execute(f"""
                CREATE OR REPLACE TEMP TABLE candidates AS
                SELECT {", ".join(picked)} FROM {read_as([self.path], columns)}""").fetchall()
        kept = bytearray(b"\1") * int(rows)
        with self._matcher.evaluating(self._place):
            self._database.execute(f"SELECT {POSITION} {self._matcher.matching('FROM candidates')}")
            while some := self._database.fetchmany(BATCH_RECORDS):
                for (position,) in some:
                    kept[position] = 0
        return kept

    def _kept_of(self, batches: Iterable[list[Record]], schema: Schema, added: Record) -> bytearray:
        kept = bytearray()
        for records in batches:
            rows = [added | each for each in records] if added else records
            try:
                with self._matcher.evaluating(self._place):
                    found = self._matcher.positions(rows, schema)
            except ColumnMisfitError as error:
                raise RefusalError(f"{self._place} cannot be read: {error}") from None
            kept += bytes(n not in found for n in range(len(rows)))
        return kept

    def _records(self, layout: Layout, schema: Schema) -> Iterator[list[Record]]:
        with self.reading(), self._database.cursor() as cursor:
            cursor.execute("SET TimeZone = 'UTC'")
            yield from parquet_files.records_for(schema, cursor, self.path, layout)

    def written(self, kept: bytearray) -> Path:
        """It has fewer rows than any earlier version, so its etag is new."""
        new, flags = self.path.with_name("new"), iter(kept)
        compression = self._published.compression
        if not FORMATS[self._published.format].has_columns:
            with new.open("wb") as file:
                for lines in self.lines():
                    if text := b"\n".join([*compress(lines, islice(flags, len(lines))), b""]):
                        file.write(CODECS[compression].compress(text))
            return new
        schema = (layout := self.layout()).schema
        if layout.origin != "sink":
            stored = schemas.load(self._erasure.rt, self._erasure.plan.sink) or Schema()
            with self.reading():
                schema = parquet_files.with_fields_of(stored, self._database, self.path, layout)
        batches = self._records(layout, schema)
        left = filter(None, (list(compress(b, islice(flags, len(b)))) for b in batches))
        parquet.write_file(
            self._database, left, schema, new, compression, self._erasure.memory_bytes
        )
        return new


@contextmanager
def _copy(erasure: Erasure, published: Published) -> Iterator[_Copy]:
    """Messages leave out its directory, whose name may hold the value."""
    place = f"object {published.key.rpartition('/')[2]} of sink {erasure.plan.sink}"
    with erasure.scratch() as folder:
        yield _Copy(erasure, published, place, folder)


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
