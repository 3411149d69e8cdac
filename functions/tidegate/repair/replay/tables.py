"""Puts a replay's rows in a table: on a branch, a step at a time, and then by one commit."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from tidegate.events import exact_json
from tidegate.lake.formats import staging_codec
from tidegate.lake.iceberg.columns import TIME_ID, only
from tidegate.lake.iceberg.keys import Keys
from tidegate.lake.iceberg.lines import Line
from tidegate.lake.iceberg.merges import packed
from tidegate.lake.iceberg.views import within
from tidegate.lake.jsonl import each_line
from tidegate.lake.periods import Period
from tidegate.lake.schema.fields import UNUSED, Schema, with_members
from tidegate.project.values import MB
from tidegate.repair.replay.branches import Branch, with_scratch_objects
from tidegate.repair.replay.plan import ReplayPlan
from tidegate.repair.replay.rounds import Piece, Staging
from tidegate.repair.turns import Turn
from tidegate.sinks import state
from tidegate.sinks.state import Steps, Writer
from tidegate.sinks.tables import destination, publisher
from tidegate.sinks.tables.rules import MEMORY_A_CHANGE_BYTES
from tidegate.tables import commits, deletes
from tidegate.tables.commits import Change
from tidegate.tables.reads import count_rows
from tidegate.tables.table import Table, load, load_own
from tidegate.tables.workspace import Workspace

# The id of the last replay that was committed.
_REPLAYED = "tidegate.replayed"
_RAW_BYTES_A_STEP = 128 * MB


def rows_by_period(table: Table | None, periods: Iterable[Period]) -> dict[Period, int]:
    return {each: count_rows(table, table.files(each), each) if table else 0 for each in periods}


class TableReplay:
    def __init__(
        self, turn: Turn, plan: ReplayPlan, staging: Staging, schema: Schema, *, is_trial: bool
    ) -> None:
        """A trial only counts. It writes just the key's columns, and nothing to the lake."""
        self._turn, self._plan, self._staging, self._is_trial = turn, plan, staging, is_trial
        self._sink, self._branch = turn.rt.project.sink(plan.sink), Branch(plan.staged)
        self._writer = turn.writer or Writer(turn.rt, plan.sink, ())
        self._name, self._schema = str(self._sink.table), schema
        rt = with_scratch_objects(turn.rt, turn.prefix) if is_trial else turn.rt
        self._rt = dataclasses.replace(rt, catalog=self._branch)
        if is_trial:
            fields = {
                name: each for name, each in schema.root.parts.items() if name in self._sink.key
            }
            declared = {name: each for name, each in schema.declared.items() if name in fields}
            self._schema = Schema(with_members(UNUSED, fields), declared)

    def stage(self) -> Steps:
        plan, steps = self._plan, self._steps()
        if not plan.staged:
            plan.base = plan.staged = self._branch.location = self._base().entry.metadata_location
            plan.done = 0
        for step in steps[plan.done :]:
            yield
            commits.commit(self._table(), self._writer.memory_bytes, step)
            plan.staged, plan.done = self._branch.location, plan.done + 1
            self._turn.show("counting rows" if self._is_trial else "writing", plan.done, len(steps))
            self._turn.commit()

    def rows(self, periods: Collection[Period]) -> tuple[dict[Period, int], dict[Period, int]]:
        """Before and after."""
        base = load(dataclasses.replace(self._rt, catalog=Branch(self._plan.base)), self._name)
        return rows_by_period(base, periods), rows_by_period(self._table(), periods)

    def switch(self) -> bool:
        """False if another tool has committed since the branch began."""
        writer, staged, name = self._writer, self._table(), self._turn.report.id

        def plan(work: Workspace) -> Change | None:
            if work.table.entry.metadata_location != self._plan.base:
                return None
            old, new = (
                {each.location: each for each in table.entries(table.manifests)}
                for table in (work.table, staged)
            )
            # Once this has passed, any worker would commit the same files to this version.
            writer.commit()
            return Change(
                [each.file for location, each in new.items() if location not in old],
                [each for location, each in old.items() if location not in new],
                staged.metadata.columns,
                staged.metadata.properties | {_REPLAYED: name},
            )

        table = destination.table_for(writer, self._sink)
        writer.table = commits.commit(table, writer.memory_bytes, plan)
        return writer.table.metadata.properties.get(_REPLAYED) == name

    def _base(self) -> Table:
        if not self._is_trial:
            return destination.table_for(self._writer, self._sink)
        found = load_own(self._turn.rt, self._name)
        return found or destination.create(self._rt, self._plan.sink, self._sink)

    def _table(self) -> Table:
        table = load(self._rt, self._name)
        assert table is not None
        return table

    def _steps(self) -> list[Callable[[Workspace], Change | None]]:
        sink, most_bytes = self._sink, _RAW_BYTES_A_STEP
        if sink.key:
            most_bytes = min(most_bytes, self._writer.memory_bytes // 3)

        def weight(piece: Piece) -> int:
            return piece.raw_bytes + piece.records * MEMORY_A_CHANGE_BYTES * bool(sink.key)

        groups = packed(self._staging.pieces(), weight, most_bytes)
        return [*([] if sink.key else [self._clear]), *(partial(self._add, g) for g in groups)]

    def _clear(self, work: Workspace) -> Change | None:
        """Removes the periods' rows. Only a file that another tool has merged is read."""
        change, partly = Change(), {}
        periods = [period for period, rows in self._staging.tally.before.items() if rows]
        for period in periods:
            for each in work.table.files(period):
                own = each.file.span
                if own and period.start_ms <= own.start_ms and own.end_ms <= period.end_ms:
                    change.removed.append(each.entry)
                else:
                    partly[each.entry.location] = each
        columns = only(work.table.metadata.columns, [TIME_ID])
        condition = within(columns, periods)
        deletes.delete_rows(
            work, change, list(partly.values()), columns, lambda r: f"FROM ({r}) WHERE {condition}"
        )
        return change

    def _add(self, pieces: list[Piece], work: Workspace) -> Change:
        lines = each_line(staging_codec(self._sink).decompress(self._staging.content(pieces)))
        columns = destination.conformed(self._writer, work.table, self._schema)
        number = state.file_number(f"{self._writer.state.last_key_ms:013d}")
        lines = self._keys_only(lines) if self._is_trial else lines
        return publisher.change_for(work, self._sink, self._schema, columns, lines, number)

    def _keys_only(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """A key that needs a wider type is left out. It is new, so it takes no row away."""
        keys = Keys(self._schema, self._sink.key)
        for line in (Line(*exact_json.loads(each)) for each in lines):
            row = line.row and {name: line.row[name] for name in keys.names}
            if row is None or keys.texts(row) is not None:
                yield exact_json.encode(replace(line, row=row, unchanged=[]))
