"""The model of a table that a `sql` node writes. It is its own source, whose messages are runs."""

from decimal import Decimal

from tests.simulation.tables.models import Model
from tests.simulation.tables.world import BEGINS, WORKFLOW
from tests.support.bench import at
from tidegate.operations import runs
from tidegate.times import HOUR_MS, iso, to_datetime

_HOURS_AGO = (1, 2, 3, 4, 5, 6, 7, 30)
# The later ones widen the column.
_AMOUNTS = (5, 5, 5, 7, 2**40, Decimal("9.49"))


class Results(Model):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._waiting = 0
        self._runs = []  # each one's time, and its rows' keys by their `n`
        self._ids = {}  # by index, unless a fault hid it
        self._committed, self._held = set(), set()
        self._newest = None  # the latest time that has been written

    def sources(self):
        return [self]

    @property
    def is_drained(self):
        return self._waiting < 1

    def produce(self):
        self._waiting += 0.6  # a run costs more than a record

    def delivery(self):
        if self.is_drained:
            return lambda rt: None
        random, index, self._waiting = self._random, len(self._runs), self._waiting - 1
        time_ms = at(BEGINS) - random.choice(_HOURS_AGO) * HOUR_MS
        first, size, amount = random.randrange(6), random.randrange(4), random.choice(_AMOUNTS)
        keys = {index * 10 + k: k for k in range(first, first + size)}
        self.sent |= {
            n: {"n": n, "k": k, "amount": amount, "at": iso(time_ms)} for n, k in keys.items()
        }
        self._runs.append((to_datetime(time_ms), keys))
        params = {
            "base": index * 10,
            "first": first,
            "last": first + size,
            "amount": float(amount) if amount % 1 else amount,
            "at": iso(time_ms),
        }

        def invoke(rt):
            self._ids[index] = runs.start_run(rt, WORKFLOW, at_ms=time_ms, params=params)["id"]

        return invoke

    def check_commit(self, before, after):
        """It is the whole write of one run, which has yet to succeed."""
        fitting = [
            index
            for index, run in enumerate(self._runs)
            if self._after(before, *run) == after.keys() and self._status(index) != "succeeded"
        ]
        assert fitting, f"no run under way makes {sorted(after)} of {sorted(before)}"
        self._committed.update(fitting)
        time = min(self._runs[index][0] for index in fitting)
        self._newest = max(time, self._newest or time)
        self._held, self.deleted = set(after), set()

    def on_added(self, row):
        super().on_added(row)
        self._held.add(row["n"])

    def expected(self, invalid):
        latest = max((self._runs[index][0] for index in self._committed), default=None)
        for index, (time, _) in enumerate(self._runs):
            status = self._status(index)
            self._reached[f"a run has {status or 'lost its id'}"] += 1
            assert status in (None, "succeeded", "failed"), f"a run is still {status}"
            if status == "succeeded" and index not in self._committed:
                is_superseded = self._variant.write == "replace: all" and latest > time
                assert is_superseded, f"run {index} has succeeded, and its rows are lost"
        return self._held - self.deleted

    def _after(self, before, time, keys):
        """Each `n` that the table holds once this result is written, or None if it must not be."""
        if self._variant.write == "replace: all":
            return set(keys) if time >= (self._newest or time) else None
        if not self._variant.write:
            return {n for n, row in before.items() if row["_time"] != time} | set(keys)
        newer = {row["k"] for row in before.values() if row["_time"] > time}
        taken = set(keys.values()) - newer
        kept = {n for n, row in before.items() if row["k"] not in taken}
        return kept | {n for n, key in keys.items() if key in taken}

    def _status(self, index):
        return (
            runs.run_summary(self._rt, self._ids[index])["status"] if index in self._ids else None
        )
