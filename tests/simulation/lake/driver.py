"""The moves around one sink whose fields drift, which the lake and the tables share."""

from tests.simulation.driver import Driver
from tests.simulation.faults import Odds
from tests.simulation.lake.world import edited
from tests.support.faults import Crash
from tidegate.operations.failures import Choice, redrive
from tidegate.times import MINUTE_MS, SECOND_MS

# A writer starts no step in its last five minutes.
_SHORT_MS = 5 * MINUTE_MS + SECOND_MS


class SinkDriver(Driver):
    """A scenario also sets `states` and `watcher`."""

    bursts = (1, 2, 4, 12, 30)

    def __init__(self, seed, folder, random, project_for, begins):
        super().__init__(seed, folder, random, project_for({}), begins)
        self._project_for = project_for
        self.columns, self.declared = {}, set()  # today's, and each pair that there has been
        self.is_mended = False

    def start_task(self, job):
        is_short = self.random.random() < 0.3

        def invocation(rt):
            try:
                job(rt.lasting(_SHORT_MS) if is_short else rt)
            except Crash:
                self.states.note("crashed")
                raise

        self.workers.start(invocation)

    def produce_some(self):
        """Together, since each object costs time in every rewrite."""
        for _ in range(self.random.randint(1, 4)):
            self.produce()

    def wake(self, worker):
        """It runs to its end with no faults."""
        self.workers.freeze(worker, 0)
        self.workers.odds = Odds()
        while worker in self.workers.awake:
            self.workers.step(worker)

    def edit_columns(self):
        self.deploy(edited(self.columns, self.random))

    def redrive(self, rt, pipe=None):
        pipe = pipe or self.random.choice(list(rt.project.pipes))
        if redrive(rt, pipe, Choice("invalid"))["redriven"]:
            self.states.reached["misfits are redriven"] += 1

    def mend(self):
        """Takes out `columns`, and redrives every misfit."""
        self.deploy({})
        self.advance(10 * MINUTE_MS)
        for pipe in self.host.rt.project.pipes:
            self.redrive(self.host.rt, pipe)
        self.is_mended = True

    def deploy(self, columns):
        self.columns = columns
        self.declared |= set(columns.items())
        self.watcher.may_round |= columns.get("amount") == "double"
        self.workers.deploy(self._project_for(columns))
