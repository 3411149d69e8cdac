"""Where an enrich step looks its keys up: a file beside the project, or a DynamoDB table."""

from collections.abc import Callable
from decimal import Context, Decimal, DecimalException, Inexact
from functools import lru_cache
from pathlib import Path
from typing import Any

from tidegate.connectors.dynamodb_values import plain_item
from tidegate.errors import UnavailableError
from tidegate.events import exact_json
from tidegate.events.paths import MISSING, compile_path
from tidegate.events.tables import FILE_MAX_BYTES, Lookup, TableError, key_text, read_table
from tidegate.project.transforms import Enrich
from tidegate.project.values import File
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS

_REMEMBER_MS = MINUTE_MS
_REMEMBERED_MAX = 1000
_KEY_MAX_BYTES = 2048
_DYNAMODB_NUMBERS = Context(prec=38, Emin=-130, Emax=125, traps=[Inexact])


def open_lookup(rt: Runtime, step: Enrich) -> Callable[[Any], Any]:
    """From a key to its value, or `MISSING`. The value is shared: copy it before use.

    Raises `UnavailableError`, as the lookup does: a broken table is no fault of a record.
    """
    if not isinstance(step.table, File):
        return _DynamoDbLookup(rt, step.table.dynamodb).get
    try:
        return load_file(rt.root, step).get
    except TableError as error:
        raise UnavailableError(str(error)) from None


def load_file(root: Path, step: Enrich) -> Lookup:
    """The table of a step that reads a file. Raises `TableError`, which `check` reports."""
    assert isinstance(step.table, File)
    path = root / step.table.file
    names = [name for name in compile_path(step.key).steps or () if isinstance(name, str)]
    try:
        status = path.stat()
        return _read_file(path, names[-1] if names else "", (status.st_ctime_ns, status.st_size))
    except OSError as error:
        problem = f"it cannot be read ({error.strerror}); put it in the project's folder"
    except TableError as error:
        problem = str(error)
    raise TableError(f"the table {step.table.file} cannot be used: {problem}")


@lru_cache(maxsize=32)
def _read_file(path: Path, key_name: str, version: tuple[int, int]) -> Lookup:
    """`version` is there for the cache, so that an edited file is read again."""
    with path.open("rb") as file:
        return Lookup(read_table(path.name, file.read(FILE_MAX_BYTES + 1), key_name))


class _DynamoDbLookup:
    def __init__(self, rt: Runtime, table: str) -> None:
        self._rt = rt
        self._table = table
        self._remembered: dict[str, Any] = {}
        self._forget_at_ms = 0
        self._key_name, self._key_type = self._partition_key()

    def get(self, given: Any) -> Any:
        key, now_ms = key_text(given) or "", self._rt.now_ms()
        if now_ms >= self._forget_at_ms or len(self._remembered) >= _REMEMBERED_MAX:
            self._remembered, self._forget_at_ms = {}, now_ms + _REMEMBER_MS
        if key not in self._remembered:
            self._remembered[key] = self._fetch(key)
        return self._remembered[key]

    def _fetch(self, key: str) -> Any:
        # DynamoDB refuses a key that no item could have, and that must not look like an outage.
        spelling = _number_key(key) if self._key_type == "N" else key
        if not spelling or len(spelling.encode()) > _KEY_MAX_BYTES:
            return MISSING
        found = self._call("get_item", Key={self._key_name: {self._key_type: spelling}})
        if "Item" not in found:
            return MISSING
        # Through JSON and back, which turns binary attributes into base64.
        return exact_json.loads(exact_json.dumps(plain_item(found["Item"])))

    def _partition_key(self) -> tuple[str, str]:
        described = self._call("describe_table")["Table"]
        types = {a["AttributeName"]: a["AttributeType"] for a in described["AttributeDefinitions"]}
        name, *sort_key = (part["AttributeName"] for part in described["KeySchema"])
        if sort_key or types[name] == "B":
            raise UnavailableError(
                f"the DynamoDB table {self._table} cannot be looked up by one key; "
                "use a table with a string or number partition key and no sort key"
            )
        return name, types[name]

    def _call(self, operation: str, **arguments: Any) -> Any:
        # Imported here: a project that only reads files never loads botocore.
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            client = self._rt.services.client("dynamodb")
            return getattr(client, operation)(TableName=self._table, **arguments)
        except (BotoCoreError, ClientError) as error:
            raise UnavailableError(
                f"the DynamoDB table {self._table} cannot be read ({error}); "
                "check its name, its region and your access to it"
            ) from error


def _number_key(key: str) -> str | None:
    try:
        value = _DYNAMODB_NUMBERS.plus(Decimal(key))
    except DecimalException:
        return None
    return str(value) if value.is_finite() and not _DYNAMODB_NUMBERS.is_subnormal(value) else None
