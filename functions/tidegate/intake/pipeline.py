"""Takes each record through decode, filter, transform and route, into prepared batches."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.errors import Retry, UnavailableError
from tidegate.events import exact_json
from tidegate.events.batches import columns_of, payload_field_of
from tidegate.events.credentials import Credentials, any_in_columns, credentials_of
from tidegate.events.errors import BadRecordError
from tidegate.events.layouts import LAYOUTS, field_of
from tidegate.events.paths import MISSING, compile_path
from tidegate.events.patterns import compile_pattern, pattern_fields
from tidegate.events.payloads import begins_as_json
from tidegate.events.record import Record
from tidegate.intake.envelopes import EventMaker, event_id
from tidegate.intake.routes import Event, Output, Router
from tidegate.intake.shortcut import plan_shortcut
from tidegate.intake.transforms import Watch, compile_steps
from tidegate.journal import failures
from tidegate.journal.prepared import (
    REASON_MAX_CHARACTERS,
    Failure,
    Item,
    PreparedBatch,
    partition_name,
)
from tidegate.observability import logger
from tidegate.project.pipes import Pipe
from tidegate.runtime.invocation import Runtime


class DedupeKey(NamedTuple):
    digest: str
    window_ms: int


class Outcome(NamedTuple):
    fate: str
    outputs: list[Output]
    dedupe_key: DedupeKey | None = None
    reason: str = ""  # why it is quarantined or filtered
    credentials: Credentials | None = None  # the record's, which no output holds

    def by_target(self) -> dict[str, list[Output]]:
        found: dict[str, list[Output]] = {}
        for output in self.outputs:
            found.setdefault(output.route.name, []).append(output)
        return found


class Stages:
    def __init__(self, rt: Runtime, name: str, watch: Watch | None = None) -> None:
        self._pipe = pipe = rt.project.pipe(name)
        self._maker = EventMaker(
            f"/tidegate/{rt.project.name}/{name}",
            pipe.source.type,
            pipe.source.decode,
            will_change=bool(pipe.transform),
        )
        self._layout = LAYOUTS[pipe.source.type]
        self._moves_values = any(step.map or step.python for step in pipe.transform)
        self._passes = compile_pattern(pipe.filter) if pipe.filter else None
        self._transform: Callable[[Event], list[Event]] | None = (
            compile_steps(rt, pipe, watch) if pipe.transform else None
        )
        self._router = Router(rt, pipe)
        self._plan = partial(plan_shortcut, rt.project, pipe)

    def prepare(
        self, records: Sequence[Record], epoch: int, now_ms: int
    ) -> tuple[list[PreparedBatch], list[Record]]:
        """The prepared batches, and the records that must come again."""
        if quick := self._by_shortcut(records, epoch, now_ms):
            return [quick], []
        shared = PreparedBatch(now_ms)
        batches = [shared]
        retry: list[Record] = []
        stalled: set[str | None] = set()
        for record in records:
            if stalled and record.partition is not None and record.partition in stalled:
                retry.append(record)
                continue
            try:
                outcome = self.run(record, epoch, now_ms)
            except (Retry, UnavailableError) as error:
                if not retry:
                    logger.warning("A record will be tried again", reason=str(error))
                retry.append(record)
                stalled.add(record.partition)
                continue
            prepared = shared
            if outcome.dedupe_key:
                batches.append(prepared := keyed_batch(outcome.dedupe_key, now_ms))
            file_outcome(prepared, outcome, record, epoch, now_ms)
        return batches, retry

    def run(self, record: Record, epoch: int, received_ms: int, *, again: bool = False) -> Outcome:
        """With `again`, a record stays in the period of its first intake."""
        if record.unwanted:
            return Outcome("filtered", [])
        key = None
        secret = credentials_of(self._layout, record)
        try:
            event = self._maker.make(record, epoch, received_ms)
            if self._pipe.dedupe:
                key = _dedupe_key(event, self._pipe, self._pipe.dedupe.key)
            if self._passes and not self._passes(event):
                self._require_opened(event)
                return Outcome("filtered", [], key, "the filter drops it", secret)
            events = self._transform(event) if self._transform else [event]
            redacted = events
            if secret:
                moved = self._moves_values
                redacted = [secret.out_of_event(each, may_have_moved=moved) for each in events]
            outputs = [
                route.output(safe, received_ms, again)
                for each, safe in zip(events, redacted, strict=True)
                for route in self._router.routes(each)
            ]
        except (BadRecordError, TypeError, ValueError, OverflowError, RecursionError) as error:
            reason = secret.out_of_reason(str(error)) if secret else str(error)
            return Outcome("quarantined", [], key, reason[:REASON_MAX_CHARACTERS], secret)
        if not events:
            return Outcome("filtered", [], key, "the transform gives no event for it", secret)
        return Outcome("accepted", outputs, key, "", secret)

    def _require_opened(self, event: Event) -> None:
        """A filter must not drop a record for the lack of a field that lies in its text."""
        field = self._layout.payload
        payload = field_of(event["data"], field)
        if isinstance(payload, str) and begins_as_json(payload):
            fields = pattern_fields(self._pipe.filter)
            if any(each[:2] == ("data", field) and each[2:] for each in fields):
                raise BadRecordError(
                    f"$.data.{field} is text that begins as JSON does, in which the filter cannot "
                    "look; set decode: json, or have it sent as JSON"
                )

    def _by_shortcut(
        self, records: Sequence[Record], epoch: int, now_ms: int
    ) -> PreparedBatch | None:
        field = payload_field_of(records)
        if field and (shortcut := self._plan(field)):
            with suppress(ValueError, TypeError, LookupError, RecursionError):
                columns = columns_of(records, field)
                if any_in_columns(self._layout, columns.data):
                    return None
                if epoch and shortcut.reads_envelope:
                    columns = columns._replace(ids=[event_id(each, epoch) for each in records])
                return shortcut.take(columns, now_ms, self._maker, self._passes, self._router)
        return None


def keyed_batch(key: DedupeKey, now_ms: int) -> PreparedBatch:
    return PreparedBatch(now_ms, dedupe_key=key.digest, dedupe_window_ms=key.window_ms)


def file_outcome(
    prepared: PreparedBatch, outcome: Outcome, record: Record, epoch: int, received_ms: int
) -> None:
    prepared.add(outcome.fate)
    for output in outcome.outputs:
        file_output(prepared, output, record.partition)
    if outcome.fate == "quarantined" or any(output.invalid for output in outcome.outputs):
        safe = outcome.credentials.out_of_record() if outcome.credentials else record
        named = replace(safe, id=event_id(record, epoch))
        first, *rest = _failures(outcome, named.id, received_ms)
        prepared.failures += [replace(first, content=failures.freeze(named)), *rest]


def _failures(outcome: Outcome, record_id: str, received_ms: int) -> Iterator[Failure]:
    deduped = bool(outcome.dedupe_key)
    if outcome.fate == "quarantined":
        yield Failure("quarantined", record_id, received_ms, outcome.reason, deduped=deduped)
    for target, outputs in outcome.by_target().items():
        for index, output in enumerate(outputs):
            if output.invalid:
                failure = Failure("invalid", output.event_id, received_ms, output.invalid, target)
                yield replace(failure, index=index, siblings=len(outputs))


def file_output(prepared: PreparedBatch, output: Output, partition: str | None) -> None:
    route = output.route
    prepared.add(route.routed)
    sink_version = route.sink_version(bool(output.invalid))
    if sink_version and output.place:
        prepared.lines.setdefault(sink_version, {}).setdefault(output.place, []).append(output.body)
        if output.invalid:
            prepared.add(f"invalid {route.name}")
    else:
        item = Item(output.event_id, prepared.arrived_ms, output.body)
        prepared.items.setdefault(route.name, {}).setdefault(partition_name(partition), []).append(
            item
        )


def _dedupe_key(event: Event, pipe: Pipe, path: str) -> DedupeKey:
    value = compile_path(path).get(event)
    # An empty key is a sender's way to leave it out, and would make all such records one.
    if value in (MISSING, None, "", [], {}):
        raise BadRecordError(f"there is no dedupe key at {path}")
    digest = hashlib.sha256(exact_json.dumps(value)).hexdigest()[:32]
    return DedupeKey(digest, pipe.dedupe_window_ms(value))
