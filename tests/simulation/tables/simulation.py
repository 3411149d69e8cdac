"""An Iceberg table whose writers crash, freeze and race another tool, for days."""

from dataclasses import replace
from random import Random
from unittest.mock import patch

from tests.simulation.driver import running
from tests.simulation.faults import Odds, Workers
from tests.simulation.lake.driver import SinkDriver
from tests.simulation.tables import promises, world
from tests.simulation.tables.keyed import Changes, Upserts
from tests.simulation.tables.models import Appended
from tests.simulation.tables.other_tool import OtherTool
from tests.simulation.tables.results import Results
from tests.simulation.tables.states import States
from tests.simulation.tables.watcher import Watcher
from tests.support.faults import intercepted
from tidegate.handlers import tick
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, to_datetime

# The faults come in spells, each of which ends just before the table's upkeep is due.
SPELLS = (700, 350, 250)
_MODELS = {"appended": Appended, "upserts": Upserts, "changes": Changes, "results": Results}
# The chance of an ambush just before a call, and the word for that call.
_MOMENTS = {
    "catalog.get": (0.02, "read"),
    "objects.get": (0.01, "fetch"),
    "objects.download": (0.03, "fetch"),
    "table.write": (0.1, "fence"),
    "objects.create": (0.05, "upload"),
    "catalog.put": (0.25, "swap"),
    "objects.delete": (0.2, "delete"),
}
_LONG_FREEZES_MAX = 2  # each takes a simulated day


def simulate(seed, sabotage=None):
    """Raises `AssertionError` at a broken promise. Returns how often each state was reached.

    `sabotage(rt)` gives a deliberate break, as `intercepted` takes it.
    """
    with (
        running(Tables, seed, sabotage=sabotage) as tables,
        # A node's time limit, and how often it asks whether it was killed, go by this clock.
        patch("time.monotonic", lambda: tables.clock.now_ms() / SECOND_MS),
    ):
        tables.suffer()
        tables.heal()
        promises.check_all(tables)
        manifests = dict(tables.watcher.manifests)
        tables.wait_for_sweeps()
        promises.check_clean(tables, manifests)
        faults = (kind for name, kind in tables.workers.struck if name == "catalog.put")
        tables.states.reached.update(f"a swap ends in {each.__name__}" for each in faults)
        return tables.states.reached


