"""Runs the real handlers under faults, heals the faults, and then demands every promise."""

import tempfile
from contextlib import closing
from pathlib import Path
from random import Random
from types import SimpleNamespace

from tests.simulation import promises
from tests.simulation.faults import Odds, Workers
from tests.simulation.sources import MessageQueue, Orders, Topic
from tests.simulation.world import (
    BEGINS,
    DIGEST_ENDS,
    HOURS,
    SCHEDULES,
    Functions,
    Variant,
    project_for,
)
from tests.support.bench import FakeServices, at
from tidegate.backends.clocks import ManualClock
from tidegate.backends.ports import QUEUES
from tidegate.errors import TidegateError
from tidegate.handlers import tick
from tidegate.handlers.dispatch import dispatch
from tidegate.operations import backfills, repairs, runs, workflows
from tidegate.operations.failures import Choice, redrive
from tidegate.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from tidegate_ops.local.host import Host

STEPS = 600
WORKERS_MAX = 8
_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None
_NO_CODE = Path(__file__).parent


def simulate(seed):
    """Raises `AssertionError` at a broken promise. The same seed does the same again."""
    with tempfile.TemporaryDirectory(prefix="tidegate-sim-", dir=_IN_MEMORY) as folder:
        simulation = Simulation(seed, Path(folder))
        with closing(simulation.host):
            simulation.suffer()
            simulation.heal()
            promises.check_all(simulation)
            if seed % 20 == 0:
                simulation.host.advance_to(simulation.clock.now_ms() + 2 * DAY_MS + HOUR_MS)
                promises.check_clean(simulation)


class Simulation:
    def __init__(self, seed, folder):
        self.random = random = Random(seed)
        self.variant = Variant.drawn(random)
        self.clock = ManualClock(at(BEGINS))
        services = FakeServices()
        self.host = Host(
            self._some_project(),
            _NO_CODE,
            self.clock,
            folder=folder,
            services=services,
            durable=False,
            random=Random(seed),
        )
        self.watcher = promises.Watcher(self)
        self.workers = Workers(self.host, random, Odds.drawn(random), self.watcher.on_write)
        self.functions = Functions(random, self.workers.pause, self.watcher.on_call)
        self.functions.failure_chance = random.choice([0, 0.2, 0.6])
        services.clients["lambda"] = self.functions
        self.orders = Orders(random, self.clock)
        self.sources = [
            Topic("topic", self.orders, random),
            MessageQueue("deduped", self.orders, random),
            MessageQueue("queue", self.orders, random),
        ]
        self._inbound = []
        self.host.settle()

    @property
    def bench(self):
        """For the readers in `tests.support.flows`."""
        return SimpleNamespace(rt=self.host.rt)

    def suffer(self):
        random, workers = self.random, self.workers
        moves = {
            self._work: 60,
            self._receive: 16,
            lambda: random.choice(self.sources).produce(): 6,
            lambda: workers.start(random.choice(self.sources).delivery()): 6,
            lambda: self._pass(random.choice([1, 1, 5, 20]) * SECOND_MS): 4,
            lambda: self._pass(random.choice([1, 3, 10]) * MINUTE_MS): 4,
            lambda: workers.start(tick.handle): 3,
            lambda: workers.start(self._operate): 1.5,
            lambda: workers.start(self._kill_backfill): 0.4,
            lambda: workers.deploy(self._some_project()): 0.5,
            lambda: workers.start(self._toggle): 0.2,
        }
        for move in random.choices(list(moves), list(moves.values()), k=STEPS):
            if len(workers.awake) >= WORKERS_MAX:
                self._work()
            move()

    def heal(self):
        """No help is given but what the promises allow: failed runs are rerun, once.

        A backfill's runs that never started are left failed, since they must be in nobody's way.
        """
        host = self.host
        self.functions.failure_chance = 0
        if self.random.random() < 0.5:
            # The world goes on without the workers that are still out, and only then do they wake.
            host.advance_to(self.clock.now_ms() + self.random.choice([20, 55]) * MINUTE_MS)
        self.workers.finish()
        workflows.set_enabled(host.rt, "digest", True)
        for source in self.sources:
            while not source.is_drained:
                source.delivery()(host.rt)
        host.advance_to(max(self.clock.now_ms() + HOUR_MS, at(DIGEST_ENDS)) + 30 * MINUTE_MS)
        for pipe in host.rt.project.pipes:
            redrive(host.rt, pipe, Choice("dead"))
        for workflow in ("load", "report", "digest"):
            for run in runs.list_runs(host.rt, workflow):
                if run["status"] == "failed" and not promises.is_given_up(host.rt, run):
                    repairs.rerun(host.rt, run["id"])
            host.advance_to(self.clock.now_ms() + 10 * MINUTE_MS)

    def _some_project(self):
        return project_for(self.variant, self.random.choice(SCHEDULES), _NO_CODE)

    def _toggle(self, rt):
        workflows.set_enabled(rt, "digest", self.random.random() < 0.4)

    def _kill_backfill(self, rt):
        """At any stage: before its runs are made, while they wait, or while they run."""
        if started := backfills.list_backfills(rt):
            repairs.kill(rt, self.random.choice(started)["id"])

    def _work(self):
        if awake := self.workers.awake:
            worker = self.random.choice(awake)
            for _ in range(self.random.choice([1, 1, 2, 4, 12])):
                if worker in self.workers.awake:
                    self.workers.step(worker)

    def _receive(self):
        """Messages come in any order."""
        self._inbound += self.host.store.queue.take(QUEUES, 100)
        if self._inbound:
            message = self._inbound.pop(self.random.randrange(len(self._inbound)))
            self._inbound = [m for m in self._inbound if m != message or self.random.random() < 0.3]
            self.workers.start(lambda rt: _raise_bugs(dispatch(rt, {"1": message.body})))

    def _pass(self, duration_ms):
        self.clock.move_to(self.clock.now_ms() + duration_ms)

    def _operate(self, rt):
        """An operator, racing the workers."""
        random = self.random
        choice = random.choice(["kill", "rerun", "rerun", "redrive", "backfill", "backfill"])
        known = runs.list_runs(rt, "load")
        if choice == "redrive":
            redrive(rt, random.choice(list(rt.project.pipes)), Choice("dead"))
        elif choice == "backfill" and random.random() < 0.5:
            first, last = at(HOURS[0]), min(rt.now_ms(), at(HOURS[1]))
            downstream, parallel = random.random() < 0.7, random.choice([1, 2])
            request = backfills.Request("load", first, last, (), downstream, parallel)
            started = backfills.start_backfill(rt, request)
            if random.random() < 0.3:
                repairs.kill(rt, started["id"])
        elif known and choice == "kill":
            repairs.kill(rt, random.choice(known)["id"])
        elif known:
            node = random.choice(["first", "left", "last"])
            repairs.rerun(rt, random.choice(known)["id"], node=node, downstream=True)


def _raise_bugs(errors):
    for error in errors.values():
        if not isinstance(error, TidegateError):
            raise error
