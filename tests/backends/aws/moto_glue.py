"""Glue on moto, with the optimistic locking that moto lacks."""

from moto.glue.exceptions import GlueClientError
from moto.glue.responses import GlueResponse

from tidegate.backends.ports import CatalogColumn, Listing

_update_unchecked = GlueResponse.update_table


def _update_checked(self):
    table = self.glue_backend.get_table(
        self._get_param("DatabaseName"), self._get_param("TableInput")["Name"]
    )
    if self._get_param("VersionId") not in (None, table.as_dict()["VersionId"]):
        raise GlueClientError("ConcurrentModificationException", "The version is stale")
    return _update_unchecked(self)


def check_versions():
    GlueResponse.update_table = _update_checked


def listing(number, *columns, folder="s3://lake/_tables/orders-0123456789abcdef"):
    """Each column is a name and a type."""
    numbered = [CatalogColumn(*each, field_id) for field_id, each in enumerate(columns, 1)]
    return Listing(folder, f"{folder}/metadata/{number}.metadata.json", numbered)
