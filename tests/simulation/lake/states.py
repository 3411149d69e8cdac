"""Follows the sink's writers through the table, to aim faults and count the states reached."""

from collections import Counter

from greenlet import getcurrent

from tests.simulation.lake.world import SINK
from tidegate.backends import stored
from tidegate.backends.ports import ConflictError, Put
from tidegate.sinks.state import WriterState, writer_key
from tidegate.sinks.widening import Plan

_KEY = writer_key(SINK)
_REWRITES_MAX = 60  # of one cause, in one seed


class States:
    def __init__(self, clock):
        self._clock = clock
        self.reached = Counter()
        self.stored = WriterState(0)
        self._known = {}  # the state that each writer last read or wrote

    def phase_of(self, worker):
        """That of the rewrite which the worker believes to be under way, or None."""
        rewrite = self._known.get(worker, WriterState(0)).rewrite
        return rewrite and rewrite.phase

    def cause_of(self, worker):
        return _cause(self._known.get(worker, WriterState(0)))

    def is_overtaken(self, worker):
        return self._known.get(worker, self.stored) is not self.stored

    def note(self, event):
        """Of the worker that is running, if it is in a rewrite."""
        if phase := self.phase_of(getcurrent()):
            self.reached[f"{event}, {phase}"] += 1

    def around(self, name, proceed, arguments):
        if name == "table.get" and arguments[0] == _KEY:
            self._known.setdefault(getcurrent(), self.stored)
            if getcurrent().parent is None:  # with no faults, one greenlet is every writer
                self._known[getcurrent()] = self.stored
        if name == "objects.replace" and self.is_overtaken(getcurrent()):
            what = "an object" if arguments[0].startswith("out/") else "a manifest"
            self.reached[f"an overtaken writer tries to replace {what}"] += 1
        if name != "table.write" or arguments[0].key != _KEY:
            return proceed()
        try:
            version = proceed()
        except ConflictError:
            self.note("overtaken")
            raise
        if isinstance(arguments[0], Put):
            self._on_commit(arguments[0])
        return version

    def _on_commit(self, put):
        before, now = self.stored, stored.decode(put.body, WriterState)
        self.stored = self._known[getcurrent()] = now
        if now.rewrite and now.rewrite.phase != (before.rewrite and before.rewrite.phase):
            self.reached[event := f"a rewrite for {_cause(now)}, {now.rewrite.phase}"] += 1
            assert self.reached[event] <= _REWRITES_MAX, "the rewrites do not end"
        if not now.lease and put.due and put.due.at_ms <= self._clock.now_ms():
            self.note("out of time")
        if now.invalid != before.invalid:
            self.reached["misfits are split out"] += 1


def _cause(state):
    return state.rewrite and stored.decode(state.rewrite.plan, Plan).cause
