"""Records on disk as rows of a schema, which DuckDB reads with every type spelled out."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tidegate.events import exact_json
from tidegate.lake.codecs import CODECS
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import quote_paths
from tidegate.lake.schema.fields import (
    LIST_CELLS_MAX,
    Field,
    Schema,
    free_name,
    list_cells,
    sql_type,
)
from tidegate.lake.schema.inference import Record, Usage, observe
from tidegate.lake.schema.values import Patch, row_maker, spooled_type
from tidegate.project.values import MB


class Spool:
    def __init__(self, schema: Schema, folder: Path) -> None:
        self.schema, self._folder = schema, Path(tempfile.mkdtemp(dir=folder))
        self.usage = Usage()
        self.tag_name = free_name(schema.root, "__tag")
        self.patches_name = free_name(schema.root, "__patches")
        self.has_patches = False
        self._paths: list[Path] = []
        self._file_cells = 0
        self._longest_bytes = 0

    def add(self, records: Sequence[Record], tags: Sequence[int] = ()) -> list[list[Patch]]:
        """The schema must have admitted them. Uses them up, and returns each one's patches.

        With `tags`, each row also has its tag and its patches, as two more columns.
        """
        seen = observe(records, self.schema, self.schema.root)
        cells = list_cells(seen, self.schema.root)
        if cells > LIST_CELLS_MAX and len(records) > 1:
            half = len(records) // 2
            return self.add(records[:half], tags[:half]) + self.add(records[half:], tags[half:])
        # DuckDB holds 2,048 rows at once, however long their lists, but never those of two files.
        if not self._paths or self._file_cells + cells > LIST_CELLS_MAX:
            self._paths.append(self._folder / str(len(self._paths)))
            self._file_cells = 0
        patches: list[list[Patch]] = [[] for _ in records]
        rows = list(map(row_maker(self.schema, seen), records, patches))
        for row, tag, own in zip(rows, tags, patches, strict=False):
            row[self.tag_name] = tag
            if own:
                row[self.patches_name] = exact_json.encode(own).decode()
        self.has_patches |= any(patches)
        lines = list(map(exact_json.encode, rows))
        with self._paths[-1].open("ab") as file:
            file.write(CODECS["zstd"].compress(b"\n".join([*lines, b""])))
        self.usage.add(seen, cells)
        self._file_cells += cells
        self._longest_bytes = max(self._longest_bytes, *map(len, lines))
        return patches

    def query(self, columns: Mapping[str, Field], *, blanks: bool = False) -> str:
        spooled, picked = [], []
        for name, field in columns.items():
            read = sql_type(field, blanks=blanks, leaves=spooled_type)
            wanted, column = sql_type(field, blanks=blanks), quote_name(name)
            spooled.append(f"{quote_text(name)}: {quote_text(read)}")
            picked.append(column if read == wanted else f"{column}::{wanted} AS {column}")
        return f"""
            SELECT {", ".join(picked)} FROM read_json(
                {quote_paths(self._paths)}, columns = {{{", ".join(spooled)}}}, records = true,
                format = 'newline_delimited', compression = 'zstd', hive_partitioning = false,
                maximum_object_size = {self._longest_bytes + 4 * MB}
            )"""
