"""A faster way for the commonest job: JSON objects that go to sinks unchanged.

Only the payload's fields that something reads are parsed, and its bytes are passed through. A
batch with any record that is not plainly that case goes through the full stages instead, so the
results are the same.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypedDict

import msgspec

from tidegate.events import exact_json
from tidegate.events.batches import Columns
from tidegate.events.paths import compile_path
from tidegate.events.patterns import compile_pattern, pattern_fields
from tidegate.events.sheets import Sheet, plain_values, values_at
from tidegate.intake.envelopes import EventMaker
from tidegate.intake.routes import Event, Router, SinkRoute
from tidegate.journal.prepared import PreparedBatch
from tidegate.lake.paths import parse_template
from tidegate.project.model import Project
from tidegate.project.pipes import Pipe

Steps = tuple[str | int, ...]


class Shortcut(NamedTuple):
    field: str  # where in `data` the payload goes
    names: frozenset[str]  # the payload's fields that the pipe reads
    reads_envelope: bool  # whether it reads more of the CloudEvent than `data`
    payload_filter: Callable[[Any], bool] | None  # the filter, if it reads only the payload

    def take(
        self,
        columns: Columns,
        now_ms: int,
        maker: EventMaker,
        passes: Callable[[Event], bool] | None,
        router: Router,
    ) -> PreparedBatch:
        """Raises `ValueError`, `TypeError` or `LookupError` if the batch needs the full stages."""
        views = list(map(_view_decoder(self.names).decode, columns.payloads))
        wholes = list(map(msgspec.Raw, exact_json.compact_each(columns.payloads)))
        envelopes = maker.envelopes(columns, now_ms) if self.reads_envelope else {}
        read: Sheet = {**envelopes, "data": {**columns.data, self.field: views}}
        written: Sheet = {**envelopes, "data": {**columns.data, self.field: wholes}}
        if self.payload_filter:
            kept = list(map(self.payload_filter, views))
        else:
            kept = list(map(passes, plain_values(read))) if passes else [True] * len(views)
        prepared = PreparedBatch(
            now_ms, {"filtered": kept.count(False), "accepted": kept.count(True)}
        )
        for route, chosen in router.spread(plain_values(read), kept).items():
            if not isinstance(route, SinkRoute):
                raise TypeError("only sinks take bytes as they are")
            prepared.add(route.routed, chosen.count(True))
            prepared.lines[route.sink_version(False)] = route.placer.lines_by_place(
                partial(values_at, read, chosen), partial(values_at, written, chosen), now_ms
            )
        return prepared


def plan_shortcut(project: Project, pipe: Pipe, field: str) -> Shortcut | None:
    """None if the pipe needs the whole payload parsed."""
    if pipe.transform or pipe.dedupe or pipe.source.decode not in ("auto", "json"):
        return None
    payload: Steps = ("data", field)
    patterns = [pipe.filter, *(target.when for target in pipe.to)]
    reads: list[Steps] = [
        steps for each in patterns if isinstance(each, dict) for steps in pattern_fields(each)
    ]
    contents: list[Steps] = []
    for sink in (project.sink(target.sink) for target in pipe.to if target.sink):
        paths = [path for _, path in parse_template(sink.path).lookups]
        paths += [] if sink.time == "processing" else [compile_path(sink.time)]
        reads += [path.steps or () for path in paths]
        contents.append(compile_path(sink.content).steps or ())
        if sink.columns or sink.format != "jsonl" or contents[-1][:2] == payload != contents[-1]:
            return None
    if not contents or any(steps == payload[: len(steps)] for steps in reads):
        return None
    names = frozenset(
        # In a pattern, a dot in a field's name means the same as nesting.
        ".".join(map(str, steps[2:end]))
        for steps in reads
        if steps[:2] == payload
        for end in range(3, len(steps) + 1)
    )
    if not all(map(_can_name_a_field, names)):
        return None
    reads_envelope = any(steps[:1] != ("data",) for steps in [*reads, *contents])
    is_within = pipe.filter and all(steps[:2] == payload for steps in pattern_fields(pipe.filter))
    payload_filter = compile_pattern(pipe.filter, len(payload)) if is_within else None
    return Shortcut(field, names, reads_envelope, payload_filter)


def _can_name_a_field(name: str) -> bool:
    return name.isprintable() and '"' not in name and "\\" not in name


@lru_cache(maxsize=64)
def _view_decoder(names: frozenset[str]) -> "msgspec.json.Decoder[Any]":
    view = TypedDict("view", dict.fromkeys(names, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(view, float_hook=exact_json.number)
