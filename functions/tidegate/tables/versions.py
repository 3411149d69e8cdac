"""Remembers the newest change of each of a table's keys, also of those that are deleted.

They lie in Parquet files of our own, which the table's properties list, the oldest first. So they
commit with the rows, and outlast another tool's rewrite of those. A key is kept only as its hash.

Changes nearly always come in order, and then no file is read. Files are merged as in a binary
counter, and one that grows too large is split by hash, so no merge grows with the table.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from tidegate.lake import parquet
from tidegate.lake.columns import quote_text
from tidegate.lake.database import read_parquet
from tidegate.lake.iceberg.changes import Stamp
from tidegate.lake.iceberg.metadata import Metadata
from tidegate.tables.commits import Change
from tidegate.tables.workspace import Workspace

_FILE_MAX_KEYS = 2_000_000
_PROPERTY = "tidegate.versions"
_HASH_BITS = 128
_COLUMNS = {"hash": "UUID", "version": "VARCHAR", "intake": "VARCHAR", "source_ms": "BIGINT"}


class VersionFile(msgspec.Struct, frozen=True, array_like=True):
    name: str
    prefix: str  # the bits that its hashes begin with
    keys: int
    version: str  # the greatest in it
    intake: str  # the latest in it
    unversioned_intake: str  # the latest of those with no version


def version_files(metadata: Metadata) -> list[VersionFile]:
    return msgspec.json.decode(metadata.properties.get(_PROPERTY, "[]"), type=list[VersionFile])


def may_outrank(metadata: Metadata, stamps: Collection[Stamp]) -> list[VersionFile]:
    """From the first file that may hold a later change than one of these. A newer may undo it."""
    version = min((each.version for each in stamps if each.version), default=None)
    intake = min((each.intake for each in stamps), default=None)
    unversioned = min((each.intake for each in stamps if not each.version), default=None)
    files = version_files(metadata)
    for index, each in enumerate(files):
        if (
            (version is not None and each.version >= version)
            or (intake is not None and each.unversioned_intake >= intake)
            or (unversioned is not None and each.intake >= unversioned)
        ):
            return files[index:]
    return []


def look_up(
    work: Workspace, files: Sequence[VersionFile], hashes: Iterable[str]
) -> dict[str, Stamp]:
    """Each key's stamp in the last of the files that has it."""
    found: dict[str, Stamp] = {}
    if not files:
        return found
    asked = work.query_of(zip(hashes), {"hash": _COLUMNS["hash"]})
    for each in files:
        path = _fetched(work, each)
        rows = work.database.execute(f"""
            SELECT replace(hash::VARCHAR, '-', ''), version, intake, source_ms
            FROM {read_parquet([path])} SEMI JOIN ({asked}) USING (hash)""").fetchall()
        found |= {key: Stamp(*stamp) for key, *stamp in rows}
        path.unlink()
    return found


def record(work: Workspace, change: Change, stamps: Mapping[str, Stamp]) -> None:
    """`stamps` are by the hashes of their keys."""
    if stamps:
        rows = work.query_of(((key, *stamp) for key, stamp in stamps.items()), _COLUMNS)
        change.properties |= _listing(
            [*version_files(work.table.metadata), *_write(work, rows, "")]
        )


def needs_merging(metadata: Metadata) -> bool:
    return bool(_next_step(version_files(metadata), _FILE_MAX_KEYS))


def merge_some(work: Workspace, max_keys: int = _FILE_MAX_KEYS) -> Change | None:
    """As many merges and splits as handle about one large file's worth of keys."""
    files, done = version_files(work.table.metadata), 0
    while done < max_keys and (step := _next_step(files, max_keys)):
        first = files[step[0]]
        paths = [_fetched(work, files[index]) for index in step]
        rows = f"FROM {read_parquet(paths[-1:])}"
        if len(step) > 1:
            older = f"FROM {read_parquet(paths[:1])} ANTI JOIN ({rows}) USING (hash)"
            made = _write(work, f"{older} UNION ALL {rows}", first.prefix)
        else:
            middle = int(f"{first.prefix}1".ljust(_HASH_BITS, "0"), 2)
            made = [
                half
                for bit, test in (("0", "<"), ("1", ">="))
                for half in _write(
                    work, f"{rows} WHERE hash {test} '{middle:032x}'::UUID", first.prefix + bit
                )
            ]
        done += sum(files[index].keys for index in step)
        later = [each for index, each in enumerate(files) if index > step[0] and index not in step]
        files = [*files[: step[0]], *made, *later]
    return Change(properties=_listing(files)) if done else None


def _next_step(files: Sequence[VersionFile], max_keys: int) -> tuple[int, ...]:
    """The indexes of two files to merge, or of one to split. A longer prefix is always older."""
    last: dict[str, int] = {}
    for index, each in enumerate(files):
        earlier = last.get(each.prefix)
        if earlier is not None and files[earlier].keys <= 2 * each.keys:
            return earlier, index
        if earlier is None and each.keys > max_keys:
            return (index,)
        last[each.prefix] = index
    return ()


def _listing(files: Sequence[VersionFile]) -> dict[str, str]:
    return {_PROPERTY: msgspec.json.encode(files).decode()}


def _fetched(work: Workspace, file: VersionFile) -> Path:
    path = work.folder / file.name
    if not path.exists():
        work.rt.objects.state.download(work.table.private_prefix + file.name, path)
    return path


def _write(work: Workspace, rows: str, prefix: str) -> list[VersionFile]:
    """A crash just after this leaves a file that nothing names, for the sweep."""
    path = work.folder / f"{work.rt.unique_name()}.parquet"
    work.database.execute(f"COPY ({rows}) TO {quote_text(str(path))} (COMPRESSION zstd)")
    [(keys, *latest)] = work.database.execute(f"""
        SELECT count(*), max(version), max(intake), coalesce(max(intake) FILTER (version = ''), '')
        FROM {read_parquet([path])}""").fetchall()
    if not keys:
        return []
    work.rt.objects.state.create(work.table.private_prefix + path.name, parquet.content_of(path))
    return [VersionFile(path.name, prefix, keys, *latest)]
