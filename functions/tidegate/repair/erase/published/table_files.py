"""Finds the matching rows in a table's files, and writes those files again without them.

Others may commit meanwhile. So each result is a note about one file with its deletes, which
stays true whatever becomes of the table, and whichever worker made it.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.blobs import STRAY_AFTER_MS
from tidegate.errors import TidegateError, UnavailableError
from tidegate.lake.columns import quote_name
from tidegate.lake.iceberg.columns import TIME_ID, Columns, each_column, only
from tidegate.lake.iceberg.fields import viewed_columns, viewed_fields
from tidegate.lake.iceberg.files import File
from tidegate.lake.iceberg.merges import packed
from tidegate.lake.iceberg.scans import FILE, PATCHES, POSITION, Scan
from tidegate.lake.jsonl import BATCH_RECORDS
from tidegate.lake.periods import STEP_MS
from tidegate.lake.schema.fields import UNUSED, Schema, sql_type, with_members
from tidegate.project.values import MB
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.turns import RefusalError
from tidegate.sinks.state import Steps
from tidegate.sinks.tables import destination
from tidegate.sinks.unreadable import reading
from tidegate.tables.table import DataFile, Table
from tidegate.tables.worker import KEY_IDS
from tidegate.tables.workspace import Workspace

_STEP_BYTES = 128 * MB
_STEP_FILES = 256
# The table's sweep takes an older file that nothing names.
_FRESH_MS = STRAY_AFTER_MS // 2


class Note(msgspec.Struct, frozen=True):
    rows: int  # that match
    steps: list[int] = []  # the quarters of an hour that they lie in
    keys: str = ""  # a work file with the hashes of their keys
    written_ms: int = 0
    written: list[File] = []  # in the file's place


class Files:
    """Of one version of the table."""

    def __init__(self, erasure: Erasure, table: Table, earlier: "Files | None" = None) -> None:
        self._erasure, self._rt, self.table = erasure, erasure.rt, table
        viewed = viewed_columns(table.metadata.columns)
        self._named = tuple(each for each in viewed if erasure.named.has(each.name))
        erasure.table_columns = with_members(UNUSED, viewed_fields(self._named, Schema()))
        self._read_notes: dict[str, dict[str, Note]] = earlier._read_notes if earlier else {}
        with self._reading():
            self.all = table.files()

    def survey(self) -> Steps:
        self._erasure.begin_survey()
        left = [each for each in self.all if not self.note(each)]
        for some in self._in_steps(left, "searching the table"):
            yield
            with self._workspace() as work, self._scan(work, some, whole=False) as scan:
                self._match(scan)
                self._keep({_id(each): self._found(n) for n, each in enumerate(some)})

    def rewrite(self) -> Steps:
        for some in self._in_steps(self.unwritten, "rewriting the table"):
            yield
            notes: dict[str, Note] = {}
            with self._workspace() as work:
                for each in some:
                    with self._scan(work, [each], whole=True) as scan:
                        files = self._written(work, scan, each)
                    note = self._notes[_id(each)]
                    notes[_id(each)] = replace(note, written_ms=self._rt.now_ms(), written=files)
                work.upload()
            self._keep(notes)

    def note(self, data: DataFile) -> Note | None:
        return self._notes.get(_id(data))

    @property
    def replaced(self) -> list[tuple[DataFile, Note]]:
        """Deleted rows hold values too."""
        noted = ((each, self._notes[_id(each)]) for each in self.all)
        return [(each, note) for each, note in noted if note.rows or each.deletes]

    @property
    def unwritten(self) -> list[DataFile]:
        since_ms = self._rt.now_ms() - _FRESH_MS
        return [each for each, note in self.replaced if note.written_ms <= since_ms]

    @property
    def _prefix(self) -> str:
        """Another tool may give a name to another column."""
        ids = stored.encode([(each.name, each.id) for each in self._named])
        return self._erasure.work_prefix(f"notes-{hashlib.sha256(ids).hexdigest()[:16]}")

    @property
    def _notes(self) -> dict[str, Note]:
        if (prefix := self._prefix) not in self._read_notes:
            bucket = self._rt.objects.state
            found = (stored.decode(bucket.get(e.key), dict[str, Note]) for e in bucket.list(prefix))
            pairs = (pair for each in found for pair in each.items())
            self._read_notes[prefix] = dict(sorted(pairs, key=lambda pair: pair[1].written_ms))
        return self._read_notes[prefix]

    def _keep(self, notes: dict[str, Note]) -> None:
        self._notes.update(notes)
        self._erasure.turn.commit()
        self._rt.objects.state.put(self._prefix + self._rt.unique_name(), stored.encode(notes))

    def _in_steps(self, files: list[DataFile], step: str) -> Iterator[list[DataFile]]:
        done = 0
        least_bytes = _STEP_BYTES // _STEP_FILES
        for some in packed(files, lambda each: max(each.size_bytes, least_bytes), _STEP_BYTES):
            self._erasure.turn.show(step, done, len(files))
            yield some
            done += len(some)

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        with self._erasure.scratch() as folder:
            yield Workspace(self.table, self._erasure.database, folder, self._erasure.memory_bytes)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with reading():
                yield
        except (UnavailableError, RefusalError):
            raise
        except TidegateError as error:
            self._erasure.turn.check()
            raise RefusalError(f"a file of table {self.table.name} is unusable: {error}") from None

    @contextmanager
    def _scan(self, work: Workspace, files: Sequence[DataFile], *, whole: bool) -> Iterator[Scan]:
        ids = [] if whole else [each.id for each in each_column(self._columns)]
        with self._reading(), work.scan(files, ids) as scan:
            yield scan

    @property
    def _key(self) -> Columns:
        names = self._erasure.sink.key if self._erasure.is_keyed else []
        return tuple(each for each in self.table.metadata.columns if each.own_name in names)

    @property
    def _columns(self) -> Columns:
        """All that a survey reads."""
        ids = {TIME_ID, *(each.id for each in (*self._named, *self._key))}
        return tuple(each for each in viewed_columns(self.table.metadata.columns) if each.id in ids)

    def _match(self, scan: Scan) -> None:
        """Fills the table `matches`."""
        database, matcher = self._erasure.database, self._erasure.matcher
        rows = scan.rows(self._columns, placed=True)
        database.execute(f"CREATE OR REPLACE TEMP TABLE candidates AS {rows}")
        held = {each.name for each in self._named}
        picked = [
            f"{quote_name(name) if name in held else 'NULL'}::{sql_type(each, blanks=True)}"
            f" AS {quote_name(name)}"
            for name, each in viewed_fields(self._named, self._erasure.schema).items()
        ]
        viewed = f"SELECT {', '.join([*picked, FILE, POSITION])} FROM candidates"
        with matcher.evaluating(f"table {self.table.name}"):
            database.execute(f"""
                CREATE OR REPLACE TEMP TABLE matches AS FROM candidates
                SEMI JOIN (SELECT {FILE}, {POSITION} {matcher.matching(viewed)})
                USING ({FILE}, {POSITION})""")

    def _found(self, number: int) -> Note:
        database, own = self._erasure.database, f"FROM matches WHERE {FILE} = {number}"
        [time] = (quote_name(each.name) for each in self._columns if each.id == TIME_ID)
        counts = database.execute(
            f"SELECT floor(epoch_ms({time}) / {STEP_MS})::BIGINT, count(*) {own} GROUP BY 1"
        ).fetchall()
        note = Note(sum(n for _, n in counts), [step for step, _ in counts if step is not None])
        if not (note.rows and self._key):
            return note
        names = [each.own_name for each in self._key]
        viewed = {each.id: quote_name(each.name) for each in self._columns}
        database.execute(f"SELECT {', '.join(f'{viewed[e.id]}::VARCHAR' for e in self._key)} {own}")

        def hashes() -> Iterator[bytes]:
            while some := database.fetchmany(BATCH_RECORDS):
                keys = (dict(zip(names, each, strict=True)) for each in some if None not in each)
                yield "".join(f"{self._erasure.hash_of(key)}\n" for key in keys).encode()

        name = self._rt.unique_name()
        self._rt.objects.state.create(self._erasure.turn.prefix + name, hashes())
        return replace(note, keys=name)

    def _written(self, work: Workspace, scan: Scan, data: DataFile) -> list[File]:
        self._match(scan)
        metadata = self.table.metadata
        columns = only((*metadata.columns, PATCHES), scan.field_ids)
        query = f"""
            SELECT {", ".join(quote_name(each.name) for each in columns)}
            FROM ({scan.rows(columns, placed=True)})
            ANTI JOIN (SELECT {POSITION} FROM matches) USING ({POSITION})"""
        if self._erasure.plan.sink:
            measured = destination.key_ids(self.table, metadata.columns)
        else:
            measured = msgspec.json.decode(metadata.properties.get(KEY_IDS, "[]"), type=list[int])
        return work.write(query, columns, data.file.partition, data.file.number, measured)


def _id(data: DataFile) -> str:
    locations = sorted(each.location for each in data.entries)
    return hashlib.sha256(stored.encode(locations)).hexdigest()[:32]
