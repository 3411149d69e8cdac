"""The project's Iceberg tables."""

from typing import TypedDict

from tidegate.runtime.invocation import Runtime


class TableSummary(TypedDict):
    name: str
    rows: int
    files: int
    bytes: int
    metadata_location: str


def summaries(rt: Runtime) -> list[TableSummary]:
    """Those that have been made, by name. Files and bytes are the current snapshot's."""
    found = (_summary(rt, name) for name in sorted(rt.project.tables))
    return list(filter(None, found))


def _summary(rt: Runtime, name: str) -> TableSummary | None:
    from tidegate.tables.reads import count_rows, open_table

    if not (table := open_table(rt, name)):
        return None
    entries = table.entries(table.manifests)
    return {
        "name": name,
        "rows": count_rows(table, table.files()),
        "files": len(entries),
        "bytes": sum(each.file.size_bytes for each in entries),
        "metadata_location": table.entry.metadata_location,
    }
