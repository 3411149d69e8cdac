"""Replays and erasures of two sinks, while intake goes on and workers crash and go stale."""

from dataclasses import replace
from random import Random

from greenlet import getcurrent

from tests.simulation.driver import Driver, running
from tests.simulation.faults import Odds, Workers
from tests.simulation.repairs import promises
from tests.simulation.repairs.orders import Orders, Tracked
from tests.simulation.repairs.stalls import Stalls
from tests.simulation.repairs.watcher import Job, Watcher
from tests.simulation.repairs.world import BEGINS, KINDS, PIPES, Sink, Stages, project_for
from tests.simulation.sources import MessageQueue, Topic
from tests.support.bench import at
from tests.support.faults import intercepted
from tidegate.handlers import tick
from tidegate.operations import rewrites
from tidegate.operations.failures import Choice, redrive
from tidegate.repair import jobs
from tidegate.runtime.tasks import as_message, open_envelope
from tidegate.sinks import catalog
from tidegate.times import HOUR_MS, MINUTE_MS, SECOND_MS

STEPS = 1200


def simulate(seed, sabotage=None):
    """Raises `AssertionError` at a broken promise. Returns how often each state was reached.

    `sabotage(rt)` gives a deliberate break, as `intercepted` takes it.
    """
    with running(Repairs, seed, sabotage=sabotage) as repairs:
        try:
            repairs.suffer()
            repairs.heal()
            promises.check_all(repairs)
            if repairs.random.random() < 0.5:
                repairs.replay_everything()
                promises.check_all(repairs)
            repairs.wait_for_sweeps()
            promises.check_clean(repairs)
        finally:
            repairs.watcher.check()
        return repairs.watcher.reached


