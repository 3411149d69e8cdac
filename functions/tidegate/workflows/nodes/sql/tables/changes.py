"""Works out what each way of writing changes in one version of a table."""

from collections.abc import Sequence
from pathlib import Path

from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import read_parquet
from tidegate.lake.iceberg.columns import TIME_ID, only
from tidegate.lake.iceberg.evolution import evolved
from tidegate.lake.periods import Period
from tidegate.tables import deletes
from tidegate.tables.commits import Change
from tidegate.tables.table import overlaps
from tidegate.tables.workspace import Workspace
from tidegate.workflows.nodes.sql.tables.edits import Edit
from tidegate.workflows.nodes.sql.tables.results import RUN_KEY, RUN_TIME
from tidegate.workflows.nodes.sql.tables.rows import (
    KEY_COLUMN,
    Rows,
    StoredValues,
    added,
    named,
)
from tidegate.workflows.nodes.sql.tables.types import conformed

# `may_hold` keeps the keys in memory, and so many would rule out few files.
_PRUNING_MAX_KEYS = 200_000


def replace_all(work: Workspace, rows: Rows) -> Change:
    metadata = work.table.metadata
    own = evolved(metadata.columns, rows.result.columns, metadata.last_column_id, exactly=True).own
    columns = (*own, *only(metadata.columns, [TIME_ID])) if own else metadata.columns
    removed = [each.entry for each in work.table.files()]
    return Change(added(work, rows, columns, ()), removed, columns)


def replace_own(work: Workspace, rows: Rows, run_key: str | None) -> Change:
    """Of the rows of this time, those that have this `RUN_KEY`."""
    files = work.table.files(Period(rows.time_ms, rows.time_ms + 1))
    value = f"{quote_text(run_key) if run_key else 'NULL'}::VARCHAR"
    is_own = f"coalesce(epoch_us({RUN_TIME}) = {rows.time_ms}000, false)"
    if (stored := named(work.table.metadata.columns, [RUN_KEY])) or run_key:
        is_own += f" AND {RUN_KEY} IS NOT DISTINCT FROM {value}"
    if run_key:
        held = deletes.may_hold(work, stored, f"SELECT {value} AS {RUN_KEY}", files)
        files = held if stored else []
    elif stored:
        files = [each for each in files if each.file.null_counts.get(stored[0].id) != 0]
    edit = Edit(work, rows, [KEY_COLUMN] * bool(run_key), StoredValues(work, rows, files, is_own))
    key = named(edit.columns, [RUN_KEY])
    edit.remove(files, key, lambda found: f"FROM ({found}) WHERE {is_own}")
    return edit.adding(key, run_key=value)


def merge(work: Workspace, rows: Rows, names: Sequence[str], horizon_ms: int) -> tuple[Change, int]:
    """Also returns how many of the rows are left out, since the table has them for newer times."""
    edit = Edit(work, rows, [], StoredValues(work, rows, [], "false"))
    key = named(edit.columns, names)
    if not rows.result.rows:
        return edit.adding(key), 0
    using = ", ".join(quote_name(each.name) for each in key)
    keys = conformed(f"FROM {read_parquet(rows.parts)}", rows.result.columns, key)
    files = work.table.files()
    if rows.result.rows <= _PRUNING_MAX_KEYS and not edit.is_rewrite:
        files = deletes.may_hold(work, key, keys, files)
    later = Period(rows.time_ms + 1, horizon_ms + 1)
    is_later = f"epoch_us({RUN_TIME}) BETWEEN {later.start_ms}000 AND {horizon_ms}000"
    paths, left_out = list[Path](), 0
    for _, scan in work.scans([f for f in files if overlaps(f.file, later)], edit.ids_for(key)):
        paths.append(work.folder / f"newer-{len(paths)}.parquet")
        left_out += work.database.execute(f"""COPY (
            SELECT DISTINCT {using} FROM ({edit.stored_keys(scan, key)})
            SEMI JOIN ({keys}) USING ({using}) WHERE {is_later}
        ) TO {quote_text(str(paths[-1]))}""").fetchall()[0][0]
    fresh = f"ANTI JOIN {read_parquet(paths)} USING ({using})" if left_out else ""
    keys = f"FROM ({keys}) {fresh}"
    edit.remove(files, key, lambda found: f"FROM ({found}) SEMI JOIN ({keys}) USING ({using})")
    return edit.adding(key, narrowed=fresh), left_out
