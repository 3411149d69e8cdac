"""Reads a local table with pyiceberg and pyarrow, and none of our code."""

from pathlib import Path

from pyiceberg.table import StaticTable


def opened(bench, name="t"):
    return StaticTable.from_metadata(bench.rt.catalog.get(name).metadata_location)


def table_rows(bench, name="t", *, by=None, times=False, **scan):
    """Without nulls at the top, and without the time column unless it is asked for."""
    hidden = () if times else ("_time", "_run_time")
    rows = [
        {
            column: value
            for column, value in row.items()
            if value is not None and column not in hidden
        }
        for row in opened(bench, name).scan(**scan).to_arrow().to_pylist()
    ]
    return sorted(rows, key=(lambda row: row[by]) if by else repr)


def scanned_files(bench, name="t", **scan):
    return list(opened(bench, name).scan(**scan).plan_files())


def named_files(bench, name="t"):
    """Every file that the metadata or one of its snapshots names."""
    table = opened(bench, name)
    found = {table.metadata_location, *(each.metadata_file for each in table.metadata.metadata_log)}
    for snapshot in table.snapshots():
        found.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            found.add(manifest.manifest_path)
            found.update(
                each.data_file.file_path for each in manifest.fetch_manifest_entry(table.io)
            )
    return found


def stored_files(bench, name="t"):
    return {str(each) for each in Path(opened(bench, name).location()).rglob("*") if each.is_file()}
