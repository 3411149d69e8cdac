"""Reads botocore's service models, which is otherwise a quarter of a cold start."""

import gzip
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from botocore.loaders import JSONFileLoader, Loader


@cache
def model_loader() -> Any:
    return _Loader(file_loader=_FileLoader())


class _FileLoader(JSONFileLoader):  # type: ignore[misc]
    def load_file(self, file_path: str) -> Any:
        """botocore's own builds an OrderedDict for every object, in Python."""
        plain, packed = Path(f"{file_path}.json"), Path(f"{file_path}.json.gz")
        if plain.is_file():
            return msgspec.json.decode(plain.read_bytes())
        if packed.is_file():
            return msgspec.json.decode(gzip.decompress(packed.read_bytes()))
        return None


class _Loader(Loader):  # type: ignore[misc]
    def list_available_services(self, type_name: str) -> list[str]:
        """botocore's own opens each of 400 folders, only to check the name of one service."""
        return [entry.name for entry in Path(self.BUILTIN_DATA_PATH).iterdir()]
