"""A pipe's stages, in order: decode, dedupe's key, filter, transform and route.

Each takes a record batch, and returns it with the events that go on. What it sets aside is noted
in the batch's outcomes. Nothing is stored here.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from itertools import compress
from operator import not_
from typing import Any, TypeVar

from tidegate.connectors.connector import connector_of
from tidegate.errors import Retry, UnavailableError
from tidegate.events import exact_json
from tidegate.events.batches import Event, RecordBatch, map_each, values_at
from tidegate.events.credentials import credentials_by_row
from tidegate.events.errors import BAD_RECORD, BadRecordError
from tidegate.events.paths import MISSING, compile_path
from tidegate.events.patterns import compile_pattern, pattern_fields
from tidegate.events.payloads import begins_as_json
from tidegate.intake.decoder import Decoder
from tidegate.intake.outcomes import DedupeKey, Outcomes
from tidegate.intake.routes import Route, Router
from tidegate.intake.transforms import Watch, compile_steps
from tidegate.runtime.invocation import Runtime

T = TypeVar("T")


class Pipeline:
    def __init__(self, rt: Runtime, name: str, watch: Watch | None = None) -> None:
        self._pipe = pipe = rt.project.pipe(name)
        self._layout = connector_of(pipe.source).layout
        self._decoder = Decoder(rt.project, name, self._layout.payload)
        self._passes = compile_pattern(pipe.filter) if pipe.filter else None
        self._steps = compile_steps(rt, pipe, watch) if pipe.transform else None
        self._router = Router(rt, pipe)

    def run(
        self, batch: RecordBatch, epoch: int, received_ms: int, *, again: bool = False
    ) -> Outcomes:
        """With `again`, a record stays in the period of its first intake."""
        credentials = credentials_by_row(self._layout, batch.records)
        outcomes = Outcomes(batch.records, epoch, received_ms, credentials)
        for stage in (self._decode, self._key, self._filter, self._transform):
            batch = stage(batch, outcomes)
        self._route(batch, outcomes, again)
        return outcomes

    def _decode(self, batch: RecordBatch, outcomes: Outcomes) -> RecordBatch:
        batch, errors = self._decoder.decode(batch, outcomes.epoch, outcomes.received_ms)
        unwanted = [row for row, record in enumerate(batch.records) if record.unwanted]
        outcomes.filtered |= dict.fromkeys(unwanted, "")
        _quarantine(outcomes, batch, {n: why for n, why in errors.items() if not batch[n].unwanted})
        return batch.without({*unwanted, *errors})

    def _key(self, batch: RecordBatch, outcomes: Outcomes) -> RecordBatch:
        """The drainer drops the repeats, once they are durable."""
        if not self._pipe.dedupe:
            return batch
        path = compile_path(self._pipe.dedupe.key)

        def key_of(event: Event) -> DedupeKey:
            value = path.get(event)
            # An empty key is a sender's way to leave it out, and would make all such records one.
            if value in (MISSING, None, "", [], {}):
                raise BadRecordError(f"there is no dedupe key at {path.text}")
            digest = hashlib.sha256(exact_json.dumps(value)).hexdigest()[:32]
            return DedupeKey(digest, self._pipe.dedupe_window_ms(value))

        keys = _each(key_of, batch.events, batch, outcomes)
        outcomes.dedupe_keys = dict(compress(zip(batch.rows, keys, strict=True), keys))
        return batch.where(keys)

    def _filter(self, batch: RecordBatch, outcomes: Outcomes) -> RecordBatch:
        if not self._passes:
            return batch
        passed = _each(self._passes, batch.events, batch, outcomes)
        dropped = batch.where(list(map(not_, passed)))
        payloads = values_at(dropped.events, ("data", self._layout.payload))
        if str in map(type, payloads):
            _each(self._require_opened, payloads, dropped, outcomes)
        rows = dropped.without(outcomes.quarantined).rows
        outcomes.filtered |= dict.fromkeys(rows, "the filter drops it")
        return batch.where(passed)

    def _require_opened(self, payload: Any) -> None:
        """A filter must not drop a record for the lack of a field that lies in its text."""
        field = self._layout.payload
        if isinstance(payload, str) and begins_as_json(payload):
            fields = pattern_fields(self._pipe.filter)
            if any(each[:2] == ("data", field) and each[2:] for each in fields):
                raise BadRecordError(
                    f"$.data.{field} is text that begins as JSON does, in which the filter cannot "
                    "look; set decode: json, or have it sent as JSON"
                )

    def _transform(self, batch: RecordBatch, outcomes: Outcomes) -> RecordBatch:
        """A record at a time: its steps are all or nothing, and may put its partition off."""
        batch = self._decoder.opened(batch)
        if not self._steps:
            return batch
        events: list[Event] = []
        rows: list[int] = []
        stalled: set[str | None] = set()
        for row, event in zip(batch.rows, batch.events, strict=True):
            if stalled and batch[row].partition in stalled:
                continue
            try:
                made = self._steps(event)
            except (Retry, UnavailableError) as error:
                outcomes.put_off[row] = error
                stalled |= {batch[row].partition} - {None}
            except BAD_RECORD as error:
                outcomes.quarantined[row] = outcomes.safe_reason(row, str(error))
            else:
                events += made
                rows += [row] * len(made)
                if not made:
                    outcomes.filtered[row] = "the transform gives no event for it"
        if stalled:
            _put_off_later_records(outcomes)
        return RecordBatch(batch.records, events, rows, [None] * len(rows))

    def _route(self, batch: RecordBatch, outcomes: Outcomes, pinned: bool) -> None:
        chosen = self._router.choose(batch.events)
        self._redact(batch, outcomes)
        routed = {route: batch.where(gets) for route, gets in chosen.items() if any(gets)}
        for route, its_own in routed.items():
            outcomes.outputs[route] = route.outputs(its_own, outcomes.received_ms, pinned)
        self._decoder.restore_payloads(batch)
        count = len(outcomes.quarantined)
        for route, its_own in routed.items():
            self._encode(route, its_own, outcomes)
        if len(outcomes.quarantined) > count:
            # A record that one target cannot be given goes to none.
            for route, outputs in list(outcomes.outputs.items()):
                outputs[:] = [each for each in outputs if each.row not in outcomes.quarantined]
                if not outputs:
                    del outcomes.outputs[route]

    def _redact(self, batch: RecordBatch, outcomes: Outcomes) -> None:
        """Filters and steps may read credentials, but nothing that is stored may hold them."""
        moved = any(step.map or step.python for step in self._pipe.transform)
        for index, row in enumerate(batch.rows if outcomes.credentials else ()):
            if secret := outcomes.credentials.get(row):
                batch.events[index] = secret.out_of_event(batch.events[index], may_have_moved=moved)

    def _encode(self, route: Route, batch: RecordBatch, outcomes: Outcomes) -> None:
        outputs = outcomes.outputs[route]
        contents = list(route.contents(batch.events))
        for index in [index for index, output in enumerate(outputs) if output.invalid]:
            event, record = batch.events[index], batch[batch.rows[index]]
            if "specversion" not in event:
                event = self._decoder.with_envelope(event, record, outcomes.received_ms)
            contents[index] = route.invalid_content(event, outputs[index].invalid)
        bodies = _each(exact_json.dumps, contents, batch, outcomes)
        for output, body in zip(outputs, bodies, strict=True):
            output.body = body


def _each(
    function: Callable[[Any], T], values: Iterable[Any], batch: RecordBatch, outcomes: Outcomes
) -> list[T]:
    """Of one value for each event. Where it raises, it gives None and quarantines the record."""
    results, errors = map_each(function, values, catching=BAD_RECORD)
    _quarantine(outcomes, batch, errors)
    return results


def _quarantine(outcomes: Outcomes, batch: RecordBatch, errors: Mapping[int, str]) -> None:
    for index, reason in errors.items():
        row = batch.rows[index]
        outcomes.quarantined.setdefault(row, outcomes.safe_reason(row, reason))


def _put_off_later_records(outcomes: Outcomes) -> None:
    """A partition keeps its order, so what follows such a record waits, whatever it is."""
    causes: dict[str | None, Exception] = {}
    for row, record in enumerate(outcomes.records):
        if row in outcomes.put_off and record.partition is not None:
            causes[record.partition] = outcomes.put_off[row]
        elif record.partition in causes:
            outcomes.put_off[row] = causes[record.partition]
            outcomes.filtered.pop(row, None)
            outcomes.quarantined.pop(row, None)
