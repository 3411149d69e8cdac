"""A Parquet sink whose types widen while its writers crash, freeze and overtake each other."""

from dataclasses import replace
from random import Random

from greenlet import getcurrent

from tests.simulation.driver import running
from tests.simulation.faults import Odds, Workers
from tests.simulation.lake import promises, world
from tests.simulation.lake.driver import SinkDriver
from tests.simulation.lake.records import Records
from tests.simulation.lake.states import States
from tests.simulation.lake.store import Store
from tests.simulation.lake.watcher import Watcher
from tests.simulation.sources import MessageQueue, Topic
from tests.support.faults import intercepted
from tidegate.handlers import tick
from tidegate.times import HOUR_MS, MINUTE_MS, SECOND_MS

STEPS = 1200
# The chance of a freeze at one call, by the rewrite's phase. The shorter phases need more.
_FREEZES = {"writing": 0.015, "switching": 0.05, "abandoned": 0.1}


def simulate(seed, sabotage=None):
    """Raises `AssertionError` at a broken promise. Returns how often each state was reached.

    `sabotage(bucket)` gives a deliberate break, as `intercepted` takes it.
    """
    with running(Lake, seed, sabotage=sabotage) as lake:
        lake.suffer()
        lake.heal()
        promises.check_all(lake)
        if seed % 4 == 0:
            lake.wait_for_sweeps()
            promises.check_clean(lake)
        return lake.states.reached


class Lake(SinkDriver):
    def __init__(self, seed, folder, sabotage):
        random = Random(seed)
        super().__init__(seed, folder, random, world.project_for, world.BEGINS)
        self.passed_over = set()  # the keys that a rewrite for `columns` could not read
        self.was_refused = False
        self._uploading = set()  # the workers that stay frozen in an upload until the faults end
        self.records = Records(random, self.clock)
        self.sources = [
            Topic("topic", self.records, random),
            MessageQueue("queue", self.records, random),
        ]
        bucket = self.host.store.objects.bucket()
        self.store, self.states = Store(self._on_refusal, self._on_stream), States(self.clock)
        self.watcher = Watcher(bucket, self.records.sent, self.states)
        layers = [sabotage(bucket)] if sabotage else []
        for around in [*layers, self.watcher.around, self.store.around, self.states.around]:
            self.host.base = intercepted(self.host.base, around)
        # Faults are rare outside rewrites, so that a seed gets to several.
        drawn = Odds.drawn(random)
        self._calm = replace(drawn, freeze=drawn.freeze / 6, outage=drawn.outage / 2)
        crash = random.choice([0.03, 0.12])
        self._rough = {
            phase: replace(drawn, crash=crash, freeze=chance) for phase, chance in _FREEZES.items()
        }
        self.workers = Workers(self.host, random, self._calm)
        self.workers.freeze_minutes = (1, 16, 75, 300, 300)
        self.host.settle()

    def suffer(self):
        start = self.workers.start
        moves = {
            self.work: 60,
            self.receive: 20,
            self.produce_some: 0.45,
            self.deliver: 5,
            lambda: self.pass_time(SECOND_MS, [1, 5, 20]): 4,
            lambda: self.pass_time(MINUTE_MS, [1, 3, 10]): 3,
            lambda: start(tick.handle): 4,
            lambda: start(self.redrive): 0.4,
            self.edit_columns: 0.25,
            self._withhold: 0.3,
            self._view: 0.05,
        }
        self.play(moves, STEPS)

    def heal(self):
        """In half of the seeds, `columns` is then taken out and every misfit is redriven."""
        self.store.withheld = None
        if self._uploading:
            # So that the stalled uploads land after the last rewrites.
            self.drain_sources()
            self.advance(30 * MINUTE_MS)
        self.end_faults()
        self.drain_sources()
        self.advance(30 * MINUTE_MS)
        if self.random.random() < 0.5:
            self.mend()
        self.advance(HOUR_MS + 30 * MINUTE_MS)
        self.wait_out_back_off()

    def step(self, worker):
        """Few calls fall within a rewrite, so faults, views and old writers are aimed at those."""
        states, before = self.states, self.states.stored
        is_aimed = states.phase_of(worker) and not states.is_overtaken(worker)
        self.workers.odds = self._rough[states.phase_of(worker)] if is_aimed else self._calm
        self.workers.step(worker)
        if not is_aimed or states.stored is before:
            return
        if states.phase_of(worker) == "switching" and self.random.random() < 0.1:
            self._view()
        if self.random.random() < 0.2:
            self.pass_time(SECOND_MS, [2])
        old = [each for each in self.workers.frozen if states.is_overtaken(each)]
        old = [each for each in old if each not in self._uploading]
        if old and self.random.random() < 0.15:
            self.wake(self.random.choice(old))

    def _withhold(self):
        """Makes an object unreadable, or readable again."""
        keys = [] if self.store.withheld else list(self.watcher.objects)
        self.store.withheld = self.random.choice(keys or [None])

    def _on_refusal(self, key):
        self.was_refused = True
        worker = getcurrent()
        if (self.states.cause_of(worker), self.states.phase_of(worker)) == ("columns", "writing"):
            self.passed_over.add(key)
            self.states.reached["a rewrite for columns passes over an object"] += 1

    def _on_stream(self):
        """A writer may stall with an object in hand, while others rewrite it again and again."""
        worker = getcurrent()
        if self.workers.odds.freeze and worker in self.workers.awake and self.random.random() < 0.2:
            self._uploading.add(worker)
            self.workers.freeze(worker, 600)
            self.pass_time(MINUTE_MS, [16])

    def _view(self):
        withheld, self.store.withheld = self.store.withheld, None
        promises.check_view(self)
        self.store.withheld = withheld
        if rewrite := self.states.stored.rewrite:
            self.states.reached[f"viewed, {rewrite.phase}"] += 1
