"""The object store, as folders of plain files."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tidegate.backends.embedded.folder import locked, opened
from tidegate.backends.limits import check_object_key
from tidegate.backends.ports import Clock, MissingObjectError, ObjectInfo, RefusedError
from tidegate.errors import TidegateError, UnavailableError

OWN_BUCKET = "data"

_CHUNK_BYTES = 1024 * 1024


class FolderStore:
    def __init__(self, root: Path, clock: Clock, *, durable: bool = True) -> None:
        self.root = root
        self.clock = clock
        self.durable = durable
        self.uploads = root / "uploads"
        self.state = FolderBucket(self, root / "state")
        self._own = FolderBucket(self, root / "buckets" / OWN_BUCKET)
        # A process that was killed has left its upload, with records that an erase cannot find.
        for upload in self.uploads.glob("*"):
            if not _is_under_way(upload):
                upload.unlink(missing_ok=True)

    def bucket(self, name: str | None = None) -> "FolderBucket":
        return FolderBucket(self, _inside(self.root / "buckets", name)) if name else self._own


class FolderBucket:
    def __init__(self, store: FolderStore, folder: Path) -> None:
        self._store = store
        self._folder = folder

    def put(self, key: str, data: bytes) -> None:
        with self._uploaded(key, [data]) as (upload, path):
            upload.replace(path)

    def create(self, key: str, chunks: Iterable[bytes]) -> bool:
        with self._uploaded(key, chunks) as (upload, path):
            if path.is_file():
                return False
            upload.replace(path)
            return True

    def replace(self, key: str, data: bytes | Iterable[bytes], etag: str) -> bool:
        with self._uploaded(key, [data] if isinstance(data, bytes) else data) as (upload, path):
            current = self.head(key)
            if current is None or current.etag != etag:
                return False
            upload.replace(path)
            return True

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        with self._reading(key) as path, path.open("rb") as file:
            file.seek(start)
            return file.read(length)

    def stream(self, key: str) -> Iterator[bytes]:
        with self._reading(key) as path, path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def download(self, key: str, path: Path) -> None:
        with self._reading(key) as source:
            shutil.copyfile(source, path)

    def head(self, key: str) -> ObjectInfo | None:
        with suppress(MissingObjectError), self._reading(key) as path:
            if path.is_file():
                stat = path.stat()
                etag = f"{stat.st_ino}-{stat.st_ctime_ns}-{stat.st_size}"
                return ObjectInfo(key, stat.st_size, stat.st_mtime_ns // 1_000_000, etag)
        return None

    def list(self, prefix: str) -> Iterator[ObjectInfo]:
        parent = prefix.rpartition("/")[0]
        keys = (
            Path(folder, name).relative_to(self._folder).as_posix()
            for folder, _, names in os.walk(self._path(parent) if parent else self._folder)
            for name in names
        )
        for key in sorted(key for key in keys if key.startswith(prefix)):
            if info := self.head(key):
                yield info

    def delete(self, keys: Sequence[str]) -> None:
        with _as_outage(), locked(self._store.root):
            for path in map(self._path, keys):
                path.unlink(missing_ok=True)
                # S3 has no empty directories.
                with suppress(OSError):
                    while (path := path.parent) != self._folder:
                        path.rmdir()

    def locate(self, key: str) -> str:
        return f"{self._folder}/{key}"

    def _path(self, key: str) -> Path:
        check_object_key(key)
        return _inside(self._folder, key)

    @contextmanager
    def _reading(self, key: str) -> Iterator[Path]:
        with _as_outage():
            try:
                yield self._path(key)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                raise MissingObjectError(f"there is no object at {self.locate(key)}") from None

    @contextmanager
    def _uploaded(self, key: str, chunks: Iterable[bytes]) -> Iterator[tuple[Path, Path]]:
        """The bytes in a whole file outside the bucket, and where to move it, under the lock."""
        path = self._path(key)
        upload = self._store.uploads / f"{os.getpid()}-{os.urandom(8).hex()}"
        with _as_outage():
            try:
                self._store.uploads.mkdir(parents=True, exist_ok=True)
                self._fill(upload, chunks)
                with locked(self._store.root):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    yield upload, path
                if self._store.durable:
                    with suppress(FileNotFoundError), opened(path.parent) as folder:
                        os.fsync(folder)
            finally:
                upload.unlink(missing_ok=True)

    def _fill(self, upload: Path, chunks: Iterable[bytes]) -> None:
        with upload.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            # Objects age by the store's clock, which may be simulated.
            os.utime(upload, ns=(self._store.clock.now_ms() * 1_000_000,) * 2)
            if self._store.durable:
                os.fsync(file.fileno())


def _is_under_way(upload: Path) -> bool:
    try:
        os.kill(int(upload.name.partition("-")[0]), 0)
    except (ValueError, OverflowError, ProcessLookupError, PermissionError):
        return False
    return True


def _inside(folder: Path, key: str) -> Path:
    if "\0" in key or not {"", ".", ".."}.isdisjoint(key.split("/")):
        raise TidegateError(f"{key!r} cannot be a file's name; drop its empty or dotted parts")
    return folder / key


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = RefusedError if isinstance(error, PermissionError) else UnavailableError
        raise kind(f"the local object store failed: {error}") from error
