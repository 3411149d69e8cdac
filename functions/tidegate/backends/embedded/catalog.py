"""The catalog of Iceberg tables, as items of the embedded table."""

from typing import NamedTuple

from tidegate.backends import stored
from tidegate.backends.ports import CatalogEntry, Expect, Key, Listing, Table


class EmbeddedCatalog(NamedTuple):
    table: Table

    def get(self, name: str) -> CatalogEntry | None:
        item = self.table.get(_key(name))
        return CatalogEntry(stored.decode(item.body, str), item.version) if item else None

    def put(self, name: str, listing: Listing, over: CatalogEntry | None) -> None:
        expect = over.version if over else Expect.ABSENT
        self.table.write(stored.put(_key(name), listing.metadata_location, expect))


def _key(name: str) -> Key:
    return Key("catalog", name)
