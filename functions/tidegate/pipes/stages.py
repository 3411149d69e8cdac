"""Takes each record through decode, filter, transform and route, into parcels."""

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
from tidegate.observability import logger
from tidegate.pipes import failures
from tidegate.pipes.decoding import EventMaker, event_id
from tidegate.pipes.parcels import Failure, Item, Parcel, lane_name
from tidegate.pipes.routing import Event, Output, Router
from tidegate.pipes.shortcut import plan_shortcut
from tidegate.pipes.transforms import Watch, compile_steps
from tidegate.project.pipes import Pipe
from tidegate.runtime import Runtime

REASON_MAX_CHARACTERS = 1000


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
    ) -> tuple[list[Parcel], list[Record]]:
        """The parcels, and the records that must come again."""
        if quick := self._by_shortcut(records, epoch, now_ms):
            return [quick], []
        shared = Parcel(now_ms)
        parcels = [shared]
        retry: list[Record] = []
        stalled: set[str | None] = set()
        for record in records:
            if stalled and record.lane is not None and record.lane in stalled:
                retry.append(record)
                continue
            try:
                outcome = self.run(record, epoch, now_ms)
            except (Retry, UnavailableError) as error:
                if not retry:
                    logger.warning("A record will be tried again", reason=str(error))
                retry.append(record)
                stalled.add(record.lane)
                continue
            parcel = shared
            if outcome.dedupe_key:
                parcels.append(parcel := keyed_parcel(outcome.dedupe_key, now_ms))
            file_outcome(parcel, outcome, record, epoch, now_ms)
        return parcels, retry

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

    def _by_shortcut(self, records: Sequence[Record], epoch: int, now_ms: int) -> Parcel | None:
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


def keyed_parcel(key: DedupeKey, now_ms: int) -> Parcel:
    return Parcel(now_ms, dedupe_key=key.digest, dedupe_window_ms=key.window_ms)


def file_outcome(
    parcel: Parcel, outcome: Outcome, record: Record, epoch: int, received_ms: int
) -> None:
    parcel.add(outcome.fate)
    for output in outcome.outputs:
        file_output(parcel, output, record.lane)
    if outcome.fate == "quarantined" or any(output.invalid for output in outcome.outputs):
        safe = outcome.credentials.out_of_record() if outcome.credentials else record
        named = replace(safe, id=event_id(record, epoch))
        first, *rest = _failures(outcome, named.id, received_ms)
        parcel.failures += [replace(first, content=failures.freeze(named)), *rest]


def _failures(outcome: Outcome, record_id: str, received_ms: int) -> Iterator[Failure]:
    deduped = bool(outcome.dedupe_key)
    if outcome.fate == "quarantined":
        yield Failure("quarantined", record_id, received_ms, outcome.reason, deduped=deduped)
    for target, outputs in outcome.by_target().items():
        for index, output in enumerate(outputs):
            if output.invalid:
                failure = Failure("invalid", output.event_id, received_ms, output.invalid, target)
                yield replace(failure, index=index, siblings=len(outputs))


def file_output(parcel: Parcel, output: Output, lane: str | None) -> None:
    route = output.route
    parcel.add(route.routed)
    shelf = route.shelf(bool(output.invalid))
    if shelf and output.place:
        parcel.lines.setdefault(shelf, {}).setdefault(output.place, []).append(output.body)
        if output.invalid:
            parcel.add(f"invalid {route.name}")
    else:
        item = Item(output.event_id, parcel.arrived_ms, output.body)
        parcel.items.setdefault(route.name, {}).setdefault(lane_name(lane), []).append(item)


def _dedupe_key(event: Event, pipe: Pipe, path: str) -> DedupeKey:
    value = compile_path(path).get(event)
    # An empty key is a sender's way to leave it out, and would make all such records one.
    if value in (MISSING, None, "", [], {}):
        raise BadRecordError(f"there is no dedupe key at {path}")
    digest = hashlib.sha256(exact_json.dumps(value)).hexdigest()[:32]
    return DedupeKey(digest, pipe.dedupe_window_ms(value))
