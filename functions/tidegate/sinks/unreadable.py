"""Tells a published file that cannot be read from an outage, which is retried."""

from collections.abc import Iterator
from contextlib import contextmanager

from tidegate.backends.ports import MissingObjectError, RefusedError
from tidegate.errors import TidegateError
from tidegate.lake.database import exhausted


class UnreadableError(TidegateError):
    """An object is gone, damaged or withheld, which a retry will not mend."""


@contextmanager
def reading() -> Iterator[None]:
    import duckdb

    try:
        yield
    except (MissingObjectError, RefusedError) as error:
        raise UnreadableError(f"it cannot be fetched ({error})") from None
    except duckdb.Error as error:
        if exhausted(error):
            raise
        raise UnreadableError("it is damaged, or is not Parquet") from None