class Repairs(Driver):
    bursts = (1, 2, 4, 12, 30)

    def __init__(self, seed, folder, sabotage):
        random = Random(seed)
        kinds = KINDS[seed % len(KINDS)], random.choices(KINDS, [5, 1, 1, 1])[0]
        self._sinks = tuple(Sink.drawn(*each, random) for each in zip(PIPES, kinds, strict=True))
        self._deployed = [Stages().edited(random)._replace(number=0)]
        super().__init__(seed, folder, random, project_for(self._sinks, self.stages), BEGINS)
        self.orders, rt = Orders(random, self.clock), self.host.base
        self.sources = [
            Tracked(source(pipe, self.orders, random), self.orders, self._on_offer)
            for source, pipe in ((Topic, "topic"), (MessageQueue, "queue"))
        ]
        self.watcher = Watcher(rt, self._sinks, self.orders, self._deployed)
        layers = [sabotage(rt)] if sabotage else []
        self._stalls = Stalls(self)
        for around in [*layers, self.watcher.around, self._stalls.around]:
            self.host.base = intercepted(self.host.base, around)
        self.is_healing = False
        self.tasks = {}  # the kind that each worker has
        self._unfinished = []  # the sinks that a person has yet to be erased from
        # A job makes hundreds of calls, and must still get to its end.
        drawn = Odds.drawn(random)
        odds = replace(drawn, freeze=drawn.freeze / 20, outage=drawn.outage / 3)
        self.workers = Workers(self.host, random, odds)
        self.host.settle()

    @property
    def stages(self):
        return self._deployed[-1]

    def suffer(self):
        start = self.workers.start
        self._land_some()
        moves = {
            self.work: 60,
            self.receive: 14,
            self.produce: 2,
            self.deliver: 3,
            lambda: self.pass_time(SECOND_MS, [1, 5, 20]): 4,
            lambda: self.pass_time(MINUTE_MS, [1, 3]): 1.5,
            lambda: start(tick.handle): 3,
            lambda: start(self._redrive): 0.5,
            lambda: self._deploy(self.stages.edited(self.random)): 0.15,
            self._operate: 8,
            lambda: start(self._kill): 0.15,
            self._land_some: 0.15,
            self._stalls.wake_one: 0.5,
            lambda: start(self._list_objects): 1,
            lambda: promises.check_view(self, self.random.choice(list(PIPES))): 0.1,
        }
        self.play(moves, STEPS)

    def heal(self):
        self.is_healing = True
        self.end_faults()
        self.drain_sources()
        self._finish_job()
        self._deploy(self.stages.mended())
        self.advance(20 * MINUTE_MS)
        for pipe in self.host.rt.project.pipes:
            self._redrive(self.host.rt, pipe)
        self.advance(2 * HOUR_MS)
        self.wait_out_back_off()

    def replay_everything(self):
        """It shows what the archives have come to hold."""
        for sink in PIPES:
            for who in sorted(self.watcher.unjudged[sink]):  # as `remaining` has said
                self._ask(self.host.rt, Job(sink, False, [self.stages], who))
                self._finish_job()
            self._ask(self.host.rt, Job(sink, False, [self.stages], hours=self._hours, drops=True))
            self._finish_job()
            assert self.watcher.ended[-1].counts, "the last replay was refused"
        self.advance(HOUR_MS)

    def work_on(self, body):
        """One in three has time for only a few steps."""
        job, kind = self.task_of(body), open_envelope(body).task.kind
        is_short = self.random.random() < 0.3

        def invocation(rt):
            self.tasks[getcurrent()] = kind
            job(rt.lasting(5 * MINUTE_MS + SECOND_MS) if is_short else rt)

        self.workers.start(invocation)

    @property
    def _hours(self):
        return range(at(BEGINS) // HOUR_MS - 3, self.clock.now_ms() // HOUR_MS + 1)

    def _on_offer(self, numbers):
        for model in self.watcher.models.values():
            model.offer(numbers, self.stages, self.orders.acknowledged)

    def _deploy(self, stages):
        self._deployed.append(stages)
        self.workers.deploy(project_for(self._sinks, stages))
        for job in filter(None, [self.watcher.job, *self.watcher.asked.values()]):
            job.stages.append(stages)

    def _take_in_some(self):
        for _ in range(self.random.randint(2, 6)):
            self.produce()
        self.drain_sources()

    def _land_some(self):
        self._take_in_some()
        if not self.watcher.job:
            self.advance(self.random.choice([6, 30]) * MINUTE_MS)

    def _redrive(self, rt, pipe=None):
        main, copy = self.watcher.models.values()
        with main.redriving(self.stages), copy.redriving(self.stages):
            found = redrive(rt, pipe or self.random.choice(list(rt.project.pipes)), Choice())
        self.watcher.reached.update(["failures are redriven"] * bool(found["redriven"]))

    def _operate(self):
        """Starts a job, or helps the one that is under way past a lost message or a dead worker."""
        if not (job := jobs.current(self.host.rt)):
            if self.random.random() < 0.25:
                self._start_job()
            return
        if working := [each for each in self.workers.awake if self.tasks.get(each) == "repair"]:
            for _ in range(40):
                if working[0] in self.workers.awake:
                    self.step(working[0])
            return
        writer = catalog.writer_state(self.host.rt, job.report.target)
        if (lease := job.lease or writer.lease) and self.random.random() < 0.5:
            self.clock.move_to(max(lease.until_ms, self.clock.now_ms()))
        self.work_on(as_message(jobs.TASK, 0).body)

    def _start_job(self):
        """Often just after an edit, and with records of the earlier stages still pending."""
        if self.random.random() < 0.45:
            self._take_in_some()
            self._deploy(self.stages.edited(self.random))
        self.workers.start(lambda rt: self._ask(rt, self._some_job()))

    def _some_job(self):
        random, orders = self.random, self.orders
        job = Job(random.choice(["main", "main", "copy"]), random.random() < 0.15, [self.stages])
        if self._unfinished and random.random() < 0.6:
            job.sink, job.who = self._unfinished.pop()
        elif random.random() < 0.4:
            people = [each["who"] for each in orders.made]
            job.who = max(random.choices(people, k=3), key=orders.is_at_rest)
            self._unfinished += [(each, job.who) for each in PIPES if each != job.sink]
            if orders.is_at_rest(job.who) and random.random() < 0.85:
                orders.forget(job.who)
        else:
            first, last = sorted(random.choices(self._hours, k=2))
            job.hours = self._hours if random.random() < 0.4 else range(first, last + 1)
            job.drops = random.random() < 0.6
        job.is_at_rest = job.who in orders.forgotten
        return job

    def _ask(self, rt, job):
        self.watcher.asked[getcurrent()] = job
        if job.who:
            rewrites.start_erase(rt, job.sink, f"who = '{job.who}'", dry_run=job.is_dry)
        else:
            times_ms = job.hours[0] * HOUR_MS, job.hours[-1] * HOUR_MS
            rewrites.start_replay(rt, job.sink, *times_ms, drop=job.drops, dry_run=job.is_dry)

    def _kill(self, rt):
        if self.watcher.job:
            rewrites.kill_repair(rt, self.watcher.job.id)

    def _finish_job(self):
        self.host.advance_to(self.clock.now_ms() + HOUR_MS, lambda: not self.watcher.job)
        self.watcher.check()
        assert not self.watcher.job, f"a job does not end: {jobs.current(self.host.rt)}"

    def _list_objects(self, rt):
        """As a view does, with other workers' steps between its calls."""
        sink = self.random.choice(self._sinks)
        if sink.is_table:
            return
        model, reader = self.watcher.models[sink.name], self.watcher.readers[sink.name]
        jobs_before, before = len(self.watcher.ended), set(model.rows)
        listed = catalog.all_objects(rt, sink.name)
        found = [row.n for each in listed for row in reader.objects[each.key]]
        assert len(found) == len(set(found)), "a view has both sides of a replay"
        is_one_job = len(self.watcher.ended) == jobs_before
        assert not is_one_job or before & set(model.rows) <= set(found), "a view lacks rows"
