"""The catalog of Iceberg tables, on Glue, in the form that Iceberg's own Glue catalog writes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from botocore.exceptions import ClientError

from tidegate.backends.aws.clients import Clients, as_outage, code_of
from tidegate.backends.ports import (
    CatalogColumn,
    CatalogEntry,
    ConflictError,
    Listing,
    RefusedError,
)

_READ_TIMEOUT_S = 20
_MISSING = "EntityNotFoundException"
_LOST_RACE = ("ConcurrentModificationException", "AlreadyExistsException")
# An update replaces the whole definition, so it must repeat these.
_KEPT = ("Description", "Owner", "Retention", "LastAccessTime", "LastAnalyzedTime")

_NAME_MAX_BYTES = 255
_TYPE_MAX_BYTES = 131_072
_ONE_LINE = re.compile("[\t\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]+")
# Glue has refused requests of about 3,600 fields for their size, and does not state its limit.
_FIELDS_MAX = 3000
_COLUMNS_MAX_BYTES = 200_000


def own_database(project: str, stack: str) -> str:
    return f"tidegate_{project}_{stack}".lower().replace("-", "_")


def split_name(name: str, own: str) -> tuple[str, str]:
    """The database and the table. `own` is the stack's database."""
    database, _, table = name.rpartition(".")
    return database or own, table


class GlueCatalog:
    def __init__(self, clients: Clients, database: str) -> None:
        self._clients, self._database = clients, database

    def get(self, name: str) -> CatalogEntry | None:
        database, table = split_name(name, self._database)
        with as_outage(f"Glue table {database}.{table}"):
            try:
                found = self._glue().get_table(DatabaseName=database, Name=table)["Table"]
            except ClientError as error:
                if code_of(error) == _MISSING:
                    return None
                raise
        parameters = found.get("Parameters", {})
        # An Iceberg view has a metadata file too.
        is_iceberg = parameters.get("table_type", "").upper() == "ICEBERG"
        location = parameters.get("metadata_location", "") if is_iceberg else ""
        return CatalogEntry(location, found.get("VersionId", ""), found)

    def put(self, name: str, listing: Listing, over: CatalogEntry | None) -> None:
        """If the SDK repeats a call whose answer was lost, the repeat loses to the first."""
        database, table = split_name(name, self._database)
        request = {"DatabaseName": database, "TableInput": _definition(table, listing, over)}
        with as_outage(f"Glue table {database}.{table}"):
            try:
                if over:
                    # Archived versions count against a quota, which commits would soon use up.
                    self._glue().update_table(**request, VersionId=over.version, SkipArchive=True)
                else:
                    self._glue().create_table(**request)
            except ClientError as error:
                code = code_of(error)
                if code in _LOST_RACE or (over and code == _MISSING):
                    raise ConflictError(f"table {name} was changed by another writer") from None
                if code == _MISSING:
                    raise RefusedError(
                        f"table {name} cannot be made, since Glue has no database {database}; "
                        f"run `aws glue create-database --database-input Name={database}`"
                    ) from None
                raise

    def _glue(self) -> Any:
        return self._clients.general("glue", read_timeout_s=_READ_TIMEOUT_S)


def _definition(table: str, listing: Listing, over: CatalogEntry | None) -> dict[str, Any]:
    before = over.others if over else {}
    storage = before.get("StorageDescriptor", {})
    columns = list(_columns(listing.columns, storage.get("Columns", [])))
    pointers = {"table_type": "ICEBERG", "metadata_location": listing.metadata_location}
    if over:
        pointers["previous_metadata_location"] = over.metadata_location
    return {
        **{key: before[key] for key in _KEPT if before.get(key)},
        "Name": table,
        "TableType": "EXTERNAL_TABLE",
        "Parameters": before.get("Parameters", {}) | pointers,
        "StorageDescriptor": storage | {"Location": listing.location, "Columns": columns},
    }


def _columns(
    columns: Sequence[CatalogColumn], before: Sequence[Mapping[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Those that Glue can take. One that is left out is still in the table's metadata."""
    earlier = {each["Name"].lower(): each for each in before}
    names: set[str] = set()
    fields, size_bytes = 0, 0
    for column in columns:
        name, kind = column.name.lower(), column.hive_type
        if name in names or not (_fits(name, _NAME_MAX_BYTES) and _fits(kind, _TYPE_MAX_BYTES)):
            continue
        old = earlier.get(name, {})
        parameters = old.get("Parameters", {}) | {
            "iceberg.field.id": str(column.field_id),
            "iceberg.field.optional": "true",
            "iceberg.field.current": "true",
        }
        entry = {**old, "Name": name, "Type": kind, "Parameters": parameters}
        # Each field of a struct is spelt `name:type`.
        with_it = fields + 1 + kind.count(":"), size_bytes + len(json.dumps(entry))
        if with_it[0] <= _FIELDS_MAX and with_it[1] <= _COLUMNS_MAX_BYTES:
            fields, size_bytes = with_it
            names.add(name)
            yield entry


def _fits(text: str, max_bytes: int) -> bool:
    return bool(_ONE_LINE.fullmatch(text)) and len(text.encode()) <= max_bytes