class Tables(SinkDriver):
    def __init__(self, seed, folder, sabotage):
        random = Random(seed)
        self.variant = variant = world.Variant.drawn(seed, random)
        super().__init__(seed, folder, random, variant.project_for, world.BEGINS)
        rt, self.states = self.host.base, States(self.clock)
        self.model = _MODELS[variant.kind](rt, random, variant, self.states.reached)
        self.sources = self.model.sources()
        self.watcher = Watcher(rt, variant, self.model, self.states)
        self._tool = OtherTool(rt, random, self.model, self.watcher)
        if variant.is_orderly:
            self._tool.moves.remove(self._tool.delete)
        layers = [sabotage(rt)] if sabotage else []
        for around in [*layers, self.watcher.around, self.states.around]:
            self.host.base = intercepted(self.host.base, around)
        # Faults are rare away from the table, so that a seed gets to many commits.
        drawn = Odds.drawn(random)
        self._calm = replace(
            drawn, **{k: vars(drawn)[k] / 6 for k in ("crash", "timeout", "outage", "freeze")}
        )
        self._at_swap = replace(self._calm, crash=0.12, timeout=0.25)
        self._long_freezes = 0
        self.workers = Workers(self.host, random, self._calm)
        self.workers.freeze_minutes = (1, 16, 75, 300)
        if variant.has_columns and random.random() < 0.5:
            self.deploy({"amount": "bigint"})  # so that misfits wait while their keys move on
        self.host.settle()

    @property
    def now(self):
        return to_datetime(self.clock.now_ms())

    def suffer(self):
        start, has_columns = self.workers.start, self.variant.has_columns
        moves = {
            self.work: 60,
            self.receive: 20,
            self.produce_some: 1.2,
            self.deliver: 5,
            lambda: self.pass_time(SECOND_MS, [1, 5, 20]): 4,
            lambda: self.pass_time(MINUTE_MS, [1, 1, 3]): 3,
            lambda: start(tick.handle): 4,
            lambda: start(self.redrive): 0.3 * has_columns,
            self.edit_columns: 0.3 * has_columns,
            self._deliver_outdated: 0.3 * has_columns,
            self._commit_foreign: 0.2,
            self._lose_catalog: 0.1,
            self._wake_some: 0.5,
            lambda: promises.check_view(self): 0.05,
        }
        for steps in SPELLS:
            self.play(moves, steps)
            self.watcher.check()
            if steps != SPELLS[-1]:
                self._skip_to_upkeep()

    def heal(self):
        """In half of the seeds, `columns` is then taken out and every misfit is redriven."""
        self.end_faults()
        while self.model.has_delayed:
            self.produce()
        self.drain_sources()
        self.advance(30 * MINUTE_MS)
        if self.random.random() < 0.5:
            self.mend()
        self.advance(HOUR_MS + 30 * MINUTE_MS)
        self.wait_out_back_off()

    def wait_for_sweeps(self):
        """The last snapshot to be replaced must expire, and then a sweep must come."""
        self.advance(self.host.rt.project.retention.snapshots_ms + 2 * DAY_MS + HOUR_MS)

    def step(self, worker):
        calls = self.workers.next_calls
        self.workers.odds = self._at_swap if calls.get(worker) == "catalog.put" else self._calm
        self.workers.step(worker)
        if self.states.is_catalog_down:
            return
        chance, moment = _MOMENTS.get(calls.get(worker), (0, ""))
        if chance and (job := self.states.job_of(worker)) and self.random.random() < chance:
            self._ambush(worker, job, moment)

    def advance(self, duration_ms):
        """A writer that fails each minute is caught early, since days of that take long."""
        until_ms = self.clock.now_ms() + duration_ms
        if duration_ms > HOUR_MS:
            super().advance(HOUR_MS)
            stored = self.states.stored
            assert not (stored.pending_files or stored.rewrite), "the sink is stuck"
        self.host.advance_to(until_ms)
        self.watcher.check()

    def _ambush(self, worker, job, moment):
        """Few calls fall between reading the table and swapping it, so these are aimed there."""
        random, choice = self.random, self.random.random()
        if choice < 0.4:
            what = "another tool commits" if self._commit_foreign() else None
        elif choice < 0.5:
            self.pass_time(SECOND_MS, [2])  # so a short invocation's time is up
            what = "delayed"
        elif choice < 0.8 or self._long_freezes >= _LONG_FREEZES_MAX:
            self._go_on_without(worker, 20 * MINUTE_MS)
            what = "frozen past its lease"
        else:
            self._long_freezes += 1
            self._go_on_without(worker, random.choice([26, 50]) * HOUR_MS)
            what = "frozen for over a day"
        if what:
            self.states.reached[f"{job}: {what} before its {moment}"] += 1

    def _go_on_without(self, worker, duration_ms):
        """Its successors commit more records. It wakes at once, or in the midst of their work."""
        self.produce_some()
        self.drain_sources()
        self.advance(duration_ms)
        if self.random.random() < 0.5:
            self.workers.freeze(worker, 60)
        else:
            self.wake(worker)

    def _deliver_outdated(self):
        """By a consumer that knows of no `columns`, so it is the writer that finds the misfits."""
        self.produce_some()
        invoke = self.random.choice(self.sources).delivery()
        invoke(replace(self.host.rt, project=self.variant.project_for({})))

    def _wake_some(self):
        if frozen := self.workers.frozen:
            self.workers.freeze(self.random.choice(frozen), 0)

    def _skip_to_upkeep(self):
        self.advance(20 * MINUTE_MS)
        due_ms = self.states.stored.upkeep.sweep_ms or self.host.next_work_ms() or 0
        self.advance(min(max(due_ms - self.clock.now_ms() - MINUTE_MS, 0), DAY_MS))

    def _commit_foreign(self):
        if done := self._tool.commit():
            self.states.reached[f"another tool's {done}"] += 1
        return done

    def _lose_catalog(self):
        self.states.is_catalog_down = True
        for _ in range(20):
            self.work()
        self.produce_some()
        self.drain_sources()
        self.advance(self.random.choice([3, 20]) * MINUTE_MS)
        self.states.is_catalog_down = False
