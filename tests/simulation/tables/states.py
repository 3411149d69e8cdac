"""Tells what a worker is doing to the table, to aim faults and count the states reached."""

from inspect import currentframe

from greenlet import getcurrent

from tests.simulation.lake import states
from tests.simulation.tables.reader import current_snapshot
from tidegate.backends.ports import ConflictError
from tidegate.errors import UnavailableError

# A worker's job is that of the innermost of these in its stack.
_JOBS = {
    ("tidegate.sinks.tables.publisher", "publish"): "commit",
    ("tidegate.workflows.nodes.sql.tables.write", "store"): "commit",
    ("tidegate.tables.commits", "create"): "creation",
    ("tidegate.sinks.tables.destination", "table_for"): "opening",
    ("tidegate.sinks.tables.widening", "steps"): "widening",
    ("tidegate.sinks.seals", "finish_seal"): "seal",
    ("tidegate.tables.upkeep", "_compact"): "compaction",
    ("tidegate.tables.upkeep", "_sweep"): "sweep",
}


class States(states.States):
    def __init__(self, clock):
        super().__init__(clock)
        self.is_catalog_down = False

    def job_of(self, worker=None):
        """Of a worker that waits, or else of the one that is running."""
        frame = worker.gr_frame if worker else currentframe()
        while frame:
            if job := _JOBS.get((frame.f_globals["__name__"], frame.f_code.co_name)):
                return job
            frame = frame.f_back
        return None

    def around(self, name, proceed, arguments):
        if name.startswith("catalog.") and self.is_catalog_down:
            self.reached["the catalog is down"] += 1
            raise UnavailableError(f"{name} failed")
        try:
            return super().around(name, proceed, arguments)
        except ConflictError:
            if job := self.job_of():
                stopped_by = "its swap" if name == "catalog.put" else "its fence"
                self.reached[f"{job}: loses at {stopped_by}"] += 1
            raise

    def on_swap(self, before, now):
        job, snapshot = self.job_of(), current_snapshot(now)
        self.reached[f"{job}: swaps"] += 1
        if self.is_overtaken(getcurrent()):
            self.reached[f"{job}: swaps, though overtaken"] += 1
        old, new = ({s["snapshot-id"] for s in each.get("snapshots", ())} for each in (before, now))
        if old - new:
            self.reached["snapshots expire"] += 1
        if job == "compaction" and not new - old:
            self.reached["version files are merged"] += 1
        if new - old and "removed-delete-files" in snapshot["summary"]:
            self.reached[f"{job}: removes delete files"] += 1
