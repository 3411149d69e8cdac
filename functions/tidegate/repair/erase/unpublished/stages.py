"""Runs source records through a pipe's stages of today, to learn which rows they give the sink."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tidegate.connectors.connector import read_again
from tidegate.errors import Retry, UnavailableError
from tidegate.events import exact_json
from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.intake.arrivals import Arrival
from tidegate.intake.outcomes import Outcomes
from tidegate.intake.pipeline import Pipeline
from tidegate.intake.unwrap.debezium.changes import Part, key_in
from tidegate.project.model import Project
from tidegate.project.pipes import Target
from tidegate.project.sinks import Sink
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.events import UNREADABLE, Given, together

# A sink that takes every event whole, whatever the real one would find wrong with it.
_WITNESS = "(erase)"


class Opened(NamedTuple):
    """Some of a batch's records. A row is that of one of their items."""

    first: int  # the batch's row of the first record
    outcomes: Outcomes
    given: list[Given]  # by row
    routed: set[int]  # the rows that go to the sink today, or may

    @property
    def parents(self) -> list[int]:
        return [self.first + each for each in self.outcomes.unwrapped.parents]

    def kept(self, row: int) -> Record:
        return self.outcomes.unwrapped.kept(row)


class Stages:
    """Without `dedupe` and the filter, so that no later change of them brings a record in."""

    def __init__(self, erasure: Erasure, name: str) -> None:
        project, self._name, self._target = erasure.rt.project, name, erasure.target
        self._pipe = pipe = project.pipe(name)
        to = [*pipe.to, Target.model_construct(sink=_WITNESS)]
        pipes = {name: pipe.model_copy(update={"dedupe": None, "filter": None, "to": to})}
        sinks = project.sinks | {_WITNESS: Sink(path="witness/")}
        # A copy would keep the digest, by which stages are cached.
        fields: dict[str, Any] = {each: getattr(project, each) for each in Project.model_fields}
        fields.update(pipes=pipes, sinks=sinks)
        rt = replace(erasure.rt, project=Project.model_construct(**fields))
        self._pipeline = Pipeline(rt, name, only=f"sink:{_WITNESS}")
        self._reader = erasure.reader(name)

    def run(self, batch: RecordBatch, time_ms: int) -> Iterator[Opened]:
        batch, first = read_again(self._pipe.source, batch), 0
        while first < len(batch):
            rest = RecordBatch.of(batch[first:]) if first else batch
            # Or a record that is put off would hold up the rest of its partition.
            unordered = replace(rest, partitions=[None] * len(rest))
            outcomes = self._pipeline.run(unordered, 0, Arrival(time_ms, 0, is_again=True))
            yield self._opened(first, outcomes)
            first += outcomes.unwrapped.unread.start

    def _opened(self, first: int, outcomes: Outcomes) -> Opened:
        if not all(isinstance(each, Retry) for each in outcomes.put_off.values()):
            raise UnavailableError(f"a service that pipe {self._name} transforms with is down")
        batch, time_ms = outcomes.batch, outcomes.arrival.time_ms
        given = [Given()] * len(batch)
        for outputs in outcomes.outputs.values():
            last = None
            for row, body in zip(outputs.rows, outputs.bodies, strict=True):
                event, is_empty = exact_json.loads(body), batch.lacks_payload(row)
                own = self._reader.of_event(event, time_ms, lacks_payload=is_empty)
                given[row], last = together([given[row], own]) if row == last else own, row
        routed = outcomes.passed_over.get(self._target, set())
        for row in (*outcomes.quarantined, *outcomes.put_off):
            given[row] = UNREADABLE
            routed.add(row)
        for row, item in enumerate(outcomes.unwrapped.opened):
            if item.unwanted and item.key and not item.payload:
                given[row] = self._reader.of_key(key_in(Part(item.key, item.key_schema)))
                routed.add(row)
        return Opened(first, outcomes, given, routed)
