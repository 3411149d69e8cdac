"""Looks after a table: compacts it, expires its snapshots, and removes what nothing names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import duckdb

from tidegate.backends.ports import ConflictError, MissingObjectError, RefusedError
from tidegate.errors import TidegateError, UnavailableError
from tidegate.lake.periods import Period
from tidegate.observability import logger
from tidegate.runtime.alerts import alert_hourly
from tidegate.tables import commits, compaction, sweep, versions
from tidegate.tables.commits import Change
from tidegate.tables.compaction import Periods
from tidegate.tables.schedule import Schedule
from tidegate.tables.table import Table
from tidegate.tables.workspace import Workspace
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS

# Another tool, or a worker that was frozen for long, may write to a table that we leave idle.
_IDLE_MS = 7 * DAY_MS


@dataclass
class Upkeep:
    """One worker's turn. The worker stores the schedule afterwards; any step may be repeated."""

    table: Table
    schedule: Schedule
    memory_bytes: int
    # Raises `ConflictError` unless the worker still holds its lease, so has no rewrite under way.
    fence: Callable[[], None]
    periods: Periods = field(default_factory=Periods)
    key: list[int] = field(default_factory=list)  # the ids of the key's columns
    _has_failed: bool = False

    def steps(self) -> Iterator[None]:
        """Yields before each, as a sink's jobs do."""
        schedule, now_ms = self.schedule, self.table.rt.now_ms()
        is_whole = schedule.whole_ms is not None and schedule.whole_ms <= now_ms
        with self._contained():
            yield from self._compact(None if is_whole else schedule.touched)
            schedule.touched = None
        if is_whole:
            yield
            with self._contained():
                self._sweep()

    def _compact(self, span: Period | None) -> Iterator[None]:
        def merge_files(work: Workspace) -> Change | None:
            found = (
                merges if work.table is planned else compaction.plan(work.table, span, self.periods)
            )
            return compaction.carry_out(work, found, self.key) if found else None

        while merges := compaction.plan(planned := self.table, span, self.periods):
            yield
            self._commit(merge_files)
        while versions.needs_merging(self.table.metadata):
            yield
            self._commit(versions.merge_some)

    def _sweep(self) -> None:
        rt, retention_ms = self.table.rt, self.table.rt.project.retention.snapshots_ms
        may_delete = self.table.metadata.properties.get("gc.enabled", "true").lower() == "true"
        # Listed first: a file that is old and unnamed after the commit below is never named again.
        places = sweep.listed(self.table) if may_delete else []
        self.fence()
        # It expires snapshots, and defeats any commit that a frozen writer has prepared.
        self._commit(lambda _: Change())
        named = sweep.named_keys(self.table)
        has_younger = False
        for place in places:
            strays = place.strays(named)
            place.bucket.delete(strays)
            has_younger |= len(strays) < len(place.unnamed(named))
        expiries = self.table.metadata.expiry_times(retention_ms).values()
        if not self._has_failed:
            self.schedule.sweep_ms = rt.now_ms() + (DAY_MS if has_younger or expiries else _IDLE_MS)
            self.schedule.expiry_ms = max(expiries, default=None)

    def _commit(self, plan: Callable[[Workspace], Change | None]) -> None:
        self.table = commits.commit(self.table, self.memory_bytes, plan)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        """A table that cannot be tidied still takes its rows."""
        rt, name = self.table.rt, self.table.name
        try:
            yield
        except ConflictError:
            raise
        except (TidegateError, duckdb.Error) as error:
            if isinstance(error, MissingObjectError):
                self.fence()  # whoever overtook this worker may have swept the file
            logger.warning("A table's upkeep failed", table=name, reason=str(error))
            is_passing = isinstance(error, UnavailableError) and not isinstance(error, RefusedError)
            is_repeated = self.schedule.retry_ms > rt.now_ms() - HOUR_MS
            self.schedule.retry_ms = rt.now_ms() + (
                MINUTE_MS if is_passing and not is_repeated else HOUR_MS
            )
            self._has_failed = True
            if is_repeated or not is_passing:
                message = (
                    f"{error}. No row is lost, but queries grow slower. It is tried each hour."
                )
                alert_hourly(rt, "upkeep_failing", f"Table {name} cannot be tidied", message)
