"""Ties the lines that a sink's writer has refused to the archived items that gave them.

The archive has such an item as sent, and its failure has only the line. So the item goes through
the pipe's stages again, if its directory has any such failure.
"""

from collections import defaultdict
from functools import cached_property
from typing import Any

from tidegate.connectors.connector import event_layout
from tidegate.events import exact_json
from tidegate.events.batches import RecordBatch
from tidegate.events.paths import MISSING, compile_path
from tidegate.intake.arrivals import Arrival
from tidegate.intake.pipeline import Pipeline
from tidegate.intake.unwrap.stage import unwrap
from tidegate.journal import failures
from tidegate.journal.archive.history import History, Sent
from tidegate.journal.prepared import Failure
from tidegate.lake.iceberg.lines import content_of
from tidegate.lake.placement import content_path
from tidegate.repair.trace.holdings import Holdings
from tidegate.repair.trace.payloads import Match
from tidegate.runtime.invocation import Runtime


class Refusals:
    def __init__(self, rt: Runtime, pipe: str, holdings: Holdings) -> None:
        self._rt, self._pipe, self._groups = rt, pipe, holdings.groups
        self.explained: set[str] = set()  # the ids of the failures that have been tied

    @cached_property
    def _refused(self) -> dict[tuple[str, str], dict[bytes, list[Failure]]]:
        """By target and directory, and then by content."""
        found: dict[tuple[str, str], dict[bytes, list[Failure]]] = defaultdict(dict)
        for group in self._groups:
            for each in failures.read(self._rt, group.value) if group.value.has_lines else ():
                if each.placement:
                    content = exact_json.dumps(exact_json.loads(content_of(each.content)))
                    found[each.target, each.placement.directory].setdefault(content, []).append(
                        each
                    )
        return found

    def reasons(self, history: History, match: Match, sent: Sent) -> list[str]:
        """One for each of those events that the writer refused."""
        if not (refused := self._refused.get((sent.target, sent.directory))):
            return []
        lines = [refused.get(exact_json.dumps(each)) for each in self._rows(history, match, sent)]
        self.explained.update(each.id for alike in filter(None, lines) for each in alike)
        return [alike[0].reason for alike in lines if alike]

    def _rows(self, history: History, match: Match, sent: Sent) -> list[Any]:
        rt, source, first = self._rt, self._rt.project.pipe(self._pipe).source, match.rows[0]
        parents = match.unwrapped.parents
        record = RecordBatch.of([match.unwrapped.source[parents[first]]])
        own = range(first - parents.index(parents[first]), len(parents))[: len(match.rows)]
        arrival = Arrival(history.time_ms, int(history.batch), is_again=True)
        pipeline = Pipeline(rt, self._pipe, only=sent.target)
        rows = []
        for outputs in pipeline.run_items(unwrap(rt, source, record, 0), arrival).outputs.values():
            sink = rt.project.sink(sent.target.removeprefix("sink:"))
            content = compile_path(content_path(sink, event_layout(source)))
            for row, why, body in zip(outputs.rows, outputs.invalid, outputs.bodies, strict=True):
                if row in own and why:  # By now intake knows that it does not fit.
                    rows.append(content.get(exact_json.loads(body)["event"]))
                elif row in own:
                    rows.append(exact_json.loads(content_of(body)))
        return [each for each in rows if each is not MISSING]
