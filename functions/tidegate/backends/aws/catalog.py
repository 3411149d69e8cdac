"""The catalog of Iceberg tables, on Glue."""

from contextlib import suppress

from botocore.exceptions import ClientError

from tidegate.backends.aws.clients import Clients, as_outage, code_of
from tidegate.backends.ports import CatalogEntry, ConflictError, Listing


def own_database(project: str, stack: str) -> str:
    return f"tidegate_{project}_{stack}".lower().replace("-", "_")


class GlueCatalog:
    def __init__(self, clients: Clients, database: str) -> None:
        self._clients, self._database = clients, database

    def get(self, name: str) -> CatalogEntry | None:
        database, _, table = name.rpartition(".")
        glue = self._clients.general("glue")
        with as_outage(f"Glue table {name}"), suppress(glue.exceptions.EntityNotFoundException):
            found = glue.get_table(DatabaseName=database or self._database, Name=table)["Table"]
            location = found.get("Parameters", {}).get("metadata_location", "")
            return CatalogEntry(location, found["VersionId"], found)
        return None

    def put(self, name: str, listing: Listing, over: CatalogEntry | None) -> None:
        database, _, table = name.rpartition(".")
        glue = self._clients.general("glue")
        columns = [{"Name": each.name, "Type": each.hive_type} for each in listing.columns]
        definition = {
            "Name": table,
            "TableType": "EXTERNAL_TABLE",
            "Parameters": {"table_type": "ICEBERG", "metadata_location": listing.metadata_location},
            "StorageDescriptor": {"Location": listing.location, "Columns": columns},
        }
        named = {"DatabaseName": database or self._database, "TableInput": definition}
        with as_outage(f"Glue table {name}"):
            try:
                if over:
                    glue.update_table(**named, VersionId=over.version, SkipArchive=True)
                else:
                    glue.create_table(**named)
            except ClientError as error:
                if code_of(error) in ("ConcurrentModificationException", "AlreadyExistsException"):
                    raise ConflictError(f"table {name} was changed by another writer") from None
                raise
