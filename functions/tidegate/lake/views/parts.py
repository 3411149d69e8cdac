"""Reads a view's rows from its parts, of which only one is on the disk at a time."""

import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from tidegate.errors import TidegateError
from tidegate.events import exact_json
from tidegate.lake.columns import quote_name
from tidegate.lake.database import connect
from tidegate.lake.paths import SINK_OBJECT
from tidegate.lake.rows import json_rows
from tidegate.lake.schema.fields import SCHEMA_FILE, Schema, changes, columns_of, pack
from tidegate.lake.views.statements import explained
from tidegate.lake.views.views import Views

_Part = dict[str, Any]


def rows_of(parts: Iterable[_Part]) -> Generator[Any, None, None]:
    """Parts that are `types_only` come first, and give the others the whole view's schema."""
    schema, has_foreign = None, False
    for part in parts:
        view = part["view"] | {"directories": part["directories"]}
        with _opened(part, schema) as database:
            if part["types_only"]:
                before, schema = schema, Views(database).infer(**view)
                _require_separable(view, before if has_foreign else None, schema)
                has_foreign |= any(_is_foreign(key, kind) for _, key, kind, _ in view["files"])
            else:
                Views(database).create(**view)
                rows = json_rows(database.execute(f"FROM {quote_name(view['name'])}"))
                yield from map(exact_json.loads, rows)


@contextmanager
def _opened(part: _Part, schema: Schema | None) -> Iterator[DuckDBPyConnection]:
    folder = Path(part["view"]["folder"])
    try:
        with (
            explained([part["view"]], "this function", part["outgrown"]),
            closing(connect(folder, part["memory_bytes"], threads=1)) as database,
        ):
            if schema:
                (folder / SCHEMA_FILE).write_bytes(pack(schema))
            yield database
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_foreign(key: str, format_name: str) -> bool:
    """The values of such Parquet are looked at only if types disagree, and then all of them."""
    return format_name == "parquet" and not SINK_OBJECT.search(key)


def _require_separable(view: _Part, fixed: Schema | None, schema: Schema) -> None:
    """Refuses a view in which only all of the rows together say what a column holds."""
    directories = {name.lower() for each in view["directories"] for name in each}
    causes = [f"{n} is also a directory" for n in columns_of(schema) if n.lower() in directories]
    if fixed:
        causes += [f"its objects disagree on {each.path[0]}" for each in changes(fixed, schema)]
    if causes:
        raise TidegateError(
            f"view {view['name']} does not fit on the disk, and cannot be read in parts, since "
            f"{causes[0]}; read less at a time, or read the sink that wrote it"
        )
