"""Finds the matching rows in a copy of one object, and writes it again without them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, islice
from pathlib import Path

from msgspec.structs import replace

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
from tidegate.lake.schema.fields import Schema, columns_of, with_members
from tidegate.lake.schema.inference import Record, as_record, join_schemas
from tidegate.lake.schema.values import ColumnMisfitError
from tidegate.lake.views.scans import read_as
from tidegate.repair.erase.columns import in_batches
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.events import in_directory
from tidegate.repair.turns import RefusalError
from tidegate.sinks import schemas
from tidegate.sinks.state import Published
from tidegate.sinks.unreadable import UnreadableError, reading


class Copy:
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
        if layout.origin == "sink":
            # Until the writer is held, it may widen what has been inferred.
            schema = join_schemas(schema, own.schema)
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
def copy_of(erasure: Erasure, published: Published) -> Iterator[Copy]:
    """Messages leave out its directory, whose name may hold the value."""
    place = f"object {published.key.rpartition('/')[2]} of sink {erasure.plan.sink}"
    with erasure.scratch() as folder:
        yield Copy(erasure, published, place, folder)
