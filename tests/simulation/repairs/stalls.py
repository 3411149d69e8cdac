"""Makes workers stale: each stalls with records in hand, until a job has ended without it."""

from greenlet import getcurrent

# By its task, the chance that a worker stalls after a read.
_CHANCES = {"sink": 0.02, "repair": 0.01, "inbox": 0.05, "journal": 0.05}
_IN_AN_UPLOAD = 0.15
_STALLED_MAX = 5
_STALL_MINUTES = 600


class Stalls:
    def __init__(self, simulation):
        self._simulation, self._random = simulation, simulation.random
        self._stalled = {}  # each with how many jobs had ended
        self._uploading, self._deleted = set(), set()

    def around(self, name, proceed, arguments):
        if name == "objects.delete":
            self._simulation.watcher.traces.put_back -= set(arguments[0])
            self._deleted.update(arguments[0])
        elif name in ("objects.create", "objects.replace") and arguments[0].startswith("out/"):
            return self._upload(proceed, arguments[0])
        elif name == "objects.stream" or (name == "table.query" and _has_records(arguments[0])):
            return iter(self._after_read(list(proceed())))
        elif name in ("objects.get", "objects.download"):
            return self._after_read(proceed())
        return proceed()

    def wake_one(self):
        """Now and then, in the midst of the job that has overtaken it."""
        ended = self._ended + (self._random.random() < 0.3)
        if stale := [worker for worker, before in self._stalled.items() if before < ended]:
            self._simulation.workers.freeze(self._random.choice(stale), 0)

    def _upload(self, proceed, key):
        """A known limit: whoever puts back a deleted object must live to delete it again."""
        simulation, worker = self._simulation, getcurrent()
        self._uploading.add(worker)
        try:
            is_stored = proceed()
        finally:
            self._uploading.remove(worker)
        if is_stored and key in self._deleted:
            simulation.workers.spared.add(worker)
            simulation.watcher.reached["a stale worker puts back a deleted object"] += 1
            simulation.watcher.traces.put_back.add(key)
        return is_stored

    def _after_read(self, result):
        simulation, worker = self._simulation, getcurrent()
        task, workers = simulation.tasks.get(worker), simulation.workers
        chance = _IN_AN_UPLOAD if task and worker in self._uploading else _CHANCES.get(task, 0)
        may_stall = len(self._stalled) < _STALLED_MAX and not simulation.is_healing
        if chance and may_stall and self._random.random() < chance:
            self._stalled[worker] = self._ended
            workers.freeze(worker, _STALL_MINUTES)
            workers.pause()
            if self._stalled.pop(worker) < self._ended:
                simulation.watcher.reached[f"a stale {task} worker outlasts a job"] += 1
        return result

    @property
    def _ended(self):
        return len(self._simulation.watcher.ended)


def _has_records(partition):
    return partition.startswith(("journal#", "inbox#"))
