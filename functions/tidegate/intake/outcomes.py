"""What became of each record of a batch, and the prepared batches that store that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, count
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.events.batches import RecordBatch
from tidegate.events.credentials import Credentials, credentials_of
from tidegate.events.layouts import Layout
from tidegate.intake.arrivals import Arrival
from tidegate.intake.routing.routes import Outputs, Route
from tidegate.intake.unwrap.stage import Unwrapped
from tidegate.journal import failures
from tidegate.journal.prepared import REASON_MAX_CHARACTERS, Failure, PreparedBatch


class DedupeKey(NamedTuple):
    digest: str
    window_ms: int


@dataclass
class Outcomes:
    """Each dictionary is by an item's row. One that none of the first three has is accepted."""

    unwrapped: Unwrapped
    layout: Layout  # of the source records
    arrival: Arrival
    credentials: dict[int, Credentials]  # which no output holds
    filtered: dict[int, str] = field(default_factory=dict)
    quarantined: dict[int, str] = field(default_factory=dict)
    put_off: dict[int, Exception] = field(default_factory=dict)  # it must be delivered again
    dedupe_keys: dict[int, DedupeKey] = field(default_factory=dict)
    outputs: dict[Route, Outputs] = field(default_factory=dict)
    # If the pipeline makes outputs for only one target: the rows that each of the others would get.
    passed_over: dict[str, set[int]] = field(default_factory=dict)

    @property
    def batch(self) -> RecordBatch:
        return self.unwrapped.items

    @property
    def rows_to_retry(self) -> list[int]:
        """Those of the source records that are put off."""
        return sorted({self.unwrapped.parents[row] for row in self.put_off})

    def safe_reason(self, row: int, reason: str) -> str:
        secret = self.credentials.get(row)
        return (secret.out_of_reason(reason) if secret else reason)[:REASON_MAX_CHARACTERS]

    def why_put_off(self) -> str:
        row = min(self.put_off)
        return self.safe_reason(row, str(self.put_off[row]))

    def prepare(self, arrived_ms: int, *, to_dedupe: bool = True) -> list[PreparedBatch]:
        """A record that awaits `dedupe` has a batch of its own. The first has all the others."""
        shared = PreparedBatch(arrived_ms, archived_ms=self.arrival.archived_ms)
        own = {
            row: PreparedBatch(
                arrived_ms,
                dedupe_key=key.digest,
                dedupe_window_ms=key.window_ms,
                archived_ms=shared.archived_ms,
                row=row if shared.archived_ms else None,
                claim_id=str(self.arrival.order_of(row)) if self.arrival.is_again else "",
            )
            for row, key in self.dedupe_keys.items()
            if to_dedupe and row not in self.put_off
        }
        counts = Counter(filtered=len(self.filtered), quarantined=len(self.quarantined))
        counts["accepted"] = len(self.batch) - len(self.put_off) - counts.total()
        for row, prepared in own.items():
            prepared.add(self._outcome(row))
            counts[self._outcome(row)] -= 1
        shared.counts = dict(+counts)
        failed = set(self.quarantined)
        for route, outputs in self.outputs.items():
            # Only a quarantined record lacks its key, so with `dedupe` no output is shared.
            for row in dict.fromkeys(outputs.rows) if own else ():
                route.add(own[row], outputs.of_row(row), self.batch, self.arrival)
            if not own:
                route.add(shared, outputs, self.batch, self.arrival)
            failed.update(compress(outputs.rows, outputs.invalid))
        for row in sorted(failed):
            own.get(row, shared).failures += self.failures(row)
        return [shared, *own.values()]

    def _outcome(self, row: int) -> str:
        if row in self.quarantined:
            return "quarantined"
        return "filtered" if row in self.filtered else "accepted"

    def frozen(self, row: int) -> bytes:
        """The item, as a failure keeps it."""
        record = self.unwrapped.kept(row)
        if row in self.credentials and (secret := credentials_of(self.layout, record)):
            record = secret.out_of_record()
        return failures.freeze(record)

    def failures(self, row: int) -> list[Failure]:
        """Only the first holds the record."""
        order, found = str(self.arrival.order_of(row)), self._why_failed(row, self.batch.ids[row])
        first, *rest = (replace(each, order=order, batch=self.arrival.batch) for each in found)
        return [replace(first, content=self.frozen(row)), *rest]

    def _why_failed(self, row: int, record_id: str) -> Iterator[Failure]:
        time_ms = self.arrival.time_ms
        if row in self.quarantined:
            reason, deduped = self.quarantined[row], row in self.dedupe_keys
            yield Failure("quarantined", record_id, time_ms, reason, deduped=deduped)
        for route, outputs in self.outputs.items():
            own = outputs.of_row(row)
            for index in compress(count(), own.invalid):
                failure = Failure("invalid", own.event_ids[index], time_ms, own.invalid[index])
                yield replace(failure, target=route.name, index=index, siblings=len(own.rows))
