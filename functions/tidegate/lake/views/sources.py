"""Tells the formats of a view's fetched objects, and reads those that are text.

DuckDB's readers of CSV and JSON guess at headers, comments, dates and numbers, so text is parsed
here. All of a view's CSV is typed together.
"""

import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import zstandard
from duckdb import DuckDBPyConnection

from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.lake.codecs import CODECS
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import quote_paths
from tidegate.lake.paths import SINK_OBJECT
from tidegate.lake.schema.inference import Record, as_record
from tidegate.lake.views.cells import Cells, cast
from tidegate.lake.views.csv_rows import Table, read_csv
from tidegate.lake.views.json_records import read_document, read_lines
from tidegate.project.sinks import Compression
from tidegate.project.values import MB

# Where a view has partitions, this column says which object each row is from.
OBJECT_NUMBER = "__tidegate_object"

_ROWS_AT_ONCE = 512
_CSV_GROUP_ROWS = 8192
_PARQUET = b"PAR1"
# A sink may have any suffix, so a name does not tell. Hadoop's Snappy starts with a small length.
_SIGNATURES: dict[bytes, Compression] = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # as pzstd starts a file
    b"\x00": "snappy",
}


Partitions = Mapping[str, str | None]  # an object's `name=value` directories


class Fetched(NamedTuple):
    number: int  # also the name of its copy
    path: Path
    key: str
    format: str
    partitions: Partitions


class Sources:
    def __init__(
        self,
        database: DuckDBPyConnection,
        view: str,
        folder: Path,
        objects: Sequence[Fetched],
        directories: Sequence[Partitions],
    ) -> None:
        self.database, self.view, self.folder, self.objects = database, view, folder, objects
        # By object number. Those of a view's other parts count for types, and have no object.
        self.directories = dict(enumerate(directories, -len(directories)))
        self.directories |= {each.number: each.partitions for each in objects}
        self.partitions = {name.lower() for each in self.directories.values() for name in each}
        # For each object, the partitions for which it has a column of its own.
        self.own_columns: dict[int, set[str]] = {each.number: set() for each in objects}

    def by_format(self) -> dict[str, list[Fetched]]:
        """Under `json`, `csv` and `parquet`."""
        groups: dict[str, list[Fetched]] = {"json": [], "csv": [], "parquet": []}
        for each in self.objects:
            with naming(each):
                found = _identified(each)
            groups[{"jsonl": "json", "tsv": "csv"}.get(found.format, found.format)].append(found)
        return groups

    def json_records(self, fetched: Fetched) -> Iterator[tuple[Record, int]]:
        """Each with its size."""
        with naming(fetched):
            if fetched.format == "jsonl":
                values = read_lines(_content(fetched.path))
            else:
                values = read_document(_unpacked(fetched.path))
            for value, size in values:
                yield as_record(value), size

    def csv_as_parquet(self, objects: list[Fetched]) -> Path | None:
        """Each row is spooled as a list of texts: its object's number, then a cell a column."""
        columns: dict[str, tuple[str, Cells]] = {}
        path, longest_bytes = self.folder / "csv.spool", 0
        with zstandard.open(path, "wb", zstandard.ZstdCompressor(level=1)) as spool:
            for each in objects:
                with naming(each):
                    table = read_csv(_unpacked(each.path), tabs=each.format == "tsv")
                    self.note_columns(each.number, table.names)
                    for lines in _spooled(table, each.number, columns):
                        longest_bytes = max(longest_bytes, *map(len, lines))
                        spool.write(b"\n".join([*lines, b""]))
                each.path.unlink()
        picked = [f"cells[1]::INTEGER AS {OBJECT_NUMBER}"] if self.partitions else []
        for index, (name, cells) in enumerate(columns.values(), 2):
            value = cast(f"spool.cells[{index}]", cells.sql_type())
            picked.append(f"{value} AS {quote_name(name)}")
            if doubt := cells.doubt():
                print(f"View {self.view}: column {name} is text, since it holds {doubt[:40]!r}")
        if not columns:
            return None
        typed = self.folder / "csv.parquet"
        self.database.execute(f"""COPY (
            SELECT {", ".join(picked)} FROM read_json(
                {quote_paths([path])}, columns = {{cells: 'VARCHAR[]'}}, records = false,
                format = 'newline_delimited', compression = 'zstd', hive_partitioning = false,
                maximum_object_size = {longest_bytes + 4 * MB}
            ) AS spool
        ) TO {quote_text(str(typed))} (FORMAT parquet, ROW_GROUP_SIZE {_CSV_GROUP_ROWS})""")
        return typed

    def note_columns(self, number: int, names: Iterable[str]) -> None:
        self.own_columns[number] |= self.partitions.intersection(map(str.lower, names))


def _spooled(
    table: Table, number: int, columns: dict[str, tuple[str, Cells]]
) -> Iterator[list[bytes]]:
    """Yields batches of rows in the order of `columns`, which it adds to and observes."""
    own = [columns.setdefault(name.lower(), (name, Cells()))[1] for name in table.names]
    indexes = {name.lower(): index for index, name in enumerate(table.names)}
    ending = ["", str(number)]
    arranged = itemgetter(-1, *(indexes.get(name, -2) for name in columns))
    while rows := list(islice(table.rows, _ROWS_AT_ONCE)):
        for column, cells in zip(own, zip(*rows, strict=True), strict=True):
            column.observe(cells, point_may_group=table.separator == ";")
        yield [exact_json.encode(arranged(row + ending)) for row in rows]


def _identified(fetched: Fetched) -> Fetched:
    """Corrects an object's format where its first bytes overrule its name."""
    if fetched.format == "parquet" and compression_of(fetched.path) != "none":
        _unpacked(fetched.path)
    if _mark(fetched.path) == _PARQUET and _mark(fetched.path, at_end=True) == _PARQUET:
        return fetched._replace(format="parquet")
    # A sink that has been removed or moved has left its lines under any suffix too.
    may_be_lines = fetched.format not in ("jsonl", "json") and SINK_OBJECT.search(fetched.key)
    if may_be_lines and _mark(_unpacked(fetched.path)).startswith(b'{"'):
        return fetched._replace(format="jsonl")
    if fetched.format == "parquet":
        raise TidegateError("it is not Parquet, or is cut short; store it again, or remove it")
    return fetched


def _mark(path: Path, *, at_end: bool = False) -> bytes:
    """The first or the last four bytes."""
    with path.open("rb") as file:
        file.seek(-len(_PARQUET) if at_end else 0, os.SEEK_END if at_end else os.SEEK_SET)
        return file.read(len(_PARQUET))


def compression_of(path: Path) -> Compression:
    start = _mark(path)
    return next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), "none")


def _content(path: Path) -> Iterator[bytes]:
    compression = compression_of(path)
    with path.open("rb") as file:
        try:
            chunks = CODECS[compression].read(file)
            yield next(chunks, b"").removeprefix(BOM_UTF8)
            yield from chunks
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise TidegateError(
                f"its {compression} data is damaged or cut short ({error}); store it again"
            ) from None


def _unpacked(path: Path) -> Path:
    """Rewrites the file with no compression and no BOM. Returns its path."""
    if compression_of(path) != "none" or _mark(path).startswith(BOM_UTF8):
        plain = path.with_suffix(".plain")
        with plain.open("wb") as file:
            file.writelines(_content(path))
        plain.replace(path)
    return path


@contextmanager
def naming(fetched: Fetched) -> Iterator[None]:
    try:
        yield
    except TidegateError as error:
        raise TidegateError(f"{fetched.key}: {error}") from None
