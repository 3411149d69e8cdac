"""Whether intake is ready for another poll session, after one that failed.

Messages go back to their broker as an invocation ends. A broker that counts deliveries drops them
after so many, so through a long outage no session may take them just to find out.
"""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import MissingObjectError
from tidegate.connectors.connector import connector_of
from tidegate.errors import UnavailableError
from tidegate.events.batches import RecordBatch
from tidegate.events.credentials import credentials_of
from tidegate.events.record import Record
from tidegate.intake.arrivals import first_arrival
from tidegate.intake.pipeline import Pipeline
from tidegate.journal import failures, log
from tidegate.journal.prepared import REASON_MAX_CHARACTERS
from tidegate.runtime.invocation import Runtime


class _Copies(msgspec.Struct):
    project: str  # the digest of the project that could not commit them
    records: list[bytes]


def why_put_off(rt: Runtime, pipe: str, records: Sequence[Record]) -> str:
    """Run the transform and store nothing. Empty if it puts none of the records off."""
    outcomes = Pipeline(rt, pipe).run(RecordBatch.of(records), 0, first_arrival(rt.now_ms()))
    if not outcomes.put_off:
        return ""
    reason = outcomes.why_put_off() or "Retry"
    return f"the transform puts a record off: {reason}"[:REASON_MAX_CHARACTERS]


def keep_copies(rt: Runtime, pipe: str, records: Sequence[Record]) -> None:
    """Of records that go back uncommitted. They are only for `require_ready`, never committed."""
    layout = connector_of(rt.project.pipe(pipe).source).layout
    secrets = [credentials_of(layout, record) for record in records]
    frozen = [
        failures.freeze(secret.out_of_record() if secret else record)
        for record, secret in zip(records, secrets, strict=True)
    ]
    rt.objects.state.put(_key(pipe), stored.encode(_Copies(rt.project.digest, frozen)))


def require_ready(rt: Runtime, pipe: str) -> None:
    """Raises unless both buckets take a write, and the transform takes the copies."""
    key = log.blob_prefix(pipe) + "ready"
    rt.objects.bucket().put(key, b"")
    rt.objects.bucket().delete([key])
    records = _copies(rt, pipe)
    # Written again, so that the sweep of stray objects leaves them.
    keep_copies(rt, pipe, records)
    if reason := why_put_off(rt, pipe, records):
        raise UnavailableError(
            f"{reason}; nothing is read until that is mended, "
            "as the broker drops a message that it has delivered too often"
        )
    if records:
        keep_copies(rt, pipe, [])


def _copies(rt: Runtime, pipe: str) -> list[Record]:
    with suppress(MissingObjectError):
        copies = stored.decode(rt.objects.state.get(_key(pipe)), _Copies)
        if copies.project == rt.project.digest:
            return list(map(failures.thaw, copies.records))
    return []


def _key(pipe: str) -> str:
    """In the state bucket, as the records are not masked."""
    return log.private_prefix(pipe) + "returned"
