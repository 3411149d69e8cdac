"""The embedded backend, opened on one folder."""

from pathlib import Path

from tidegate.backends.embedded.catalog import EmbeddedCatalog
from tidegate.backends.embedded.database import Database
from tidegate.backends.embedded.objects import FolderStore
from tidegate.backends.embedded.queue import EmbeddedQueue
from tidegate.backends.embedded.table import EmbeddedTable
from tidegate.backends.ports import Clock


class EmbeddedStore:
    def __init__(self, folder: Path, clock: Clock, *, durable: bool = True) -> None:
        self._database = Database(folder / "store.sqlite", durable=durable)
        # Messages are only hints, so they need not wait for the disk.
        self._hints = Database(folder / "store.sqlite", durable=False)
        self.table = EmbeddedTable(self._database)
        self.catalog = EmbeddedCatalog(self.table)
        self.queue = EmbeddedQueue(self._hints, clock)
        self.objects = FolderStore(folder, clock, durable=durable)

    def close(self) -> None:
        self._hints.close()
        self._database.close()
